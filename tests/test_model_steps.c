/* `tutti sim --model` and `tutti tune --model`, against arithmetic and published steps. */
#include "check.h"
#include "results/row.h"
#include "shell.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

/* Each of its layers has 4h^2 + 3hf = 7M weights, and its head is too small to matter. */
#define LAYERS 8
#define LAYER_WEIGHTS (7.0 * (1 << 20))
#define SHAPE                                                                          \
    "\"hidden_size\": 1024, \"intermediate_size\": 1024, \"num_attention_heads\": 8, " \
    "\"num_hidden_layers\": 8, \"vocab_size\": 8"

static const json_t *rows;

static void write_models(void)
{
    write_file("dense.json", "{\"model_type\": \"llama\", " SHAPE "}");
    write_file("experts.json", "{\"model_type\": \"mixtral\", \"num_local_experts\": 4, "
                               "\"num_experts_per_tok\": 2, " SHAPE "}");
    /* Its GPU is so slow that only arithmetic takes any time. */
    write_file("slow.yaml", "like: ideal\ncompute: {tflops: 0.001}\n");
    write_file("fast.yaml", "like: ideal\ncompute: {tflops: 100}\n");
}

/* Returns the step's time. */
__attribute__((format(printf, 1, 2))) static double simulate(const char *format, ...)
{
    char command[512] = "tutti sim --engine fast ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command + strlen(command), sizeof command - strlen(command), format, arguments);
    va_end(arguments);
    write_models();
    rows = rows_of(command);
    return row_number(json_array_get(rows, 0), "time_us");
}

static double first_row(const char *column)
{
    return row_number(json_array_get(rows, 0), column);
}

static double part(const char *operation, const char *column)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (strcmp(row_text(json_array_get(rows, i), "operation"), operation) == 0)
            return row_number(json_array_get(rows, i), column);
    return NAN;
}

#define SLOW "--model dense.json --machine slow.yaml --sequence 1024 --global-batch 8 "

static void the_first_row_adds_up(void)
{
    const double time_us = simulate(SLOW "--gpus 8 --tensor 2 --pipeline 2"), tokens = 8 * 1024;
    CHECK_NEAR(first_row("compute_us") + first_row("exposed_us") + first_row("bubble_us"), time_us,
               1e-9);
    CHECK_NEAR(first_row("tokens_per_s"), 1e6 * tokens / time_us, 1e-9);
    const double flops =
        tokens * (6 * (LAYERS * LAYER_WEIGHTS + 8 * 1024) + 12.0 * LAYERS * 1024 * 1024);
    CHECK_NEAR(first_row("mfu"), flops / (8 * 1e3 * time_us), 1e-9);
    CHECK(strcmp(row_text(json_array_get(rows, 1), "chosen_by"), "nccl") == 0);
}

/* The bubbles are those of Narayanan et al. and of Qi et al., whatever the stages hold. */
static void each_schedule_has_its_bubble(void)
{
    const double alone_us = simulate(SLOW "--gpus 1"), bubble = 3.0 / 8;
    simulate(SLOW "--gpus 4 --pipeline 4");
    CHECK_NEAR(first_row("compute_us"), alone_us / 4, 0.01);
    CHECK_NEAR(first_row("bubble_us"), bubble * alone_us / 4, 0.02);
    simulate(SLOW "--gpus 4 --pipeline 4 --virtual-stages 2");
    CHECK_NEAR(first_row("bubble_us"), bubble / 2 * alone_us / 4, 0.02);

    /* F + B - W for each stage but one, where W is the weights' part of a forward pass. */
    const double weight_pass_us = 2 * 1024 * (LAYERS * LAYER_WEIGHTS / 4) / 1e3;
    simulate(SLOW "--gpus 4 --pipeline 4 --schedule zero-bubble");
    CHECK_NEAR(first_row("bubble_us"), bubble * alone_us / 4 - 3 * 2 * weight_pass_us, 0.03);

    simulate(SLOW "--gpus 2 --pipeline 2 --first-layers 6");
    CHECK_NEAR(first_row("compute_us"), alone_us * 6 / 8, 0.01);
}

