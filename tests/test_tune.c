/* tutti tune, against trying everything. */
#include "check.h"
#include "results/row.h"
#include "shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CLUSTER "--machine aws-p5 --nodes 4 --gpus-per-node 2 --size 16K,4M,64M --engine fast "

static void the_search_finds_what_a_whole_sweep_does(void)
{
    shell("tutti sim " CLUSTER
          "--algo ring,tree --proto simple,ll --channels 1..4 --chunk 4K..2M --db all.db");
    const json_t *rows = rows_of("tutti tune " CLUSTER
                                 "--algo ring,tree --proto simple,ll --channels 1..4 --db some.db");
    int sizes = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(row_text(row, "best_for"), "nccl") == 0)
            continue;
        char sql[128];
        snprintf(sql, sizeof sql, "SELECT min(time_us) FROM results WHERE bytes = %.0f",
                 row_number(row, "bytes"));
        CHECK_NEAR(row_number(row, "time_us"), strtod(query("all.db", sql), NULL), 0.02);
        snprintf(sql, sizeof sql,
                 "SELECT time_us FROM results WHERE bytes = %.0f AND chosen_by = 'nccl'",
                 row_number(row, "bytes"));
        CHECK_NEAR(row_number(row, "gain") * row_number(row, "time_us"),
                   strtod(query("some.db", sql), NULL), 1e-9);
        sizes++;
    }
    CHECK_EQUAL(sizes, 3);
    CHECK_QUERY(
        "some.db",
        "SELECT count(*) < 360 / 4 AND max(channels) = 4 FROM results WHERE chosen_by IS NULL",
        "1");
}

/* NVIDIA/nccl#1112: NVLSTree on AWS needs the largest chunk that NCCL's buffers hold. */
static void nccl_is_told_only_what_it_can_do(void)
{
    const transcript *run =
        shell("tutti tune --machine aws-p5 --set nccl.nvls_tree_chunk=auto --nodes 8 --size 4G "
              "--algo nvls_tree --proto simple --channels 16");
    CHECK_CONTAINS(
        run->out, "NCCL_ALGO=allreduce:nvlstree NCCL_PROTO=allreduce:simple NCCL_NVLS_NCHANNELS=16 "
                  "NCCL_NVLS_CHUNKSIZE=524288 NCCL_NVLSTREE_MAX_CHUNKSIZE=524288\n");
    /* Nothing is said of larger sizes, or of far smaller ones. */
    CHECK_CONTAINS(shell("awk '!/^#/ { print $4, $5, $8 }' tuning.txt")->out,
                   "2G auto auto\n2G auto auto\n4G nvls_tree 1M\n4G nvls_tree 512K\n");

    /* libtutti can still load a table that is all for NCCL, and a collective that nothing serves is
     * left out. */
    CHECK_CONTAINS(shell("tutti tune --gpus-per-node 2 --collective alltoall,all_reduce --algo "
                         "ring --proto ll128 --size 1K")
                       ->err,
                   "skipped");
    rows_of("TUTTI_TUNING=tuning.txt tutti run --backend host --gpus-per-node 2 --size 1K");
}

static void auto_follows_the_table(void)
{
    shell("mkdir plugins; cd plugins; tutti new mine");
    json_t *found = json_deep_copy(rows_of(
        "tutti tune --nodes 2 --gpus-per-node 2 --collective all_reduce,alltoall --size 1M,4K "
        "--algo plugins/mine.c,tree,pairwise --channels 1,2 --out plugins/table"));
    const json_t *ran =
        rows_of("TUTTI_TUNING=plugins/table tutti run --backend host --nodes 2 --gpus-per-node 2 "
                "--collective all_reduce,alltoall --size 4K,1M --iters 1");
    static const char *const choice[] = {"collective", "bytes",    "algo",       "params",
                                         "proto",      "channels", "chunk_bytes"};
    size_t matched = 0;
    for (size_t i = 0; i < json_array_size(found); i++) {
        const json_t *best = json_array_get(found, i), *run = json_array_get(ran, matched);
        if (strcmp(row_text(best, "best_for"), "nccl") == 0)
            continue;
        for (int j = 0; j < COUNT_OF(choice); j++)
            CHECK(json_equal(json_object_get(best, choice[j]), json_object_get(run, choice[j])));
        matched++;
    }
    CHECK_EQUAL(matched, 4);
    json_decref(found);
}

