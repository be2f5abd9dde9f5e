/* NVLSTree all-reduce. Each of a node's g ranks is the head of one block. The switch reduces that
 * block for it, the heads of the block all-reduce over a double binary tree of the m nodes, and
 * each multicasts the result. A chunk makes 2 + 2 log2 m hops. NVLink carries 1 + 1/g of the
 * buffer each way, and a NIC at most 2/g of it. */
#include "parts/tree.h"

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    if (!view->equal_nodes) {
        tutti_decline(plan, "it needs the same number of ranks on every node");
        return;
    }
    const int node = view->node_of[job->rank], head = view->place_of[job->rank];
    const tutti_group heads = view->ranks_of[node];
    const tutti_blocks each_block = tutti_blocks_up(0, heads.size);
    const tutti_place its_head = tutti_via_switch(tutti_in_turn(heads, 0, 1));

    tutti_cut(plan, heads.size);
    tutti_pipeline(plan, 2 + 2 * tree_height(view->nodes));
    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        tutti_step(plan, each_block, TUTTI_FROM(tutti_input()), TUTTI_TO(its_head));

        tree_all_reduce(plan, channel, tutti_block(head), double_tree(view, node, channel, head),
                        TUTTI_NOBODY, tutti_switch(), tutti_switch());

        tutti_lane(plan, channel);
        tutti_step(plan, each_block, TUTTI_FROM(its_head), TUTTI_TO(tutti_output()));
    }
}

TUTTI_ALGORITHM(nvls_tree,
                .summary = "the switch reduces within nodes, a double tree per NIC between them",
                .all_reduce = all_reduce);
