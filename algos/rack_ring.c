/* Ring all-reduce over the nodes sorted by rack. It costs what `ring` does, but wherever the job's
 * nodes were placed, each ring leaves each rack once: an uplink carries 2(n-1)/n of the buffer. */
#include "parts/ring.h"

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    ring_all_reduce(plan, job, view, view->by_rack);
}

TUTTI_ALGORITHM(rack_ring, .summary = "a ring that leaves each rack once",
                .all_reduce = all_reduce);