/* NCCL before 2.30 takes a row's algorithm, protocol and channels, but keeps its own chunk. */
static void no_row_slows_an_older_nccl(void)
{
    const json_t *rows = rows_of("tutti tune --nodes 64 --size 256K,1M,16M --algo tree,ring");
    int checked = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(row_text(row, "best_for"), "nccl") == 0 && row_number(row, "bytes") <= MIB) {
            CHECK_BETWEEN(row_number(row, "gain_with_nccl_chunk"), 1, 10);
            checked++;
        }
    }
    CHECK_EQUAL(checked, 2);

    /* A ring is far slower here than NCCL's own choice, so NCCL's row leaves it alone. */
    CHECK_CONTAINS(shell("tutti tune --nodes 64 --size 1K --algo ring")->out, "left to NCCL");
    CHECK_CONTAINS(shell("awk '!/^#/ { print $4, $5 }' tuning.txt")->out, "1K ring\n1K auto\n");
}

/* The plugin is fast only at one value of its parameter, and declines those near its first. */
static void a_parameter_is_searched_across_its_range(void)
{
    write_file("knob.c",
               "#include <tutti/parts/ring_collectives.h>\n"
               "static void all_reduce(tutti_plan *p, const tutti_job *j, const tutti_view *v) {\n"
               "    const int knob = tutti_parameter(p, \"knob\");\n"
               "    if (knob == 1 || knob == 4) tutti_decline(p, \"not that\");\n"
               "    ring_all_reduce(p, j, v, v->by_number);\n"
               "    for (int i = 0; knob != 24 && i < 50; i++)\n"
               "        tutti_step(p, tutti_block(0), TUTTI_FROM(tutti_output()), "
               "TUTTI_TO(tutti_output()));\n"
               "}\n"
               "TUTTI_ALGORITHM(knob, .parameters = {{\"knob\", 2, 1, 100}}, .all_reduce = "
               "all_reduce);\n");
    const json_t *rows =
        rows_of("tutti tune --gpus-per-node 4 --size 1M --algo ./knob.c,tree --proto simple");
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "params"), "knob=24");
}

static void bad_requests_say_why(void)
{
    check_rejected("tutti tune --machine ideal,aws-p5", "--machine", "not a list");
    check_rejected("tutti tune --out .", "--out", "is a folder");
    const transcript *run = shell("echo kept >tuning.txt; tutti tune --algo pairwise --force");
    CHECK_CONTAINS(run->err, "none of the algorithms has all_reduce");
    CHECK_CONTAINS(shell("cat tuning.txt")->out, "kept");
}

static void a_wrong_plugin_does_not_win(void)
{
    shell("tutti new mine; sed 's/channel < job->channels/channel < 1/' mine.c >narrow.c; "
          "sed 's/TUTTI_FROM(input, children), TUTTI_TO(parent)/TUTTI_FROM(children, input, "
          "input), TUTTI_TO(parent)/' mine.c >twice.c");
    const transcript *run = shell("tutti sim --algo ./narrow.c --size 1M --channels 2");
    CHECK_EQUAL(run->exit_status, 1);
    CHECK_CONTAINS(run->err, "the proof fails: mine: no step of rank 0 on channel 1");
    run = shell("tutti tune --algo ./twice.c --size 64K --out wrong.txt");
    CHECK_EQUAL(run->exit_status, 1);
    CHECK_CONTAINS(run->err, "twice.c is left out: the proof fails");
    CHECK_EQUAL(shell("test -e wrong.txt")->exit_status, 1);

    /* It is right for max, but a table has no column for the operator. */
    run = shell("tutti tune --algo ./twice.c --size 64K --op max --out wrong.txt");
    CHECK_CONTAINS(run->err, "twice.c is left out: a table serves sums too");
    CHECK_EQUAL(shell("test -e wrong.txt")->exit_status, 1);
}

