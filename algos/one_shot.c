/* All-reduce in one hop: every rank sends its whole input to every other, and reduces what it gets.
 * A rank sends n - 1 times the buffer, so this is for small messages on few ranks. */
#include <tutti/plan.h>

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const tutti_place before = tutti_peers(view->everyone, 0, job->rank), input = tutti_input();
    const tutti_place after =
        tutti_peers(view->everyone, job->rank + 1, view->ranks - job->rank - 1);

    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        tutti_step(plan, tutti_block(0), TUTTI_FROM(input), TUTTI_TO(after, before));
        /* In rank order, so that every rank rounds alike. */
        tutti_step(plan, tutti_block(0), TUTTI_FROM(before, input, after),
                   TUTTI_TO(tutti_output()));
    }
}

TUTTI_ALGORITHM(one_shot, .summary = "everyone sends everything to everyone",
                .all_reduce = all_reduce);
