/* Models' configs, layouts, schedules, memory and kernels, against published figures. */
#include "check.h"
#include "formats/machine_file.h"
#include "shell.h"
#include "training/buckets.h"
#include "training/gpu_memory.h"
#include "training/kernels.h"
#include "training/model_config.h"
#include "training/step_graph.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static transformer model;
static machine cluster;
static block_work blocks[BLOCK_KINDS];

static bool load(const char *name, status *status)
{
    return transformer_load(&model, name, &(uint64_t){0}, status);
}

static bool load_text(const char *config, status *status)
{
    write_file("config.json", config);
    return load("config.json", status);
}

/* Of `model` on one GPU. */
static training usual_training(const char *machine_name)
{
    status status;
    CHECK_OK(machine_load(&cluster, machine_name, &status), &status);
    return (training){&model,
                      &cluster,
                      .gpus = 1,
                      .micro_batch = 1,
                      .tensor = 1,
                      .context = 1,
                      .pipeline = 1,
                      .expert = 1,
                      .first_layers = SHARE_OF_LAYERS,
                      .last_layers = SHARE_OF_LAYERS,
                      .zero = 1,
                      .prefetch = 1,
                      .has_sequence_parallelism = true,
                      .expert_skew = 1};
}

static void describe(training *training)
{
    status status;
    if (CHECK_OK(training_settle(training, &status), &status))
        block_work_describe(training, blocks);
}

/* ---- Configs ---- */

/* The operators are written apart from the formula, and must hold the same weights. */
static void check_parameters(double billions)
{
    CHECK_NEAR(transformer_parameters(&model), 1e9 * billions, 0.002);
    training training = usual_training("dgx-h100");
    describe(&training);
    const bucket all = stage_totals(&training, blocks, 0);
    CHECK_NEAR(all.weights[DENSE_WEIGHTS] + all.weights[EXPERT_WEIGHTS],
               transformer_parameters(&model), 1e-9);
}

/* The sizes are those that the models' makers give. */
static void presets_have_their_published_sizes(void)
{
    static const struct {
        const char *name;
        double billions;
    } cases[] = {{"deepseek-v3", 671},     {"gpt2", 0.1244},       {"gpt3-175b", 174.6},
                 {"llama2-7b", 6.74},      {"llama3-405b", 405.9}, {"llama3-70b", 70.6},
                 {"llama3-8b", 8.03},      {"mistral-7b", 7.24},   {"mixtral-8x22b", 140.6},
                 {"mixtral-8x7b", 46.7},   {"nemotron-340b", 341}, {"qwen2.5-72b", 72.7},
                 {"qwen3-235b-a22b", 235}, {"qwen3-30b-a3b", 30.5}};
    status status;
    CHECK(!model_preset_name(COUNT_OF(cases)));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case("%s", cases[i].name);
        if (CHECK_OK(load(cases[i].name, &status), &status))
            check_parameters(cases[i].billions);
    }
    load("deepseek-v3", &status);
    CHECK_NEAR(transformer_active_parameters(&model), 37e9, 0.02);
}

