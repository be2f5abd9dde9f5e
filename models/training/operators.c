/* The kernels and collectives of each operator, as Megatron and Transformer Engine run them. */
#include "operators.h"

#include "kernels.h"
#include "numbers.h"

static const transfer no_transfer = {0};

/* PyTorch fuses less, so its elementwise kernels make this many times the trips to memory. It lies
 * between a layer under torch.compile and one without (tests/bench/kernels.py). */
static const double unfused_trips = 2;

static const compute_figures *gpu_of(const block_writer *writer)
{
    return &writer->training->machine->compute;
}

/* Computing that follows computing of the same name becomes one task with it. */
static void add_task(block_writer *writer, pass_kind pass, double compute_us, transfer transfer)
{
    const training *training = writer->training;
    task_list *tasks = &writer->block->passes[MIN(pass, pipeline_last_pass(training))];
    task *last = &tasks->items[MAX(tasks->count - 1, 0)];
    const double loss_us =
        overlap_loss_us(training, transfer_load_us(training, &transfer), compute_us);
    if (transfer_exists(training, &transfer))
        tasks->items[tasks->count++] = (task){writer->part, compute_us + loss_us, transfer};
    else if (tasks->count && !last->transfer.name && last->name == writer->part)
        last->compute_us += compute_us;
    else if (compute_us > 0)
        tasks->items[tasks->count++] = (task){writer->part, .compute_us = compute_us};
}

/* Computing of which the part `beside` runs during the transfer. */
static void add_overlapped(block_writer *writer, pass_kind pass, double compute_us, double beside,
                           transfer transfer)
{
    /* A gather comes before the rest of the computing, and a reduction after it. */
    const bool is_transfer_first = (transfer.collective == ALL_GATHER) == (pass == FORWARD_PASS);
    if (!is_transfer_first)
        add_task(writer, pass, (1 - beside) * compute_us, no_transfer);
    add_task(writer, pass, beside * compute_us, transfer);
    if (is_transfer_first)
        add_task(writer, pass, (1 - beside) * compute_us, no_transfer);
}

void add_fixed_time(block_writer *writer, double time_us)
{
    add_task(writer, FORWARD_PASS, time_us / 2, no_transfer);
    add_task(writer, BACKWARD_PASS, time_us / 2, no_transfer);
}

void add_elementwise(block_writer *writer, double elements, elementwise_bytes bytes)
{
    const double moved[] = {[FORWARD_PASS] = bytes.forward, [BACKWARD_PASS] = bytes.backward},
                 trips = writer->training->kernels == KERNELS_PYTORCH ? unfused_trips : 1;
    for (pass_kind pass = FORWARD_PASS; pass <= BACKWARD_PASS; pass++)
        if (moved[pass] > 0)
            add_task(writer, pass, elementwise_us(gpu_of(writer), trips * elements * moved[pass]),
                     no_transfer);
    writer->block->saved_bytes += elements * bytes.saved;
}

void add_transfers(block_writer *writer, transfer forward, transfer backward)
{
    add_task(writer, FORWARD_PASS, 0, forward);
    add_task(writer, BACKWARD_PASS, 0, backward);
}

static transfer transfer_of(const block_writer *writer, const char *name, rank_group group,
                            collective collective, double elements)
{
    return (transfer){name, group, collective, training_value_type(writer->training),
                      .elements = elements};
}

void add_gather(block_writer *writer, rank_group group, double elements)
{
    add_transfers(writer, transfer_of(writer, "gather", group, ALL_GATHER, elements),
                  transfer_of(writer, "scatter", group, REDUCE_SCATTER, elements));
}

void add_scatter(block_writer *writer, rank_group group, double elements)
{
    add_transfers(writer, transfer_of(writer, "scatter", group, REDUCE_SCATTER, elements),
                  transfer_of(writer, "gather", group, ALL_GATHER, elements));
}

/* ---- Linear layers ---- */

/* The three products of a linear layer. */
typedef struct linear_times {
    double output_us, input_gradient_us, weight_gradient_us;
} linear_times;

/* Each of `count` layers is a kernel of its own. The weights' gradients are added to those of the
 * earlier microbatches. */
static linear_times time_linears(const block_writer *writer, double count, double tokens,
                                 double inputs, double outputs)
{
    const compute_figures *gpu = gpu_of(writer);
    const bool fp8 = writer->is_fp8;
    const double summing_bytes = 2 * training_gradient_bytes(writer->training);
    return (linear_times){
        count * matmul_us(gpu, (matmul){1, tokens, outputs, inputs, fp8, VALUE_BYTES}),
        count * matmul_us(gpu, (matmul){1, tokens, inputs, outputs, fp8, VALUE_BYTES}),
        count * matmul_us(gpu, (matmul){1, outputs, inputs, tokens, fp8, summing_bytes})};
}

