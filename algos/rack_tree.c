/* `tree`, with a tree within each rack and one between the racks. A chunk makes at most two more
 * hops. Of r racks only r - 1 edges cross, wherever the nodes were placed, so an uplink carries at
 * most twice the buffer. A rack's roots have one edge more than other nodes. */
#include "parts/tree.h"

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    chained_all_reduce(plan, job, view, tree_of_racks);
}

TUTTI_ALGORITHM(rack_tree, .summary = "tree, with one edge between racks for each rack",
                .all_reduce = all_reduce);
