/* A step begins with the gathers of the weights that the last step's optimizer updated, since its
 * first forward passes hide them. Each stage then runs its passes in the schedule's order. When all
 * gradients are reduced, the stages run the optimizer together, as they need the gradients' norm.
 */
#include "step_graph.h"

#include "buckets.h"
#include "numbers.h"
#include "step_specs.h"

#include <stdlib.h>

/* After the groups of ranks, these are the other communicators that a stage sends on. */
enum { TO_NEXT = RANK_GROUPS, TO_PREVIOUS, TIED_EMBEDDINGS, STREAMS };
enum { NO_COMMS = -1 };

static const char *const pass_names[] = {"forward", "backward", "weight_pass"};

typedef struct stage_state {
    int number;
    int all_ranks, comms[STREAMS]; /* the latter are made when first needed */
    int awaited[2];                /* the last task's computing and collective */
    int last_queued[STREAMS];      /* a communicator runs its collectives in order */
    int done[PASS_KINDS];
    double background_us; /* what is left of the load of its buckets' collectives */
} stage_state;

typedef struct bucket_state {
    struct bucket bucket;
    int gathers[WEIGHT_KINDS]; /* the operations that its next pass waits for */
} bucket_state;

typedef struct step_builder {
    struct workload *workload;
    const struct training *training;
    const block_work *blocks;
    struct status *status;
    step_specs specs;
    stage_state *stages;
    bucket_state *buckets;
    int *first_bucket; /* by chunk, and one more for the end */
    int *arrivals;     /* by forward or backward, chunk and microbatch: the send that brings it */

    /* Of the pass that is being added. */
    stage_state *stage;
    const char *phase;
    int microbatch, layer; /* or -1 */
} step_builder;

/* ---- Operations ---- */

static int stage_ranks(const step_builder *builder)
{
    return builder->training->gpus / builder->training->pipeline;
}

/* Pairs each rank of one stage with the same rank of another. */
static bool add_pairs(const step_builder *builder, comm_set set, int first, int second, int *comms)
{
    const int ranks = stage_ranks(builder);
    set.count = ranks;
    set.size = 2;
    set.ranks = calloc(2 * (size_t)ranks, sizeof(int));
    for (int i = 0; set.ranks && i < 2 * ranks; i++)
        set.ranks[i] = (i % 2 ? second : first) * ranks + i / 2;
    return workload_add_comms(builder->workload, set, comms, builder->status);
}

static bool find_comms(const step_builder *builder, int stream)
{
    const int stages = builder->training->pipeline, stage = builder->stage->number;
    int *comms = &builder->stage->comms[stream];
    if (*comms != NO_COMMS)
        return true;
    if (stream == TO_NEXT)
        return add_pairs(builder, (comm_set){"next", .stream = stream}, stage, (stage + 1) % stages,
                         comms);
    if (stream == TO_PREVIOUS)
        return add_pairs(builder, (comm_set){"previous", .stream = stream},
                         (stage + stages - 1) % stages, stage, comms);
    if (stream == TIED_EMBEDDINGS)
        return add_pairs(builder, (comm_set){"embedding", .stream = stream}, 0, stages - 1, comms);
    const group_layout group = training_group(builder->training, (rank_group)stream);
    return workload_add_strided_comms(
        builder->workload, (comm_set){group.name, stream, .size = group.size},
        stage * stage_ranks(builder), stage_ranks(builder), group.stride, comms, builder->status);
}

static bool depend_on(const step_builder *builder, const int *operations, int count)
{
    bool added = true;
    for (int i = 0; added && i < count; i++)
        added = workload_depend_on(builder->workload, operations[i], builder->status);
    return added;
}

/* The operation starts when the stage's last task has ended. */
static bool add_operation(const step_builder *builder, workload_op operation, int *index)
{
    operation.microbatch = builder->microbatch;
    operation.layer = builder->layer;
    return depend_on(builder, builder->stage->awaited, COUNT_OF(builder->stage->awaited)) &&
           workload_add_operation(builder->workload, operation, index, builder->status);
}

static void await(const step_builder *builder, int computing, int collective)
{
    builder->stage->awaited[0] = computing;
    builder->stage->awaited[1] = collective;
}

/* Has the stage wait for these operations too, unless none of them exists. */
static bool wait_for(const step_builder *builder, const int *operations, int count)
{
    int join = NO_OPERATION;
    for (int i = 0; i < count; i++)
        join = MAX(join, operations[i]);
    if (join == NO_OPERATION)
        return true;
    const bool added =
        depend_on(builder, operations, count) &&
        add_operation(builder, (workload_op){NO_SPEC, .comms = builder->stage->all_ranks}, &join);
    await(builder, join, NO_OPERATION);
    return added;
}

