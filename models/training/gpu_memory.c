/* Adds up each stage's weights, gradients and optimizer state, and follows its schedule to find the
 * most activations that it holds at once. */
#include "gpu_memory.h"

#include "buckets.h"
#include "numbers.h"

#include <math.h>

/* Adam's two moments and the master weight, in 32 bits. */
static const double optimizer_bytes = 12;

/* The rest goes to CUDA's context, NCCL's buffers and the allocator's fragments. It is a round
 * figure: 4 GiB of an H100's 80. */
static const double usable_part = 0.95;

/* The schedule repeats itself from the third round of microbatches on. */
enum { ROUNDS_TO_FOLLOW = 4 };

/* A backward pass frees what the forward pass saved, but for what a later weight pass needs. */
static double peak_saved_bytes(const training *training, const block_work *blocks, int stage)
{
    double saved[MAX_LAYERS] = {0}, for_weights[MAX_LAYERS] = {0}, held = 0, peak = 0;
    for (int i = 0; i < training->virtual_stages; i++) {
        const block_range chunk = training_chunk(training, stage, i);
        for (int index = chunk.first; index < chunk.end; index++) {
            const block_work *block = &blocks[training_block_kind(training, index)];
            saved[i] += block->saved_bytes;
            for_weights[i] += block->weight_pass_bytes;
        }
    }
    int done[PASS_KINDS] = {0};
    for (pass next; pipeline_next_pass(training, stage, done, &next) &&
                    next.microbatch < ROUNDS_TO_FOLLOW * training->pipeline;
         done[next.kind]++) {
        const int i = next.virtual_stage;
        held += next.kind == FORWARD_PASS    ? saved[i]
                : next.kind == BACKWARD_PASS ? for_weights[i] - saved[i]
                                             : -for_weights[i];
        peak = fmax(peak, held);
    }
    return peak;
}

/* FSDP holds whole the weights of the block in use and of those that it prefetches, and the
 * gradients of that block and of the one that it is scattering. */
static memory_use memory_of_stage(const training *training, const block_work *blocks, int stage)
{
    double largest_block = 0, working_bytes = 0;
    for (int i = 0; i < training->virtual_stages; i++) {
        const block_range chunk = training_chunk(training, stage, i);
        for (int index = chunk.first; index < chunk.end; index++) {
            const block_work *block = &blocks[training_block_kind(training, index)];
            largest_block =
                fmax(largest_block, block->weights[DENSE_WEIGHTS] + block->weights[EXPERT_WEIGHTS]);
            working_bytes = fmax(working_bytes, block->working_bytes);
        }
    }
    const bucket totals = stage_totals(training, blocks, stage);
    const double all = totals.weights[DENSE_WEIGHTS] + totals.weights[EXPERT_WEIGHTS],
                 own = bucket_own_weights(training, &totals),
                 weights = training_shards_weights(training)
                               ? fmin(own + (1 + training->prefetch) * largest_block, all)
                               : all,
                 gradients =
                     training_shards_gradients(training) ? fmin(own + 2 * largest_block, all) : all;
    memory_use use = {stage, VALUE_BYTES * weights, training_gradient_bytes(training) * gradients,
                      optimizer_bytes * own,
                      .activation_bytes =
                          peak_saved_bytes(training, blocks, stage) + working_bytes};
    use.total_bytes =
        use.weight_bytes + use.gradient_bytes + use.optimizer_bytes + use.activation_bytes;
    return use;
}

memory_use fullest_gpu(const training *training, const block_work *blocks)
{
    memory_use fullest = {0};
    for (int stage = 0; stage < training->pipeline; stage++) {
        const memory_use use = memory_of_stage(training, blocks, stage);
        fullest = use.total_bytes > fullest.total_bytes ? use : fullest;
    }
    return fullest;
}

double usable_memory_bytes(const machine *machine)
{
    return machine->compute.memory_bytes ? usable_part * (double)machine->compute.memory_bytes
                                         : INFINITY;
}
