/* What one GPU does to take a microbatch through a block, and what it keeps meanwhile. */
#pragma once

#include "pipeline.h"
#include "transfer.h"

/* Computing, or a collective, or both side by side. The next task waits for both. */
typedef struct task {
    const char *name; /* of the computing */
    double compute_us;
    struct transfer transfer;
} task;

/* A recomputed layer with latent attention and experts has the most: two for each of its
 * 25 collectives, and a few more. */
enum { MAX_TASKS = 96 };

typedef struct task_list {
    int count;
    task items[MAX_TASKS];
} task_list;

/* The experts' weights are held by other groups of ranks than the rest. */
typedef enum weight_kind { DENSE_WEIGHTS, EXPERT_WEIGHTS, WEIGHT_KINDS } weight_kind;

typedef struct block_work {
    task_list passes[PASS_KINDS];
    double weights[WEIGHT_KINDS]; /* how many it computes with, before ZeRO shards them */
    double saved_bytes;           /* from the forward pass until the backward */
    double weight_pass_bytes;     /* from the backward pass until a weight pass that is put off */
    double working_bytes;         /* that it needs besides, only during a pass */
} block_work;

/* The work of each kind of block that the model has. */
void block_work_describe(const training *training, block_work blocks[BLOCK_KINDS]);

double task_list_compute_us(const task_list *tasks);

static inline rank_group shard_group(weight_kind kind)
{
    return kind == DENSE_WEIGHTS ? GROUP_SHARD : GROUP_EXPERT_SHARD;
}