static bool add_to_stream(step_builder *builder, int stream, const char *block,
                          const transfer *transfer, operation_spec spec, int *index)
{
    int *queued = &builder->stage->last_queued[stream], number;
    const bool added =
        find_transfer_spec(&builder->specs, (spec_prefix){builder->phase, block}, transfer, spec,
                           &number) &&
        find_comms(builder, stream) && depend_on(builder, queued, 1) &&
        add_operation(builder, (workload_op){number, .comms = builder->stage->comms[stream]},
                      queued);
    *index = *queued;
    return added;
}

/* Gives NO_OPERATION for a transfer that does not exist. */
static bool add_transfer(step_builder *builder, const char *block, const transfer *transfer,
                         int *index)
{
    *index = NO_OPERATION;
    if (!transfer_exists(builder->training, transfer))
        return true;
    const operation_spec spec = {
        .call.ranks = training_group(builder->training, transfer->group).size, .overlaps = true};
    return add_to_stream(builder, (int)transfer->group, block, transfer, spec, index);
}

static bool add_task(step_builder *builder, task task)
{
    int collective, computing = NO_OPERATION, spec;
    const bool added = add_transfer(builder, "", &task.transfer, &collective) &&
                       (task.compute_us == 0 ||
                        (find_compute_spec(&builder->specs, builder->phase, task.name, &spec) &&
                         add_operation(builder,
                                       (workload_op){spec, builder->stage->all_ranks,
                                                     .compute_factor = task.compute_us},
                                       &computing)));
    if (computing != NO_OPERATION || collective != NO_OPERATION)
        await(builder, computing, collective);
    return added;
}

/* ---- Buckets ---- */

static bool add_gathers(step_builder *builder, bucket_state *state)
{
    const training *training = builder->training;
    bool added = true;
    for (weight_kind kind = 0; added && kind < WEIGHT_KINDS; kind++) {
        const transfer gather = bucket_gather(training, &state->bucket, kind);
        added = add_transfer(builder, state->bucket.name, &gather, &state->gathers[kind]);
        if (training->prefetch || !training_shards_weights(training))
            builder->stage->background_us += transfer_load_us(training, &gather);
    }
    return added;
}

static bool add_reductions(step_builder *builder, const bucket *bucket, bool is_last_microbatch)
{
    const training *training = builder->training;
    bool added = true;
    for (weight_kind kind = 0; added && kind < WEIGHT_KINDS; kind++) {
        const transfer reduction = bucket_reduction(training, bucket, kind),
                       sum = bucket_replica_sum(training, bucket, kind);
        int reduced;
        added = add_transfer(builder, bucket->name, &reduction, &reduced);
        builder->stage->background_us += transfer_load_us(training, &reduction);
        if (added && is_last_microbatch && transfer_exists(training, &sum))
            added = depend_on(builder, &reduced, 1) &&
                    add_transfer(builder, bucket->name, &sum, &reduced);
    }
    return added;
}

/* The factor on computing that the stage does next, beside its buckets' collectives. */
static double take_slowdown(const step_builder *builder, double compute_us)
{
    double *background_us = &builder->stage->background_us;
    const double loss_us = overlap_loss_us(builder->training, *background_us, compute_us);
    *background_us = MAX(*background_us - compute_us - loss_us, 0);
    return loss_us > 0 ? 1 + loss_us / compute_us : 1;
}

static bool add_blocks(step_builder *builder, block_range blocks, pass_kind pass)
{
    bool added = true;
    for (int turn = 0; added && turn < blocks.end - blocks.first; turn++) {
        const int block = pass == FORWARD_PASS ? blocks.first + turn : blocks.end - 1 - turn;
        const block_kind kind = training_block_kind(builder->training, block);
        const task_list *tasks = &builder->blocks[kind].passes[pass];
        builder->layer = kind == EMBEDDING || kind == HEAD ? -1 : block - 1;
        const double slowdown = take_slowdown(builder, task_list_compute_us(tasks));
        for (int i = 0; added && i < tasks->count; i++) {
            task task = tasks->items[i];
            task.compute_us *= slowdown;
            added = add_task(builder, task);
        }
    }
    return added;
}

static bool add_bucket(step_builder *builder, const bucket_state *state, pass pass)
{
    const training *training = builder->training;
    const bool is_last = pass.microbatch == training->microbatches - 1,
               needs_weights = training_shards_weights(training) ||
                               (pass.kind == FORWARD_PASS && pass.microbatch == 0),
               reduces = pass.kind == pipeline_last_pass(training) &&
                         (is_last || training_shards_gradients(training));
    return (!needs_weights || wait_for(builder, state->gathers, WEIGHT_KINDS)) &&
           add_blocks(builder, state->bucket.blocks, pass.kind) &&
           (!reduces || add_reductions(builder, &state->bucket, is_last));
}

