/* Making an algorithm's sum into an average. A plan that never reads back what it has put in its
 * output divides as it writes. Any other gets one more lane on each channel, which waits for the
 * others' round and then divides the output. */
#include "builder.h"

static bool has_output(const tutti_plan *plan)
{
    return plan->geometry.buffer_blocks[BUFFER_OUTPUT] > 0;
}

/* ---- Dividing on writing ---- */

/* How many times one run of a step names each of the caller's buffers. */
typedef struct buffer_use {
    int reads[BUFFER_COUNT], writes[BUFFER_COUNT];
} buffer_use;

static buffer_use use_of(const tutti_plan *plan, const step *step)
{
    buffer_use use = {0};
    for (int i = 0; i < step->sources + step->sinks; i++) {
        const int operand = plan->operands.items[step->first_operand + i];
        if (operand < 0)
            (i < step->sources ? use.reads : use.writes)[operand_buffer(operand)]++;
    }
    return use;
}

/* In place, the input is the output. It holds what the caller gave until a step has written. */
static bool reads_back(const tutti_plan *plan, const lane *lane)
{
    bool has_written = false;
    for (int i = lane->first_step; i < lane->end_step; i++) {
        const step *step = &plan->steps.items[i];
        const buffer_use use = use_of(plan, step);
        const bool writes = use.writes[BUFFER_OUTPUT], reads = use.reads[BUFFER_INPUT];
        const bool is_overwritten =
            (has_written && reads) || (writes && (step->width > 1 || (reads && step->repeats > 1)));
        if (use.reads[BUFFER_OUTPUT] || use.writes[BUFFER_INPUT] || use.writes[BUFFER_OUTPUT] > 1 ||
            (plan->job.in_place && is_overwritten))
            return true;
        has_written |= writes;
    }
    return false;
}

bool divide_on_writing(tutti_plan *plan)
{
    /* With registered buffers, peers may read and write the output too. */
    if (plan->job.registered || (plan->job.in_place && plan_lanes_share_channels(plan)))
        return false;
    for (int i = 0; i < plan->lanes.count; i++)
        if (reads_back(plan, &plan->lanes.items[i]))
            return false;
    for (step *step = plan->steps.items; step < plan->steps.items + plan->steps.count; step++)
        step->divides = use_of(plan, step).writes[BUFFER_OUTPUT];
    return true;
}

/* ---- Averaging lanes ---- */

/* The tag counts only the lanes of one channel, so that channels that were alike still are, and
 * share a proof. */
static tutti_place end_of_lane(const tutti_plan *plan, int lane)
{
    int tag = MAX_TAGS;
    for (int earlier = 0; earlier < lane; earlier++)
        tag += plan->lanes.items[earlier].channel == plan->lanes.items[lane].channel;
    return tutti_signal(tutti_tagged(tutti_peer(plan->job.rank), tag));
}

void signal_to_average(tutti_plan *plan)
{
    if (plan->adding_own || !has_output(plan))
        return;
    plan->adding_own = true;
    tutti_step(plan, tutti_block(0), (tutti_places){0},
               TUTTI_TO(end_of_lane(plan, plan->lanes.count - 1)));
    plan->adding_own = false;
}

void add_averaging_lanes(tutti_plan *plan)
{
    const int lanes = plan->lanes.count;
    if (!has_output(plan) || plan->status.code != STATUS_OK)
        return;
    plan->adding_own = true;
    for (int channel = 0; channel < plan->job.channels; channel++) {
        tutti_lane(plan, channel);
        for (int lane = 0; lane < lanes; lane++)
            if (plan->lanes.items[lane].channel == channel)
                tutti_step(plan, tutti_block(0), TUTTI_FROM(end_of_lane(plan, lane)),
                           (tutti_places){0});
        tutti_sweep(plan, plan->geometry.buffer_blocks[BUFFER_OUTPUT], 1);
        tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_output()), TUTTI_TO(tutti_output()));
        if (plan->status.code == STATUS_OK)
            plan->steps.items[plan->steps.count - 1].divides = true;
    }
    close_lane(plan);
}
