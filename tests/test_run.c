/* test_run BACKEND: real ranks, with every element checked. */
#include "check.h"
#include "cluster.h"
#include "plan/algorithms.h"
#include "rig.h"
#include "specimens.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

static const backend *tested;
static rig ranks;
static cluster current;

static void use_layout(const char *layout, placement placement)
{
    rig_stop(&ranks);
    cluster_free(&current);
    current = cluster_of((shape){.text = layout, .placement = placement});
}

static outcome run_within(const call *call, double timeout_s)
{
    outcome outcome;
    rig_run(&ranks, tested, &(trial_order){*call, current.view, 2, timeout_s, 1}, &outcome);
    return outcome;
}

static outcome run(const call *call)
{
    return run_within(call, 60);
}

static void check_right(const call *call)
{
    in_case("%s on %d ranks, %d nodes: %lld %s, %s, %d channels, chunk %lld%s",
            call->algorithm->name, current.view->ranks, current.view->nodes, (long long)call->count,
            type_name((int)call->type), op_name((int)call->op), call->channels,
            (long long)call->chunk_bytes, call->in_place ? ", in place" : "");
    const outcome outcome = run(call);
    if (!current.view->equal_nodes && strstr(call->algorithm->name, "nvls")) {
        CHECK_EQUAL(outcome.status.code, STATUS_UNSUPPORTED);
        return;
    }
    CHECK_OK(outcome.status.code == STATUS_OK, &outcome.status);
    CHECK(outcome.measured && outcome.wrong == 0);
}

static void awkward_layouts_and_counts(void)
{
    const char *const layouts[] = {"1", "2", "1+1+1", "3+3", "7", "2+2/2+2+2/2", "3+4/1"};
    const int64_t counts[] = {0, 1, 5, 100003};
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        use_layout(layouts[i], PLACEMENT_ROUND_ROBIN);
        for (const tutti_algorithm *const *algorithm = built_in_algorithms; *algorithm; algorithm++)
            for (int j = 0; j < 2 * COUNT_OF(counts); j++)
                check_right(
                    &(call){.count = counts[j / 2], .in_place = j % 2, .algorithm = *algorithm});
    }
}

static call draw_call(const tutti_algorithm *algorithm)
{
    call call = {.algorithm = algorithm};
    call.type = (data_type)draw(0, TYPE_COUNT - 1);
    call.op = (reduction)draw(0, OP_COUNT - 1);
    call.count = draw(0, 1 << draw(3, 15));
    call.in_place = draw(0, 1);
    call.channels = draw(1, 5);
    call.chunk_bytes = draw(16, 1 << draw(8, 14));
    return call;
}

static void random_calls(void)
{
    for (int trial = 0; trial < 12; trial++) {
        use_layout(draw_layout(4, 3, trial % 2), PLACEMENT_RANDOM);
        for (int repeat = 0; repeat < 3; repeat++) {
            for (const tutti_algorithm *const *algorithm = built_in_algorithms; *algorithm;
                 algorithm++) {
                const call call = draw_call(*algorithm);
                check_right(&call);
            }
            const call swept = draw_call(&swept_ring), signalled = draw_call(&signalled_shots);
            check_right(&swept);
            check_right(&signalled);
        }
    }
}

static void every_type_and_operator(void)
{
    use_layout("4", PLACEMENT_BLOCK);
    for (int i = 0; i < TYPE_COUNT * OP_COUNT; i++)
        check_right(&(call){.type = (data_type)(i / OP_COUNT),
                            .op = (reduction)(i % OP_COUNT),
                            .count = 70001,
                            .algorithm = algorithm_named("nvls_tree")});
}

static void bytes_between_racks_are_counted(void)
{
    use_layout("1+1/1+1", PLACEMENT_ROUND_ROBIN);
    call call = {.type = TYPE_INT8, .count = 4 * KIB, .algorithm = algorithm_named("ring")};
    CHECK_EQUAL(run(&call).cross_rack_bytes, 4 * (6 * KIB));
    call.algorithm = algorithm_named("rack_ring");
    CHECK_EQUAL(run(&call).cross_rack_bytes, 2 * (6 * KIB));
}

static void wrong_elements_are_counted(void)
{
    use_layout("3", PLACEMENT_BLOCK);
    const outcome alone = run(&(call){.count = 200000, .algorithm = &skips_a_rank, .channels = 1});
    CHECK_EQUAL(alone.status.code, STATUS_FAILED);
    /* The others' values cancel about once in 256 elements. */
    CHECK_BETWEEN(alone.wrong, 0.99 * 3 * 200000, 3 * 200000);

    /* With two channels, the plan leaves half the output unwritten. */
    const outcome halved =
        run(&(call){.op = OP_MAX, .count = 200000, .algorithm = &skips_a_rank, .channels = 2});
    CHECK_NEAR(halved.wrong, 3 * 100000 + 2 * 100000, 0.01);
}

static void check_fails(const tutti_algorithm *algorithm, double timeout_s, const char *cause)
{
    const outcome outcome = run_within(&(call){.count = 1000, .algorithm = algorithm}, timeout_s);
    CHECK_EQUAL(outcome.status.code, STATUS_FAILED);
    CHECK_CONTAINS(outcome.status.message, cause);
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

static void failures_end_every_rank(void)
{
    use_layout("3", PLACEMENT_BLOCK);
    check_fails(&sends_unasked, 60, "to rank 1, which receives 0");
    check_fails(&cuts_unevenly, 60, "rank 1 cuts 2");
    check_fails(&crashes, 60, "rank 1 died");
    /* The limit covers start-up too, which takes CUDA a while. */
    check_fails(&deadlocks, tested == &cuda_backend ? 8 : 2, "waiting for rank");
    check_right(&(call){.count = 1000, .algorithm = algorithm_named("ring")});
}

static void too_much_memory_is_refused(void)
{
    use_layout("8", PLACEMENT_BLOCK);
    const outcome outcome = run(&(call){.count = TIB / 4, .algorithm = algorithm_named("ring")});
    CHECK_EQUAL(outcome.status.code, STATUS_UNSUPPORTED);
    CHECK_CONTAINS(outcome.status.message, "2048.0 GiB");
}

int main(int argc, char **argv)
{
    tested = argc > 1 && strcmp(argv[1], "cuda") == 0 ? &cuda_backend : &host_backend;
    use_layout("1", PLACEMENT_BLOCK);
    const outcome probe = run(&(call){.count = 1});
    int exit_status = EXIT_SKIPPED;
    if (probe.status.code == STATUS_UNSUPPORTED)
        printf("skipped: %s\n", probe.status.message);
    else
        exit_status = run_suite(tested->name, (CU_TestInfo[]){
                                                  TEST(awkward_layouts_and_counts),
                                                  TEST(random_calls),
                                                  TEST(every_type_and_operator),
                                                  TEST(bytes_between_racks_are_counted),
                                                  TEST(wrong_elements_are_counted),
                                                  TEST(failures_end_every_rank),
                                                  TEST(too_much_memory_is_refused),
                                                  CU_TEST_INFO_NULL,
                                              });
    rig_stop(&ranks);
    cluster_free(&current);
    return exit_status;
}
