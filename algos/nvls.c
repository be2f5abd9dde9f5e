/* Collectives through the switch of one node, in one or two hops for any number of ranks. NVLink
 * carries 1 + 1/n of an all-reduce's buffer each way, against nearly 2 for a ring. */
#include <tutti/parts/switch.h>

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    if (switch_serves_all(plan, view))
        switched_all_reduce(plan, job, view, tree_of_nodes);
}

static void reduce_scatter(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    for (int channel = 0; switch_serves_all(plan, view) && channel < job->channels; channel++) {
        switch_scatter(plan, channel, view->everyone);
        tutti_lane(plan, channel);
        tutti_step(plan, tutti_block(job->rank), TUTTI_FROM(tutti_switch()),
                   TUTTI_TO(tutti_output()));
    }
}

static void all_gather(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    for (int channel = 0; switch_serves_all(plan, view) && channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        tutti_step(plan, tutti_block(job->rank), TUTTI_FROM(tutti_input()),
                   TUTTI_TO(tutti_switch()));
        switch_gather(plan, channel, view->everyone);
    }
}

TUTTI_ALGORITHM(nvls, .summary = "one node's switch reduces and multicasts",
                .all_reduce = all_reduce, .all_gather = all_gather,
                .reduce_scatter = reduce_scatter);
