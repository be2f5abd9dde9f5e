/* A ring through every rank, and the all-reduce that runs on it. */
#pragma once

#include <tutti/plan.h>

typedef struct ring {
    int size;
    int at; /* this rank's position */
    tutti_place prev, next;
} ring;

/* Visits the nodes in `order`, and all the ranks of each. Every channel enters the nodes at a
 * different rank, so that the channels between them use all the NICs. */
static inline ring ring_through(const tutti_view *view, const tutti_order *order, int rank,
                                int channel)
{
    const int node = view->node_of[rank], position = order->position_of[node];
    const tutti_group here = view->ranks_of[node];
    const tutti_group before =
        view->ranks_of[order->node_at[tutti_wrap(position - 1, view->nodes)]];
    const tutti_group after = view->ranks_of[order->node_at[tutti_wrap(position + 1, view->nodes)]];
    const int place = view->place_of[rank], turn = tutti_wrap(place - channel, here.size);
    const bool enters = turn == 0, leaves = turn == here.size - 1;

    return (ring){
        .size = view->ranks,
        .at = order->ranks_before[node] + turn,
        .prev =
            tutti_peer(enters ? tutti_member(before, channel - 1) : tutti_member(here, place - 1)),
        .next = tutti_peer(leaves ? tutti_member(after, channel) : tutti_member(here, place + 1)),
    };
}

/* Each block goes round once to be reduced and once to be shared. */
static inline void ring_all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view,
                                   const tutti_order *order)
{
    const tutti_place input = tutti_input(), output = tutti_output();

    tutti_cut(plan, view->ranks);
    for (int channel = 0; channel < job->channels; channel++) {
        const ring r = ring_through(view, order, job->rank, channel);
        const tutti_blocks to_reduce = tutti_blocks_down(r.at - 2, r.size - 2);
        const tutti_blocks to_share = tutti_blocks_down(r.at - 1, r.size - 2);

        tutti_lane(plan, channel);
        tutti_step(plan, tutti_block(r.at - 1), TUTTI_FROM(input), TUTTI_TO(r.next));
        tutti_step(plan, to_reduce, TUTTI_FROM(r.prev, input), TUTTI_TO(r.next));
        tutti_step(plan, tutti_block(r.at), TUTTI_FROM(r.prev, input), TUTTI_TO(output, r.next));
        tutti_step(plan, to_share, TUTTI_FROM(r.prev), TUTTI_TO(output, r.next));
        tutti_step(plan, tutti_block(r.at + 1), TUTTI_FROM(r.prev), TUTTI_TO(output));
    }
}
