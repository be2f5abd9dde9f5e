/* Finding the channels that are alike, by a digest of each one's lanes on all the ranks. */
#include "survey.h"

#include "numbers.h"
#include "plan/geometry.h"
#include "plan/summary.h"

#include <stdlib.h>

/* ---- Digests ----
 *
 * Each channel has ports and lists of its own, so these digest what those hold, and not where they
 * are in the plan. */

static uint64_t digest_list(uint64_t digest, const tutti_plan *plan, int list, int count)
{
    for (int i = 0; i < count; i++)
        digest = mix_in(digest, (uint64_t)plan->lists.items[list + i]);
    return digest;
}

static uint64_t digest_operand(uint64_t digest, const tutti_plan *plan, const step *step,
                               int operand)
{
    if (operand >= 0) {
        port port = plan->ports.items[operand];
        port.channel = 0;
        return mix_in(digest, port_key(&port));
    }
    if (!operand_is_listed(operand))
        return mix_in(digest, (uint64_t)operand);
    digest = mix_in(digest, (uint64_t)make_operand(operand_buffer(operand), ADDRESS_LISTED, 0));
    return digest_list(digest, plan, operand_number(operand), step->width);
}

static uint64_t digest_step(uint64_t digest, const tutti_plan *plan, const step *step)
{
    const int counts = step->sources << 16 | step->sinks << 8 | step->signals;
    digest = mix_in(digest, pair_key(counts << 1 | step->rotates, step->loop_steps));
    digest = mix_in(digest, pair_key(step->repeats, step->first_block));
    digest =
        mix_in(digest, pair_key(step->block_step, step->has_own_tour ? INT32_MAX : step->tour));
    digest =
        mix_in(digest, pair_key(step->width, step->offsets == NO_TABLE ? step->stride : NO_TABLE));
    if (step->has_own_tour)
        digest = digest_list(digest, plan, step->tour, plan->geometry.blocks);
    if (step->offsets != NO_TABLE)
        digest = digest_list(digest, plan, step->offsets, step->width);
    for (int i = 0; i < step_rows(step) * operand_count(step); i++)
        digest = digest_operand(digest, plan, step, plan->operands.items[step->first_operand + i]);
    return digest;
}

static void digest_channels(uint64_t *by_channel, const tutti_plan *plan)
{
    for (const lane *lane = plan->lanes.items; lane < plan->lanes.items + plan->lanes.count;
         lane++) {
        uint64_t digest = hash_in(by_channel[lane->channel],
                                  pair_key(plan->job.rank, lane->end_step - lane->first_step));
        for (int i = lane->first_step; i < lane->end_step; i++)
            digest = digest_step(digest, plan, &plan->steps.items[i]);
        by_channel[lane->channel] = digest;
    }
}

/* ---- The survey ---- */

/* The lane that finishes an average waits for all the others of its channel, and so cannot race. */
static bool can_race(const tutti_plan *plan)
{
    const bool averages = plan->has_averaging_lanes && plan->geometry.buffer_blocks[BUFFER_OUTPUT];
    int lanes[MAX_CHANNELS] = {0};
    for (int i = 0; i < plan->lanes.count; i++)
        if (++lanes[plan->lanes.items[i].channel] > 1 + averages)
            return true;
    return plan_is_direct(plan);
}

static void add_plan(plan_survey *survey, const tutti_plan *plan)
{
    survey->digest = hash_in(survey->digest, plan_digest(plan));
    survey->work += plan_proof_work(plan);
    survey->items += (double)plan_items(plan);
    survey->packing = MAX(survey->packing, plan->geometry.pieces_per_message);
    survey->can_race = survey->can_race || can_race(plan);
}

static void group_channels(plan_survey *survey, const uint64_t *digests)
{
    for (int channel = 0; channel < survey->channels; channel++) {
        int *first = &survey->first_alike[channel];
        while (digests[*first] != digests[channel])
            ++*first;
        survey->distinct_channels += *first == channel;
    }
    const double share = (double)survey->distinct_channels / survey->channels;
    survey->work *= share;
    survey->items *= share;
}

bool survey_plans(const tutti_plan *of_rank_0, mixture mixture, plan_survey *survey, status *status)
{
    const call *call = of_rank_0->call;
    const tutti_view *view = of_rank_0->view;
    *survey = (plan_survey){.channels = of_rank_0->geometry.channels,
                            .digest = digest_call(call, mixture, view)};
    uint64_t channels[MAX_CHANNELS] = {0};
    tutti_plan plan = {0};
    bool written = true;
    for (int rank = 0; written && rank < view->ranks; rank++) {
        written = plan_write_mixed(&plan, call, mixture, view, rank, status) &&
                  check_same_cut(&of_rank_0->geometry, &plan.geometry, rank, status);
        if (written) {
            add_plan(survey, &plan);
            digest_channels(channels, &plan);
        }
    }
    if (written)
        group_channels(survey, channels);
    plan_free(&plan);
    return written;
}

/* ---- Keeping only the distinct channels ---- */

/* `new_ports` gives the index in `kept` of each of the plan's ports. */
static bool keep_step(const tutti_plan *plan, int index, const int *new_ports, tutti_plan *kept)
{
    step step = plan->steps.items[index];
    const int *operands = &plan->operands.items[step.first_operand];
    step.first_operand = kept->operands.count;
    for (int i = 0; i < step_rows(&step) * operand_count(&step); i++)
        if (!array_append(&kept->operands, operands[i] < 0 ? operands[i] : new_ports[operands[i]]))
            return false;
    return array_append(&kept->steps, step) &&
           (index >= plan->lines.count || array_append(&kept->lines, plan->lines.items[index]));
}

static bool keep_lanes(tutti_plan *plan, const plan_survey *survey, tutti_plan *kept)
{
    int *new_ports = calloc((size_t)plan->ports.count + 1, sizeof *new_ports);
    bool copied = new_ports;
    for (int i = 0; copied && i < plan->ports.count; i++) {
        new_ports[i] = kept->ports.count;
        if (is_distinct(survey, plan->ports.items[i].channel))
            copied = array_append(&kept->ports, plan->ports.items[i]);
    }
    for (int i = 0; copied && i < plan->lanes.count; i++) {
        lane *lane = &plan->lanes.items[i];
        const int first_step = kept->steps.count;
        const int end_step = is_distinct(survey, lane->channel) ? lane->end_step : 0;
        for (int step = lane->first_step; copied && step < end_step; step++)
            copied = keep_step(plan, step, new_ports, kept);
        *lane = (struct lane){lane->channel, first_step, kept->steps.count};
    }
    free(new_ports);
    return copied;
}

bool drop_repeated_channels(tutti_plan *plan, const plan_survey *survey)
{
    if (survey->distinct_channels == survey->channels)
        return true;
    tutti_plan kept = {0};
    const bool copied = keep_lanes(plan, survey, &kept);
    const tutti_plan whole = *plan;
    plan->ports = kept.ports;
    plan->steps = kept.steps;
    plan->operands = kept.operands;
    plan->lines = kept.lines;
    plan_free(&(tutti_plan){.ports = whole.ports,
                            .steps = whole.steps,
                            .operands = whole.operands,
                            .lines = whole.lines});
    return copied;
}
