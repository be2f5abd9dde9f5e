/* `nvls_tree` on the trees of `rack_tree`. Over an even number of channels, an uplink carries at
 * most twice the buffer, and a NIC of a rack's roots at most 3/g of it. */
#include <tutti/parts/switch.h>

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    switched_all_reduce(plan, job, view, tree_of_racks);
}

TUTTI_ALGORITHM(rack_nvls_tree, .summary = "nvls_tree, with one edge between racks for each rack",
                .all_reduce = all_reduce);
