/* Whole collectives on a ring that takes the nodes in some order. */
#pragma once

#include "ring.h"

/* Where a rank's own data goes, unless it is there already. */
static inline tutti_place ring_own_output(const tutti_job *job)
{
    return job->in_place ? tutti_peer(TUTTI_NOBODY) : tutti_output();
}

static inline void ring_all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view,
                                   const tutti_order *order)
{
    tutti_cut(plan, view->ranks);
    for (int channel = 0; channel < job->channels; channel++) {
        const ring r = ring_through(order, channel, job->rank);
        tutti_lane(plan, channel);
        ring_reduce(plan, r, tutti_input(), TUTTI_TO(tutti_output(), r.next));
        ring_share(plan, r);
    }
}

static inline void ring_reduce_scatter(tutti_plan *plan, const tutti_job *job,
                                       const tutti_view *view, const tutti_order *order)
{
    (void)view;
    for (int channel = 0; channel < job->channels; channel++) {
        ring r = ring_through(order, channel, job->rank);
        r.tour = ring_tour(order, channel);
        tutti_lane(plan, channel);
        ring_reduce(plan, r, tutti_input(), TUTTI_TO(tutti_output()));
    }
}

static inline void ring_all_gather(tutti_plan *plan, const tutti_job *job, const tutti_view *view,
                                   const tutti_order *order)
{
    (void)view;
    for (int channel = 0; channel < job->channels; channel++) {
        ring r = ring_through(order, channel, job->rank);
        r.tour = ring_tour(order, channel);
        tutti_lane(plan, channel);
        ring_steps(plan, r, 0, 1, TUTTI_FROM(tutti_input()),
                   TUTTI_TO(ring_own_output(job), r.next));
        ring_share(plan, r);
    }
}

static inline void ring_broadcast(tutti_plan *plan, const tutti_job *job, const tutti_view *view,
                                  const tutti_order *order)
{
    tutti_pipeline(plan, view->ranks);
    for (int channel = 0; channel < job->channels; channel++) {
        const ring r = ring_through(order, channel, job->rank);
        const bool is_last = tutti_member(ring_tour(order, channel), r.at + 1) == job->root;
        const tutti_place next = is_last ? tutti_peer(TUTTI_NOBODY) : r.next;
        tutti_lane(plan, channel);
        if (job->rank == job->root)
            tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_input()),
                       TUTTI_TO(ring_own_output(job), next));
        else
            tutti_step(plan, tutti_block(0), TUTTI_FROM(r.prev), TUTTI_TO(tutti_output(), next));
    }
}

static inline void ring_reduce_to_root(tutti_plan *plan, const tutti_job *job,
                                       const tutti_view *view, const tutti_order *order)
{
    tutti_pipeline(plan, view->ranks);
    for (int channel = 0; channel < job->channels; channel++) {
        const ring r = ring_through(order, channel, job->rank);
        const bool is_first = tutti_member(ring_tour(order, channel), r.at - 1) == job->root;
        tutti_lane(plan, channel);
        tutti_step(plan, tutti_block(0),
                   TUTTI_FROM(is_first ? tutti_peer(TUTTI_NOBODY) : r.prev, tutti_input()),
                   TUTTI_TO(job->rank == job->root ? tutti_output() : r.next));
    }
}

#define RING_WRITER(name, steps, order)                                              \
    static void name(tutti_plan *plan, const tutti_job *job, const tutti_view *view) \
    {                                                                                \
        steps(plan, job, view, view->order);                                         \
    }

/* Defines an algorithm with all of them. `order` names a field of the view. */
#define RING_ALGORITHM(NAME, order, text)                                                        \
    RING_WRITER(all_reduce, ring_all_reduce, order)                                              \
    RING_WRITER(all_gather, ring_all_gather, order)                                              \
    RING_WRITER(reduce_scatter, ring_reduce_scatter, order)                                      \
    RING_WRITER(broadcast, ring_broadcast, order)                                                \
    RING_WRITER(reduce, ring_reduce_to_root, order)                                              \
    TUTTI_ALGORITHM(NAME, .summary = (text), .all_reduce = all_reduce, .all_gather = all_gather, \
                    .reduce_scatter = reduce_scatter, .broadcast = broadcast, .reduce = reduce)
