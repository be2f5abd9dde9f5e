/* Cuts chunks into buckets, and gives the collectives of each stage of ZeRO. */
#include "buckets.h"

#include "kernels.h"

static void add_block(bucket *bucket, const block_work *block)
{
    for (weight_kind kind = 0; kind < WEIGHT_KINDS; kind++)
        bucket->weights[kind] += block->weights[kind];
}

static double all_weights(const bucket *bucket)
{
    return bucket->weights[DENSE_WEIGHTS] + bucket->weights[EXPERT_WEIGHTS];
}

bucket bucket_at(const training *training, const block_work *blocks, block_range rest)
{
    const block_kind kind = training_block_kind(training, rest.first);
    bucket bucket = {{rest.first, rest.first},
                     .name = kind == EMBEDDING ? "embedding_"
                             : kind == HEAD    ? "head_"
                                               : ""};
    const double most_weights =
        kind == EMBEDDING || training_shards_weights(training)
            ? 0
            : (double)training->bucket_bytes / training_gradient_bytes(training);
    do
        add_block(&bucket, &blocks[training_block_kind(training, bucket.blocks.end++)]);
    while (bucket.blocks.end < rest.end && all_weights(&bucket) < most_weights &&
           training_block_kind(training, bucket.blocks.end) != HEAD);
    return bucket;
}

transfer bucket_gather(const training *training, const bucket *bucket, weight_kind kind)
{
    return (transfer){kind == EXPERT_WEIGHTS ? "expert_weights" : "weights", shard_group(kind),
                      ALL_GATHER, training_value_type(training),
                      .elements = training->zero ? bucket->weights[kind] : 0};
}

transfer bucket_reduction(const training *training, const bucket *bucket, weight_kind kind)
{
    return (transfer){kind == EXPERT_WEIGHTS ? "expert_gradients" : "gradients", shard_group(kind),
                      training->zero ? REDUCE_SCATTER : ALL_REDUCE,
                      training->has_fp32_gradients ? TYPE_FLOAT32 : training_value_type(training),
                      .elements = bucket->weights[kind]};
}

transfer bucket_replica_sum(const training *training, const bucket *bucket, weight_kind kind)
{
    transfer sum = bucket_reduction(training, bucket, kind);
    sum.elements /= training_group(training, sum.group).size;
    sum.name = kind == EXPERT_WEIGHTS ? "expert_shards" : "shards";
    sum.group = kind == EXPERT_WEIGHTS ? GROUP_EXPERT_REPLICA : GROUP_REPLICA;
    sum.collective = ALL_REDUCE;
    return sum;
}

bucket stage_totals(const training *training, const block_work *blocks, int stage)
{
    bucket totals = {0};
    for (int i = 0; i < training->virtual_stages; i++) {
        const block_range chunk = training_chunk(training, stage, i);
        for (int block = chunk.first; block < chunk.end; block++)
            add_block(&totals, &blocks[training_block_kind(training, block)]);
    }
    return totals;
}

double bucket_own_weights(const training *training, const bucket *bucket)
{
    double own = 0;
    for (weight_kind kind = 0; kind < WEIGHT_KINDS; kind++)
        own += bucket->weights[kind] /
               (training->zero ? training_group(training, shard_group(kind)).size : 1);
    return own;
}

/* Adam reads and writes its two moments and the master weight, in 32 bits, and writes the weight.
 * The gradient is widened to 32 bits, read for its norm, scaled, and read again. Then all the
 * gradients are cleared, and FP8 weights are cast. */
double optimizer_us(const training *training, const bucket *stage_totals)
{
    const double adam_bytes = 24 + VALUE_BYTES, gradient_bytes = 6 + 4 + 8 + 4,
                 own = bucket_own_weights(training, stage_totals),
                 held = training_shards_gradients(training) ? own : all_weights(stage_totals),
                 held_bytes = training_gradient_bytes(training) +
                              (training->precision == FORMAT_FP8 ? VALUE_BYTES + 2 : 0);
    return elementwise_us(&training->machine->compute,
                          own * (adam_bytes + gradient_bytes) + held * held_bytes);
}
