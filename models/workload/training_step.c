/* Unrolls a training step over its stages, microbatches and layers. */
#include "training_step.h"

#include "numbers.h"

#include <stdlib.h>
#include <string.h>

/* Every table below starts with all its bytes at -1. */
enum { EVERY_STAGE = -1, NO_COMMS = -1 };

/* ---- Groups ---- */

const char *grouping_name(int grouping)
{
    static const char *const names[] = {"all",      "tensor", "data",     "expert", "expert_data",
                                        "pipeline", "next",   "previous", NULL};
    return names[grouping];
}

typedef struct group_shape {
    int size, stride;
    int stages; /* that the groups of one set cover */
} group_shape;

static group_shape shape_of(const job *job, grouping grouping)
{
    const parallelism by = job->parallelism;
    const int in_stage = job->ranks / by.pipeline, data = in_stage / by.tensor;
    const group_shape shapes[GROUPINGS] = {
        [BY_JOB] = {job->ranks, 1, by.pipeline},
        [BY_TENSOR] = {by.tensor, 1, 1},
        [BY_DATA] = {data, by.tensor, 1},
        [BY_EXPERT] = {by.expert, by.tensor, 1},
        [BY_EXPERT_DATA] = {data / by.expert, by.tensor * by.expert, 1},
        [BY_PIPELINE] = {by.pipeline, in_stage, by.pipeline},
        [TO_NEXT_STAGE] = {2, in_stage, 2},
        [TO_STAGE_BEFORE] = {2, in_stage, 2},
    };
    return shapes[grouping];
}

int grouping_size(const job *job, grouping grouping)
{
    return shape_of(job, grouping).size;
}

/* ---- Operations ---- */

typedef struct stage_state {
    int all_ranks, groups[GROUPINGS]; /* sets of communicators, made when first needed */
    int last_blocking;                /* the last operation that does not overlap */
    int last_queued[GROUPINGS];       /* a group runs its collectives in order */
    int passes[UPDATE];               /* how many microbatches it has taken each way */
} stage_state;

typedef struct step_builder {
    struct workload *workload;
    const struct job *job;
    const step_line *lines;
    int line_count, whole_job; /* the second is a set of communicators */
    stage_state *stages;
    int *latest;   /* by stage and line: its latest operation */
    int *arrivals; /* by section, stage and microbatch: the operation that sends it there */
    struct status *status;
} step_builder;

static bool depend_on(const step_builder *builder, int earlier)
{
    return workload_depend_on(builder->workload, earlier, builder->status);
}

static bool find_groups(const step_builder *builder, grouping grouping, int stage, int *comms)
{
    /* A pair belongs to its lower stage. */
    stage = grouping == TO_STAGE_BEFORE ? stage - 1 : MAX(stage, 0);
    int *known = &builder->stages[stage].groups[grouping];
    const job *job = builder->job;
    const group_shape shape = shape_of(job, grouping);
    const int in_stage = job->ranks / job->parallelism.pipeline;
    const comm_set set = {grouping_name((int)grouping), (int)grouping, .size = shape.size};
    const bool found =
        *known != NO_COMMS ||
        workload_add_strided_comms(builder->workload, set, job->first_rank + stage * in_stage,
                                   shape.stages * in_stage, shape.stride, known, builder->status);
    *comms = *known;
    return found;
}

static int *latest_run(const step_builder *builder, int stage, int line)
{
    return &builder->latest[stage * builder->line_count + line];
}

/* `operation` has only its microbatch and layer. */
static bool add_line(const step_builder *builder, int index, int stage, workload_op operation)
{
    const step_line *line = &builder->lines[index];
    const bool communicates = line->spec.kind != OPERATION_COMPUTE;
    const int first = MAX(stage, 0),
              end = stage == EVERY_STAGE ? builder->job->parallelism.pipeline : stage + 1;
    bool added = true;
    for (int i = first; added && i < end; i++) {
        const stage_state *state = &builder->stages[i];
        added = depend_on(builder, state->last_blocking) &&
                (!communicates || depend_on(builder, state->last_queued[line->grouping]));
        for (int j = 0; added && j < line->after.count; j++)
            added = depend_on(builder, *latest_run(builder, i, line->after.items[j]));
    }
    /* A collective of one rank does nothing, but still passes its dependencies on. */
    const bool is_idle = communicates && line->spec.call.ranks == 1;
    operation.spec = is_idle ? NO_SPEC : builder->job->first_spec + index;
    operation.comms = stage == EVERY_STAGE ? builder->whole_job : builder->stages[stage].all_ranks;
    int number = NO_OPERATION;
    added = added &&
            (!communicates || is_idle ||
             find_groups(builder, line->grouping, stage, &operation.comms)) &&
            workload_add_operation(builder->workload, operation, &number, builder->status);
    for (int i = first; i < end; i++) {
        *latest_run(builder, i, index) = number;
        if (!line->spec.overlaps)
            builder->stages[i].last_blocking = number;
        if (communicates)
            builder->stages[i].last_queued[line->grouping] = number;
    }
    return added;
}

static int *arrival(const step_builder *builder, section section, int stage, int microbatch)
{
    const parallelism by = builder->job->parallelism;
    return &builder->arrivals[((int)section * by.pipeline + stage) * by.microbatches + microbatch];
}

static bool runs_in_layers(const step_line *line, section section, int microbatch, int microbatches)
{
    return line->section == section && line->spec.kind != OPERATION_SEND_RECV &&
           (line->microbatches == EVERY_MICROBATCH ||
            microbatch == (line->microbatches == FIRST_MICROBATCH ? 0 : microbatches - 1));
}

