/* All-reduce in two hops: each rank reduces one block from everyone, and sends the result to
 * everyone. A rank sends 2(n-1)/n of the buffer, as on a ring, but needs n - 1 peers. */
#include <tutti/plan.h>

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const int next = job->rank + 1, others = view->ranks - 1;
    const tutti_blocks their_blocks = tutti_blocks_up(next, others);
    const tutti_place each = tutti_in_turn(view->everyone, next, 1);
    const tutti_place all = tutti_peers(view->everyone, next, others);
    const tutti_place input = tutti_input(), output = tutti_output();

    tutti_cut(plan, view->ranks);
    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        tutti_step(plan, their_blocks, TUTTI_FROM(input), TUTTI_TO(each));
        tutti_step(plan, tutti_block(job->rank), TUTTI_FROM(input, all), TUTTI_TO(output, all));
        tutti_step(plan, their_blocks, TUTTI_FROM(each), TUTTI_TO(output));
    }
}

TUTTI_ALGORITHM(two_shot, .summary = "a direct reduce-scatter, then a direct all-gather",
                .all_reduce = all_reduce);