/* FSDP gathers each bucket for each pass, `prefetch` buckets ahead. It keeps the head's weights
 * from the forward pass, since the backward pass begins there. */
static bool add_buckets(step_builder *builder, int chunk, pass pass)
{
    const training *training = builder->training;
    const int first = builder->first_bucket[chunk],
              count = builder->first_bucket[chunk + 1] - first;
    const ptrdiff_t step = pass.kind == FORWARD_PASS ? 1 : -1;
    bucket_state *start = &builder->buckets[step > 0 ? first : first + count - 1];
    int gathered = !training_shards_weights(training) ? count : pass.kind == BACKWARD_PASS;
    bool added = true;
    for (int turn = 0; added && turn < count; turn++) {
        while (added && gathered < count && gathered <= turn + training->prefetch)
            added = add_gathers(builder, &start[step * gathered++]);
        added = added && add_bucket(builder, &start[step * turn], pass);
    }
    return added;
}

/* ---- Passes ---- */

static int count_chunks(const training *training)
{
    return training->pipeline * training->virtual_stages;
}

/* NULL if the pass's input does not come from another stage. */
static int *arrival(const step_builder *builder, pass pass, int chunk)
{
    const int chunks = count_chunks(builder->training),
              sender = chunk + (pass.kind == FORWARD_PASS ? -1 : 1);
    if (pass.kind == WEIGHT_PASS || MIN(chunk, sender) < 0 || MAX(chunk, sender) >= chunks)
        return NULL;
    return &builder->arrivals[((int)pass.kind * chunks + chunk) * builder->training->microbatches +
                              pass.microbatch];
}

static bool add_pass(step_builder *builder, pass pass, int chunk)
{
    const training *training = builder->training;
    const bool is_forward = pass.kind == FORWARD_PASS;
    const int *received = arrival(builder, pass, chunk);
    int *sent = arrival(builder, pass, chunk + (is_forward ? 1 : -1));
    /* Each rank of a tensor group passes on only its part of the activations. */
    transfer activations = training_activations(training);
    const task regather = {.transfer = activations};
    activations.name = "activations";
    activations.collective = BROADCAST;
    activations.elements /= training->tensor;
    const operation_spec send = {
        .kind = OPERATION_SEND_RECV, .call = {.ranks = 2, .root = !is_forward}, .overlaps = true};
    builder->phase = pass_names[pass.kind];
    builder->microbatch = pass.microbatch;
    builder->layer = -1;
    if (received && !(wait_for(builder, received, 1) &&
                      (training->has_sequence_parallelism || add_task(builder, regather))))
        return false;
    const bool added = add_buckets(builder, chunk, pass);
    builder->layer = -1;
    return added && (!sent || add_to_stream(builder, is_forward ? TO_NEXT : TO_PREVIOUS, "",
                                            &activations, send, sent));
}

/* A stage's operations must follow those that they wait for, so the stages take turns. */
static bool add_passes(step_builder *builder)
{
    const training *training = builder->training;
    for (bool has_more = true, has_moved = true; has_more;) {
        if (!has_moved)
            return fail(builder->status, "the pipeline's stages wait for each other");
        has_more = has_moved = false;
        for (int stage = 0; stage < training->pipeline; stage++) {
            pass next;
            builder->stage = &builder->stages[stage];
            if (!pipeline_next_pass(training, stage, builder->stage->done, &next))
                continue;
            has_more = true;
            const int chunk = next.virtual_stage * training->pipeline + stage;
            const int *received = arrival(builder, next, chunk);
            if (received && *received == NO_OPERATION)
                continue;
            if (!add_pass(builder, next, chunk))
                return false;
            builder->stage->done[next.kind]++;
            has_moved = true;
        }
    }
    return true;
}

/* ---- The step ---- */

static void list_buckets(const step_builder *builder)
{
    const training *training = builder->training;
    int count = 0;
    for (int chunk = 0; chunk < count_chunks(training); chunk++) {
        block_range rest =
            training_chunk(training, chunk % training->pipeline, chunk / training->pipeline);
        for (; rest.first < rest.end; rest.first = builder->buckets[count++].bucket.blocks.end)
            builder->buckets[count].bucket = bucket_at(training, builder->blocks, rest);
        builder->first_bucket[chunk + 1] = count;
    }
}

