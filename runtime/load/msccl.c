/* Writing a plan from an MSCCL schedule. */
#include "msccl.h"

#include "numbers.h"
#include "plan/plan.h"
#include "plan/view.h"
#include "verify/prove.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool check_required_shape(const schedule *schedule, tutti_plan *plan)
{
    const tutti_job *job = &plan->job;
    status *status = &plan->status;
    const required_shape *required_shape = &schedule->required_shape;
    if (plan->call->collective != required_shape->collective)
        return decline(status, "it is a schedule for %s",
                       collective_name((int)required_shape->collective));
    if (plan->view->ranks != required_shape->ranks)
        return decline(status, "it is a schedule for %d ranks", required_shape->ranks);
    if (job->in_place ? !required_shape->in_place : !required_shape->out_of_place)
        return decline(status, "it runs only %s",
                       required_shape->in_place ? "in place" : "out of place");
    if (job->bytes < schedule->least_bytes)
        return decline(status, "it declares sizes of %lld bytes and more",
                       (long long)schedule->least_bytes);
    if (job->bytes > schedule->required_shape.max_bytes)
        return decline(status, "it declares sizes up to %lld bytes",
                       (long long)schedule->required_shape.max_bytes);
    return job->root == required_shape->root ||
           decline(status, "the schedule's root is rank %d", required_shape->root);
}

/* A sweep's own blocks wrap round the input or the output, so a count above that needs a list. The
 * reader has checked that only scratch is so long. */
static tutti_place place_of(const schedule *schedule, msccl_chunks chunks, int count, int *list)
{
    const tutti_place buffers[BUFFER_COUNT] = {tutti_input(), tutti_output(), tutti_scratch()};
    if (count <= schedule->chunks)
        return tutti_shifted(buffers[chunks.buffer], chunks.first);
    for (int i = 0; i < count; i++)
        list[i] = chunks.first + i;
    return tutti_listed(tutti_scratch(), list, count);
}

static tutti_place only_if(bool wanted, tutti_place place)
{
    return wanted ? place : tutti_peer(TUTTI_NOBODY);
}

static void write_transfer(tutti_plan *plan, const schedule *schedule, const msccl_block *block,
                           const msccl_step *step)
{
    const msccl_verb *verb = step->verb;
    const tutti_place from = tutti_tagged(tutti_peer(block->receives_from), block->channel);
    const tutti_place to = tutti_tagged(tutti_peer(block->sends_to), block->channel);
    int sources[MSCCL_MAX_SCRATCH_COUNT], targets[MSCCL_MAX_SCRATCH_COUNT];
    const tutti_place source = place_of(schedule, step->source, step->count, sources),
                      target = place_of(schedule, step->target, step->count, targets);
    tutti_sweep(plan, step->count, 1);
    tutti_step(plan, tutti_block(0),
               TUTTI_FROM(only_if(verb->receives, from), only_if(verb->reads_target, target),
                          only_if(verb->reads_source, source)),
               TUTTI_TO(only_if(verb->writes_target, target), only_if(verb->sends, to)));
    tutti_sweep(plan, 1, 0);
}

/* ---- Thread blocks ---- */

/* MSCCL sends a step's chunks as one message where they fit, but here each may need a slot. Two
 * thread blocks that each send more than SLOTS chunks before they receive would then deadlock. So
 * the sends of such a block get a second lane. The first lane tells it when each may start, and
 * waits for it only before overwriting what it reads or letting another block go on.
 *
 * Both lanes are written by going through all of the block's steps. */
typedef struct block_writer {
    tutti_plan *plan;
    const struct schedule *schedule;
    const msccl_block *block;
    bool is_second_lane;
    bool follows_send;
    extent being_sent[BUFFER_COUNT]; /* covers the chunks that the second lane may yet read */
} block_writer;

static void write_signal(tutti_plan *plan, int tag, bool waits)
{
    const tutti_place signal = tutti_signal(tutti_tagged(tutti_peer(plan->job.rank), tag));
    tutti_step(plan, tutti_block(0), TUTTI_FROM(only_if(waits, signal)),
               TUTTI_TO(only_if(!waits, signal)));
}