/* Runs a search again and again, and changes its rows in the store each time, until it finds all
 * that it needs there. */
static const json_t *tune_with_rows(const char *command, const char *store, const char *update)
{
    for (long before = -1;;) {
        const json_t *rows = rows_of(command);
        const long count = strtol(query(store, "SELECT count(*) FROM points"), NULL, 10);
        if (count == before)
            return rows;
        before = count;
        query(store, update);
    }
}

static void a_gain_within_the_errors_is_a_tie(void)
{
    const char *command =
        "tutti tune --machine aws-p5 --set nccl.nvls_tree_chunk=auto --nodes 4 --size 1G "
        "--algo nvls_tree --proto simple --channels 16 --chunk 512K --db tie.db";
#define TIMES "UPDATE points SET time_us = iif(chosen_by = 'nccl', 120, 100), error_percent = "
    /* 100 and 120 µs meet at an error of 20/220, or 9.09%. */
    const json_t *row = json_array_get(tune_with_rows(command, "tie.db", TIMES "9"), 1);
    CHECK_NEAR(row_number(row, "gain"), 1.2, 1e-9);
    CHECK_CONTAINS(shell("awk '!/^#/ { print $5 }' tuning.txt")->out, "nvls_tree\nnvls_tree\n");

    query("tie.db", TIMES "9.2");
    row = json_array_get(tune_with_rows(command, "tie.db", TIMES "9.2"), 1);
    CHECK_EQUAL(row_number(row, "gain"), 1);
    CHECK_EQUAL(row_number(row, "tie"), 1);
    const char *table = shell("%s", command)->out;
    CHECK_CONTAINS(table, "±9.2% and ±9.2%  a tie, so left to NCCL");
    CHECK(!strstr(table, "NCCL_ALGO"));
    CHECK_CONTAINS(shell("awk '!/^#/ { print $5 }' tuning.txt")->out, "nvls_tree\nauto\n");

    /* Both times were simulated more closely, which can settle it. */
    query("tie.db", TIMES "iif(command LIKE '%--tolerance=0 %' OR engine = 'exact', 0, 9.2)");
    CHECK_NEAR(row_number(json_array_get(rows_of(command), 1), "gain"), 1.2, 1e-9);
}

/* The first estimates all but agree, and put the fewest channels first, which is wrong. */
static void misleading_first_estimates_do_not_change_the_winner(void)
{
#define SMALL                                                                                  \
    "--machine aws-p5 --nodes 4 --gpus-per-node 2 --size 64M --algo ring,tree --proto simple " \
    "--channels 1,2 --chunk 64K,512K "
    shell("tutti sim " SMALL "--engine exact --db exact.db");
    const json_t *row = json_array_get(
        tune_with_rows(
            "tutti tune " SMALL "--db misled.db", "misled.db",
            "UPDATE points SET time_us = 5000 + 10 * channels + id / 100.0, error_percent = 99 "
            "WHERE command LIKE '%--tolerance=100%'"),
        0);
    CHECK(!strstr(row_text(row, "command"), "--tolerance=100"));
    CHECK_NEAR(row_number(row, "time_us"),
               strtod(query("exact.db", "SELECT min(time_us) FROM results"), NULL), 0.03);
}

