/* What `auto` chooses, by itself and with a tuning table. */
#include "check.h"
#include "cluster.h"
#include "plan/selector.h"
#include "runs.h"

#include <stdio.h>

static void check_choice(call call, int64_t bytes, const char *expected)
{
    cluster cluster = cluster_of((shape){.text = "8"});
    status status;
    char chosen[64];
    call.ranks = 8;
    call_set_bytes(&call, bytes);
    if (CHECK_OK(call_settle(&call, cluster.view, (preferences){32, 64 * KIB, true, true}, &status),
                 &status)) {
        snprintf(chosen, sizeof chosen, "%s %s %d.", call.algorithm->name,
                 protocol_name((int)call.protocol), call.channels);
        CHECK_CONTAINS(chosen, expected);
    }
    cluster_free(&cluster);
}

static void a_gpu_trades_hops_for_bytes_as_sizes_grow(void)
{
    check_choice((call){0}, KIB, "one_shot ll 1.");
    check_choice((call){0}, 512 * KIB, "one_shot simple 16.");
    check_choice((call){0}, 4 * MIB, "two_shot simple 16.");
    check_choice((call){0}, GIB, "ring simple 32.");
    check_choice((call){.registered = true}, KIB, "one_shot ll");
    check_choice((call){.registered = true}, GIB, "two_shot simple 16.");
    check_choice((call){.algorithm = algorithm_named("ring")}, MIB, "ring ll");
    check_choice((call){.algorithm = algorithm_named("nvls")}, KIB, "nvls simple");
}

#define RUN "tutti run --backend host --gpus-per-node 2 --iters 1 "

static void the_first_row_that_applies_is_followed(void)
{
    CHECK_EQUAL(shell("mkdir -p tables && cd tables && tutti new mine")->exit_status, 0);
    write_file("tables/t",
               "\xef\xbb\xbf# collective nodes ranks up-to algorithm protocol channels chunk\r\n"
               "AllReduce 2 * * tree auto auto auto\r\n"
               "all-reduce\t1\t2\t4k\tmine.c\tLL\t3\t1KiB # small\r\n\r\n"
               "all_reduce * 2 8K halving_doubling auto auto auto\r\n"
               "alltoall * * * pairwise simple auto auto lanes=5");
    const json_t *rows = rows_of("TUTTI_TUNING=tables/t " RUN "--size 4K,8K,1M");
    const json_t *small = json_array_get(rows, 0);
    CHECK_CONTAINS(text_in(small, "algo"), "mine");
    CHECK_CONTAINS(text_in(small, "proto"), "ll");
    CHECK(number_in(small, "channels") == 3 && number_in(small, "chunk_bytes") == 1024);
    CHECK_CONTAINS(text_in(json_array_get(rows, 1), "algo"), "halving_doubling");
    CHECK_CONTAINS(text_in(json_array_get(rows, 2), "algo"), "ring");
    CHECK_CONTAINS(
        text_in(check_all_right("TUTTI_TUNING=tables/t " RUN "--size 4K --collective alltoall", 1),
                "params"),
        "lanes=5");
    CHECK_CONTAINS(
        text_in(check_all_right("TUTTI_TUNING=tables/t " RUN "--size 4K --algo tree", 1), "algo"),
        "tree");
}

static void a_bad_table_names_its_line(void)
{
    const char *const mistakes[][2] = {
        {"all_reduce * * 1M ring simple 2", "t:2: the chunk is missing"},
        {"all_reduce 0 * 1M ring simple 2 64K", "t:2: nodes"},
        {"all_reduce * * 1M rnig simple 2 64K", "t:2: unknown algorithm 'rnig'"},
        {"alltoall * * 1M ring simple 2 64K", "t:2: ring has no alltoall"},
        {"all_reduce * * 1M ring ll128 2 64K", "t:2: the ll128 protocol can only be simulated"},
        {"all_reduce * * 1M ring ll 2 64K radix=2", "t:2: 'radix' does not set a parameter"},
        {"", "t: it has no rows"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        const transcript *run =
            shell("printf '#\\n%s\\n' >t; TUTTI_TUNING=t " RUN "--size 1K 2>&1", mistakes[i][0]);
        CHECK(run->exit_status != 0);
        CHECK_CONTAINS(run->out, mistakes[i][1]);
    }
}

int main(void)
{
    return run_shell_suite("choices", (CU_TestInfo[]){
                                          TEST(a_gpu_trades_hops_for_bytes_as_sizes_grow),
                                          TEST(the_first_row_that_applies_is_followed),
                                          TEST(a_bad_table_names_its_line),
                                          CU_TEST_INFO_NULL,
                                      });
}
