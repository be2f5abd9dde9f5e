/* Tests of how fast the choices of `auto` are, in the simulator. */
#include "check.h"
#include "cluster.h"
#include "numbers.h"
#include "plan/link_source.h"
#include "plan/selector.h"
#include "results/row.h"
#include "runs.h"

#include <stdio.h>
#include <string.h>

/* Each rank of the first half sends 64 MiB to `peers` of the second. */
static const json_t *simulate_sparse(int ranks, int peers, const char *algorithm)
{
    FILE *file = fopen("counts", "w");
    for (int from = 0; file && from < ranks; from++)
        for (int to = 0; to < ranks; to++)
            fprintf(file, "%d%c",
                    from < ranks / 2 && to >= ranks / 2 && (to - from) % (ranks / 2) < peers
                        ? 64 << 20
                        : 0,
                    to + 1 < ranks ? ' ' : '\n');
    CHECK(file && fclose(file) == 0);
    char command[256];
    snprintf(
        command, sizeof command,
        "tutti sim --collective alltoallv --counts counts --dtype uint8 --engine fast --algo %s",
        algorithm);
    return json_array_get(rows_of(command), 0);
}

static void a_sparse_all_to_all_takes_the_idle_channels(void)
{
    const double wire_us = (64 << 20) / 50e3;
    for (int ranks = 16; ranks <= 256; ranks *= 4)
        CHECK_BETWEEN(number_in(simulate_sparse(ranks, 1, "auto"), "time_us"), wire_us,
                      1.1 * wire_us);
    CHECK_BETWEEN(number_in(simulate_sparse(16, 1, "nccl"), "time_us"), 1.2 * wire_us, 2 * wire_us);
    CHECK_EQUAL(number_in(simulate_sparse(16, 1, "auto"), "channels"), 16);
    CHECK_EQUAL(number_in(simulate_sparse(16, 3, "auto"), "channels"), 8);
    CHECK_EQUAL(number_in(simulate_sparse(16, 1, "nccl"), "channels"), 2);
    CHECK_EQUAL(number_in(simulate_sparse(64, 1, "nccl"), "channels"), 1);

    /* That rank 0 is idle does not make the call a small one. */
    write_file("counts", "0 0 0\n0 0 67108864\n0 0 0\n");
    const json_t *rows = rows_of("tutti sim --collective alltoallv --counts counts");
    CHECK_CONTAINS(text_in(json_array_get(rows, 0), "proto"), "simple");
}

/* tests/bench/auto has more clusters and sizes. */
static void auto_is_near_the_best_on_awkward_clusters(void)
{
    const char *const clusters[] = {"--machine gb200-nvl72 --nodes 9", "--nodes 2",
                                    "--nodes 12 --gpus-per-node 1", "--layout 8+3+6"};
    for (int i = 0; i < COUNT_OF(clusters); i++)
        CHECK_EQUAL(
            shell("tutti sim %s --name %d --algo auto,all --collective all_reduce,all_gather "
                  "--size 4K,1M,64M --engine fast --db awkward.db",
                  clusters[i], i)
                ->exit_status,
            0);
    CHECK_QUERY("awkward.db",
                "SELECT count(*) = 24 AND max(ratio) < 1.5 AND avg(ratio) < 1.15 FROM ("
                "SELECT max(time_us) FILTER (WHERE chosen_by = 'auto') / min(time_us) AS ratio "
                "FROM results WHERE status = 'ok' AND algo != 'synth' "
                "GROUP BY experiment, collective, bytes)",
                "1");
}

static void auto_counts_the_hops_round_a_larger_rack(void)
{
    const json_t *rows =
        rows_of("tutti sim --nodes 20 --nodes-per-rack 16 --size 1K --algo auto,rack_tree");
    CHECK_BETWEEN(number_in(json_array_get(rows, 0), "time_us"), 0,
                  1.1 * number_in(json_array_get(rows, 1), "time_us"));
}

static void auto_takes_nothing_for_the_network_on_a_lone_node(void)
{
    const json_t *rows = rows_of("tutti sim --machine gb200-nvl72 --size 256M --engine fast");
    const char *algorithm = text_in(json_array_get(rows, 0), "algo");
    CHECK(*algorithm && !strstr(algorithm, "collnet") && !strstr(algorithm, "sharp"));
}

/* Two GPUs share each of four NICs of 12.5 GB/s. With only two NICs, the busbw is 21 GB/s. */
static void a_tree_uses_every_shared_nic(void)
{
    const json_t *rows =
        rows_of("tutti sim --machine aws-p4d --nodes 4 --algo tree --size 256M --engine fast");
    CHECK_BETWEEN(number_in(json_array_get(rows, 0), "busbw_gbs"), 35, 50);
}

static void a_ring_fills_a_lone_nic(void)
{
    const json_t *rows = rows_of("tutti sim --nodes 16 --gpus-per-node 1 --algo ring --size 4G");
    CHECK_BETWEEN(number_in(json_array_get(rows, 0), "busbw_gbs"), 44, 50);
}

/* A row's chunk, given again, must give the same plan, or `tune` would promise what its table
 * lacks. */
static void a_chosen_chunk_can_be_given_by_value(void)
{
    CHECK_EQUAL(
        shell("tutti sim --nodes 4 --gpus-per-node 1,4 --algo ring,halving_doubling --size "
              "1M,5M,32M --db open.db && "
              "sqlite3 open.db 'SELECT command FROM results' | sed 's/$/ --db given.db/' | sh")
            ->exit_status,
        0);
    char times[256];
    const char *const sql = "SELECT count(*) || ' ' || sum(time_us) FROM results";
    snprintf(times, sizeof times, "%s", query("open.db", sql));
    CHECK_QUERY("given.db", sql, times);
}

