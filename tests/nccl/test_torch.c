/* libnccl.so.2 as programs find it: its symbols anywhere, and under PyTorch where there is a GPU.
 */
#include "../check.h"
#include "../shell.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PRELOAD "LD_PRELOAD=$BUILD/nccl/libnccl.so.2 "
#define TORCHRUN                                                                   \
    "python3 -m torch.distributed.run --master-addr 127.0.0.1 --nproc-per-node 3 " \
    "$SOURCE/tests/nccl/"

/* Each name of the list, and its alias for profilers, and nothing else. */
static void it_exports_what_nccl_does(void)
{
    const transcript *difference =
        shell("nm -D --defined-only --just-symbols $BUILD/nccl/libnccl.so.2 | sort >have\n"
              "sed '/^#/d; p; s/^/p/' $SOURCE/tests/nccl/functions.txt | sort | diff - have");
    check_that(!difference->exit_status, __FILE__, __LINE__, "%s%s", difference->out,
               difference->err);
}

enum { STEPS = 40 };

static const transcript *train(const char *command, double *losses)
{
    const transcript *run = shell("%s", command);
    check_that(run->exit_status == 0, __FILE__, __LINE__, "%s", run->err);
    char *text = (char *)run->out;
    for (int step = 0; step < STEPS; step++)
        losses[step] = strtod(text, &text);
    return run;
}

static void ddp_learns_through_a_plugin_as_it_does_with_gloo(void)
{
    double gloo[STEPS], tutti[STEPS];
    CHECK_EQUAL(shell("tutti new my_own")->exit_status, 0);
    train(TORCHRUN "train.py gloo", gloo);
    CHECK_CONTAINS(
        train(PRELOAD "TUTTI_ALGO=./my_own.c TUTTI_LOG=info " TORCHRUN "train.py nccl", tutti)->err,
        "bytes: my_own");
    CHECK(gloo[STEPS - 1] > 0 && gloo[STEPS - 1] < gloo[0] / 2);
    for (int step = 0; step < STEPS; step++)
        CHECK_NEAR(tutti[step], gloo[step], 1e-5);
    printf("\n    last loss: %.8f, and with gloo %.8f ", tutti[STEPS - 1], gloo[STEPS - 1]);
}

/* PyTorch would otherwise end the process on a timeout. */
static void the_other_calls_behave(void)
{
    const char *const ways[] = {"lazy", "eager", "eager"};
    for (int i = 0; i < COUNT_OF(ways); i++) {
        const transcript *run =
            shell(PRELOAD "TORCH_NCCL_ASYNC_ERROR_HANDLING=0 "
                          "TORCH_NCCL_USE_COMM_NONBLOCKING=%d " TORCHRUN "behave.py %s",
                  i == 2, ways[i]);
        check_that(run->exit_status == 0 && strstr(run->out, "rank 0 is done"), __FILE__, __LINE__,
                   "way %d: %s", i, run->err);
    }
}

/* On one node and on two, with CUDA's usual hardware queues and with one, as Megatron has it. */
static const char *const settings[][2] = {{"", "1"},
                                          {"", "2"},
                                          {"CUDA_DEVICE_MAX_CONNECTIONS=1", "1"},
                                          {"CUDA_DEVICE_MAX_CONNECTIONS=1", "2"}};

static void collectives_finish_beside_other_work(void)
{
    for (int i = 0; i < COUNT_OF(settings); i++) {
        const transcript *run = shell(PRELOAD "%s python3 $SOURCE/tests/nccl/beside.py %s",
                                      settings[i][0], settings[i][1]);
        in_case("%s on %s nodes", settings[i][0], settings[i][1]);
        check_that(run->exit_status == 0, __FILE__, __LINE__, "%s%s", run->out, run->err);
        CHECK_CONTAINS(run->out, "kernels_keep_to_max_ctas passed");
    }
}

static void pipelines_experts_and_rarer_calls_give_nccls_bytes(void)
{
    const char *const traffic = "python3 $SOURCE/tests/nccl/traffic.py";
    CHECK_CONTAINS(shell("NCCL_MAX_CTAS=4 %s 1 | sort | tee nccl", traffic)->out,
                   "pipeline_schedules 3");
    for (int i = 0; i < COUNT_OF(settings); i++) {
        const transcript *run = shell(PRELOAD "%s %s %s >tutti && sort tutti | diff nccl -",
                                      settings[i][0], traffic, settings[i][1]);
        in_case("%s on %s nodes", settings[i][0], settings[i][1]);
        check_that(run->exit_status == 0, __FILE__, __LINE__, "%s%s", run->out, run->err);
    }
}

/* RUNS repeats each. The losses differ from NCCL's by the order of sums, in bfloat16. */
static void ddp_fsdp_and_tensor_parallelism_train_to_nccls_losses(void)
{
    enum { LOSSES = 15 };
    const char *asked = getenv("RUNS");
    const int runs = asked ? (int)strtol(asked, NULL, 10) : 2;
    double nccl[STEPS], worst = 0;
    train("NCCL_MAX_CTAS=4 python3 $SOURCE/tests/nccl/parallel.py 1 1", nccl);
    CHECK(nccl[LOSSES - 1] > 0 && nccl[LOSSES - 1] < 0.99 * nccl[LOSSES - 5]);
    for (int i = 0; i < COUNT_OF(settings); i++) {
        const transcript *run = shell(PRELOAD "%s python3 $SOURCE/tests/nccl/parallel.py %s %d",
                                      settings[i][0], settings[i][1], runs);
        in_case("%s on %s nodes", settings[i][0], settings[i][1]);
        check_that(run->exit_status == 0, __FILE__, __LINE__, "%s", run->err);
        char *text = (char *)run->out;
        for (int j = 0; j < runs * LOSSES; j++)
            worst = fmax(worst, fabs(strtod(text, &text) / nccl[j % LOSSES] - 1));
    }
    CHECK_BETWEEN(worst, 0, 1e-3);
    printf("\n    %d runs of each: losses within %.1e of NCCL's ", runs, worst);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return run_shell_suite("symbols",
                               (CU_TestInfo[]){TEST(it_exports_what_nccl_does), CU_TEST_INFO_NULL});
    if (system("python3 -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null") != 0) {
        puts("skipped: it needs PyTorch and a GPU");
        return EXIT_SKIPPED;
    }
    return run_shell_suite(argv[1], (CU_TestInfo[]){
                                        TEST(ddp_learns_through_a_plugin_as_it_does_with_gloo),
                                        TEST(the_other_calls_behave),
                                        TEST(collectives_finish_beside_other_work),
                                        TEST(pipelines_experts_and_rarer_calls_give_nccls_bytes),
                                        TEST(ddp_fsdp_and_tensor_parallelism_train_to_nccls_losses),
                                        CU_TEST_INFO_NULL,
                                    });
}
