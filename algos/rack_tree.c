/* `tree`, with a tree within each rack and one between the racks. For r racks of up to m nodes a
 * chunk makes 2(g - 1 + log2 m + log2 r) hops. Only r - 1 edges cross, wherever the nodes were
 * placed, so over an even number of channels an uplink carries at most twice the buffer. */
#include <tutti/parts/tree.h>

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    chained_all_reduce(plan, job, view, tree_of_racks);
}

TUTTI_ALGORITHM(rack_tree, .summary = "tree, with one edge between racks for each rack",
                .all_reduce = all_reduce);
