/* test_workload_runs BACKEND: the scenarios of steps and jobs, run for real. */
#include "bench/collective_order.h"
#include "check.h"
#include "runs.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check_shipped_step(const char *flags, int rows_expected)
{
    char command[512];
    snprintf(command, sizeof command,
             "tutti run $SOURCE/scenarios/%s --backend $BACKEND --nodes 4 --gpus-per-node 2 "
             "--nodes-per-rack 2 --pipeline 2 --layers 2 --microbatches 3 --scale 0.001 --iters 1",
             flags);
    const json_t *rows = rows_of(command);
    CHECK_EQUAL(json_array_size(rows), rows_expected);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *wrong = json_object_get(json_array_get(rows, i), "wrong");
        CHECK(json_is_integer(wrong) && json_integer_value(wrong) == 0);
    }
    CHECK_EQUAL(number_in(json_array_get(rows, 1), "calls"), 2 * 3);
}

static void the_shipped_steps_are_right(void)
{
    check_shipped_step("moe-step.yaml --expert 2", 11);
    check_shipped_step("dense-step.yaml --tensor 2", 9);
}

static void a_model_runs_with_every_kind_of_group(void)
{
    static const char *const layouts[] = {
        "gpt2 --tensor 2 --pipeline 2 --virtual-stages 2 --schedule zero-bubble --precision fp8",
        "mixtral-8x7b --context 2 --expert 2 --expert-skew 1.5 --zero 3 --shard 2"};
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        char command[512];
        snprintf(command, sizeof command,
                 "tutti run --backend $BACKEND --gpus 4 --global-batch 2 --scale 0.001 --iters 1 "
                 "--model %s",
                 layouts[i]);
        check_all_right(command, 10);
    }
}

/* Three stages make the middle one a member of two pairs each way. Two points need two graphs. */
static void a_long_step_runs_in_a_sweep(void)
{
    enum { SUMS = 70 };
    static char step[SUMS * 80] = "step:\n forward:\n";
    for (int i = 0; i < SUMS; i++)
        text_append(step, sizeof step, "  sum%d: {collective: all_reduce, group: data, size: 1K}\n",
                    i);
    write_file("w.yaml", step);
    const json_t *rows =
        rows_of("tutti run w.yaml --backend $BACKEND --gpus-per-node 6 --pipeline 3 "
                "--activations 1K --microbatches 1,2 --iters 1");
    CHECK_EQUAL(json_array_size(rows), 2 * (1 + SUMS + 2));
    CHECK_EQUAL(number_in(json_array_get(rows, SUMS), "calls"), 1);
    CHECK_EQUAL(number_in(json_array_get(rows, json_array_size(rows) - 1), "calls"), 2);
    CHECK_CONTAINS(
        shell("tutti run w.yaml --backend $BACKEND --gpus-per-node 6 --pipeline 3 --algo nccl")
            ->out,
        "can only be simulated");
}

static void jobs_run_alone_and_together(void)
{
    write_file("w.yaml", "step: {forward: {wait: 30ms}}\njobs: {idle: {nodes: 1}, busy: {nodes: 2, "
                         "collective: all_gather}}");
    const json_t *rows =
        rows_of("tutti run w.yaml --backend $BACKEND --gpus-per-node 1 --size 4K --iters 1");
    const json_t *idle = json_array_get(rows, 0), *busy = json_array_get(rows, 1);
    CHECK(number_in(idle, "time_us") >= 30e3 && number_in(idle, "alone_us") >= 30e3);
    CHECK(number_in(busy, "ranks") == 2 && number_in(busy, "slowdown") > 0);
}

