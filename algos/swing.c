/* Swing (De Sensi et al., NSDI 2024). As in halving and doubling, pairs of ranks swap half of what
 * they hold. But a rank's peer swings from one side of it to the other, at distances 1, 1, 3, 5, 11
 * and so on, so on a torus fewer messages share each link. Where a side is not a power of two, its
 * odd factor ends in a ring.
 *
 * The bandwidth-optimal all-reduce takes 2 log2 n steps, in which a rank sends 2(n-1)/n of the
 * buffer. The latency-optimal one takes log2 n. In the paper it adds whole buffers at each step,
 * which leaves each rank with a sum in another order. Here it gathers a dimension's buffers and
 * then adds them, so that all ranks get the same bits. */
#include <tutti/parts/torus.h>

/* 1 - 2 + 4 - ..., to step + 1 terms. Even coordinates go that far, and odd ones as far back. */
static int swing_offset(int coordinate, int step)
{
    const int power = step % 2 ? 2 << step : -(2 << step), sum = (1 - power) / 3;
    return coordinate % 2 ? -sum : sum;
}

/* A rank must keep the same half as its next peer, so one bit of the even one of the two decides.
 */
static pair swing(int coordinate, int step, bool is_last)
{
    const int even = coordinate + coordinate % 2 * swing_offset(coordinate, step + 1);
    return (pair){swing_offset(coordinate, step),
                  is_last ? coordinate % 2 : even >> (step + 1) & 1};
}

static tutti_place scratch_blocks(const tutti_view *view, int first, int count)
{
    return tutti_listed(tutti_scratch(), view->everyone.members + first, count);
}

/* Puts the buffers of all the ranks along a dimension in scratch, in the same order on each. */
static void gather_along(tutti_plan *plan, const tutti_view *view, const stages *all, int dimension,
                         tutti_place held)
{
    const tutti_blocks whole = tutti_block(0);
    int own = 0, width = 1;
    for (const stage *s = all->items; s < all->items + all->count; s++)
        own = s->dimension == dimension ? own * s->size + s->at : own;
    tutti_step(plan, whole, TUTTI_FROM(held), TUTTI_TO(tutti_shifted(tutti_scratch(), own)));
    for (int i = all->count - 1; i >= 0; i--) {
        const stage *s = &all->items[i];
        if (s->dimension != dimension)
            continue;
        const int first = own - own % (s->size * width);
        tutti_sweep(plan, width, 0);
        for (int ahead = 1; ahead < s->size; ahead++)
            tutti_step(plan, whole, TUTTI_FROM(scratch_blocks(view, first + s->at * width, width)),
                       TUTTI_TO(tutti_peer(stage_member(all, s, ahead))));
        for (int ahead = s->size - 1; ahead > 0; ahead--)
            tutti_step(
                plan, whole, TUTTI_FROM(tutti_peer(stage_member(all, s, ahead))),
                TUTTI_TO(scratch_blocks(view, first + (s->at + ahead) % s->size * width, width)));
        width *= s->size;
    }
}

/* A step has a limited number of sources, so a long side takes several. */
static void add_gathered(tutti_plan *plan, int buffers)
{
    tutti_place sources[64];
    tutti_sweep(plan, 1, 1);
    for (int next = 0, count = 0; next < buffers; count = 1, sources[0] = tutti_output()) {
        while (next < buffers && count < (int)(sizeof sources / sizeof *sources))
            sources[count++] = tutti_shifted(tutti_scratch(), next++);
        tutti_step(plan, tutti_block(0), (tutti_places){sources, count}, TUTTI_TO(tutti_output()));
    }
}

/* Takes the dimensions in the order in which the channel's stages first come to them. */
static void latency_optimal(tutti_plan *plan, const tutti_job *job, const tutti_view *view,
                            const grid *g)
{
    int longest = 0;
    for (int dimension = 0; dimension < g->dimensions; dimension++)
        longest = g->sides[dimension] > longest ? g->sides[dimension] : longest;
    tutti_reserve(plan, longest);
    for (int channel = 0; channel < job->channels; channel++) {
        const stages all = stages_of(g, swing, job->rank, channel);
        tutti_lane(plan, channel);
        for (int i = 0, done = 0; i < all.count; done |= 1 << all.items[i++].dimension) {
            if (done >> all.items[i].dimension & 1)
                continue;
            gather_along(plan, view, &all, all.items[i].dimension,
                         done ? tutti_output() : tutti_input());
            add_gathered(plan, g->sides[all.items[i].dimension]);
        }
    }
}

/* Whether the latencies that it saves outweigh the time of its bytes, on the routes of rank 0. */
static bool prefers_latency(tutti_plan *plan, const tutti_job *job, const grid *g)
{
    const stages all = stages_of(g, swing, 0, 0);
    int left[GRID_DIMENSIONS];
    double gain_us = 0;
    for (int dimension = 0; dimension < g->dimensions; dimension++)
        left[dimension] = g->sides[dimension];
    for (const stage *s = all.items; s < all.items + all.count; s++) {
        const tutti_route route = tutti_route_between(plan, 0, stage_member(&all, s, 1));
        const int buffers = (s->size - 1) * (left[s->dimension] /= s->size);
        const int sharers = g->ports > 1 && s->dimension ? abs(s->offset) : 1;
        gain_us += (2 * s->size - 3) * route.latency_us -
                   (double)job->bytes / g->ports * buffers * sharers / route.bytes_per_us;
    }
    return gain_us > 0;
}

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    enum { BY_SIZE, LATENCY_OPTIMAL, BANDWIDTH_OPTIMAL };
    const int variant = tutti_parameter(plan, "variant");
    const grid *g = grid_open(plan, job);
    if (g && (variant == BY_SIZE ? prefers_latency(plan, job, g) : variant == LATENCY_OPTIMAL))
        latency_optimal(plan, job, view, g);
    else
        torus_all_reduce(plan, job, swing);
}

static void reduce_scatter(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)view;
    torus_reduce_scatter(plan, job, swing);
}

static void all_gather(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)view;
    torus_all_gather(plan, job, swing);
}

TUTTI_ALGORITHM(swing, .summary = "pairs swap halves, with peers on alternate sides; for a torus",
                .parameters = {{"variant", 0, 0, 2}}, .is_for_torus = true,
                .all_reduce = all_reduce, .reduce_scatter = reduce_scatter,
                .all_gather = all_gather);
