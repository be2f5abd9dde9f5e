/* How fast each connection's messages cross its links, for the fast engine.
 *
 * Connections whose first messages leave after the same number of hops form a level: a level of a
 * tree, a phase of a hierarchy, the whole of a ring. A level's messages travel together, so SimGrid
 * shares the links among each level's connections, in proportion to their bytes. */
#pragma once

#include "plan_graph.h"

typedef struct static_rate {
    double us_per_byte, us_per_message;
} static_rate;

/* `level_of` and `rates` are by connection. `overlap_us` gets the most that any link carries for
 * levels other than its busiest, as a time. The process must have the graph's network. */
bool find_static_rates(const plan_graph *graph, const int *level_of, static_rate *rates,
                       double *overlap_us, status *status);
