/* Writes each kind of block as a row of operators. The bytes of an elementwise kernel are those of
 * the 16-bit tensors that it must read and write, when it is fused as training frameworks fuse it.
 */
#include "block_work.h"

#include "operators.h"

#include <string.h>

static const elementwise_bytes norm = {4, 8, 2}, residual = {6, 6, 0}, rotation = {4, 4, 0},
                               gated_activation = {6, 10, 4}, activation = {4, 6, 2};

/* The gradients of the queries, keys and values are copied into one tensor. */
static const elementwise_bytes split = {0, 4, 0};

/* Copying tokens into the order of their experts, and their gradients back. */
static const elementwise_bytes permutation = {4, 4, 0};

/* The loss is taken in 32 bits, in a pass for the maximum, one for the sum and one to divide. */
static const elementwise_bytes cross_entropy = {12, 10, 4};

/* Looking up the tokens; and clearing a whole gradient for the table, and adding it to the sum. */
static const elementwise_bytes lookup = {4, 4, 0}, table_gradient = {0, 8, 0};

/* FSDP copies weights out of the buffer that it gathers into, and gradients into the one that it
 * scatters. */
static const elementwise_bytes gathered_weights = {4, 4, 0}, scattered_gradients = {0, 4, 0};

static void write_latent_projections(block_writer *writer)
{
    const transformer *model = writer->training->model;
    const double heads = model->heads;
    add_whole_linear(writer, model->hidden,
                     model->query_rank + model->kv_rank + model->rotary_width);
    add_elementwise(writer, writer->own_tokens * (model->query_rank + model->kv_rank), norm);
    add_column_linear(writer, model->query_rank ? model->query_rank : model->hidden,
                      heads * model->key_width);
    add_column_linear(writer, model->kv_rank,
                      heads * (model->key_width - model->rotary_width + model->value_width));
}

static void write_attention(block_writer *writer)
{
    const training *training = writer->training;
    const transformer *model = training->model;
    const double heads = (double)model->heads / training->tensor,
                 kv_heads = local_kv_heads(training),
                 queries_and_keys = (heads + kv_heads) * model->key_width,
                 projected = queries_and_keys + kv_heads * model->value_width;
    writer->part = "attention";
    add_elementwise(writer, writer->own_tokens * model->hidden, norm);
    if (model->kv_rank)
        write_latent_projections(writer);
    else
        add_column_linear(writer, model->hidden, projected * training->tensor);
    add_elementwise(writer, writer->tokens * projected, split);
    add_elementwise(writer, writer->tokens * queries_and_keys, rotation);
    add_attention(writer);
    add_row_linear(writer, (double)model->heads * model->value_width, model->hidden);
    add_elementwise(writer, writer->own_tokens * model->hidden, residual);
}

static void add_activation(block_writer *writer, double elements)
{
    add_elementwise(writer, elements,
                    writer->training->model->has_gate ? gated_activation : activation);
}

static void write_mlp(block_writer *writer, double width)
{
    const transformer *model = writer->training->model;
    add_column_linear(writer, model->hidden, (1 + model->has_gate) * width);
    add_activation(writer, writer->tokens * width / writer->training->tensor);
    add_row_linear(writer, width, model->hidden);
}

static void add_exchange(block_writer *writer, double elements, bool leaves_experts)
{
    const training *training = writer->training;
    transfer there = {"dispatch", GROUP_EXPERT, training->expert_skew > 1 ? ALLTOALLV : ALLTOALL,
                      training_value_type(training), .elements = elements},
             back = there;
    back.name = "combine";
    back.leaves_experts = true;
    add_transfers(writer, leaves_experts ? back : there, leaves_experts ? there : back);
}

/* The work is that of the busiest rank, which the others wait for. A rank with several experts
 * sorts the tokens that it receives once more. */
static void write_experts(block_writer *writer)
{
    const training *training = writer->training;
    const transformer *model = training->model;
    const double hidden = model->hidden, tokens = writer->tokens / training->tensor,
                 sent = tokens * model->active_experts,
                 received = sent * training->expert_skew * training->expert_tensor,
                 width = (double)model->expert_width / training->expert_tensor;
    const bool sorts = model->experts > training->expert && training->expert > 1;
    add_whole_linear(writer, hidden, model->experts);
    add_fixed_time(writer, training->machine->compute.routing_us);
    add_elementwise(writer, sent * hidden, permutation);
    add_exchange(writer, sent * hidden, false);
    add_gather(writer, GROUP_EXPERT_TENSOR, received * hidden);
    if (sorts)
        add_elementwise(writer, received * hidden, permutation);
    add_expert_linears(writer, received, hidden, (1 + model->has_gate) * width);
    add_activation(writer, received * width);
    add_expert_linears(writer, received, width, hidden);
    if (sorts)
        add_elementwise(writer, received * hidden, permutation);
    add_scatter(writer, GROUP_EXPERT_TENSOR, received * hidden);
    add_exchange(writer, sent * hidden, true);
    add_elementwise(writer, sent * hidden, permutation);
    if (!training->has_sequence_parallelism)
        add_gather(writer, GROUP_TENSOR, writer->tokens * hidden);
}