static void a_second_search_keeps_the_rows_that_it_does_not_replace(void)
{
#define AGAIN "tutti tune --nodes 2 --gpus-per-node 1 --proto simple --channels 1 --out kept.txt "
#define RANGES \
    " >/dev/null && awk '!/^#/ && NR % 2 == 0 { printf \"%s %s %s, \", $1, $4, $5 }' kept.txt"
    const char *const cases[][2] = {
        {AGAIN "--algo ring --size 1M" RANGES, "all_reduce 512K auto, all_reduce 1M ring, "},
        {AGAIN "--algo pat --size 1K --collective all_gather" RANGES,
         "all_reduce 512K auto, all_reduce 1M ring, all_gather 1K pat, "},
        {AGAIN "--algo tree --size 1K" RANGES,
         "all_gather 1K pat, all_reduce 1K tree, all_reduce 512K auto, all_reduce 1M ring, "},
        {AGAIN "--algo one_shot --size 1K,1M --chunk 512K" RANGES,
         "all_gather 1K pat, all_reduce 1M one_shot, "},
        /* The earlier row holds on both sides of the new one. */
        {AGAIN "--algo ring --size 16K" RANGES, "all_gather 1K pat, all_reduce 8K one_shot, "
                                                "all_reduce 16K ring, all_reduce 1M one_shot, "},
        {AGAIN "--algo tree --size 4M" RANGES,
         "all_gather 1K pat, all_reduce 8K one_shot, all_reduce 16K ring, all_reduce 1M one_shot, "
         "all_reduce 2M auto, all_reduce 4M tree, "},
        {"cp kept.txt before.txt; " AGAIN "--algo ring --size 1M --machine aws-p5" RANGES,
         "all_reduce 512K auto, all_reduce 1M ring, "},
        {AGAIN "--algo tree --size 1M" RANGES, "all_reduce 512K auto, all_reduce 1M tree, "}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *ranges = shell("%s", cases[i][0])->out;
        CHECK_CONTAINS(ranges, cases[i][1]);
        CHECK_EQUAL(strlen(ranges), strlen(cases[i][1]));
    }
    /* Of the two tables for another cluster, only the first had rows that were not made anew. */
    CHECK_EQUAL(
        shell("cmp before.txt kept.earlier-1.txt && ! test -e kept.earlier-2.txt")->exit_status, 0);
}

static void a_row_is_not_for_sizes_far_below_those_tried(void)
{
    const char *advice = shell("tutti tune --gpus-per-node 2 --algo tree --proto simple --channels "
                               "1 --size 64K --out far.txt")
                             ->out;
    CHECK_CONTAINS(advice, "NCCL_TUNER_PLUGIN=/");
    const json_t *rows = rows_of(
        "TUTTI_TUNING=far.txt tutti run --backend host --gpus-per-node 2 --size 8,48K --iters 1");
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "algo"), "one_shot");
    CHECK_CONTAINS(row_text(json_array_get(rows, 1), "algo"), "tree");
}

/* On a healthy network, none of the deep pipelines is among the layouts that are worth simulating.
 */
static void a_search_of_layouts_knows_a_poor_network(void)
{
    const char *const job = "--model llama3-8b --gpus 32 --global-batch 32 --context 1 --zero 1 "
                            "--recompute none --engine fast --tolerance 100";
    const char *const clusters[] = {"--nodes-per-rack 1 --oversubscription 64",
                                    "--fault 'node1.nic*:slow=64@1ms'"};
    for (int i = 0; i < COUNT_OF(clusters); i++) {
        char command[256];
        in_case("%s", clusters[i]);
        snprintf(command, sizeof command, "tutti sim %s %s --tensor 2 --pipeline 8", job,
                 clusters[i]);
        const double deep_us = row_number(json_array_get(rows_of(command), 0), "time_us");
        snprintf(command, sizeof command, "tutti tune %s %s", job, clusters[i]);
        CHECK_BETWEEN(row_number(json_array_get(rows_of(command), 0), "time_us"), 1, deep_us);
    }
}

int main(void)
{
    return run_shell_suite("tune",
                           (CU_TestInfo[]){
                               TEST(the_search_finds_what_a_whole_sweep_does),
                               TEST(nccl_is_told_only_what_it_can_do),
                               TEST(auto_follows_the_table),
                               TEST(no_row_slows_an_older_nccl),
                               TEST(a_gain_within_the_errors_is_a_tie),
                               TEST(misleading_first_estimates_do_not_change_the_winner),
                               TEST(a_parameter_is_searched_across_its_range),
                               TEST(bad_requests_say_why),
                               TEST(a_wrong_plugin_does_not_win),
                               TEST(a_second_search_keeps_the_rows_that_it_does_not_replace),
                               TEST(a_row_is_not_for_sizes_far_below_those_tried),
                               TEST(a_search_of_layouts_knows_a_poor_network),
                               CU_TEST_INFO_NULL,
                           });
}