/* An FP8 product's operand is read, and written as it is and transposed. */
static const double casting_bytes = VALUE_BYTES + 2;

/* A weight's gradient is the product of the layer's input and its output's gradient. */
static void keep_for_weight_pass(block_writer *writer, double elements)
{
    if (pipeline_last_pass(writer->training) == WEIGHT_PASS)
        writer->block->weight_pass_bytes += elements * (writer->is_fp8 ? 1 : VALUE_BYTES);
}

static void add_input(block_writer *writer, double elements)
{
    keep_for_weight_pass(writer, elements);
    add_elementwise(writer, elements,
                    writer->is_fp8 ? (elementwise_bytes){casting_bytes, .saved = 1}
                                   : (elementwise_bytes){.saved = VALUE_BYTES});
}

static void add_output(block_writer *writer, double elements)
{
    keep_for_weight_pass(writer, elements);
    if (writer->is_fp8)
        add_elementwise(writer, elements, (elementwise_bytes){.backward = casting_bytes});
}

static void add_unsplit_linears(block_writer *writer, double count, double tokens, double inputs,
                                double outputs)
{
    const linear_times times = time_linears(writer, count, tokens / count, inputs, outputs);
    add_input(writer, tokens * inputs);
    add_task(writer, FORWARD_PASS, times.output_us, no_transfer);
    add_task(writer, WEIGHT_PASS, times.weight_gradient_us, no_transfer);
    add_task(writer, BACKWARD_PASS, times.input_gradient_us, no_transfer);
    add_output(writer, tokens * outputs);
}

void add_whole_linear(block_writer *writer, double inputs, double outputs)
{
    writer->block->weights[DENSE_WEIGHTS] += inputs * outputs;
    add_unsplit_linears(writer, 1, writer->own_tokens, inputs, outputs);
}

void add_expert_linears(block_writer *writer, double tokens, double inputs, double outputs)
{
    const double experts = (double)writer->training->model->experts / writer->training->expert;
    writer->block->weights[EXPERT_WEIGHTS] += experts * inputs * outputs;
    add_unsplit_linears(writer, experts, tokens, inputs, outputs);
}

/* With sequence parallelism, a product gathers its operand from the tensor group. */
static transfer gather_operand(const block_writer *writer, double width)
{
    if (!writer->training->has_sequence_parallelism)
        return no_transfer;
    transfer gather =
        transfer_of(writer, "gather", GROUP_TENSOR, ALL_GATHER, writer->tokens * width);
    gather.type = writer->is_fp8 ? TYPE_FLOAT8_E4M3 : gather.type;
    return gather;
}

static transfer sum_result(const block_writer *writer, double width)
{
    const bool scatters = writer->training->has_sequence_parallelism;
    return transfer_of(writer, scatters ? "scatter" : "sum", GROUP_TENSOR,
                       scatters ? REDUCE_SCATTER : ALL_REDUCE, writer->tokens * width);
}

/* A product that is cut into a piece for each rank overlaps its own collective, but for one piece.
 */
static double pipelined_part(const block_writer *writer)
{
    const training *training = writer->training;
    return training->tensor_overlap == OVERLAP_ON ? 1 - 1.0 / training->tensor : 0;
}

/* Backward, the input is gathered again beside the first product, and the input's gradient is
 * summed beside the second. Where those two are in different passes, each has its own collective.
 */
void add_column_linear(block_writer *writer, double inputs, double outputs)
{
    const training *training = writer->training;
    const double own_outputs = outputs / training->tensor, pipelined = pipelined_part(writer);
    const linear_times times = time_linears(writer, 1, writer->tokens, inputs, own_outputs);
    const transfer gather = gather_operand(writer, inputs), sum = sum_result(writer, inputs);
    writer->block->weights[DENSE_WEIGHTS] += inputs * own_outputs;
    add_input(writer, writer->own_tokens * inputs);
    add_overlapped(writer, FORWARD_PASS, times.output_us, pipelined, gather);
    if (pipeline_last_pass(training) == WEIGHT_PASS) {
        add_overlapped(writer, WEIGHT_PASS, times.weight_gradient_us, pipelined, gather);
        add_overlapped(writer, BACKWARD_PASS, times.input_gradient_us, pipelined, sum);
    } else {
        add_task(writer, BACKWARD_PASS, times.weight_gradient_us, sum);
        add_task(writer, BACKWARD_PASS, times.input_gradient_us, gather);
    }
    add_output(writer, writer->tokens * own_outputs);
}