/* In place, the input and the output are one buffer, in which the shorter has the rank's place. */
static msccl_chunks resolve_alias(const tutti_plan *plan, msccl_chunks chunks)
{
    const int size = plan->geometry.buffer_blocks[chunks.buffer];
    if (!plan->job.in_place || chunks.buffer == BUFFER_SCRATCH)
        return chunks;
    const int start = size < plan->geometry.blocks ? size * plan->job.rank : 0;
    return (msccl_chunks){BUFFER_INPUT, start + chunks.first};
}

static void start_send(block_writer *writer, const msccl_step *step)
{
    if (!writer->follows_send || step->awaited_block != MSCCL_NONE)
        write_signal(writer->plan, writer->block->start_tag, writer->is_second_lane);
    const msccl_chunks source = resolve_alias(writer->plan, step->source);
    extent *sent = &writer->being_sent[source.buffer];
    *sent = (extent){sent->end ? MIN(sent->start, source.first) : source.first,
                     MAX(sent->end, source.first + step->count)};
}

static bool overwrites_a_send(const block_writer *writer, const msccl_step *step)
{
    const msccl_chunks target = resolve_alias(writer->plan, step->target);
    const extent sent = writer->being_sent[target.buffer];
    return step->verb->writes_target && target.first < sent.end &&
           target.first + step->count > sent.start;
}

static void finish_sends(block_writer *writer)
{
    bool any = false;
    for (int i = 0; i < BUFFER_COUNT; i++) {
        any |= writer->being_sent[i].end > 0;
        writer->being_sent[i] = (extent){0};
    }
    if (any)
        write_signal(writer->plan, writer->block->finish_tag, !writer->is_second_lane);
}

static void write_step(block_writer *writer, const msccl_step *step)
{
    tutti_plan *plan = writer->plan;
    const msccl_step *steps = writer->schedule->steps.items;
    const bool is_apart = writer->block->sends_apart && step->verb->sends;
    const bool is_here = is_apart == writer->is_second_lane;

    if (step->awaited_block != MSCCL_NONE && !writer->is_second_lane)
        write_signal(plan, step->tag, true);
    if (is_apart)
        start_send(writer, step);
    else if (overwrites_a_send(writer, step))
        finish_sends(writer);
    writer->follows_send = is_apart;
    if (is_here)
        write_transfer(plan, writer->schedule, writer->block, step);
    if (!is_apart && step->first_waiter != MSCCL_NONE)
        finish_sends(writer);
    for (int i = step->first_waiter; is_here && i != MSCCL_NONE; i = steps[i].next_waiter)
        write_signal(plan, steps[i].tag, false);

    while (plan->lines.count < plan->steps.count && plan->status.code == STATUS_OK)
        if (!array_append(&plan->lines, step->line))
            (void)out_of_memory(&plan->status);
}

static void write_block(tutti_plan *plan, const schedule *schedule, const msccl_block *block,
                        int channel)
{
    for (int lane = 0; lane <= block->sends_apart; lane++) {
        block_writer writer = {plan, schedule, block, .is_second_lane = lane};
        tutti_lane(plan, channel);
        for (int s = block->first_step; s < block->end_step; s++)
            write_step(&writer, &schedule->steps.items[s]);
    }
}

/* ---- The schedule ---- */

static void write_schedule(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const schedule *schedule = (const struct schedule *)plan->call->algorithm;
    (void)view;
    if (!check_required_shape(schedule, plan))
        return;
    const msccl_gpu *gpu = &schedule->gpus[job->rank];
    tutti_cut_exactly(plan, schedule->chunks / call_max_segments(plan->call));
    plan->blocks_per_chunk = schedule->blocks_per_chunk;
    tutti_reserve(plan, gpu->scratch_chunks);
    for (int channel = 0; channel < job->channels; channel++)
        for (int i = gpu->first_block; i < gpu->end_block; i++)
            write_block(plan, schedule, &schedule->blocks.items[i], channel);
}

