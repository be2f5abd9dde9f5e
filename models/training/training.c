/* Checks a training's layout, makes the choices that it leaves open, and divides its ranks and
 * layers. */
#include "training.h"

#include "numbers.h"
#include "text.h"

/* Unless the model's own limit is lower. */
enum { USUAL_SEQUENCE = 4096 };

/* Megatron's bucket has 40 million parameters, or a million for each rank if that is more. */
enum { LEAST_BUCKET_PARAMETERS = 40000000, BUCKET_PARAMETERS_PER_RANK = 1000000 };

static bool check_gpu(const training *training, status *status)
{
    const compute_figures *gpu = &training->machine->compute;
    if (gpu->tflops == 0)
        return decline(status, "the machine does not say how fast its GPUs compute; give it "
                               "compute.tflops, as with --set compute.tflops=989");
    return training->precision != FORMAT_FP8 || gpu->fp8_tflops > 0 ||
           decline(status, "--precision fp8: the machine's GPUs have no FP8 (compute.fp8_tflops)");
}

/* Adds the nearest multiples of `step` to a refusal of `number`. Returns false. */
static bool suggest_multiples(const char *flag, int64_t number, int64_t step, status *status)
{
    const int64_t below = number / step * step;
    text_append(status->message, sizeof status->message, "; try %s ", flag);
    if (below)
        text_append(status->message, sizeof status->message, "%lld or ", (long long)below);
    text_append(status->message, sizeof status->message, "%lld", (long long)below + step);
    return false;
}

static bool settle_ranks(training *training, status *status)
{
    const transformer *model = training->model;
    const int tensor = training->tensor;
    const int64_t in_replica = (int64_t)tensor * training->context * training->pipeline;
    const int in_node = training->machine->gpus;
    const int64_t in_whole_nodes =
        in_replica / greatest_common_divisor(in_replica, in_node) * in_node;
    if (model->heads % tensor || (model->kv_heads % tensor && tensor % model->kv_heads))
        return decline(status,
                       "--tensor %d does not divide the model's %d heads, of which %d have keys "
                       "and values",
                       tensor, model->heads, model->kv_heads);
    if (training->gpus % in_replica)
        return decline(status,
                       "%d GPUs are not a multiple of --tensor %d times --context %d times "
                       "--pipeline %d",
                       training->gpus, tensor, training->context, training->pipeline) ||
               suggest_multiples("--gpus", training->gpus, in_whole_nodes, status);
    training->data = (int)(training->gpus / in_replica);
    const int sharers = training->data * training->context;
    training->shard = training->zero && training->shard ? training->shard : sharers;
    return sharers % training->shard == 0 ||
           decline(status, "--shard %d does not divide the %d ranks that have the same weights",
                   training->shard, sharers);
}

/* Splitting an expert that is narrower than the hidden size would leave its products too small. */
static bool settle_experts(training *training, status *status)
{
    const transformer *model = training->model;
    const int in_stage = training->gpus / training->pipeline;
    if (!model->experts && training->expert > 1)
        return decline(status, "--expert %d: the model has no experts", training->expert);
    if (model->experts % training->expert)
        return decline(status, "--expert %d does not divide the model's %d experts",
                       training->expert, model->experts);
    const bool can_split = model->expert_width >= model->hidden &&
                           in_stage % ((int64_t)training->tensor * training->expert) == 0;
    if (!training->expert_tensor || !model->experts)
        training->expert_tensor = can_split ? training->tensor : 1;
    if (in_stage % ((int64_t)training->expert * training->expert_tensor))
        return decline(
            status, "a stage's %d GPUs are not a multiple of --expert %d times --expert-tensor %d",
            in_stage, training->expert, training->expert_tensor);
    if (training->expert == 1)
        training->expert_skew = 1;
    /* At worst, every token goes to as many of one rank's experts as it can. */
    const double most_skew =
        model->experts ? MIN(training->expert, (double)model->experts / model->active_experts) : 1;
    return (training->expert_skew >= 1 && training->expert_skew <= most_skew) ||
           decline(status,
                   "--expert-skew must be from 1 to %g, with --expert %d and %d of %d experts for "
                   "each token",
                   most_skew, training->expert, model->active_experts, model->experts);
}

int training_sequence(const training *training)
{
    const int limit = training->model->max_sequence;
    return training->sequence ? training->sequence
           : limit            ? MIN(limit, USUAL_SEQUENCE)
                              : USUAL_SEQUENCE;
}

static bool settle_batch(training *training, status *status)
{
    training->sequence = training_sequence(training);
    if (training->sequence % training->context)
        return decline(status, "--context %d does not divide a sequence of %d tokens",
                       training->context, training->sequence) ||
               suggest_multiples("--sequence", training->sequence, training->context, status);
    const int64_t at_once = (int64_t)training->data * training->micro_batch;
    if (!training->global_batch && at_once < INT32_MAX)
        training->global_batch = (int)round_up(USUAL_GLOBAL_BATCH, at_once);
    training->microbatches = (int)(training->global_batch / at_once);
    return (training->microbatches && training->global_batch % at_once == 0) ||
           decline(status,
                   "--global-batch %d is not a multiple of --micro-batch %d times the %d "
                   "data-parallel ranks",
                   training->global_batch, training->micro_batch, training->data) ||
           suggest_multiples("--global-batch", training->global_batch, at_once, status);
}

