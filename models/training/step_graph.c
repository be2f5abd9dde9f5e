/* A step begins with the gathers of the weights that the last step's optimizer updated, since its
 * first forward passes hide them. Each stage then runs its passes in the schedule's order. When all
 * gradients are reduced, the stages run the optimizer together, as they need the gradients' norm.
 */
#include "step_graph.h"

#include "buckets.h"
#include "numbers.h"
#include "stage_writer.h"

#include <stdlib.h>

static const char *const pass_names[] = {"forward", "backward", "weight_pass"};

typedef struct stage_progress {
    int done[PASS_KINDS];
    double background_us; /* what is left of the load of its buckets' collectives */
} stage_progress;

typedef struct bucket_state {
    struct bucket bucket;
    int gathers[WEIGHT_KINDS]; /* the operations that its next pass waits for */
} bucket_state;

typedef struct step_builder {
    const struct training *training;
    const block_work *blocks;
    step_specs specs;
    stage_writer *stages;
    stage_progress *progress; /* by stage */
    bucket_state *buckets;
    int *first_bucket; /* by chunk, and one more for the end */
    int *arrivals;     /* by forward or backward, chunk and microbatch: the send that brings it */
} step_builder;

static int count_chunks(const training *training)
{
    return training->pipeline * training->virtual_stages;
}

/* ---- Buckets ---- */

static bool add_gathers(const step_builder *builder, stage_writer *stage, bucket_state *state)
{
    const training *training = builder->training;
    bool added = true;
    for (weight_kind kind = 0; added && kind < WEIGHT_KINDS; kind++) {
        const transfer gather = bucket_gather(training, &state->bucket, kind);
        added = stage_start_transfer(stage, state->bucket.name, &gather, NO_OPERATION,
                                     &state->gathers[kind]);
        if (training->prefetch || !training_shards_weights(training))
            builder->progress[stage->number].background_us += transfer_load_us(training, &gather);
    }
    return added;
}

static bool add_reductions(const step_builder *builder, stage_writer *stage, const bucket *bucket,
                           bool is_last_microbatch)
{
    const training *training = builder->training;
    bool added = true;
    for (weight_kind kind = 0; added && kind < WEIGHT_KINDS; kind++) {
        const transfer reduction = bucket_reduction(training, bucket, kind),
                       sum = bucket_replica_sum(training, bucket, kind);
        int reduced, summed;
        added = stage_start_transfer(stage, bucket->name, &reduction, NO_OPERATION, &reduced) &&
                (!is_last_microbatch ||
                 stage_start_transfer(stage, bucket->name, &sum, reduced, &summed));
        builder->progress[stage->number].background_us += transfer_load_us(training, &reduction);
    }
    return added;
}

/* The factor on computing that the stage does next, beside its buckets' collectives. */
static double take_slowdown(const step_builder *builder, int stage, double compute_us)
{
    double *background_us = &builder->progress[stage].background_us;
    const double loss_us = overlap_loss_us(builder->training, *background_us, compute_us);
    *background_us = MAX(*background_us - compute_us - loss_us, 0);
    return loss_us > 0 ? 1 + loss_us / compute_us : 1;
}

static bool add_blocks(const step_builder *builder, stage_writer *stage, block_range blocks,
                       pass_kind pass)
{
    bool added = true;
    for (int turn = 0; added && turn < blocks.end - blocks.first; turn++) {
        const int block = pass == FORWARD_PASS ? blocks.first + turn : blocks.end - 1 - turn;
        const block_kind kind = training_block_kind(builder->training, block);
        const task_list *tasks = &builder->blocks[kind].passes[pass];
        const double slowdown = take_slowdown(builder, stage->number, task_list_compute_us(tasks));
        stage->layer = kind == EMBEDDING || kind == HEAD ? -1 : block - 1;
        for (int i = 0; added && i < tasks->count; i++) {
            task task = tasks->items[i];
            task.compute_us *= slowdown;
            added = stage_add_task(stage, task);
        }
    }
    stage->layer = -1;
    return added;
}

static bool add_bucket(const step_builder *builder, stage_writer *stage, const bucket_state *state,
                       pass pass)
{
    const training *training = builder->training;
    const bool is_last = pass.microbatch == training->microbatches - 1,
               needs_weights = training_shards_weights(training) ||
                               (pass.kind == FORWARD_PASS && pass.microbatch == 0),
               reduces = pass.kind == pipeline_last_pass(training) &&
                         (is_last || training_shards_gradients(training));
    return (!needs_weights || stage_wait_for(stage, state->gathers, WEIGHT_KINDS)) &&
           add_blocks(builder, stage, state->bucket.blocks, pass.kind) &&
           (!reduces || add_reductions(builder, stage, &state->bucket, is_last));
}

/* FSDP gathers each bucket for each pass, `prefetch` buckets ahead. It keeps the head's weights
 * from the forward pass, since the backward pass begins there. */
static bool add_buckets(const step_builder *builder, stage_writer *stage, int chunk, pass pass)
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
            added = add_gathers(builder, stage, &start[step * gathered++]);
        added = added && add_bucket(builder, stage, &start[step * turn], pass);
    }
    return added;
}

/* ---- Passes ---- */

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

/* Each rank of a tensor group passes on only its part of the activations. Without sequence
 * parallelism, the group that receives them gathers the parts. */
