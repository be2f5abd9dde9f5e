/* Data parallelism: the buckets in which weights are gathered and gradients are reduced, and the
 * optimizer's work on a GPU's shard. */
#pragma once

#include "block_work.h"

/* Consecutive blocks of one chunk. */
typedef struct bucket {
    block_range blocks;
    const char *name;
    double weights[WEIGHT_KINDS];
} bucket;

/* The bucket that begins with the first of these blocks. It takes whole layers until their
 * gradients fill the training's bucket size. The embedding and the head are buckets of their own,
 * and so is every layer under FSDP. */
bucket bucket_at(const training *training, const block_work *blocks, block_range rest);

/* The collectives that bring a bucket's weights, that sum its gradients in a shard group, and that
 * sum those over the replicas. Any of them may not exist. */
transfer bucket_gather(const training *training, const bucket *bucket, weight_kind kind);
transfer bucket_reduction(const training *training, const bucket *bucket, weight_kind kind);
transfer bucket_replica_sum(const training *training, const bucket *bucket, weight_kind kind);

/* The sums over all of a stage's buckets, without `blocks` or `name`. */
bucket stage_totals(const training *training, const block_work *blocks, int stage);

/* How many of the weights have their optimizer's state on this GPU. */
double bucket_own_weights(const training *training, const bucket *bucket);

double optimizer_us(const training *training, const bucket *stage_totals);