/* Takes the stage's next microbatch through its layers, and sends it on. */
static bool add_pass(const step_builder *builder, int stage, section section)
{
    const parallelism by = builder->job->parallelism;
    stage_state *state = &builder->stages[stage];
    const int microbatch = state->passes[section]++, onward = stage + (section == FORWARD ? 1 : -1);
    bool added =
        depend_on(builder, state->last_blocking) &&
        depend_on(builder, *arrival(builder, section, stage, microbatch)) &&
        workload_add_operation(builder->workload, (workload_op){NO_SPEC, .comms = state->all_ranks},
                               &state->last_blocking, builder->status);
    for (int turn = 0; added && turn < by.layers; turn++) {
        const workload_op labels = {.microbatch = microbatch,
                                    .layer = section == FORWARD ? turn : by.layers - 1 - turn};
        for (int i = 0; added && i < builder->line_count; i++)
            if (runs_in_layers(&builder->lines[i], section, microbatch, by.microbatches))
                added = add_line(builder, i, stage, labels);
    }
    for (int i = 0; added && onward >= 0 && onward < by.pipeline && i < builder->line_count; i++) {
        const step_line *line = &builder->lines[i];
        if (line->section == section && line->spec.kind == OPERATION_SEND_RECV) {
            added =
                add_line(builder, i, stage, (workload_op){.microbatch = microbatch, .layer = -1});
            *arrival(builder, section, onward, microbatch) = *latest_run(builder, stage, i);
        }
    }
    return added;
}

/* The stage's next pass, or UPDATE if it has none left or must wait for a neighbour. */
static section next_pass(const step_builder *builder, int stage)
{
    const parallelism by = builder->job->parallelism;
    const int *passes = builder->stages[stage].passes;
    const section section =
        passes[FORWARD] < MIN(passes[BACKWARD] + by.pipeline - stage, by.microbatches) ? FORWARD
                                                                                       : BACKWARD;
    const bool starts_here = stage == (section == FORWARD ? 0 : by.pipeline - 1);
    return passes[section] < by.microbatches &&
                   (starts_here ||
                    *arrival(builder, section, stage, passes[section]) != NO_OPERATION)
               ? section
               : UPDATE;
}

static bool add_passes(const step_builder *builder)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (int stage = 0; stage < builder->job->parallelism.pipeline; stage++) {
            for (section section; (section = next_pass(builder, stage)) != UPDATE; has_moved = true)
                if (!add_pass(builder, stage, section))
                    return false;
        }
    }
    return true;
}

static bool add_update(const step_builder *builder)
{
    bool added = true;
    for (int i = 0; added && i < builder->line_count; i++) {
        const step_line *line = &builder->lines[i];
        const bool spans =
            line->spec.kind != OPERATION_COMPUTE && grouping_spans_stages(line->grouping);
        const int stages = spans ? 1 : builder->job->parallelism.pipeline;
        for (int stage = 0; added && line->section == UPDATE && stage < stages; stage++)
            added = add_line(builder, i, spans ? EVERY_STAGE : stage,
                             (workload_op){.microbatch = -1, .layer = -1});
    }
    return added;
}

/* Adds the lines' specs, and the delay until the job's start, which every stage waits for. */
static bool add_start(step_builder *builder)
{
    workload *workload = builder->workload;
    const job *job = builder->job;
    const int in_stage = job->ranks / job->parallelism.pipeline;
    int start = NO_OPERATION;
    bool added =
        workload_add_rank_range(workload, "all", job->first_rank, job->ranks, &builder->whole_job,
                                builder->status) &&
        workload_add_operation(
            workload, (workload_op){NO_SPEC, builder->whole_job, .delay_us = job->start_us}, &start,
            builder->status);
    for (int i = 0; added && i < builder->line_count; i++)
        added = workload_add_spec(workload, builder->lines[i].spec, builder->status);
    for (int stage = 0; added && stage < job->parallelism.pipeline; stage++) {
        stage_state *state = &builder->stages[stage];
        state->last_blocking = start;
        state->passes[FORWARD] = state->passes[BACKWARD] = 0;
        added = workload_add_rank_range(workload, "stage", job->first_rank + stage * in_stage,
                                        in_stage, &state->all_ranks, builder->status);
    }
    return added;
}

static void *unset_table(size_t count, size_t item_bytes)
{
    void *table = malloc(count * item_bytes);
    return table ? memset(table, -1, count * item_bytes) : NULL;
}

bool workload_add_step(workload *workload, const step_line *lines, int count, status *status)
{
    const job *job = &workload->jobs.items[workload->jobs.count - 1];
    const size_t stages = (size_t)job->parallelism.pipeline,
                 passes = UPDATE * stages * (size_t)job->parallelism.microbatches;
    if (passes > MAX_OPERATIONS || stages * (size_t)count > MAX_OPERATIONS)
        return decline(status, "the workload has more than %d %s over its stages", MAX_OPERATIONS,
                       passes > MAX_OPERATIONS ? "passes" : "operations");
    step_builder builder = {workload,
                            job,
                            lines,
                            count,
                            .stages = unset_table(stages, sizeof(stage_state)),
                            .latest = unset_table(stages * (size_t)count, sizeof(int)),
                            .arrivals = unset_table(passes, sizeof(int)),
                            .status = status};
    const bool added =
        ((builder.stages && builder.latest && builder.arrivals) || out_of_memory(status)) &&
        add_start(&builder) && add_passes(&builder) && add_update(&builder);
    free(builder.stages);
    free(builder.latest);
    free(builder.arrivals);
    return added;
}
