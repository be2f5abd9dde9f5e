/* Steps through a switch that reduces. Each of a node's ranks is the head of one block. */
#pragma once

#include "tree.h"

/* Whether all the ranks are on one node. If not, it declines the job. */
static inline bool switch_serves_all(tutti_plan *plan, const tutti_view *view)
{
    if (view->nodes > 1)
        tutti_decline(plan, "it serves one node only; between nodes, try nvls_tree");
    return view->nodes == 1;
}

/* A lane that hands each block of the input to the switch, for its head to reduce. */
static inline void switch_scatter(tutti_plan *plan, int channel, tutti_group heads)
{
    tutti_lane(plan, channel);
    tutti_step(plan, tutti_blocks_up(0, heads.size), TUTTI_FROM(tutti_input()),
               TUTTI_TO(tutti_via_switch(tutti_in_turn(heads, 0, 1))));
}

/* A step that takes each head's multicast into its block of the output. */
static inline void switch_gather_step(tutti_plan *plan, tutti_group heads)
{
    tutti_step(plan, tutti_blocks_up(0, heads.size),
               TUTTI_FROM(tutti_via_switch(tutti_in_turn(heads, 0, 1))), TUTTI_TO(tutti_output()));
}

/* The same, in a lane of its own. */
static inline void switch_gather(tutti_plan *plan, int channel, tutti_group heads)
{
    tutti_lane(plan, channel);
    switch_gather_step(plan, heads);
}

/* Between its reduction and its multicast, each head all-reduces its block with the heads of that
 * block on the other nodes. */
static inline void switched_all_reduce(tutti_plan *plan, const tutti_job *job,
                                       const tutti_view *view, node_tree *join)
{
    if (view->smallest_node != view->largest_node) {
        tutti_decline(plan, "it needs the same number of ranks on every node");
        return;
    }
    const int node = view->node_of[job->rank], head = view->place_of[job->rank];
    const tutti_group heads = view->ranks_of[node];

    tutti_cut(plan, heads.size);
    tutti_pipeline(plan, 2 + 2 * tree_height(view->nodes));
    for (int channel = 0; channel < job->channels; channel++) {
        const tree t = tree_at_place(view, join(view, node, channel), head);
        switch_scatter(plan, channel, heads);
        tree_all_reduce(plan, channel, tutti_block(head), t, tutti_switch(), tutti_switch());
        switch_gather(plan, channel, heads);
    }
}