static void splitting_keeps_the_arithmetic(void)
{
    const double alone_us = simulate(SLOW "--gpus 1");
    CHECK_NEAR(simulate(SLOW "--gpus 8 --tensor 2 --context 2"), alone_us / 8, 0.05);
    CHECK_BETWEEN(simulate(SLOW "--gpus 1 --recompute full") / alone_us, 1.3, 4.0 / 3);
}

#define FAST "--machine fast.yaml --sequence 1024 --global-batch 16 --gpus 4 "

static void collectives_have_their_sizes_and_counts(void)
{
    const double activation_bytes = 2 * 1024 * 1024;
    simulate(FAST "--model dense.json --tensor 4 --sequence-parallel off");
    CHECK_EQUAL(part("forward.sum", "bytes"), activation_bytes);
    CHECK_EQUAL(part("forward.sum", "calls"), 16 * (2 * LAYERS + 1));
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "detail"), "'tensor' groups straddle");
    simulate("--model dense.json --gpus 16 --tensor 4 --context 4 --global-batch 1");
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "detail"), "'context' groups straddle");

    simulate(FAST "--model dense.json --zero 0 --bucket 28M --fp32-gradients");
    CHECK(part("backward.gradients", "bytes") == 4 * LAYER_WEIGHTS &&
          part("backward.gradients", "calls") == LAYERS);
    simulate(FAST "--model dense.json --bucket 28M");
    CHECK(part("forward.weights", "bytes") == 4 * LAYER_WEIGHTS &&
          part("forward.weights", "calls") == 4);

    simulate(FAST "--model dense.json --zero 3 --shard 2");
    CHECK(part("backward.weights", "calls") == 4 * LAYERS &&
          part("backward.weights", "ranks") == 2);
    CHECK(part("backward.shards", "calls") == LAYERS &&
          part("backward.shards", "bytes") == LAYER_WEIGHTS);

    simulate(FAST "--model experts.json --expert 4");
    CHECK_EQUAL(part("forward.dispatch", "bytes"), 2 * activation_bytes);
}

static void overlap_hides_and_skew_costs(void)
{
    const double prefetched_us = simulate(FAST "--model dense.json --zero 3");
    const double gathers_us =
        part("forward.weights", "calls") * part("forward.weights", "alone_us");
    CHECK(simulate(FAST "--model dense.json --zero 3 --prefetch 0") >
          prefetched_us + gathers_us / 2);
    CHECK(simulate(FAST "--model dense.json --bucket 1M") <
          simulate(FAST "--model dense.json --bucket 1G"));

    simulate(FAST "--model experts.json --expert 4");
    const double even_us = first_row("compute_us"),
                 dispatch_us = part("forward.dispatch", "alone_us");
    simulate(FAST "--model experts.json --expert 4 --expert-skew 2");
    const double experts_us = 4 * LAYERS * 6 * 2 * 1024 * 3.0 * (1 << 20) / 100e6;
    CHECK_NEAR(first_row("compute_us") - even_us, experts_us, 0.05);
    CHECK_NEAR(part("forward.dispatch", "alone_us"), 2 * dispatch_us, 0.1);
    CHECK_NEAR(part("forward.combine", "alone_us"), 2 * dispatch_us, 0.1);
}

/* These are from tests/bench/published/steps.csv, which tests/bench/steps.py scores in full. */
static void published_steps_come_out_close(void)
{
    CHECK_NEAR(simulate("--model llama3-70b --gpus 64 --tensor 4 --pipeline 4 --virtual-stages 5 "
                        "--context 2 --sequence 8192 --global-batch 128"),
               14.66e6, 0.06);
    CHECK(!*row_text(json_array_get(rows, 0), "detail"));
    CHECK_NEAR(simulate("--model llama3-8b --machine dgx-b200 --precision fp8 --sequence 8192 "
                        "--global-batch 128 --micro-batch 2"),
               4.28e6, 0.08);
    CHECK_NEAR(simulate("--model gpt3-175b --machine dgx-a100 --gpus 64 --tensor 8 --pipeline 8 "
                        "--virtual-stages 3 --global-batch 64 --attention plain --recompute full "
                        "--sequence-parallel off"),
               18.13e6, 0.08);
}

