/* Makes a stage's communicators, and chains its operations. */
#include "stage_writer.h"

#include "numbers.h"

#include <stdlib.h>

enum { NO_COMMS = -1 };

static int stage_ranks(const stage_writer *stage)
{
    return stage->specs->training->gpus / stage->specs->training->pipeline;
}

/* Pairs each rank of one stage with the same rank of another. */
static bool add_pairs(stage_writer *stage, int stream, const char *name, int first, int second)
{
    const int ranks = stage_ranks(stage);
    const comm_set set = {name, stream, .count = ranks, .size = 2,
                          .ranks = calloc(2 * (size_t)ranks, sizeof(int))};
    for (int i = 0; set.ranks && i < 2 * ranks; i++)
        set.ranks[i] = (i % 2 ? second : first) * ranks + i / 2;
    return workload_add_comms(stage->specs->workload, set, &stage->comms[stream],
                              stage->specs->status);
}

static bool find_comms(stage_writer *stage, int stream)
{
    const step_specs *specs = stage->specs;
    const int stages = specs->training->pipeline, number = stage->number;
    if (stage->comms[stream] != NO_COMMS)
        return true;
    if (stream == TO_NEXT)
        return add_pairs(stage, stream, "next", number, (number + 1) % stages);
    if (stream == TO_PREVIOUS)
        return add_pairs(stage, stream, "previous", (number + stages - 1) % stages, number);
    if (stream == TIED_EMBEDDINGS)
        return add_pairs(stage, stream, "embedding", 0, stages - 1);
    const group_layout group = training_group(specs->training, (rank_group)stream);
    return workload_add_strided_comms(specs->workload,
                                      (comm_set){group.name, stream, .size = group.size},
                                      number * stage_ranks(stage), stage_ranks(stage), group.stride,
                                      &stage->comms[stream], specs->status);
}

static bool depend_on(const stage_writer *stage, const int *operations, int count)
{
    bool added = true;
    for (int i = 0; added && i < count; i++)
        added = workload_depend_on(stage->specs->workload, operations[i], stage->specs->status);
    return added;
}

static bool add_operation(const stage_writer *stage, workload_op operation, int *index)
{
    operation.microbatch = stage->microbatch;
    operation.layer = stage->layer;
    return depend_on(stage, stage->awaited, COUNT_OF(stage->awaited)) &&
           workload_add_operation(stage->specs->workload, operation, index, stage->specs->status);
}

static void await(stage_writer *stage, int computing, int collective)
{
    stage->awaited[0] = computing;
    stage->awaited[1] = collective;
}

bool stage_begin(stage_writer *stage, step_specs *specs, int number)
{
    *stage = (stage_writer){specs, number, .microbatch = -1, .layer = -1};
    for (int i = 0; i < STREAMS; i++) {
        stage->comms[i] = NO_COMMS;
        stage->last_queued[i] = NO_OPERATION;
    }
    await(stage, NO_OPERATION, NO_OPERATION);
    return workload_add_rank_range(specs->workload, "stage", number * stage_ranks(stage),
                                   stage_ranks(stage), &stage->all_ranks, specs->status);
}

static bool enqueue(stage_writer *stage, int stream, int spec, int after, int *index)
{
    const bool added =
        find_comms(stage, stream) &&
        depend_on(stage, (int[]){after, stage->last_queued[stream]}, 2) &&
        add_operation(stage, (workload_op){spec, .comms = stage->comms[stream]}, index);
    stage->last_queued[stream] = *index;
    return added;
}

bool stage_start_transfer(stage_writer *stage, const char *block, const transfer *transfer,
                          int after, int *index)
{
    const training *training = stage->specs->training;
    *index = NO_OPERATION;
    if (!transfer_exists(training, transfer))
        return true;
    const operation_spec spec = {.call.ranks = training_group(training, transfer->group).size,
                                 .overlaps = true};
    int number;
    return find_transfer_spec(stage->specs, (spec_prefix){stage->phase, block}, transfer, spec,
                              &number) &&
           enqueue(stage, (int)transfer->group, number, after, index);
}

bool stage_start_pairs(stage_writer *stage, int stream, const transfer *transfer, int after,
                       int *index)
{
    const operation_spec spec = {.kind = transfer->collective == BROADCAST ? OPERATION_SEND_RECV
                                                                           : OPERATION_COLLECTIVE,
                                 .call = {.ranks = 2, .root = stream == TO_PREVIOUS},
                                 .overlaps = true};
    int number;
    *index = NO_OPERATION;
    return find_transfer_spec(stage->specs, (spec_prefix){stage->phase, ""}, transfer, spec,
                              &number) &&
           enqueue(stage, stream, number, after, index);
}

bool stage_add_task(stage_writer *stage, task task)
{
    workload_op operation = {.comms = stage->all_ranks, .compute_factor = task.compute_us};
    int collective, computing = NO_OPERATION;
    const bool added = stage_start_transfer(stage, "", &task.transfer, NO_OPERATION, &collective) &&
                       (task.compute_us == 0 || (find_compute_spec(stage->specs, stage->phase,
                                                                   task.name, &operation.spec) &&
                                                 add_operation(stage, operation, &computing)));
    if (computing != NO_OPERATION || collective != NO_OPERATION)
        await(stage, computing, collective);
    return added;
}

bool stage_wait_for(stage_writer *stage, const int *operations, int count)
{
    int join = NO_OPERATION;
    for (int i = 0; i < count; i++)
        join = MAX(join, operations[i]);
    if (join == NO_OPERATION)
        return true;
    const bool added =
        depend_on(stage, operations, count) &&
        add_operation(stage, (workload_op){NO_SPEC, .comms = stage->all_ranks}, &join);
    await(stage, join, NO_OPERATION);
    return added;
}

bool stages_synchronize(stage_writer *stages, int count)
{
    const step_specs *specs = stages->specs;
    workload_op operation = {.spec = NO_SPEC};
    int join = NO_OPERATION;
    bool added = workload_add_rank_range(specs->workload, "all", 0, specs->training->gpus,
                                         &operation.comms, specs->status);
    for (int i = 1; added && i < count; i++)
        added = depend_on(stages, stages[i].awaited, COUNT_OF(stages[i].awaited));
    added = added && add_operation(stages, operation, &join);
    for (int i = 0; i < count; i++)
        await(&stages[i], join, NO_OPERATION);
    return added;
}