static bool start_stage(step_builder *builder, int number)
{
    const training *training = builder->training;
    stage_state *stage = builder->stage = &builder->stages[number];
    stage->number = number;
    for (int i = 0; i < STREAMS; i++) {
        stage->comms[i] = NO_COMMS;
        stage->last_queued[i] = NO_OPERATION;
    }
    await(builder, NO_OPERATION, NO_OPERATION);
    builder->phase = pass_names[FORWARD_PASS];
    builder->microbatch = builder->layer = -1;
    bool added = workload_add_rank_range(builder->workload, "stage", number * stage_ranks(builder),
                                         stage_ranks(builder), &stage->all_ranks, builder->status);
    for (int chunk = number; !training_shards_weights(training) && chunk < count_chunks(training);
         chunk += training->pipeline)
        for (int i = builder->first_bucket[chunk]; added && i < builder->first_bucket[chunk + 1];
             i++)
            added = add_gathers(builder, &builder->buckets[i]);
    /* The gathers go on while the first microbatch crosses the stages before this one. */
    for (int block = 0; block < training_chunk(training, number, 0).first; block++)
        stage->background_us -= task_list_compute_us(
            &builder->blocks[training_block_kind(training, block)].passes[FORWARD_PASS]);
    stage->background_us = MAX(stage->background_us, 0);
    return added;
}

/* The two copies of tied embeddings have their gradients summed, each rank taking its shard. */
static bool add_tied_sum(step_builder *builder)
{
    const training *training = builder->training;
    const stage_state *last = &builder->stages[training->pipeline - 1];
    const bucket *embedding = &builder->buckets[0].bucket;
    transfer sum = bucket_reduction(training, embedding, DENSE_WEIGHTS);
    sum.collective = ALL_REDUCE;
    sum.elements = bucket_own_weights(training, embedding);
    builder->stage = builder->stages;
    return depend_on(builder, last->awaited, 1) &&
           add_to_stream(builder, TIED_EMBEDDINGS, "tied_", &sum, (operation_spec){.call.ranks = 2},
                         builder->stage->awaited);
}

static bool add_update(step_builder *builder)
{
    const training *training = builder->training;
    const int stages = training->pipeline;
    int all_ranks, all_reduced;
    builder->phase = "update";
    builder->microbatch = builder->layer = -1;
    bool added = workload_add_rank_range(builder->workload, "all", 0, training->gpus, &all_ranks,
                                         builder->status);
    for (builder->stage = builder->stages; added && builder->stage < builder->stages + stages;
         builder->stage++)
        added = wait_for(builder, builder->stage->last_queued, RANK_GROUPS);
    added = added && (stages == 1 || !training->model->ties_embeddings || add_tied_sum(builder));
    for (int i = 1; added && i < stages; i++)
        added = depend_on(builder, builder->stages[i].awaited, 1);
    builder->stage = builder->stages;
    added =
        added && add_operation(builder, (workload_op){NO_SPEC, .comms = all_ranks}, &all_reduced);
    for (int i = 0; added && i < stages; i++) {
        const bucket totals = stage_totals(training, builder->blocks, i);
        builder->stage = &builder->stages[i];
        await(builder, all_reduced, NO_OPERATION);
        added =
            add_task(builder, (task){"optimizer", .compute_us = optimizer_us(training, &totals)}) &&
            add_task(builder, (task){"host", .compute_us = training->machine->compute.host_us});
    }
    return added;
}

/* Every task has an operation, and most have two. */
static bool check_size(const training *training, const block_work *blocks, status *status)
{
    double operations = 0;
    for (int block = 0; block < training->model->layers + 2; block++)
        for (pass_kind pass = 0; pass < PASS_KINDS; pass++)
            operations += blocks[training_block_kind(training, block)].passes[pass].count;
    return operations * training->microbatches <= MAX_OPERATIONS ||
           decline(status,
                   "%d microbatches make a step of more than %d operations; try a smaller "
                   "--global-batch or a larger --micro-batch",
                   training->microbatches, MAX_OPERATIONS);
}

bool workload_add_training(workload *workload, const training *training, const block_work *blocks,
                           double scale, status *status)
{
    if (!check_size(training, blocks, status))
        return false;
    const size_t chunks = (size_t)count_chunks(training),
                 passes = WEIGHT_PASS * chunks * (size_t)training->microbatches;
    step_builder builder = {workload,
                            training,
                            blocks,
                            status,
                            {workload, training, scale, .status = status},
                            .stages = calloc((size_t)training->pipeline, sizeof(stage_state)),
                            .buckets =
                                calloc((size_t)training->model->layers + 2, sizeof(bucket_state)),
                            .first_bucket = calloc(chunks + 1, sizeof(int)),
                            .arrivals = calloc(passes, sizeof(int))};
    bool added = (builder.stages && builder.buckets && builder.first_bucket && builder.arrivals) ||
                 out_of_memory(status);
    for (size_t i = 0; added && i < passes; i++)
        builder.arrivals[i] = NO_OPERATION;
    if (added)
        list_buckets(&builder);
    for (int stage = 0; added && stage < training->pipeline; stage++)
        added = start_stage(&builder, stage);
    added = added && add_passes(&builder) && add_update(&builder);
    step_specs_free(&builder.specs);
    free(builder.stages);
    free(builder.buckets);
    free(builder.first_bucket);
    free(builder.arrivals);
    return added;
}
