/* A lane that works in its peers' registered buffers, and so copies nothing on the way. */
#pragma once

#include <tutti/plan.h>

static inline bool can_be_direct(const tutti_job *job, const tutti_view *view)
{
    return job->registered && view->nodes == 1;
}

/* Each starts with itself, so that they do not all turn to one GPU at once. */
static inline tutti_place all_ranks(const tutti_job *job, const tutti_view *view)
{
    return tutti_peers(view->everyone, job->rank, view->ranks);
}

/* One step on the rank's own block, after everyone has entered and before anyone leaves. */
static inline void direct_lane(tutti_plan *plan, const tutti_job *job, const tutti_view *view,
                               int channel, tutti_place source, tutti_place sink)
{
    const tutti_place others =
        tutti_signal(tutti_peers(view->everyone, job->rank + 1, view->ranks - 1));
    const tutti_blocks own = tutti_block(job->rank);
    const tutti_places nothing = {0};

    tutti_lane(plan, channel);
    tutti_step(plan, own, nothing, TUTTI_TO(others));
    tutti_step(plan, own, TUTTI_FROM(source, others), TUTTI_TO(sink, others));
    tutti_step(plan, own, TUTTI_FROM(others), nothing);
}
