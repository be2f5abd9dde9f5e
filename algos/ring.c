/* Ring all-reduce over the nodes in the job's order. For n ranks it takes 2(n-1) steps, and every
 * link carries 2(n-1)/n of the buffer: the least data possible, and the most steps. */
#include "parts/ring.h"

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    ring_all_reduce(plan, job, view, view->by_number);
}

TUTTI_ALGORITHM(ring, .summary = "one ring through all ranks, node by node",
                .all_reduce = all_reduce);