void add_row_linear(block_writer *writer, double inputs, double outputs)
{
    const double own_inputs = inputs / writer->training->tensor, pipelined = pipelined_part(writer);
    const linear_times times = time_linears(writer, 1, writer->tokens, own_inputs, outputs);
    writer->block->weights[DENSE_WEIGHTS] += own_inputs * outputs;
    add_input(writer, writer->tokens * own_inputs);
    add_overlapped(writer, FORWARD_PASS, times.output_us, pipelined, sum_result(writer, outputs));
    add_task(writer, WEIGHT_PASS, times.weight_gradient_us, no_transfer);
    add_overlapped(writer, BACKWARD_PASS, times.input_gradient_us, pipelined,
                   gather_operand(writer, outputs));
    add_output(writer, writer->own_tokens * outputs);
}

/* ---- Attention ---- */

double local_kv_heads(const training *training)
{
    return MAX(training->model->kv_heads / training->tensor, 1);
}

typedef struct attention_cost {
    double forward_us, backward_us, saved_bytes;
} attention_cost;

/* The scores are written whole, without regard to the mask, and go through a softmax and dropout.
 * Both their results are saved, with dropout's mask. */
static attention_cost plain_attention_cost(const compute_figures *gpu, flash_attention shape)
{
    const double heads = shape.heads, queries = shape.queries, keys = shape.sequence,
                 scores = heads * queries * keys;
    attention_cost cost = {elementwise_us(gpu, 4 * scores) + elementwise_us(gpu, 5 * scores),
                           elementwise_us(gpu, 6 * scores) + elementwise_us(gpu, 5 * scores),
                           5 * scores};
    const double widths[] = {shape.key_width, shape.value_width};
    for (int i = 0; i < COUNT_OF(widths); i++) {
        const double to_scores_us = matmul_us(
                         gpu, (matmul){heads, queries, keys, widths[i], false, VALUE_BYTES}),
                     from_scores_us = matmul_us(
                         gpu, (matmul){heads, queries, widths[i], keys, false, VALUE_BYTES});
        cost.forward_us += i ? from_scores_us : to_scores_us;
        cost.backward_us += from_scores_us + (i ? to_scores_us : from_scores_us);
    }
    return cost;
}

/* Context parallelism brings the other ranks' keys and values while a rank attends to those that it
 * has. Backward, it brings them again, and returns their gradients. Each rank's part of the output
 * is merged with the sum so far, in 32 bits. */
void add_attention(block_writer *writer)
{
    const training *training = writer->training;
    const transformer *model = training->model;
    const compute_figures *gpu = gpu_of(writer);
    const double heads = (double)model->heads / training->tensor, context = training->context,
                 outputs = writer->tokens * heads * model->value_width,
                 keys_and_values = writer->tokens * local_kv_heads(training) *
                                   (model->key_width + model->value_width);
    const flash_attention shape = {training->micro_batch * heads,
                                   training->sequence / context,
                                   training->sequence,
                                   model->window,
                                   model->key_width,
                                   model->value_width,
                                   training->kernels == KERNELS_PYTORCH};
    attention_cost cost = training->attention == ATTENTION_PLAIN
                              ? plain_attention_cost(gpu, shape)
                              : (attention_cost){flash_attention_us(gpu, shape, false),
                                                 flash_attention_us(gpu, shape, true), 0};
    if (training->context > 1) {
        cost.forward_us += context * elementwise_us(gpu, 10 * outputs);
        cost.backward_us += context * elementwise_us(gpu, 10 * (outputs + keys_and_values));
    }
    const bool is_redone = training->recompute == RECOMPUTE_SELECTIVE;
    const transfer gather = transfer_of(writer, "keys_values", GROUP_CONTEXT, ALL_GATHER,
                                        context * keys_and_values),
                   scatter = transfer_of(writer, "kv_gradients", GROUP_CONTEXT, REDUCE_SCATTER,
                                         context * keys_and_values);
    const double beside = 1 - 1 / context,
                 half_us = (cost.backward_us + (is_redone ? cost.forward_us : 0)) / 2;
    add_overlapped(writer, FORWARD_PASS, cost.forward_us, beside, gather);
    add_task(writer, BACKWARD_PASS, half_us, scatter);
    add_task(writer, BACKWARD_PASS, half_us, gather);

    block_work *block = writer->block;
    block->saved_bytes +=
        VALUE_BYTES * (writer->tokens * heads * model->key_width + keys_and_values);
    /* In 16 bits, the next product saves the same outputs. */
    block->saved_bytes += writer->is_fp8 ? VALUE_BYTES * outputs : 0;
    *(is_redone ? &block->working_bytes : &block->saved_bytes) += cost.saved_bytes;
}
