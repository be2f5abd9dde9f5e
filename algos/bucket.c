/* The bucket algorithm for a torus: a reduce-scatter round the rings of each dimension in turn, and
 * an all-gather back. Messages go only between neighbours and every port is busy, so no all-reduce
 * of a large buffer is faster on a torus with equal sides. It takes 2(k-1) steps for each side k.
 */
#include <tutti/parts/torus.h>

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)view;
    torus_all_reduce(plan, job, NULL);
}

static void reduce_scatter(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)view;
    torus_reduce_scatter(plan, job, NULL);
}

static void all_gather(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)view;
    torus_all_gather(plan, job, NULL);
}

TUTTI_ALGORITHM(bucket, .summary = "rings along each dimension of a torus in turn, on all ports",
                .is_for_torus = true, .all_reduce = all_reduce, .reduce_scatter = reduce_scatter,
                .all_gather = all_gather);