static void write_layer(block_writer *writer, bool has_experts)
{
    const transformer *model = writer->training->model;
    const int mlp_width = has_experts ? model->shared_expert_width : model->mlp_width;
    write_attention(writer);
    writer->part = has_experts ? "experts" : "mlp";
    add_elementwise(writer, writer->own_tokens * model->hidden, norm);
    if (mlp_width)
        write_mlp(writer, mlp_width);
    if (has_experts)
        write_experts(writer);
    add_elementwise(writer, writer->own_tokens * model->hidden, residual);
}

static void write_embedding(block_writer *writer)
{
    const training *training = writer->training;
    const transformer *model = training->model;
    const double rows = (double)model->vocabulary / training->tensor +
                        (model->learns_positions ? model->max_sequence : 0),
                 elements = writer->tokens * model->hidden;
    writer->part = "embedding";
    writer->block->weights[DENSE_WEIGHTS] = rows * model->hidden;
    add_elementwise(writer, rows * model->hidden, table_gradient);
    add_elementwise(writer, elements, lookup);
    if (training->has_sequence_parallelism)
        add_scatter(writer, GROUP_TENSOR, elements);
    else
        add_transfers(writer,
                      (transfer){"sum", GROUP_TENSOR, ALL_REDUCE, training_value_type(training),
                                 .elements = elements},
                      (transfer){0});
}

/* Tied weights have a copy of their own only on another stage than the embedding. */
static void write_head(block_writer *writer)
{
    const training *training = writer->training;
    const transformer *model = training->model;
    const double logits = writer->tokens * model->vocabulary / training->tensor;
    writer->part = "head";
    add_elementwise(writer, writer->own_tokens * model->hidden, norm);
    add_column_linear(writer, model->hidden, model->vocabulary);
    add_elementwise(writer, logits, cross_entropy);
    writer->block->working_bytes = VALUE_BYTES * logits;
    if (model->ties_embeddings && training->pipeline == 1)
        writer->block->weights[DENSE_WEIGHTS] = 0;
}

static void write_sharding(block_writer *writer)
{
    const training *training = writer->training;
    const double *weights = writer->block->weights,
                 count = weights[DENSE_WEIGHTS] + weights[EXPERT_WEIGHTS];
    if (training->shard > 1 && training_shards_weights(training))
        add_elementwise(writer, count, gathered_weights);
    if (training->shard > 1 && training_shards_gradients(training))
        add_elementwise(writer, count, scattered_gradients);
}

static void reverse(task_list *tasks)
{
    for (int i = 0, j = tasks->count - 1; i < j; i++, j--) {
        const task first = tasks->items[i];
        tasks->items[i] = tasks->items[j];
        tasks->items[j] = first;
    }
}

/* The layer saves only its input, and its backward pass begins with the forward one. */
static void recompute(const block_writer *writer)
{
    block_work *block = writer->block;
    const task_list *forward = &block->passes[FORWARD_PASS];
    task_list *backward = &block->passes[BACKWARD_PASS];
    memmove(&backward->items[forward->count], backward->items,
            (size_t)backward->count * sizeof(task));
    memcpy(backward->items, forward->items, (size_t)forward->count * sizeof(task));
    backward->count += forward->count;
    block->working_bytes += block->saved_bytes;
    block->saved_bytes = VALUE_BYTES * writer->own_tokens * writer->training->model->hidden;
}

void block_work_describe(const training *training, block_work blocks[BLOCK_KINDS])
{
    const double tokens = (double)training->micro_batch * training->sequence / training->context,
                 own_tokens = tokens / (training->has_sequence_parallelism ? training->tensor : 1);
    for (block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
        const bool is_layer = kind != EMBEDDING && kind != HEAD;
        block_writer writer = {training, &blocks[kind],
                               .is_fp8 = is_layer && training->precision == FORMAT_FP8, tokens,
                               own_tokens};
        blocks[kind] = (block_work){0};
        if (kind == EXPERT_LAYER && !training->model->experts)
            continue;
        if (is_layer)
            write_layer(&writer, kind == EXPERT_LAYER);
        else
            (kind == HEAD ? write_head : write_embedding)(&writer);
        write_sharding(&writer);
        reverse(&blocks[kind].passes[BACKWARD_PASS]);
        reverse(&blocks[kind].passes[WEIGHT_PASS]);
        if (is_layer && training->recompute == RECOMPUTE_FULL)
            recompute(&writer);
    }
}

double task_list_compute_us(const task_list *tasks)
{
    double total_us = 0;
    for (int i = 0; i < tasks->count; i++)
        total_us += tasks->items[i].compute_us;
    return total_us;
}