/* It sends nothing, so every rank's result lacks the other's part. */
static void a_wrong_collective_fails_its_step(void)
{
    write_file("lazy.c", "#include <tutti/plan.h>\n"
                         "static void nothing(tutti_plan *p, const tutti_job *j, const tutti_view "
                         "*v) { (void)p, (void)j, (void)v; }\n"
                         "TUTTI_ALGORITHM(lazy, .all_reduce = nothing);\n");
    write_file(
        "w.yaml",
        "step: {forward: {sum: {collective: all_reduce, group: all, size: 1K, algo: lazy.c}}}");
    const transcript *run =
        shell("tutti run w.yaml --backend $BACKEND --gpus-per-node 2 --iters 1 --no-verify");
    CHECK_EQUAL(run->exit_status, 1);
    CHECK_CONTAINS(run->out, "failed: wrong elements");
}

static void a_step_that_cannot_fit_says_how_much_it_needs(void)
{
    write_file("w.yaml", "step: {forward: {a: {collective: all_reduce, group: all, size: 512G}, "
                         "b: {collective: all_gather, group: all, size: 256G}, c: 1us}}");
    const transcript *run = shell("tutti run w.yaml --backend $BACKEND --gpus-per-node 2");
    CHECK_CONTAINS(run->out, "# job or operation");
    CHECK_CONTAINS(run->out, "unsupported: each rank needs up to 1536.0 GiB");

    write_file("w.yaml", "jobs: {small: {nodes: 1, collective: all_reduce, size: 1K}, "
                         "huge: {nodes: 1, collective: all_reduce, size: 512G}}");
    CHECK_CONTAINS(shell("tutti run w.yaml --backend $BACKEND --gpus-per-node 2")->out,
                   "huge: each rank needs up to 1024.0 GiB");
}

/* The order of three collectives: the second waits for the first, and the third for 5 us. */
static int order_after(const double seen_ends_us[4])
{
    const workload_op operations[] = {{NO_SPEC, .delay_us = 5}, {0}, {0}, {0}};
    const int dependencies[] = {NO_OPERATION, NO_OPERATION, 1, 0};
    workload workload = {0};
    launch_order order = {0};
    status status;
    int index = 0, digits = 0;
    CHECK_OK(workload_add_job(&workload, (job){.ranks = 2}, &status) &&
                 workload_add_spec(&workload, (operation_spec){0}, &status) &&
                 workload_add_rank_range(&workload, "all", 0, 2, &index, &status),
             &status);
    for (int i = 0; i < COUNT_OF(operations); i++)
        CHECK_OK(workload_depend_on(&workload, dependencies[i], &status) &&
                     workload_add_operation(&workload, operations[i], &index, &status),
                 &status);
    CHECK_OK(launch_order_find(&order, &workload, seen_ends_us, 0, &status), &status);
    for (int i = 0; i < order.count; i++)
        digits = 10 * digits + order.items[i].operation;
    free(order.items);
    workload_free(&workload);
    return digits;
}

static void collectives_start_as_they_were_seen_to_be_ready(void)
{
    CHECK_EQUAL(order_after((double[]){0, 0, 0, 0}), 123);
    CHECK_EQUAL(order_after((double[]){5, 1000, 1001, 1002}), 132);
}

int main(int argc, char **argv)
{
    if (argc < 2 || !put_tutti_on_path() || setenv("BACKEND", argv[1], true))
        return 1;
    if (strcmp(argv[1], "cuda") == 0 && system("tutti doctor | grep -q 'backend cuda'") != 0) {
        puts("skipped: it needs a GPU");
        return EXIT_SKIPPED;
    }
    return run_shell_suite(
        "workload_runs",
        (CU_TestInfo[]){TEST(the_shipped_steps_are_right), TEST(jobs_run_alone_and_together),
                        TEST(a_model_runs_with_every_kind_of_group),
                        TEST(a_long_step_runs_in_a_sweep), TEST(a_wrong_collective_fails_its_step),
                        TEST(collectives_start_as_they_were_seen_to_be_ready),
                        TEST(a_step_that_cannot_fit_says_how_much_it_needs), CU_TEST_INFO_NULL});
}
