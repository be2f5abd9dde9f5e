/* The SimGrid network of one plan graph. A process can have only one network, so each further one
 * is made in a child process. */
#pragma once

#include "plan_graph.h"
#include "subprocess.h"

/* Some of a graph's connections, or all of them if `connections` is NULL. */
typedef struct graph_part {
    const plan_graph *graph;
    const int *connections;
    int count;
} graph_part;

/* Creates this process's network, with the links that those connections use. */
bool graph_network_create(graph_part part, status *status);

/* Creates it with all the fabric's links or, if `link_copies` is not NULL, with those of folded
 * graphs. False when there is no memory. */
bool fabric_network_create(const fabric *fabric, const int *link_copies);

/* Does the work on this process's network if it has one, which must have those links. Otherwise it
 * does the work on a new network, as run_in_child() does. */
bool graph_network_use(graph_part part, subprocess_function *work, const void *context,
                       void *result, size_t result_bytes, status *status);