static void configs_are_read_as_they_are_published(void)
{
    static const struct {
        const char *name, *config;
        double billions;
    } cases[] = {
        {"Qwen1.5-MoE-A2.7B",
         "{\"model_type\": \"qwen2_moe\", \"decoder_sparse_step\": 1, \"hidden_size\": 2048, "
         "\"intermediate_size\": 5632, \"moe_intermediate_size\": 1408, \"num_attention_heads\": "
         "16, "
         "\"num_experts\": 60, \"num_experts_per_tok\": 4, \"num_hidden_layers\": 24, "
         "\"shared_expert_intermediate_size\": 5632, \"sliding_window\": 32768, "
         "\"use_sliding_window\": false, \"vocab_size\": 151936}",
         14.32},
        {"Qwen3-4B, with a byte-order mark and CRLF",
         "\xef\xbb\xbf{\"model_type\": \"qwen3\", \"head_dim\": 128, \"hidden_size\": 2560,\r\n"
         "\"intermediate_size\": 9728, \"num_attention_heads\": 32, \"num_key_value_heads\": 8,\r\n"
         "\"num_hidden_layers\": 36, \"tie_word_embeddings\": true, \"vocab_size\": 151936.0}\r\n",
         4.02},
        {"DeepSeek-V2-Lite",
         "{\"model_type\": \"deepseek_v2\", \"first_k_dense_replace\": 1, \"hidden_size\": 2048, "
         "\"intermediate_size\": 10944, \"kv_lora_rank\": 512, \"q_lora_rank\": null, "
         "\"moe_intermediate_size\": 1408, \"n_routed_experts\": 64, \"n_shared_experts\": 2, "
         "\"num_attention_heads\": 16, \"num_experts_per_tok\": 6, \"num_hidden_layers\": 27, "
         "\"qk_nope_head_dim\": 128, \"qk_rope_head_dim\": 64, \"v_head_dim\": 128, "
         "\"vocab_size\": 102400}",
         15.7},
        {"Minitron-4B",
         "{\"model_type\": \"nemotron\", \"hidden_size\": 3072, \"intermediate_size\": 9216, "
         "\"kv_channels\": 128, \"num_attention_heads\": 24, \"num_key_value_heads\": 8, "
         "\"num_hidden_layers\": 32, \"vocab_size\": 256000}",
         4.19},
        {"GPT-2 XL",
         "{\"model_type\": \"gpt2\", \"n_ctx\": 1024, \"n_embd\": 1600, \"n_head\": 25, "
         "\"n_inner\": null, \"n_layer\": 48, \"vocab_size\": 50257}",
         1.558},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        status status;
        in_case("%s", cases[i].name);
        if (CHECK_OK(load_text(cases[i].config, &status), &status))
            check_parameters(cases[i].billions);
    }
}

static void bad_configs_say_why(void)
{
    static const char *const cases[][2] = {
        {"{\"model_type\": \"mamba\", \"limit\": [0, Infinity]}",
         "the architecture 'mamba' is not known"},
        {"{\"dim\": 4096}", "no 'model_type'"},
        {"[]", "no 'model_type'"},
        {"{\"model_type\": \"llama\",\n", "line 2 is not valid JSON"},
        {"{\"model_type\": \"llama\"}", "'hidden_size' is missing"},
        {"{\"model_type\": \"llama\", \"hidden_size\": \"big\"}", "'hidden_size' must be a whole"},
        {"{\"model_type\": \"llama\", \"hidden_size\": 8, \"num_hidden_layers\": 1e9}",
         "'num_hidden_layers' must be a whole number from 1 to 1024"},
        {"{\"model_type\": \"gpt2\", \"n_embd\": 8, \"n_layer\": 1, \"n_head\": 0}",
         "'n_head' must"},
    };
    status status;
    for (int i = 0; i < COUNT_OF(cases); i++)
        if (CHECK(!load_text(cases[i][0], &status)))
            CHECK_CONTAINS(status.message, cases[i][1]);
    CHECK(!load("lama3-8b", &status));
    CHECK_CONTAINS(status.message, "'llama3-8b'");
}

/* ---- Layouts ---- */

static void check_chunks(const training *training)
{
    int next = 0, fewest = MAX_LAYERS, most = 0;
    for (int chunk = 0; chunk < training->pipeline * training->virtual_stages; chunk++) {
        const block_range range =
            training_chunk(training, chunk % training->pipeline, chunk / training->pipeline);
        const int layers = MIN(range.end, model.layers + 1) - MAX(range.first, 1);
        CHECK(range.first == next && range.end > range.first);
        next = range.end;
        fewest = MIN(fewest, layers);
        most = MAX(most, layers);
    }
    CHECK(next == model.layers + 2 && most - fewest <= 1);
}

static void check_passes(const training *training, int stage)
{
    enum { MAX_PASSES = 256 };
    int done[PASS_KINDS] = {0}, reached[MAX_PASSES] = {0}, out_of_order = 0;
    for (pass next; pipeline_next_pass(training, stage, done, &next); done[next.kind]++)
        out_of_order +=
            reached[next.microbatch * training->virtual_stages + next.virtual_stage]++ !=
            (int)next.kind;
    CHECK_EQUAL(out_of_order, 0);
    CHECK_EQUAL(done[pipeline_last_pass(training)],
                training->microbatches * training->virtual_stages);
}

