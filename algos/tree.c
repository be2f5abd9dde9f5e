/* Double binary tree all-reduce. A node's ranks form a chain, whose first rank joins the tree of
 * nodes. For m nodes of g ranks a chunk makes 2(g - 1 + log2 m) hops, and a node sends and
 * receives at most twice the buffer. */
#include "parts/tree.h"

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const int node = view->node_of[job->rank], place = view->place_of[job->rank];
    const tutti_group chain = view->ranks_of[node];

    tutti_pipeline(plan, 2 * (view->ranks / view->nodes - 1 + tree_height(view->nodes)));
    for (int channel = 0; channel < job->channels; channel++) {
        /* Each pair of channels, one in each tree, starts its chains at another NIC. */
        const int first = channel / 2, link = tutti_wrap(place - first, chain.size);
        const int next = link + 1 < chain.size ? tutti_member(chain, place + 1) : TUTTI_NOBODY;
        const tree t = link == 0
                           ? double_tree(view, node, channel, first)
                           : (tree){tutti_member(chain, place - 1), TUTTI_NOBODY, TUTTI_NOBODY};

        tree_all_reduce(plan, channel, tutti_block(0), t, next, tutti_input(), tutti_output());
    }
}

TUTTI_ALGORITHM(tree, .summary = "chains within nodes, a double binary tree between them",
                .all_reduce = all_reduce);
