/* Turns a point's options into a training, and that into the point's workload. */
#include "model_source.h"

#include "numbers.h"
#include "training/gpu_memory.h"
#include "training/step_graph.h"

#include <stdlib.h>

static int number_of(const point *point, option_id option, int otherwise)
{
    return point->values[option] ? (int)point->values[option]->number : otherwise;
}

training point_training(const point *point, int gpus)
{
    const value *const *values = point->values;
    return (training){.model = values[OPTION_MODEL]->model,
                      .machine = &point->machine,
                      .gpus = gpus,
                      .sequence = number_of(point, OPTION_SEQUENCE, 0),
                      .global_batch = number_of(point, OPTION_GLOBAL_BATCH, 0),
                      .micro_batch = number_of(point, OPTION_MICRO_BATCH, 1),
                      .tensor = number_of(point, OPTION_TENSOR, 1),
                      .context = number_of(point, OPTION_CONTEXT, 1),
                      .pipeline = number_of(point, OPTION_PIPELINE, 1),
                      .virtual_stages = number_of(point, OPTION_VIRTUAL_STAGES, 0),
                      .expert = number_of(point, OPTION_EXPERT, 1),
                      .expert_tensor = number_of(point, OPTION_EXPERT_TENSOR, 0),
                      .first_layers = number_of(point, OPTION_FIRST_LAYERS, SHARE_OF_LAYERS),
                      .last_layers = number_of(point, OPTION_LAST_LAYERS, SHARE_OF_LAYERS),
                      .schedule = (pipeline_schedule)values[OPTION_SCHEDULE]->number,
                      .zero = (int)values[OPTION_ZERO]->number,
                      .shard = number_of(point, OPTION_SHARD, 0),
                      .prefetch = (int)values[OPTION_PREFETCH]->number,
                      .bucket_bytes = values[OPTION_BUCKET]->number,
                      .precision = (number_format)values[OPTION_PRECISION]->number,
                      .recompute = (recomputation)values[OPTION_RECOMPUTE]->number,
                      .attention = (attention_kind)values[OPTION_ATTENTION]->number,
                      .has_sequence_parallelism = values[OPTION_SEQUENCE_PARALLEL]->number,
                      .kernels = (kernel_set)values[OPTION_KERNELS]->number,
                      .tensor_overlap = (tensor_overlap)values[OPTION_TENSOR_OVERLAP]->number,
                      .has_fp32_gradients = values[OPTION_FP32_GRADIENTS]->number,
                      .expert_skew = values[OPTION_EXPERT_SKEW]->real};
}

/* What the layouts that leave their batch to `auto` ask of it. */
typedef struct batch_needs {
    int64_t multiple; /* of the sequences that each takes at once */
    bool differ;      /* whether their own batches do */
} batch_needs;

static batch_needs find_batch_needs(const experiment *experiment)
{
    batch_needs needs = {.multiple = 1};
    for (int i = 0, last_batch = 0; i < experiment->points && needs.multiple <= INT32_MAX; i++) {
        const point point = experiment_point(experiment, i);
        training training = point_training(&point, point.call.ranks);
        status refusal;
        if (training.global_batch || !point_check_gpus(&point, &refusal) ||
            !training_settle(&training, &refusal))
            continue;
        const int64_t at_once = (int64_t)training.data * training.micro_batch;
        needs.multiple *= at_once / greatest_common_divisor(needs.multiple, at_once);
        needs.differ |= last_batch && training.global_batch != last_batch;
        last_batch = training.global_batch;
    }
    return needs;
}

bool hold_global_batch(experiment *experiment, int *batch, status *status)
{
    *batch = 0;
    if (experiment->source != &model_source)
        return true;
    const batch_needs needs = find_batch_needs(experiment);
    if (!needs.differ)
        return true;
    const option *option = &options[OPTION_GLOBAL_BATCH];
    if (needs.multiple > option->most)
        return reject(status, "no global batch suits all these layouts; give --global-batch");
    *batch = (int)round_up(USUAL_GLOBAL_BATCH, needs.multiple);
    const value_list *list = &experiment->settings.lists[OPTION_GLOBAL_BATCH];
    for (value *item = list->items; item < list->items + list->count; item++) {
        if (item->number)
            continue;
        value_free(item);
        if (!value_from_number(option, *batch, item, status))
            return false;
    }
    return true;
}

static bool has_effect(const training *training, option_id option)
{
    switch (option) {
    case OPTION_EXPERT_SKEW:
        return training->expert > 1;
    case OPTION_TENSOR_OVERLAP:
        return training->has_sequence_parallelism;
    case OPTION_SHARD:
        return training->zero > 0;
    case OPTION_FIRST_LAYERS:
    case OPTION_LAST_LAYERS:
        return training->pipeline > 1;
    default:
        return true;
    }
}

