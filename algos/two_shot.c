/* All-reduce in two hops: each rank reduces one block from everyone, and sends the result to
 * everyone. A rank sends 2(n-1)/n of the buffer, as on a ring, but needs n - 1 peers. Either hop
 * alone is a reduce-scatter or an all-gather. With registered buffers on one node, every byte is
 * read once and written once. */
#include <tutti/parts/direct.h>

static void write_hops(tutti_plan *plan, const tutti_job *job, const tutti_view *view, bool reduces,
                       bool shares)
{
    const int next = job->rank + 1, others = view->ranks - 1;
    const tutti_blocks their_blocks = tutti_blocks_up(next, others);
    const tutti_place each = tutti_in_turn(view->everyone, next, 1);
    const tutti_place input = tutti_input(), output = tutti_output();

    for (int channel = 0; channel < job->channels; channel++) {
        if (can_be_direct(job, view)) {
            direct_lane(plan, job, view, channel,
                        reduces ? tutti_input_of(all_ranks(job, view)) : input,
                        shares ? tutti_output_of(all_ranks(job, view)) : output);
            continue;
        }
        tutti_lane(plan, channel);
        if (reduces)
            tutti_step(plan, their_blocks, TUTTI_FROM(input), TUTTI_TO(each));
        tutti_step(plan, tutti_block(job->rank),
                   TUTTI_FROM(input, tutti_peers(view->everyone, next, reduces ? others : 0)),
                   TUTTI_TO(output, tutti_peers(view->everyone, next, shares ? others : 0)));
        if (shares)
            tutti_step(plan, their_blocks, TUTTI_FROM(each), TUTTI_TO(output));
    }
}

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    tutti_cut(plan, view->ranks);
    write_hops(plan, job, view, true, true);
}

static void reduce_scatter(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    write_hops(plan, job, view, true, false);
}

static void all_gather(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    write_hops(plan, job, view, false, true);
}

TUTTI_ALGORITHM(two_shot, .summary = "a direct reduce-scatter, then a direct all-gather",
                .all_reduce = all_reduce, .all_gather = all_gather,
                .reduce_scatter = reduce_scatter);
