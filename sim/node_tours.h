/* A view whose rings follow the links of nodes that are wired irregularly, as NCCL's do. libtutti
 * does not search for rings, so Tutti's algorithms are never given this view. */
#pragma once

#include "fabric/fabric.h"
#include "machine/rings.h"

#include <tutti/plan.h>

/* Remembers the rings of the nodes that it has seen. It starts as zeros. */
typedef struct tour_finder {
    index_map shapes;
    ARRAY(node_rings) rings; /* in step with the shapes */

    tutti_view view;
    tutti_order orders[2];
    tutti_group tours[2][MAX_RINGS];
    const int *positions[2][MAX_RINGS];
    int *tables;
} tour_finder;

/* `members` are the view's ranks on the fabric. Returns `view` itself if the nodes are regular,
 * else one that lasts until the next call, or NULL on failure. */
const tutti_view *view_with_tours(tour_finder *finder, const tutti_view *view, const fabric *fabric,
                                  const int *members, int channels, status *status);

void tour_finder_free(tour_finder *finder);
