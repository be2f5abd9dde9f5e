/* The SimGrid network of plan graphs. A process can have only one network, so each further one is
 * made in a child process. */
#pragma once

#include "plan_graph.h"
#include "subprocess.h"

/* Creates this process's network, with the links that the graph uses. */
bool graph_network_create(const plan_graph *graph, status *status);

/* Creates it with all the fabric's links or, if `link_copies` is not NULL, with those of folded
 * graphs. False when there is no memory. */
bool fabric_network_create(const fabric *fabric, const int *link_copies);

/* Does the work on this process's network if it has one, which must be the graph's. Otherwise it
 * does the work on a new network, as run_in_child() does. */
bool graph_network_use(const plan_graph *graph, subprocess_function *work, const void *context,
                       void *result, size_t result_bytes, status *status);