static void auto_takes_a_plan_that_fits(void)
{
    const json_t *rows =
        rows_of("tutti sim --nodes 2 --set gpu.multiprocessors=8 --channels 16 --size 4M");
    CHECK_CONTAINS(text_in(json_array_get(rows, 0), "status"), "ok");
}

/* nvls has three lanes on each of 24 channels, and 16 thread blocks hold only 64. */
static void auto_takes_the_switch_with_fewer_channels(void)
{
    const json_t *rows = rows_of("tutti sim --nodes 1 --size 1G --algo auto,ring");
    CHECK(row_number(json_array_get(rows, 0), "time_us") <
          0.8 * row_number(json_array_get(rows, 1), "time_us"));
}

static void auto_forwards_an_all_to_all_only_where_that_wins(void)
{
    const char *const points[] = {"--nodes 8 --size 64K,64M", "--nodes 2 --size 64K",
                                  "--nodes 256 --gpus-per-node 1 --size 16K"};
    for (int i = 0; i < COUNT_OF(points); i++)
        CHECK_EQUAL(shell("tutti sim %s --name %d --algo auto,pairwise --collective alltoall "
                          "--engine fast --tolerance 10 --db forward.db",
                          points[i], i)
                        ->exit_status,
                    0);
    CHECK_QUERY(
        "forward.db",
        "SELECT group_concat(a.algo || ' ' || (a.time_us < 0.8 * b.time_us)) FROM (SELECT "
        "* FROM results ORDER BY experiment, bytes) a JOIN results b "
        "USING (experiment, bytes) WHERE a.chosen_by = 'auto' AND b.chosen_by IS NOT 'auto'",
        "rails 1,pairwise 0,pairwise 0,bruck 1");
}

/* With InfiniBand's costs, `auto` takes two to six times as long here. */
static void auto_knows_what_a_message_costs(void)
{
    const char *const machines[] = {"polaris", "aws-p5"};
    for (int i = 0; i < COUNT_OF(machines); i++)
        shell("tutti sim --machine %s --name %d --nodes 4 --algo auto,swing,pat,two_shot "
              "--collective "
              "all_gather --size 64K,1M --engine fast --db costly.db",
              machines[i], i);
    CHECK_QUERY(
        "costly.db",
        "SELECT count(*) = 4 AND max(ratio) < 1.1 FROM (SELECT max(time_us) FILTER (WHERE "
        "chosen_by = 'auto') / min(time_us) AS ratio FROM results GROUP BY experiment, bytes)",
        "1");
}

/* libtutti has no machine file. It finds Polaris's two NICs of 200 Gb/s, and has 32 channels. */
static void libtutti_chooses_what_the_simulator_does(void)
{
    cluster cluster = cluster_of((shape){.text = "4+4+4+4"});
    cluster.view->link_source->nics = (node_nics){NIC_SLINGSHOT, .count = 2, .bytes_per_us = 25e3};
    const preferences of_gpu = {32,           512 * KIB,   .is_gpu = true,
                                .blocks = 16, .lanes = 64, .channels_per_nic = 2};
    const json_t *rows = rows_of("tutti sim --machine polaris --nodes 4 --collective all_gather "
                                 "--size 4K,256K,4M,256M --engine fast --tolerance 100");
    CHECK_EQUAL(json_array_size(rows), 4);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        call call = {ALL_GATHER, .ranks = 16};
        status status;
        call_set_bytes(&call, (int64_t)row_number(row, "bytes"));
        if (!CHECK_OK(call_settle(&call, cluster.view, of_gpu, &status), &status))
            continue;
        CHECK_CONTAINS(row_text(row, "algo"), call.algorithm->name);
        CHECK_CONTAINS(row_text(row, "proto"), protocol_name((int)call.protocol));
        CHECK_EQUAL(row_number(row, "channels"), call.channels);
    }
    cluster_free(&cluster);
}

/* libtutti launches its kernel whatever the plan has in it. */
static void a_call_with_nothing_to_move_costs_its_launch(void)
{
    write_file("counts", "0 0 0 0\n0 0 0 0\n0 0 0 0\n0 0 0 0\n");
#define EMPTY "tutti sim --set gpu.launch=7us --engine exact,fast --db empty.db "
    shell(EMPTY "--layout 2+2 --collective alltoallv --counts counts --algo rails; " EMPTY
                "--layout 1 --in-place true --algo ring --size 1M");
    CHECK_QUERY("empty.db", "SELECT count(*) || ' ' || sum(time_us = 7) FROM results", "4 4");
}

int main(void)
{
    return run_shell_suite("auto", (CU_TestInfo[]){
                                       TEST(a_sparse_all_to_all_takes_the_idle_channels),
                                       TEST(auto_is_near_the_best_on_awkward_clusters),
                                       TEST(auto_forwards_an_all_to_all_only_where_that_wins),
                                       TEST(auto_counts_the_hops_round_a_larger_rack),
                                       TEST(auto_takes_nothing_for_the_network_on_a_lone_node),
                                       TEST(a_tree_uses_every_shared_nic),
                                       TEST(a_ring_fills_a_lone_nic),
                                       TEST(auto_knows_what_a_message_costs),
                                       TEST(libtutti_chooses_what_the_simulator_does),
                                       TEST(a_call_with_nothing_to_move_costs_its_launch),
                                       TEST(a_chosen_chunk_can_be_given_by_value),
                                       TEST(auto_takes_a_plan_that_fits),
                                       TEST(auto_takes_the_switch_with_fewer_channels),
                                       CU_TEST_INFO_NULL,
                                   });
}
