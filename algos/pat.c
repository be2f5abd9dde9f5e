/* Parallel aggregated trees. Every block follows a binomial tree of its own over distances that are
 * powers of two, and blocks that take the same hop travel together. A rank sends (n-1)/n of the
 * buffer, in log2 n messages if the blocks are small, and the farthest hops carry the least. */
#include <tutti/plan.h>

static int farthest(int ranks)
{
    int distance = 1;
    while (2 * distance < ranks)
        distance *= 2;
    return distance;
}

/* The blocks that a rank passes on over `distance` are its own and every 2 * distance before. */
static void sweep_hop(tutti_plan *plan, int ranks, int distance)
{
    tutti_sweep(plan, (ranks + distance - 1) / (2 * distance), -2 * distance);
}

static tutti_place rank_at(const tutti_job *job, const tutti_view *view, int offset)
{
    return tutti_peer(tutti_member(view->everyone, job->rank + offset));
}

static void all_gather(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const tutti_place output = tutti_output();
    const tutti_blocks own = tutti_block(job->rank);

    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        if (!job->in_place)
            tutti_step(plan, own, TUTTI_FROM(tutti_input()), TUTTI_TO(output));
        for (int hop = farthest(view->ranks); hop >= 1; hop /= 2) {
            sweep_hop(plan, view->ranks, hop);
            tutti_step(plan, own, TUTTI_FROM(output), TUTTI_TO(rank_at(job, view, hop)));
            tutti_step(plan, tutti_block(job->rank - hop), TUTTI_FROM(rank_at(job, view, -hop)),
                       TUTTI_TO(output));
        }
    }
}

/* The same trees, from the leaves to the roots, with the partial results in scratch. */
static void reduce_scatter(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const int last = farthest(view->ranks);
    const tutti_place input = tutti_input(), scratch = tutti_scratch();

    tutti_reserve(plan, view->ranks);
    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        if (view->ranks % 2) /* one block misses the first hop */
            tutti_step(plan, tutti_block(job->rank + 1), TUTTI_FROM(input), TUTTI_TO(scratch));
        for (int hop = 1; hop <= last; hop *= 2) {
            const tutti_place held = hop == 1 ? input : scratch;
            sweep_hop(plan, view->ranks, hop);
            tutti_step(plan, tutti_block(job->rank - hop), TUTTI_FROM(held),
                       TUTTI_TO(rank_at(job, view, -hop)));
            tutti_step(plan, tutti_block(job->rank), TUTTI_FROM(held, rank_at(job, view, hop)),
                       TUTTI_TO(hop == last ? tutti_output() : scratch));
        }
    }
}

/* The same hops with no data: a dissemination barrier. */
static void barrier(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const tutti_places nothing = {0};
    tutti_lane(plan, 0);
    for (int hop = 1; hop < view->ranks; hop *= 2) {
        tutti_step(plan, tutti_block(0), nothing, TUTTI_TO(tutti_signal(rank_at(job, view, hop))));
        tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_signal(rank_at(job, view, -hop))),
                   nothing);
    }
}

TUTTI_ALGORITHM(pat, .summary = "a binomial tree for each block, sharing messages",
                .all_gather = all_gather, .reduce_scatter = reduce_scatter, .barrier = barrier);