static void settle_schedule(training *training)
{
    if (training->pipeline == 1) {
        training->schedule = SCHEDULE_1F1B;
        training->first_layers = training->last_layers = SHARE_OF_LAYERS;
    }
    if (training->schedule == SCHEDULE_1F1B)
        training->virtual_stages = 1;
    if (!training->virtual_stages)
        training->virtual_stages = training->schedule == SCHEDULE_INTERLEAVED ? 2 : 1;
    if (training->schedule != SCHEDULE_ZERO_BUBBLE)
        training->schedule = training->virtual_stages > 1 ? SCHEDULE_INTERLEAVED : SCHEDULE_1F1B;
}

/* Where the layers do not divide evenly, the last chunk has one less, since it also has the head,
 * and then the first, which also has the embedding. */
static bool settle_layers(training *training, status *status)
{
    int layers = training->model->layers;
    int64_t chunks = (int64_t)training->pipeline * training->virtual_stages;
    int *const ends[] = {&training->last_layers, &training->first_layers};
    for (int i = 0; i < COUNT_OF(ends); i++) {
        layers -= MAX(*ends[i], 0);
        chunks -= *ends[i] != SHARE_OF_LAYERS;
    }
    if (layers < 0 || (layers && !chunks))
        return decline(status, "--first-layers and --last-layers do not fit the model's %d layers",
                       training->model->layers);
    for (int i = 0; i < COUNT_OF(ends); i++)
        if (*ends[i] == SHARE_OF_LAYERS && chunks)
            layers -= *ends[i] = (int)(layers / chunks--);
    return layers >= chunks ||
           decline(status,
                   "the model's %d layers are too few for --pipeline %d times --virtual-stages %d",
                   training->model->layers, training->pipeline, training->virtual_stages);
}

/* FSDP and plain attention are mostly run on PyTorch's own kernels. Only Transformer Engine cuts a
 * product up to overlap its collective, and only with sequence parallelism. */
static void settle_kernels(training *training)
{
    if (!training->kernels)
        training->kernels = training->zero == 3 || training->attention == ATTENTION_PLAIN
                                ? KERNELS_PYTORCH
                                : KERNELS_TRANSFORMER_ENGINE;
    training->has_sequence_parallelism &= training->tensor > 1;
    if (!training->tensor_overlap)
        training->tensor_overlap = training->kernels == KERNELS_PYTORCH ? OVERLAP_OFF : OVERLAP_ON;
    if (!training->has_sequence_parallelism)
        training->tensor_overlap = OVERLAP_OFF;
}

bool training_settle(training *training, status *status)
{
    settle_schedule(training);
    settle_kernels(training);
    if (!check_gpu(training, status) || !settle_ranks(training, status) ||
        !settle_experts(training, status) || !settle_batch(training, status) ||
        !settle_layers(training, status))
        return false;
    if (!training->bucket_bytes)
        training->bucket_bytes =
            training_gradient_bytes(training) *
            MAX(LEAST_BUCKET_PARAMETERS, (int64_t)BUCKET_PARAMETERS_PER_RANK * training->shard);
    return true;
}

group_layout training_group(const training *training, rank_group group)
{
    const int in_stage = training->gpus / training->pipeline, tensor = training->tensor,
              shard = training->shard, in_experts = training->expert_tensor * training->expert,
              with_same_experts = in_stage / in_experts,
              expert_shard = tensor * shard == in_stage
                                 ? with_same_experts
                                 : (int)greatest_common_divisor(shard, with_same_experts);
    const group_layout layouts[RANK_GROUPS] = {
        [GROUP_TENSOR] = {"tensor", tensor, 1},
        [GROUP_CONTEXT] = {"context", training->context, tensor},
        [GROUP_EXPERT_TENSOR] = {"expert_tensor", training->expert_tensor, 1},
        [GROUP_EXPERT] = {"expert", training->expert, training->expert_tensor},
        [GROUP_SHARD] = {"data", shard, tensor},
        [GROUP_EXPERT_SHARD] = {"expert_data", expert_shard, in_experts},
        [GROUP_REPLICA] = {"replica", in_stage / tensor / shard, tensor * shard},
        [GROUP_EXPERT_REPLICA] = {"expert_replica", with_same_experts / expert_shard,
                                  in_experts * expert_shard},
    };
    return layouts[group];
}

block_kind training_block_kind(const training *training, int block)
{
    const transformer *model = training->model;
    return block == 0                      ? EMBEDDING
           : block > model->layers         ? HEAD
           : model->has_experts[block - 1] ? EXPERT_LAYER
                                           : DENSE_LAYER;
}

/* The chunks between the first and the last share the other layers. The earlier ones get any
 * shortfall, since their stages keep the most activations. */
static int first_block(const training *training, int chunk)
{
    const int layers = training->model->layers,
              chunks = training->pipeline * training->virtual_stages;
    if (chunk == 0 || chunk == chunks)
        return chunk ? layers + 2 : 0;
    const int shared = layers - training->first_layers - training->last_layers;
    const int sharers = MAX(chunks - 2, 1), before = chunk - 1;
    const int shorter = sharers - shared % sharers;
    return 1 + training->first_layers + before * (shared / sharers) + MAX(before - shorter, 0);
}

block_range training_chunk(const training *training, int stage, int virtual_stage)
{
    const int chunk = virtual_stage * training->pipeline + stage;
    return (block_range){first_block(training, chunk), first_block(training, chunk + 1)};
}
