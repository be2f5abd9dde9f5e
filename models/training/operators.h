/* The operators that blocks are made of. Each is written once, in the order of the forward pass,
 * and adds its tasks to all the passes, and its weights and saved activations to the block. */
#pragma once

#include "block_work.h"

typedef struct block_writer {
    const struct training *training;
    block_work *block; /* whose backward and weight passes are written last task first */
    const char *part;  /* names the computing that is added next */
    bool is_fp8;
    double tokens;     /* of a microbatch, in one tensor-parallel group */
    double own_tokens; /* those that a GPU has between its split products */
} block_writer;

/* Half in each pass. */
void add_fixed_time(block_writer *writer, double time_us);

/* Bytes for each element. */
typedef struct elementwise_bytes {
    double forward, backward, saved;
} elementwise_bytes;

/* A kernel in each pass that has any bytes. */
void add_elementwise(block_writer *writer, double elements, elementwise_bytes bytes);

/* A collective that nothing overlaps, in each pass. Either may have no name. */
void add_transfers(block_writer *writer, transfer forward, transfer backward);

/* Gathers the group's `elements`, and scatters their gradients back; and the reverse. */
void add_gather(block_writer *writer, rank_group group, double elements);
void add_scatter(block_writer *writer, rank_group group, double elements);

/* A linear layer with weights of `inputs` by `outputs`. In the first, each GPU has them all, and
 * works on its own tokens. The others split the outputs, or the inputs, over the tensor group. */
void add_whole_linear(block_writer *writer, double inputs, double outputs);
void add_column_linear(block_writer *writer, double inputs, double outputs);
void add_row_linear(block_writer *writer, double inputs, double outputs);

/* A linear layer for each of a GPU's experts, which share `tokens` equally. */
void add_expert_linears(block_writer *writer, double tokens, double inputs, double outputs);

/* From queries, keys and values to the heads' outputs. */
void add_attention(block_writer *writer);

/* The heads with keys and values that one GPU has. */
double local_kv_heads(const training *training);
