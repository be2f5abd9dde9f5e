/* How a model is trained: its batch, how it is divided among the GPUs, and what is recomputed. */
#pragma once

#include "machine/machine.h"
#include "transformer.h"

typedef enum number_format { FORMAT_BF16, FORMAT_FP16, FORMAT_FP8 } number_format;
typedef enum recomputation { RECOMPUTE_NONE, RECOMPUTE_SELECTIVE, RECOMPUTE_FULL } recomputation;
typedef enum attention_kind { ATTENTION_FLASH, ATTENTION_PLAIN } attention_kind;
typedef enum kernel_set { KERNELS_AUTO, KERNELS_TRANSFORMER_ENGINE, KERNELS_PYTORCH } kernel_set;
typedef enum tensor_overlap { OVERLAP_AUTO, OVERLAP_ON, OVERLAP_OFF } tensor_overlap;
typedef enum pipeline_schedule {
    SCHEDULE_AUTO,
    SCHEDULE_1F1B,
    SCHEDULE_INTERLEAVED,
    SCHEDULE_ZERO_BUBBLE
} pipeline_schedule;

enum { SHARE_OF_LAYERS = -1 };

/* The table in experiment/spec/options.c says what each of these means. Where an option may be
 * `auto`, that is 0 here, and training_settle() makes the choice. */
typedef struct training {
    const transformer *model;
    const struct machine *machine;
    int gpus, sequence, global_batch, micro_batch;
    int tensor, context, pipeline, virtual_stages, expert, expert_tensor;
    int first_layers, last_layers; /* or SHARE_OF_LAYERS */
    pipeline_schedule schedule;
    int zero, shard, prefetch;
    int64_t bucket_bytes;
    number_format precision;
    recomputation recompute;
    attention_kind attention;
    kernel_set kernels;
    enum tensor_overlap tensor_overlap;
    bool has_sequence_parallelism, has_fp32_gradients;
    double expert_skew;

    int data, microbatches; /* filled in by training_settle() */
} training;

/* The global batch of --global-batch auto, in sequences. It is rounded up only where the
 * data-parallel ranks cannot share it equally. */
enum { USUAL_GLOBAL_BATCH = 512 };

/* The sequence's length, also before the training is settled. */
int training_sequence(const training *training);

/* Fills in what is left open, and declines a layout that does not divide the model, the batch or
 * the GPUs. The functions below take only a training that is settled. */
bool training_settle(training *training, status *status);

/* ---- Groups of ranks ---- */

/* As in Megatron, a stage's ranks count through tensor, context and data parallelism. For the
 * experts, the same ranks count through expert-tensor, expert and data parallelism. Ranks that have
 * the same weights make up shard groups, and replica groups join those. */
typedef enum rank_group {
    GROUP_TENSOR,
    GROUP_CONTEXT,
    GROUP_EXPERT_TENSOR,
    GROUP_EXPERT,
    GROUP_SHARD,
    GROUP_EXPERT_SHARD,
    GROUP_REPLICA,
    GROUP_EXPERT_REPLICA,
    RANK_GROUPS,
} rank_group;

typedef struct group_layout {
    const char *name;
    int size, stride;
} group_layout;

group_layout training_group(const training *training, rank_group group);

/* ---- Blocks ---- */

/* The model is a row of blocks: the embedding, the layers, and the head, which gives the loss. The
 * row is cut into chunks, which the stages take in turn. */
typedef enum block_kind { EMBEDDING, DENSE_LAYER, EXPERT_LAYER, HEAD, BLOCK_KINDS } block_kind;

typedef struct block_range {
    int first, end;
} block_range;

block_kind training_block_kind(const training *training, int block);

/* The blocks of one of a stage's virtual stages. */
block_range training_chunk(const training *training, int stage, int virtual_stage);

/* ---- Sharding. With a pipeline, FSDP keeps a stage's weights and gradients whole until its last
 * microbatch, so ZeRO's stages 2 and 3 then come to the same as stage 1. ---- */

static inline bool training_shards_gradients(const training *training)
{
    return training->zero >= 2 && training->pipeline == 1;
}

static inline bool training_shards_weights(const training *training)
{
    return training->zero == 3 && training->pipeline == 1;
}

/* Of a weight or an activation as it is kept, whatever the precision of the products. */
enum { VALUE_BYTES = 2 };

static inline int training_gradient_bytes(const training *training)
{
    return training->has_fp32_gradients ? (int)sizeof(float) : VALUE_BYTES;
}
