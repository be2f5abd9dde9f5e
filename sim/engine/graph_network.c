/* Gives SimGrid only the links that a graph uses, which may be far fewer than the fabric has. */
#include "graph_network.h"

#include "network/network.h"

#include <stdlib.h>

bool graph_network_create(const plan_graph *graph, status *status)
{
    double *bytes_per_us = calloc((size_t)graph->fabric->link_count + 1, sizeof *bytes_per_us);
    if (!bytes_per_us)
        return out_of_memory(status);
    for (int i = 0; i < graph->route_links.count; i++) {
        const int link = graph->route_links.items[i];
        bytes_per_us[link] = graph_link_bytes_per_us(graph, link);
    }
    network_create(bytes_per_us, graph->fabric->link_count, NETWORK_PRECISION_US);
    free(bytes_per_us);
    return true;
}

bool fabric_network_create(const fabric *fabric, const int *link_copies)
{
    double *bytes_per_us = calloc((size_t)fabric->link_count + 1, sizeof *bytes_per_us);
    if (!bytes_per_us)
        return false;
    for (int link = 0; link < fabric->link_count; link++)
        bytes_per_us[link] = fabric->bytes_per_us[link] * (link_copies ? link_copies[link] : 1);
    network_create(bytes_per_us, fabric->link_count, NETWORK_PRECISION_US);
    free(bytes_per_us);
    return true;
}

typedef struct network_task {
    const plan_graph *graph;
    subprocess_function *work;
    const void *context;
} network_task;

static bool create_and_work(const void *context, void *result, status *status)
{
    const network_task *task = context;
    return graph_network_create(task->graph, status) && task->work(task->context, result, status);
}

bool graph_network_use(const plan_graph *graph, subprocess_function *work, const void *context,
                       void *result, size_t result_bytes, status *status)
{
    return network_exists()
               ? work(context, result, status)
               : run_in_child("SimGrid", create_and_work, &(network_task){graph, work, context},
                              result, result_bytes, status);
}