/* The smallest size in its range with whole elements of any type in each chunk. */
static int64_t example_bytes(const schedule *schedule)
{
    const int64_t widest = round_up(MAX(schedule->least_bytes, 1), 8 * (int64_t)schedule->chunks);
    return widest <= schedule->required_shape.max_bytes
               ? widest
               : round_up(MAX(schedule->least_bytes, 1), 4 * (int64_t)schedule->chunks);
}

bool msccl_open(schedule *schedule, const char *path, status *status)
{
    *schedule = (struct schedule){0};
    if (!msccl_read(path, schedule, status))
        return false;

    /* Different schedules often have the same name inside, so this one is named after its file. */
    snprintf(schedule->name, sizeof schedule->name, "%s", basename(path));
    schedule->algorithm = (tutti_algorithm){.abi = TUTTI_ABI,
                                            .name = schedule->name,
                                            .summary = "an MSCCL schedule",
                                            .most_channels = 1};
    *algorithm_field(&schedule->algorithm, schedule->required_shape.collective) = write_schedule;
    schedule->required_shape.bytes = example_bytes(schedule);
    return true;
}

void msccl_close(schedule *schedule)
{
    free(schedule->gpus);
    free(schedule->blocks.items);
    free(schedule->steps.items);
}

/* The widest sweep of any rank, or 0 if no thread block sends enough chunks to fill its slots. */
static int widest_blocking_sweep(const schedule *schedule)
{
    int widest = 0;
    bool fills_slots = false;
    for (int i = 0; i < schedule->blocks.count; i++) {
        const msccl_block *block = &schedule->blocks.items[i];
        int64_t sent = 0;
        for (int s = block->first_step; s < block->end_step; s++) {
            const msccl_step *step = &schedule->steps.items[s];
            widest = MAX(widest, step->count);
            sent += step->verb->sends ? step->count : 0;
        }
        fills_slots |= sent >= SLOTS;
    }
    return fills_slots ? widest : 0;
}

/* Returns STATUS_OK if the schedule is proved in one of the modes that it declares. */
static status_code try_proof(const schedule *schedule, const tutti_view *view)
{
    const required_shape *shape = &schedule->required_shape;
    proof_attempt attempt = {.call = {.collective = shape->collective,
                                      .ranks = shape->ranks,
                                      .root = shape->root,
                                      .type = TYPE_UINT8,
                                      .in_place = !shape->out_of_place,
                                      .algorithm = &schedule->algorithm,
                                      .channels = 1,
                                      .chunk_bytes = GIB},
                             .max_work = MAX_WORK};
    call_set_bytes(&attempt.call, round_up(schedule->least_bytes, schedule->chunks));
    status status = {0};
    return prove(&attempt, view, &status) ? STATUS_OK : status.code;
}

/* Some schedules are right only if each step's chunks travel as one message. One is a ring that
 * forwards SLOTS chunks or more in a step, since its sends cannot have a second lane. Such a
 * schedule gets smaller pieces, so that its steps fit in a message at every size. */
static bool choose_packing(schedule *schedule, status *status)
{
    const int widest = widest_blocking_sweep(schedule);
    if (widest <= 1)
        return true;
    tutti_view *view = view_create(1, &schedule->required_shape.ranks, &(int){0}, status);
    if (!view)
        return false;
    if (try_proof(schedule, view) == STATUS_FAILED)
        schedule->blocks_per_chunk = widest;
    free(view);
    return true;
}

const tutti_algorithm *msccl_load(const char *path, required_shape *required_shape, status *status)
{
    static schedule *_Atomic latest;
    schedule *schedule = malloc(sizeof *schedule);
    if (!schedule) {
        (void)out_of_memory(status);
        return NULL;
    }
    if (!msccl_open(schedule, path, status) || !choose_packing(schedule, status)) {
        msccl_close(schedule);
        free(schedule);
        return NULL;
    }
    schedule->earlier = atomic_exchange(&latest, schedule);
    *required_shape = schedule->required_shape;
    return &schedule->algorithm;
}
