/* The graphs of the collectives whose messages are to be followed together. They are written again,
 * without thinning, and are folded together where that is possible. */
#pragma once

#include "operation_costs.h"

typedef struct followed_graphs {
    const plan_graph **by_entry; /* its graph of the first epoch, or NULL if it is not followed */
    ARRAY(plan_graph) graphs;    /* an entry's are consecutive, by epoch */
    double steps;                /* that all the entries' operations run */
} followed_graphs;

/* `is_followed` is by entry. The graphs need followed_graphs_free() even after a failure. */
bool followed_graphs_create(followed_graphs *followed, const operation_costs *costs,
                            const bool *is_followed, status *status);
void followed_graphs_free(followed_graphs *followed);
