/* Tests of what `auto` chooses, by itself and with a tuning table. */
#include "check.h"
#include "cluster.h"
#include "formats/machine_file.h"
#include "plan/hardware.h"
#include "plan/selector.h"
#include "plan/transfers.h"
#include "runs.h"
#include "text.h"

#include <stdio.h>

static void check_choice(call call, int64_t bytes, const char *expected)
{
    cluster cluster = cluster_of((shape){.text = "8"});
    status status;
    char chosen[64];
    call.ranks = 8;
    call_set_bytes(&call, bytes);
    if (CHECK_OK(call_settle(&call, cluster.view,
                             (preferences){32, 64 * KIB, true, .lanes_pair_up = true,
                                           .shares_device = true},
                             &status),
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
    check_choice((call){0}, MIB, "two_shot ll 16.");
    check_choice((call){0}, 4 * MIB, "multicast simple 16.");
    check_choice((call){0}, GIB, "multicast simple 32.");
    check_choice((call){REDUCE_SCATTER}, GIB, "ring simple 32.");
    check_choice((call){REDUCE}, KIB, "ring ll 1.");
    check_choice((call){REDUCE}, GIB, "ring simple 32.");
    check_choice((call){ALLTOALL}, 4 * MIB, "pairwise simple 4.");
    check_choice((call){ALLTOALL, .registered = true}, 4 * MIB, "pairwise simple");
    check_choice((call){.registered = true}, KIB, "one_shot ll");
    check_choice((call){.registered = true}, GIB, "two_shot simple 16.");
    check_choice((call){.algorithm = algorithm_named("ring")}, MIB, "ring ll");
    check_choice((call){.algorithm = algorithm_named("nvls")}, KIB, "nvls simple");
}

/* A new fit of a preset must be copied to runtime/plan/hardware.c. */
static void the_assumed_costs_are_those_of_the_presets(void)
{
    const char *const presets[NIC_KINDS] = {"dgx-h100", "aws-p5", "alps"};
    machine machine;
    status status;
    for (int kind = NIC_KINDS - 1; kind >= 0; kind--) {
        in_case("%s", presets[kind]);
        if (!CHECK_OK(machine_load(&machine, presets[kind], &status), &status))
            return;
        const nic_costs nic = nic_costs_of((node_nics){(nic_kind)kind});
        CHECK_EQUAL(machine.nic_kind, kind);
        CHECK_EQUAL(nic_costs_of((node_nics){.bytes_per_us = machine.nic_bytes_per_us}).rate,
                    nic.rate);
        CHECK_NEAR(nic.latency_us, machine.nic_latency_us, 1e-9);
        CHECK_NEAR(nic.flush_us, machine.flush_us, 1e-9);
        CHECK_NEAR(nic.message_us, machine.message_us, 1e-9);
        CHECK_NEAR(nic.gap_us, machine.gap_us, 1e-9);
    }
    const gpu_costs gpu = dgx_h100_gpu;
    const double pairs[][2] = {{gpu.step_us, machine.simple.step_us},
                               {gpu.lane_rate, machine.simple.bytes_per_us},
                               {gpu.ll_step_us, machine.ll.step_us},
                               {gpu.ll_lane_rate, machine.ll.bytes_per_us},
                               {gpu.reduce_rate, machine.reduce_bytes_per_us},
                               {gpu.store_rate, machine.store_bytes_per_us},
                               {gpu.nvlink_us, machine.nvlink_latency_us},
                               {gpu.nvlink_rate, machine.nvlink_bytes_per_us},
                               {gpu.switch_us, machine.switch_step_us},
                               {gpu.switch_efficiency, machine.switch_efficiency}};
    for (int i = 0; i < COUNT_OF(pairs); i++)
        CHECK_NEAR(pairs[i][0], pairs[i][1], 1e-9);
}

/* Ranks would hang if what one had been asked before could change its choice. */
static void the_cache_changes_no_choice(void)
{
    static choice_cache cache;
    cluster cluster = cluster_of((shape){.text = "4+4/4"});
    for (int trial = 0; trial < 300; trial++) {
        call fresh = {draw(0, 1) ? ALL_REDUCE : ALL_GATHER, 12,
                      .count = draw(1, 16) << draw(0, 5) * 4},
             cached = fresh;
        cached.in_place = draw(0, 1);
        status status;
        CHECK_OK(call_settle(&fresh, cluster.view, (preferences){16, 512 * KIB, .is_gpu = true},
                             &status),
                 &status);
        CHECK_OK(call_settle(&cached, cluster.view,
                             (preferences){16, 512 * KIB, .is_gpu = true, .cache = &cache},
                             &status),
                 &status);
        CHECK(fresh.algorithm == cached.algorithm && fresh.protocol == cached.protocol);
        CHECK(fresh.chunk_bytes == cached.chunk_bytes && fresh.is_sliced == cached.is_sliced);
    }
    cluster_free(&cluster);
}

static void an_all_to_all_without_its_empty_blocks_is_right(void)
{
    for (int round = 0; round < 4; round++) {
        char counts[256] = "";
        for (int i = 0; i < 6 * 6; i++)
            text_append(counts, sizeof counts, "%d%c", draw(0, 3) <= round ? draw(0, 9000) : 0,
                        i % 6 == 5 ? '\n' : ' ');
        write_file("counts", counts);
        in_case("%s", counts);
#define SPARSE "--collective alltoallv --counts counts --algo pairwise --param lanes=1,3,16 "
        check_all_right("tutti run --backend host --iters 1 --channels 2 --chunk 1K " SPARSE, 3);
        CHECK_EQUAL(shell("tutti verify " SPARSE)->exit_status, 0);
    }
}

/* Rank 0 of 32 sends to ranks 1, 4 and 7 on two channels, and sends nothing to the rest. */
static void peers_with_data_get_lanes_of_their_own(void)
{
    cluster cluster = cluster_of((shape){.text = "32"});
    transfer transfers[31];
    for (int peer = 1; peer < 32; peer++)
        transfers[peer - 1] = (transfer){true, peer, .bytes = peer <= 7 && peer % 3 == 1 ? MIB : 0};
    tutti_plan plan = {0};
    status status;
    const transfer_config config = {.channels = 2, .chunk_bytes = 64 * KIB, .max_lanes = 14};
    if (CHECK_OK(plan_transfers(&plan, transfers, 31, cluster.view, 0, config, &status), &status))
        CHECK_EQUAL(plan.lanes.count, 14);
    for (int i = 0; i < plan.lanes.count; i++) {
        int64_t bytes = 0;
        for (int j = plan.lanes.items[i].first_step; j < plan.lanes.items[i].end_step; j++)
            bytes += plan.spans.items[plan.steps.items[j].first_span].bytes;
        CHECK_EQUAL(bytes, i < 6 ? 512 * KIB : 0);
    }
    plan_free(&plan);
    cluster_free(&cluster);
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
                                          TEST(the_cache_changes_no_choice),
                                          TEST(the_assumed_costs_are_those_of_the_presets),
                                          TEST(an_all_to_all_without_its_empty_blocks_is_right),
                                          TEST(peers_with_data_get_lanes_of_their_own),
                                          TEST(the_first_row_that_applies_is_followed),
                                          TEST(a_bad_table_names_its_line),
                                          CU_TEST_INFO_NULL,
                                      });
}