static bool add_pass(const step_builder *builder, stage_writer *stage, pass pass, int chunk)
{
    const training *training = builder->training;
    const bool is_forward = pass.kind == FORWARD_PASS;
    const int *received = arrival(builder, pass, chunk);
    int *sent = arrival(builder, pass, chunk + (is_forward ? 1 : -1));
    const transfer whole = training_activations(training),
                   part = {"activations", .collective = BROADCAST, whole.type,
                           whole.elements / training->tensor};
    stage->phase = pass_names[pass.kind];
    stage->microbatch = pass.microbatch;
    if (received &&
        !(stage_wait_for(stage, received, 1) &&
          (training->has_sequence_parallelism || stage_add_task(stage, (task){.transfer = whole}))))
        return false;
    return add_buckets(builder, stage, chunk, pass) &&
           (!sent || stage_start_pairs(stage, is_forward ? TO_NEXT : TO_PREVIOUS, &part,
                                       NO_OPERATION, sent));
}

/* A stage's operations must follow those that they wait for, so the stages take turns. */
static bool add_passes(const step_builder *builder)
{
    const training *training = builder->training;
    for (bool has_more = true, has_moved = true; has_more;) {
        if (!has_moved)
            return fail(builder->specs.status, "the pipeline's stages wait for each other");
        has_more = has_moved = false;
        for (int stage = 0; stage < training->pipeline; stage++) {
            int *done = builder->progress[stage].done;
            pass next;
            if (!pipeline_next_pass(training, stage, done, &next))
                continue;
            has_more = true;
            const int chunk = next.virtual_stage * training->pipeline + stage;
            const int *received = arrival(builder, next, chunk);
            if (received && *received == NO_OPERATION)
                continue;
            if (!add_pass(builder, &builder->stages[stage], next, chunk))
                return false;
            done[next.kind]++;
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
    stage_writer *stage = &builder->stages[number];
    bool added = stage_begin(stage, &builder->specs, number);
    stage->phase = pass_names[FORWARD_PASS];
    for (int chunk = number; !training_shards_weights(training) && chunk < count_chunks(training);
         chunk += training->pipeline)
        for (int i = builder->first_bucket[chunk]; added && i < builder->first_bucket[chunk + 1];
             i++)
            added = add_gathers(builder, stage, &builder->buckets[i]);
    /* The gathers go on while the first microbatch crosses the stages before this one. */
    double *background_us = &builder->progress[number].background_us;
    for (int block = 0; block < training_chunk(training, number, 0).first; block++)
        *background_us -= task_list_compute_us(
            &builder->blocks[training_block_kind(training, block)].passes[FORWARD_PASS]);
    *background_us = MAX(*background_us, 0);
    return added;
}

/* The two copies of tied embeddings have their gradients summed, each rank taking its shard. */
static bool add_tied_sum(const step_builder *builder)
{
    const training *training = builder->training;
    const stage_writer *last = &builder->stages[training->pipeline - 1];
    const bucket *embedding = &builder->buckets[0].bucket;
    const transfer sum = {"tied_gradients", .collective = ALL_REDUCE,
                          bucket_reduction(training, embedding, DENSE_WEIGHTS).type,
                          bucket_own_weights(training, embedding)};
    int summed;
    return stage_start_pairs(builder->stages, TIED_EMBEDDINGS, &sum, last->awaited[0], &summed) &&
           stage_wait_for(builder->stages, &summed, 1);
}

static bool add_update(const step_builder *builder)
{
    const training *training = builder->training;
    const int stages = training->pipeline;
    bool added = true;
    for (stage_writer *stage = builder->stages; added && stage < builder->stages + stages;
         stage++) {
        stage->phase = "update";
        stage->microbatch = -1;
        added = stage_wait_for(stage, stage->last_queued, RANK_GROUPS);
    }
    added = added && (stages == 1 || !training->model->ties_embeddings || add_tied_sum(builder)) &&
            stages_synchronize(builder->stages, stages);
    for (int i = 0; added && i < stages; i++) {
        const bucket totals = stage_totals(training, builder->blocks, i);
        const task optimizer = {"optimizer", .compute_us = optimizer_us(training, &totals)},
                   host = {"host", .compute_us = training->machine->compute.host_us};
        added = stage_add_task(&builder->stages[i], optimizer) &&
                stage_add_task(&builder->stages[i], host);
    }
    return added;
}

/* This refuses quickly what would only be refused when it was nearly built. */
static bool check_size(const training *training, const block_work *blocks, status *status)
{
    double operations = 0;
    for (int block = 0; block < training->model->layers + 2; block++)
        for (pass_kind pass = 0; pass < PASS_KINDS; pass++) {
            const task_list *tasks = &blocks[training_block_kind(training, block)].passes[pass];
            for (int i = 0; i < tasks->count; i++)
                operations +=
                    (tasks->items[i].compute_us > 0) + (tasks->items[i].transfer.name != NULL);
        }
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
    const size_t stages = (size_t)training->pipeline, chunks = (size_t)count_chunks(training),
                 passes = WEIGHT_PASS * chunks * (size_t)training->microbatches;
    step_builder builder = {training,
                            blocks,
                            {workload, training, scale, .status = status},
                            .stages = calloc(stages, sizeof(stage_writer)),
                            .progress = calloc(stages, sizeof(stage_progress)),
                            .buckets =
                                calloc((size_t)training->model->layers + 2, sizeof(bucket_state)),
                            .first_bucket = calloc(chunks + 1, sizeof(int)),
                            .arrivals = calloc(passes, sizeof(int))};
    bool added = (builder.stages && builder.progress && builder.buckets && builder.first_bucket &&
                  builder.arrivals) ||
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
    free(builder.progress);
    free(builder.buckets);
    free(builder.first_bucket);
    free(builder.arrivals);
    return added;
}