static void every_layout_has_each_layer_and_pass_once(void)
{
    load("gpt2", &(status){0});
    for (int i = 0; i < 300; i++) {
        training training = usual_training("dgx-h100");
        training.gpus = training.pipeline = draw(1, 9);
        training.virtual_stages = draw(1, 5);
        training.global_batch = draw(1, 40);
        training.schedule = draw(0, 1) ? SCHEDULE_AUTO : SCHEDULE_ZERO_BUBBLE;
        model.layers = MAX(training.pipeline * training.virtual_stages - 2, 1) + draw(0, 30);
        in_case("%d layers, %d by %d stages, %d microbatches", model.layers, training.pipeline,
                training.virtual_stages, training.global_batch);
        describe(&training);
        check_chunks(&training);
        check_passes(&training, draw(0, training.pipeline - 1));
        workload workload = {0};
        status status;
        CHECK_OK(workload_add_job(&workload, (job){.ranks = training.gpus}, &status) &&
                     workload_add_training(&workload, &training, blocks, 1, &status),
                 &status);
        workload_free(&workload);
    }
}

/* ---- Memory ---- */

/* Table 2 of Korthikanti et al. (MLSys 2023), less the 2sbh of masks for the dropout after
 * attention and the MLP, which is not modelled. */
static void activations_are_as_megatron_counts_them(void)
{
    const double s = 2048, h = 12288, t = 8, scores = 5 * 96 * s / h / t;
    const struct {
        bool has_sequence_parallelism;
        recomputation recompute;
        double per_element;
    } cases[] = {{false, RECOMPUTE_NONE, 8 + 24 / t + scores},
                 {true, RECOMPUTE_NONE, 32 / t + scores},
                 {true, RECOMPUTE_SELECTIVE, 32 / t},
                 {false, RECOMPUTE_FULL, 2}};
    load("gpt3-175b", &(status){0});
    for (int i = 0; i < COUNT_OF(cases); i++) {
        training training = usual_training("dgx-a100");
        training.gpus = training.tensor = (int)t;
        training.attention = ATTENTION_PLAIN;
        training.has_sequence_parallelism = cases[i].has_sequence_parallelism;
        training.recompute = cases[i].recompute;
        describe(&training);
        CHECK_NEAR(blocks[DENSE_LAYER].saved_bytes, s * h * cases[i].per_element, 1e-9);
    }
}

/* Figure 1 of Rajbhandari et al. (SC20). FSDP's few whole layers come on top. */
static void zero_shards_what_it_should(void)
{
    const double ranks = 64, per_weight[] = {16, 4 + 12 / ranks, 2 + 14 / ranks, 16 / ranks};
    load("llama3-70b", &(status){0});
    for (int zero = 0; zero <= 3; zero++) {
        training training = usual_training("dgx-h100");
        training.gpus = (int)ranks;
        training.zero = zero;
        describe(&training);
        const memory_use use = fullest_gpu(&training, blocks);
        const double whole_layers = 2 * MAX(zero - 1, 0);
        CHECK_NEAR(use.total_bytes - use.activation_bytes,
                   per_weight[zero] * transformer_parameters(&model) +
                       whole_layers * VALUE_BYTES * blocks[HEAD].weights[DENSE_WEIGHTS],
                   1e-9);
    }
}

/* The first stage holds a whole model's activations, and (p - 1) / pv more when interleaved. */
static void the_first_stage_holds_the_most(void)
{
    load("llama3-70b", &(status){0});
    for (int chunks = 1; chunks <= 5; chunks += 4) {
        training training = usual_training("dgx-h100");
        training.gpus = training.pipeline = 4;
        training.virtual_stages = chunks;
        describe(&training);
        const memory_use use = fullest_gpu(&training, blocks);
        CHECK_EQUAL(use.stage, 0);
        CHECK_NEAR(use.activation_bytes,
                   80 * blocks[DENSE_LAYER].saved_bytes * (chunks > 1 ? 1 + 3 / 20.0 : 1), 1e-9);
    }
}

/* Qi et al. (ICLR 2024) give 32sbh bytes for a layer's weight pass. The last of four stages has put
 * off three microbatches when it takes another forward. */
static void zero_bubble_keeps_only_what_the_weight_pass_needs(void)
{
    load("gpt3-175b", &(status){0});
    training training = usual_training("dgx-h100");
    training.gpus = training.pipeline = 4;
    training.schedule = SCHEDULE_ZERO_BUBBLE;
    training.attention = ATTENTION_PLAIN;
    training.last_layers = 90;
    describe(&training);
    const double s = training.sequence, h = model.hidden, logits_bytes = 2 * s * model.vocabulary,
                 put_off_bytes = 90 * 32 * s * h + 2 * s * h + logits_bytes,
                 forward_bytes = 90 * blocks[DENSE_LAYER].saved_bytes + blocks[HEAD].saved_bytes;
    CHECK_NEAR(fullest_gpu(&training, blocks).activation_bytes,
               3 * put_off_bytes + forward_bytes + logits_bytes, 1e-9);
}

