/* A ring, and the steps that go round one. */
#pragma once

#include <tutti/plan.h>

/* Each of the first `owners` positions owns a slice of the data. A slice is reduced on its way
 * round to its owner, and shared on its way round from there. */
typedef struct ring {
    int size, at; /* this rank's position */
    tutti_place prev, next;

    /* Position p's slice is block p. With a tour it is the block of the rank at p, and with
     * `slice_blocks` it starts at block first_block + p * slice_blocks. */
    int owners, first_block, slice_blocks;
    tutti_group tour;
} ring;

static inline tutti_group ring_tour(const tutti_order *order, int channel)
{
    return order->tours[channel % order->tour_count];
}

/* The channel's ring through every rank. */
static inline ring ring_through(const tutti_order *order, int channel, int rank)
{
    const tutti_group tour = ring_tour(order, channel);
    const int at = order->positions[channel % order->tour_count][rank];
    return (ring){.size = tour.size,
                  .at = at,
                  .prev = tutti_peer(tutti_member(tour, at - 1)),
                  .next = tutti_peer(tutti_member(tour, at + 1)),
                  .owners = tour.size};
}

/* A step on each of `count` slices, going back from the one `behind` positions before this rank. */
static inline void ring_steps(tutti_plan *plan, ring r, int behind, int count, tutti_places sources,
                              tutti_places sinks)
{
    if (r.slice_blocks == 0)
        tutti_step(plan, tutti_blocks_of(r.tour, tutti_blocks_down(r.at - behind, count)), sources,
                   sinks);
    for (int i = 0; r.slice_blocks > 0 && i < count; i++) {
        const int owner = tutti_wrap(r.at - behind - i, r.size);
        if (owner < r.owners)
            tutti_step(plan, tutti_block(r.first_block + owner * r.slice_blocks), sources, sinks);
    }
}

/* Reduces everyone's `mine`, and writes this rank's slice to `result`. */
static inline void ring_reduce(tutti_plan *plan, ring r, tutti_place mine, tutti_places result)
{
    ring_steps(plan, r, 1, 1, TUTTI_FROM(mine), TUTTI_TO(r.next));
    ring_steps(plan, r, 2, r.size - 2, TUTTI_FROM(r.prev, mine), TUTTI_TO(r.next));
    ring_steps(plan, r, 0, 1, TUTTI_FROM(r.prev, mine), result);
}

/* Takes everyone else's slice into the output. This rank's own must already be on its way. */
static inline void ring_share(tutti_plan *plan, ring r)
{
    ring_steps(plan, r, 1, r.size - 2, TUTTI_FROM(r.prev), TUTTI_TO(tutti_output(), r.next));
    ring_steps(plan, r, -1, 1, TUTTI_FROM(r.prev), TUTTI_TO(tutti_output()));
}
