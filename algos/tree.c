/* Double binary tree all-reduce: a chain within each node, and the trees between nodes. For m nodes
 * of g ranks a chunk makes 2(g - 1 + log2 m) hops. Over an even number of channels, a node sends
 * and receives at most twice the buffer. */
#include <tutti/parts/tree.h>

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    chained_all_reduce(plan, job, view, tree_of_nodes);
}

TUTTI_ALGORITHM(tree, .summary = "chains within nodes, a double binary tree between them",
                .all_reduce = all_reduce);