/* ---- Kernels ---- */

/* `sizes` are the sequence, the hidden size, the MLP's width, the heads, and those with keys. */
static double layer_us(const double *sizes, kernel_set kernels)
{
    load("llama3-8b", &(status){0});
    model.hidden = (int)sizes[1];
    model.mlp_width = (int)sizes[2];
    model.heads = (int)sizes[3];
    model.kv_heads = (int)sizes[4];
    training training = usual_training("dgx-h200");
    training.sequence = (int)sizes[0];
    training.kernels = kernels;
    describe(&training);
    return task_list_compute_us(&blocks[DENSE_LAYER].passes[FORWARD_PASS]) +
           task_list_compute_us(&blocks[DENSE_LAYER].passes[BACKWARD_PASS]);
}

static double predicted_us(const char *kernel, const double *sizes)
{
    const compute_figures *gpu = &cluster.compute;
    const bool is_pytorch = strstr(kernel, "pytorch");
    if (strstr(kernel, "layer"))
        return layer_us(sizes, is_pytorch ? KERNELS_PYTORCH : KERNELS_TRANSFORMER_ENGINE);
    if (strstr(kernel, "matmul"))
        return matmul_us(gpu, (matmul){1, sizes[0], sizes[1], sizes[2], strstr(kernel, "fp8"), 2});
    if (strstr(kernel, "attention"))
        return flash_attention_us(gpu,
                                  (flash_attention){sizes[0] * sizes[2], sizes[1], sizes[1], 0,
                                                    sizes[3], sizes[3], is_pytorch},
                                  strstr(kernel, "backward"));
    return elementwise_us(gpu, 3 * 2 * sizes[0]);
}

/* Shorter kernels are timed by how fast Python launches them. */
static const double least_kernel_us = 50;

static void check_kernels(const char *kind, double most_mean_error)
{
    FILE *file = fopen(SOURCE_FOLDER "/tests/bench/published/kernels.csv", "r");
    double sum = 0, worst = 0;
    int count = 0;
    for (char line[256]; file && fgets(line, sizeof line, file);) {
        char *rest = strchr(line, ',') + 1;
        const char *kernel = strsep(&rest, ",");
        double cells[6];
        for (int i = 0; i < COUNT_OF(cells); i++)
            cells[i] = strtod(strsep(&rest, ","), NULL);
        if (strcmp(kernel, kind) != 0 || cells[5] < least_kernel_us)
            continue;
        const double error = fabs(predicted_us(kernel, cells) / cells[5] - 1);
        sum += error;
        worst = fmax(worst, error);
        count++;
    }
    if (file)
        fclose(file);
    printf("\n    %-27s %2d cases: mean error %4.1f%%, worst %4.1f%%", kind, count,
           100 * sum / count, 100 * worst);
    CHECK_BETWEEN(sum / count, 0, most_mean_error);
}

static void kernels_take_as_long_as_on_an_h200(void)
{
    static const char *const kinds[] = {"matmul",
                                        "matmul_fp8",
                                        "add",
                                        "attention",
                                        "attention_backward",
                                        "pytorch_attention",
                                        "pytorch_attention_backward",
                                        "pytorch_layer",
                                        "compiled_layer"};
    usual_training("dgx-h200");
    for (int i = 0; i < COUNT_OF(kinds); i++)
        check_kernels(kinds[i], 0.15);
}

int main(void)
{
    return run_shell_suite("training", (CU_TestInfo[]){
                                           TEST(presets_have_their_published_sizes),
                                           TEST(configs_are_read_as_they_are_published),
                                           TEST(bad_configs_say_why),
                                           TEST(every_layout_has_each_layer_and_pass_once),
                                           TEST(activations_are_as_megatron_counts_them),
                                           TEST(zero_shards_what_it_should),
                                           TEST(the_first_stage_holds_the_most),
                                           TEST(zero_bubble_keeps_only_what_the_weight_pass_needs),
                                           TEST(kernels_take_as_long_as_on_an_h200),
                                           CU_TEST_INFO_NULL,
                                       });
}
