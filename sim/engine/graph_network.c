/* Gives SimGrid only the links that a graph uses, which may be far fewer than the fabric has. */
#include "graph_network.h"

#include "routes.h"

#include <stdlib.h>

static void copy_rates(const plan_graph *graph, int route, double *bytes_per_us)
{
    const flow flow = flow_along(graph, route, 0);
    for (int i = 0; i < flow.link_count; i++)
        bytes_per_us[flow.links[i]] = graph_link_bytes_per_us(graph, flow.links[i]);
}

bool graph_network_create(graph_part part, status *status)
{
    const plan_graph *graph = part.graph;
    double *bytes_per_us = calloc((size_t)graph->fabric->link_count + 1, sizeof *bytes_per_us);
    if (!bytes_per_us)
        return out_of_memory(status);
    for (int route = 0; !part.connections && route < graph->routes.count; route++)
        copy_rates(graph, route, bytes_per_us);
    for (int i = 0; part.connections && i < part.count; i++) {
        const routed_connection *connection = &graph->connections.items[part.connections[i]];
        const int route = connection->route;
        for (int turn = 0; turn < connection->route_count; turn++)
            copy_rates(graph, route + turn, bytes_per_us);
        if (graph->routes.items[route].overhead_route != NO_ROUTE)
            copy_rates(graph, graph->routes.items[route].overhead_route, bytes_per_us);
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
    graph_part part;
    subprocess_function *work;
    const void *context;
} network_task;

static bool create_and_work(const void *context, void *result, status *status)
{
    const network_task *task = context;
    return graph_network_create(task->part, status) && task->work(task->context, result, status);
}

bool graph_network_use(graph_part part, subprocess_function *work, const void *context,
                       void *result, size_t result_bytes, status *status)
{
    return network_exists()
               ? work(context, result, status)
               : run_in_child("SimGrid", create_and_work, &(network_task){part, work, context},
                              result, result_bytes, status);
}
