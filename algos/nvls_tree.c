/* NVLSTree all-reduce. The switch reduces one block for each of a node's g ranks, the heads of a
 * block all-reduce over a double binary tree of the m nodes, and each multicasts the result. A
 * chunk makes 2 + 2 log2 m hops. NVLink carries 1 + 1/g of the buffer each way, and a NIC at most
 * 2/g of it. */
#include <tutti/parts/switch.h>

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    switched_all_reduce(plan, job, view, tree_of_nodes);
}

TUTTI_ALGORITHM(nvls_tree,
                .summary = "the switch reduces within nodes, a double tree per NIC between them",
                .all_reduce = all_reduce);