static void layouts_that_cannot_work_say_why(void)
{
    static const char *const cases[][2] = {
        {"--tensor 16", "8 GPUs are not a multiple of --tensor 16"},
        {"--tensor 3", "--tensor 3 does not divide the model's 32 heads"},
        {"--global-batch 12", "--global-batch 12 is not a multiple"},
        {"--pipeline 8 --virtual-stages 5", "32 layers are too few"},
        {"--pipeline 2 --first-layers 3 --last-layers 3", "do not fit the model's 32 layers"},
        {"--expert 2", "the model has no experts"},
        {"--shard 3", "--shard 3 does not divide"},
        {"--machine dgx-a100 --precision fp8", "have no FP8"},
        {"--machine ideal", "compute.tflops"},
        {"--gpus 12", "--gpus 12 does not fill nodes of 8"},
        {"--global-batch 16000000", "more than 8388608 operations"},
        {"--layers 2", "--layers is for a scenario"},
        {"$SOURCE/scenarios/dense-step.yaml", "not from both"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const transcript *run = shell("tutti sim --model llama3-8b %s", cases[i][0]);
        CHECK(run->exit_status != 0);
        CHECK_CONTAINS(run->err, cases[i][1]);
    }
    check_rejected("tutti sim --zero 3", "--zero", "is for --model");
    simulate("--model llama3-70b --global-batch 8");
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "detail"), "does not fit in memory");
}

static void the_other_commands_take_a_model(void)
{
    const double healthy_us = simulate(SLOW "--gpus 2");
    CHECK_NEAR(simulate(SLOW "--gpus 2 --fault rank1:slow=2"), 2 * healthy_us, 0.001);
    const transcript *run = shell("tutti explain " SLOW "--gpus 4 --pipeline 4 --trace t.json");
    CHECK_CONTAINS(run->out, " 27% the pipeline's bubble");
    CHECK_CONTAINS(shell("cat t.json")->out, "backward.attention");
    run = shell("tutti sim " SLOW "--gpus 4 --pipeline 2,4 --db r.db >/dev/null && "
                "tutti report --db r.db && cat report.html");
    CHECK_CONTAINS(run->out, "pipeline bubble");
    run = shell("tutti sim --model dense.json --machine dgx-h100,dgx-b200 --gpus 2 --pipeline 1,2 "
                "--global-batch 4 --db m.db >/dev/null && tutti report --db m.db && cat "
                "report_figures/*steps*.svg");
    CHECK_CONTAINS(run->out, "dgx-b200, pipeline=2");
}

static void a_slower_network_leaves_the_computing_alone(void)
{
    const char *step = "--model llama3-8b --gpus 32 --tensor 2 --pipeline 4 --global-batch 32 "
                       "--schedule zero-bubble --tolerance 100";
    simulate("%s", step);
    const double compute_us = first_row("compute_us"),
                 time_us = simulate("%s --set nic.rate=10Gb/s", step);
    CHECK_NEAR(first_row("compute_us"), compute_us, 1e-6);
    CHECK_NEAR(compute_us + first_row("exposed_us") + first_row("bubble_us"), time_us, 1e-6);
    double parts_us = 0;
    for (size_t i = 1; i < json_array_size(rows); i++)
        parts_us += row_number(json_array_get(rows, i), "exposed_us");
    CHECK_NEAR(parts_us, first_row("exposed_us"), 1e-6);
}

static void a_sweep_has_one_global_batch(void)
{
    write_models();
    const char *sweep = "tutti sim --model dense.json --machine fast.yaml --gpus 6 --engine fast "
                        "--tolerance 100 --db batch.db";
    shell("%s --micro-batch 8", sweep);
    CHECK_CONTAINS(shell("%s --tensor 1,2,5 --micro-batch 8,32", sweep)->err,
                   "the global batch is 576");
    CHECK_QUERY("batch.db",
                "SELECT count(*) FROM points WHERE params LIKE '%global-batch=576%' AND command "
                "LIKE '%--global-batch=576 %'",
                "4");
    CHECK_CONTAINS(
        shell("tutti tune --model dense.json --machine fast.yaml --gpus 6 --tensor 1 --context 1 "
              "--pipeline 1 --zero 1 --micro-batch 2 --recompute none --tolerance 100")
            ->out,
        "--global-batch 516");
    check_rejected("tutti sim --model gpt2 --micro-batch 251,257,263", "no global batch",
                   "give --global-batch");
}

