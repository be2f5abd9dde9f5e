#include "specimens.h"

#include <signal.h>

/* A ring whose every block is a strided sweep over 40 smaller ones. */
static void write_swept_ring(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const int ranks = view->ranks, at = job->rank, width = 40;
    const tutti_place input = tutti_input(), output = tutti_output();
    const tutti_place prev = tutti_peer(tutti_wrap(at - 1, ranks));
    const tutti_place next = tutti_peer(tutti_wrap(at + 1, ranks));

    tutti_cut(plan, ranks * width);
    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        tutti_sweep(plan, width, ranks);
        for (int turn = 1; turn <= 2 * ranks - 1; turn++) {
            const tutti_blocks block = tutti_block(tutti_wrap(at - turn, ranks));
            if (turn == 1)
                tutti_step(plan, block, TUTTI_FROM(input), TUTTI_TO(next));
            else if (turn < ranks)
                tutti_step(plan, block, TUTTI_FROM(prev, input), TUTTI_TO(next));
            else if (turn == ranks)
                tutti_step(plan, block, TUTTI_FROM(prev, input), TUTTI_TO(output, next));
            else if (turn < 2 * ranks - 1)
                tutti_step(plan, block, TUTTI_FROM(prev), TUTTI_TO(output, next));
            else
                tutti_step(plan, block, TUTTI_FROM(prev), TUTTI_TO(output));
        }
    }
}

/* Each rank reduces one block from everyone, and a second lane, once signalled, sends it round. */
static void write_signalled_shots(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const int rank = job->rank, others = view->ranks - 1;
    const tutti_blocks their_blocks = tutti_blocks_up(rank + 1, others);
    const tutti_place each_in_turn = tutti_in_turn(view->everyone, rank + 1, 1);
    const tutti_place all_at_once = tutti_peers(view->everyone, rank + 1, others);
    const tutti_place reduced = tutti_signal(tutti_peer(rank));

    tutti_cut(plan, view->ranks);
    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        tutti_step(plan, their_blocks, TUTTI_FROM(tutti_input()), TUTTI_TO(each_in_turn));
        tutti_step(plan, tutti_block(rank), TUTTI_FROM(tutti_input(), all_at_once),
                   TUTTI_TO(tutti_output(), reduced));
        tutti_lane(plan, channel);
        tutti_step(plan, tutti_block(rank), TUTTI_FROM(reduced, tutti_output()),
                   TUTTI_TO(tutti_tagged(all_at_once, 1)));
        tutti_step(plan, their_blocks, TUTTI_FROM(tutti_tagged(each_in_turn, 1)),
                   TUTTI_TO(tutti_output()));
    }
}

static void write_skips_a_rank(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)job, (void)view;
    tutti_lane(plan, 0);
    tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_input()), TUTTI_TO(tutti_output()));
}

static void write_deadlocks(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const tutti_place prev = tutti_peer(tutti_wrap(job->rank - 1, view->ranks));
    const tutti_place next = tutti_peer(tutti_wrap(job->rank + 1, view->ranks));
    tutti_lane(plan, 0);
    tutti_step(plan, tutti_block(0), TUTTI_FROM(prev), TUTTI_TO(tutti_output(), next));
}

static void write_sends_unasked(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)view;
    tutti_lane(plan, 0);
    if (job->rank == 0)
        tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_input()), TUTTI_TO(tutti_peer(1)));
}

static void write_cuts_unevenly(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)view;
    tutti_cut(plan, job->rank + 1);
}

static void write_crashes(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)plan, (void)view;
    if (job->rank == 1)
        raise(SIGKILL);
}

#define SPECIMEN(name) const tutti_algorithm name = {#name, "", .all_reduce = write_##name}
SPECIMEN(swept_ring);
SPECIMEN(signalled_shots);
SPECIMEN(skips_a_rank);
SPECIMEN(deadlocks);
SPECIMEN(sends_unasked);
SPECIMEN(cuts_unevenly);
SPECIMEN(crashes);
