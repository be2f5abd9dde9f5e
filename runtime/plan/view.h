/* Building the view of the ranks that algorithms read. */
#pragma once

#include "status.h"

#include <tutti/plan.h>

enum {
    RANK_BITS = 20,
    MAX_RANKS = 1 << RANK_BITS,
};

/* Declines more than MAX_RANKS. */
bool view_check_ranks(int64_t ranks, status *status);

/* What joins the ranks of a node. */
typedef enum interconnect { REDUCING_SWITCH, PLAIN_SWITCH, MESH } interconnect;

/* Rank r is on node `rank_nodes[r]`, and node i stands in rack `node_racks[i]`. Both are numbered
 * from 0 without gaps. Returns NULL on failure; free() releases the view. */
tutti_view *view_of_hardware(int ranks, const int *rank_nodes, const int *node_racks,
                             interconnect interconnect, status *status);

/* The view for real ranks. It has a reducing switch, since every executor can do a switch's work.
 */
static inline tutti_view *view_of_ranks(int ranks, const int *rank_nodes, const int *node_racks,
                                        status *status)
{
    return view_of_hardware(ranks, rank_nodes, node_racks, REDUCING_SWITCH, status);
}

/* The same, where node i holds the next `node_ranks[i]` ranks. */
tutti_view *view_create(int nodes, const int *node_ranks, const int *node_racks, status *status);

/* The view of those nodes alone, with ranks, nodes and racks numbered anew in the same order. Its
 * tours are those of the whole, without the other nodes. */
tutti_view *view_of_nodes(const tutti_view *whole, const bool *has_node, status *status);

static inline bool view_crosses_racks(const tutti_view *view, int rank, int peer)
{
    return view->rack_of[view->node_of[rank]] != view->rack_of[view->node_of[peer]];
}

/* How many NICs the ranks of the largest node have between them. */
int view_nics(const tutti_view *view);

/* The members of all the view's tours, end to end. */
tutti_group view_tours(const tutti_view *view);