/* The layout as it was settled, and then the user's other options that bear on it. */
static void describe_training(const point *point, const training *training, job *job)
{
    static const option_id others[] = {
        OPTION_ATTENTION,    OPTION_SEQUENCE_PARALLEL, OPTION_TENSOR_OVERLAP, OPTION_EXPERT_SKEW,
        OPTION_FIRST_LAYERS, OPTION_LAST_LAYERS,       OPTION_SHARD,          OPTION_PREFETCH,
        OPTION_BUCKET,       OPTION_FP32_GRADIENTS,    OPTION_SCALE};
    char *text = job->params;
    const size_t size = sizeof job->params;
    text_append(text, size, "tensor=%d,context=%d,pipeline=%d,data=%d", training->tensor,
                training->context, training->pipeline, training->data);
    if (training->model->experts)
        text_append(text, size, ",expert=%d,expert-tensor=%d", training->expert,
                    training->expert_tensor);
    if (training->pipeline > 1)
        text_append(text, size, ",schedule=%s,virtual-stages=%d",
                    options[OPTION_SCHEDULE].choices((int)training->schedule),
                    training->virtual_stages);
    text_append(text, size,
                ",sequence=%d,global-batch=%d,micro-batch=%d,microbatches=%d,precision=%s,"
                "recompute=%s,zero=%d,kernels=%s",
                training->sequence, training->global_batch, training->micro_batch,
                training->microbatches, point->values[OPTION_PRECISION]->text,
                point->values[OPTION_RECOMPUTE]->text, training->zero,
                options[OPTION_KERNELS].choices((int)training->kernels));
    for (int i = 0; i < COUNT_OF(others); i++) {
        const option *option = &options[others[i]];
        const value *given = point->values[others[i]];
        value usual = {0};
        const bool is_usual =
            !given ||
            (option->initial && value_parse(option, option->initial, &usual, &(status){0}) &&
             value_hash(&usual) == value_hash(given));
        value_free(&usual);
        if (!is_usual && has_effect(training, others[i]))
            text_append(text, size, ",%s=%s", option->name, given->text);
    }
}

/* Begins another sentence of the job's note. */
static char *next_note(job *job)
{
    text_append(job->note, sizeof job->note, "%s", *job->note ? "; " : "");
    return job->note;
}

static void note_memory(const training *training, const memory_use *use, job *job)
{
    const double usable_bytes = usable_memory_bytes(training->machine);
    if (use->total_bytes > usable_bytes)
        text_append(
            next_note(job), sizeof job->note,
            "it does not fit in memory: a GPU has %s for tensors, and stage %d needs %s (%s "
            "of weights, %s of gradients, %s for the optimizer and %s of activations)",
            format_size_for_people(usable_bytes).text, use->stage,
            format_size_for_people(use->total_bytes).text,
            format_size_for_people(use->weight_bytes).text,
            format_size_for_people(use->gradient_bytes).text,
            format_size_for_people(use->optimizer_bytes).text,
            format_size_for_people(use->activation_bytes).text);
}

/* The computing waits for these groups in every layer. Groups that a domain has room for
 * are checked later, against the real placement (nvlink_alignment.c). */
static void note_wide_groups(const training *training, int domain_ranks, job *job)
{
    static const rank_group groups[] = {GROUP_TENSOR, GROUP_CONTEXT, GROUP_EXPERT};
    for (int i = 0; i < COUNT_OF(groups); i++) {
        const group_layout group = training_group(training, groups[i]);
        if (group.size > 1 && group.size * group.stride > domain_ranks)
            text_append(
                next_note(job), sizeof job->note,
                "the '%s' groups straddle NVLink domains: each spans %d ranks, and a domain "
                "has %d",
                group.name, group.size * group.stride, domain_ranks);
    }
}

static job job_of(const point *point, const layout *layout, const training *training,
                  const block_work *blocks)
{
    const compute_figures *gpu = &point->machine.compute;
    const memory_use memory = fullest_gpu(training, blocks);
    const double tokens = (double)training->global_batch * training->sequence,
                 peak_tflops = training->precision == FORMAT_FP8 ? gpu->fp8_tflops : gpu->tflops;
    job job = {"main",
               .ranks = training->gpus,
               .nodes = layout->nodes,
               .steps = 1,
               .parallelism = {training->tensor, training->pipeline, training->expert,
                               training->microbatches, training->model->layers},
               .memory_bytes = memory.total_bytes};
    if (point_scale(point) == 1) { /* the rates of a scaled step would mean nothing */
        job.tokens = tokens;
        job.ideal_us = tokens * transformer_flops_per_token(training->model, training->sequence) /
                       (1e6 * peak_tflops * training->gpus);
    }
    describe_training(point, training, &job);
    note_memory(training, &memory, &job);
    note_wide_groups(training, point->machine.domain_nodes * layout->largest_node, &job);
    if (number_of(point, OPTION_VIRTUAL_STAGES, 0) > training->virtual_stages)
        text_append(next_note(&job), sizeof job.note, "--virtual-stages is not used %s",
                    training->pipeline > 1 ? "by --schedule 1f1b; interleaved has them"
                                           : "without a pipeline");
    if (!point->values[OPTION_KERNELS]->number && training->kernels == KERNELS_PYTORCH)
        text_append(
            next_note(&job), sizeof job.note,
            "PyTorch's kernels are assumed, which are slower than --kernels transformer-engine");
    if (!point->values[OPTION_GLOBAL_BATCH]->number && training->global_batch != USUAL_GLOBAL_BATCH)
        text_append(next_note(&job), sizeof job.note,
                    "the global batch is %d, since this layout cannot share the usual %d; give "
                    "--global-batch to hold it fixed",
                    training->global_batch, USUAL_GLOBAL_BATCH);
    return job;
}

static bool build(const point *point, const layout *layout, workload *workload, status *status)
{
    training training = point_training(point, (int)layout->ranks);
    block_work blocks[BLOCK_KINDS];
    if (!training_settle(&training, status))
        return false;
    block_work_describe(&training, blocks);
    if (!workload_add_job(workload, job_of(point, layout, &training, blocks), status) ||
        !workload_add_training(workload, &training, blocks, point_scale(point), status))
        return false;
    for (int i = 0; i < workload->specs.count; i++)
        if (workload->specs.items[i].kind != OPERATION_COMPUTE)
            point_choose_algorithm(point, &workload->specs.items[i]);
    return true;
}

static bool uses(const settings *settings, option_id option)
{
    (void)settings;
    return (option >= OPTION_MODEL && option <= OPTION_EXPERT) || option == OPTION_SCALE;
}

const workload_source model_source = {"a model", .algorithm = "nccl", .describes_calls = true,
                                      .uses = uses, .build = build};