static void unused_virtual_stages_are_pointed_out(void)
{
    simulate(SLOW "--gpus 2 --pipeline 2 --schedule 1f1b --virtual-stages 2");
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "params"), "virtual-stages=1");
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "detail"), "--virtual-stages is not used");
    check_rejected("tutti tune " SLOW "--schedule 1f1b --virtual-stages 2", "--virtual-stages",
                   "not used");
    const char *out =
        shell("tutti tune " SLOW "--gpus 1 --virtual-stages 2,4 --micro-batch 1 --recompute none")
            ->out;
    CHECK_CONTAINS(out, " 1 simulated");
    CHECK(!strstr(out, "--virtual-stages"));
}

static void no_flag_is_ignored_in_silence(void)
{
    check_rejected("tutti sim --model gpt2 --dtype bf16", "--dtype", "give --precision");
    check_rejected("tutti sim --model gpt2 --size 1M", "--size", "not for a model");
    check_rejected("tutti sim --model gpt2 --collective alltoall", "--collective",
                   "not for a model");
    CHECK_CONTAINS(shell("tutti sim --model mixtral-8x7b --expert 8 --expert-skew 8")->err,
                   "from 1 to 4");
    simulate(FAST "--model experts.json --expert-skew 2 --tensor-overlap on --zero 0 --shard 2");
    const char *params = row_text(json_array_get(rows, 0), "params");
    CHECK(!strstr(params, "skew") && !strstr(params, "overlap") && !strstr(params, "shard"));
    CHECK_EQUAL(shell("%s", row_text(json_array_get(rows, 0), "command"))->exit_status, 0);
}

/* The search must find what simulating every layout finds. */
static void tune_finds_the_best_layout_that_fits(void)
{
    const char *common = "--model llama3-8b --gpus 8 --global-batch 16 --set compute.memory=48G "
                         "--context 1 --zero 1 --recompute none --micro-batch 1,2 "
                         "--virtual-stages 1,4 --tolerance 100";
    simulate("%s --tensor 1,2,4 --pipeline 1,2,4", common);
    double best_us = INFINITY, fastest_us = INFINITY;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (row_number(row, "mfu") == 0)
            continue;
        fastest_us = fmin(fastest_us, row_number(row, "time_us"));
        if (!strstr(row_text(row, "detail"), "memory"))
            best_us = fmin(best_us, row_number(row, "time_us"));
    }
    CHECK(fastest_us < best_us);
    char command[512];
    snprintf(command, sizeof command, "tutti tune --engine fast %s", common);
    rows = rows_of(command);
    CHECK_NEAR(first_row("time_us"), best_us, 1e-9);
    CHECK_CONTAINS(shell("tutti tune --model llama3-405b")->err, "no layout fits in memory");
}

int main(void)
{
    return run_shell_suite("model_steps", (CU_TestInfo[]){
                                              TEST(the_first_row_adds_up),
                                              TEST(each_schedule_has_its_bubble),
                                              TEST(splitting_keeps_the_arithmetic),
                                              TEST(collectives_have_their_sizes_and_counts),
                                              TEST(overlap_hides_and_skew_costs),
                                              TEST(published_steps_come_out_close),
                                              TEST(layouts_that_cannot_work_say_why),
                                              TEST(the_other_commands_take_a_model),
                                              TEST(a_slower_network_leaves_the_computing_alone),
                                              TEST(a_sweep_has_one_global_batch),
                                              TEST(unused_virtual_stages_are_pointed_out),
                                              TEST(no_flag_is_ignored_in_silence),
                                              TEST(tune_finds_the_best_layout_that_fits),
                                              CU_TEST_INFO_NULL,
                                          });
}
