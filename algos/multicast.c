/* Collectives on one node in which the switch only multicasts, so a rank stores what it shares
 * once, however many ranks there are. The all-reduce is two_shot's, with a multicast for its second
 * hop.
 */
#include <tutti/parts/switch.h>

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const int next = job->rank + 1, others = view->ranks - 1;
    tutti_cut(plan, view->ranks);
    for (int channel = 0; switch_serves_all(plan, view) && channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        tutti_step(plan, tutti_blocks_up(next, others), TUTTI_FROM(tutti_input()),
                   TUTTI_TO(tutti_in_turn(view->everyone, next, 1)));
        tutti_step(plan, tutti_block(job->rank),
                   TUTTI_FROM(tutti_input(), tutti_peers(view->everyone, next, others)),
                   TUTTI_TO(tutti_switch()));
        switch_gather_step(plan, view->everyone);
    }
}

static void all_gather(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    for (int channel = 0; switch_serves_all(plan, view) && channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        tutti_step(plan, tutti_block(job->rank), TUTTI_FROM(tutti_input()),
                   TUTTI_TO(tutti_switch()));
        switch_gather_step(plan, view->everyone);
    }
}

static void broadcast(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    tutti_pipeline(plan, 1);
    for (int channel = 0; switch_serves_all(plan, view) && channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        if (job->rank == job->root)
            tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_input()), TUTTI_TO(tutti_switch()));
        tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_via_switch(tutti_peer(job->root))),
                   TUTTI_TO(tutti_output()));
    }
}

TUTTI_ALGORITHM(multicast, .summary = "one node's switch multicasts, and ranks reduce",
                .all_reduce = all_reduce, .all_gather = all_gather, .broadcast = broadcast);
