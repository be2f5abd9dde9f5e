/* tutti compare and calibrate, on made-up measurements whose right answers are arithmetic. */
#include "check.h"
#include "results/row.h"
#include "shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A ring on nodes of one GPU, one message a step. */
static double ring_us(int nodes, double bytes, double latency_us, double gbs)
{
    return 2 * (nodes - 1) * (latency_us + bytes / nodes / gbs / 1e3);
}

static void create_store(const char *path)
{
    shell("rm -f %s; tutti sim --machine ideal --size 4 --name other --db %s", path, path);
}

/* `more` sets further columns. */
static void add_row(const char *path, int nodes, int64_t bytes, double time_us, const char *more)
{
    char sql[1024];
    snprintf(
        sql, sizeof sql,
        "PRAGMA synchronous = off;"
        "INSERT INTO points (experiment, backend, nodes, gpus_per_node, ranks, collective, "
        "in_place, algo, proto, dtype, op, bytes, count, chunk_bytes, channels, time_us, status, "
        "version) "
        "VALUES ('lab', 'cuda', %d, 1, %d, 'all_reduce', 0, 'ring', 'simple', 'float32', 'sum', "
        "%lld, 1, 1 << 30, 1, %.17g, 'ok', '0');"
        "UPDATE points SET id = id%s WHERE id = last_insert_rowid()",
        nodes, nodes, (long long)bytes, time_us, more);
    query(path, sql);
}

static void the_error_is_that_of_arithmetic(void)
{
    create_store("a.db");
    add_row("a.db", 4, 4 * MIB, ring_us(4, 4 * MIB, 1, 50) / 1.25, "");
    add_row("a.db", 4, GIB, ring_us(4, GIB, 1, 50) * 2, "");
    add_row("a.db", 4, KIB, 1, ", status = 'failed'");
    const json_t *rows = rows_of("tutti compare --machine ideal --db a.db");
    CHECK_EQUAL(json_array_size(rows), 2);
    CHECK_NEAR(row_number(json_array_get(rows, 0), "error_percent"), 25, 1e-6);
    CHECK_NEAR(-row_number(json_array_get(rows, 1), "error_percent"), 50, 1e-6);

    /* The simulated rows were stored, and are not made again. */
    query("a.db", "UPDATE points SET time_us = time_us * 2 WHERE backend = 'sim' AND bytes > 1e9");
    const char *table = shell("tutti compare --machine ideal --db a.db")->out;
    CHECK_CONTAINS(table, "in all:        median  12.5%, worst  25.0%, over 2 rows");
    CHECK_CONTAINS(table, "from 128M:     median   0.0%");
    CHECK_QUERY("a.db", "SELECT count(*) FROM results WHERE experiment = 'lab'", "5");
    CHECK_EQUAL(json_array_size(rows_of("tutti compare --machine ideal --size 1K..64M --db a.db")),
                1);
}

static void the_ranking_says_where_it_differs(void)
{
    /* On 16 ideal nodes a tree has a third of a ring's hops. */
    create_store("b.db");
    add_row("b.db", 16, KIB, 300, "");
    add_row("b.db", 16, KIB, 100, ", algo = 'tree'");
    CHECK_CONTAINS(shell("tutti compare --machine ideal --db b.db")->out, "Ranking: the same as");
    add_row("b.db", 16, 2 * KIB, 100, "");
    add_row("b.db", 16, 2 * KIB, 150, ", algo = 'tree'");
    add_row("b.db", 16, 4 * KIB, 100, "");
    add_row("b.db", 16, 4 * KIB, 103, ", algo = 'tree'");
    const char *table = shell("tutti compare --machine ideal --db b.db")->out;
    CHECK_CONTAINS(table, "At 2K, for all_reduce on 16 ranks, ring is fastest. The simulator picks "
                          "tree, which takes 50% longer");
    CHECK_CONTAINS(table, "not the same as the hardware's. The simulator picks the winner in 2 of "
                          "3 cases, and orders 1 of 2 pairs");
}

static void a_matched_row_is_the_point_that_was_run(void)
{
    shell("tutti new mine");
    rows_of("tutti run --backend host --layout 2/1 --algo ./mine.c --dtype int8 --op max --size "
            "3000 --chunk 1K --db c.db");
    rows_of("tutti run --backend host --nodes 3 --gpus-per-node 1 --collective alltoall --algo "
            "pairwise "
            "--param lanes=2 --size 3K --register false,true --db c.db");
    const transcript *run = shell("tutti compare --db c.db");
    CHECK_CONTAINS(run->err, "skipped 1 of the rows: their algorithm is not built in");
    CHECK_CONTAINS(run->err, "skipped 1 of the rows: registered buffers");
    rows_of("tutti compare --algo all,./mine.c --db c.db");
    CHECK_QUERY("c.db",
                "SELECT count(*) FROM results AS s JOIN results AS m USING (collective, algo, "
                "ranks, racks, "
                "dtype, bytes, proto, chunk_bytes, channels, cross_rack_bytes) "
                "WHERE s.backend = 'sim' AND m.backend = 'host' AND NOT m.registered AND s.params "
                "IS m.params",
                "2");

    create_store("d.db");
    add_row("d.db", 2, KIB, 20,
            ", backend = 'nccl', algo = NULL, proto = NULL, chunk_bytes = NULL, "
            "channels = NULL, chosen_by = 'nccl', hardware = 'NVIDIA A100'");
    CHECK_CONTAINS(shell("tutti compare --db d.db")->err, "assuming --machine dgx-a100");
    CHECK_QUERY("d.db", "SELECT machine || chosen_by || proto FROM results WHERE id = 3",
                "dgx-a100ncclll");
}

static void a_matched_row_has_the_links_that_its_run_described(void)
{
    rows_of("tutti run --backend host --machine ideal --fabric torus:3 --oversubscription 2.5 "
            "--fault node0/node1:slow=2 --algo bucket --size 1K --iters 1 --db links.db");
    rows_of("tutti compare --db links.db");
    CHECK_QUERY("links.db",
                "SELECT fabric || ' ' || oversubscription || ' ' || faults FROM results WHERE "
                "backend = 'sim'",
                "torus:3 2.5 node0/node1:slow=2");
}

static void one_table_has_what_varies_among_the_rows(void)
{
    create_store("one.db");
    add_row("one.db", 2, 1000000, 2 * ring_us(2, 1e6, 1, 50), "");
    add_row("one.db", 4, 1000000, ring_us(4, 1e6, 1, 50), "");
    CHECK_CONTAINS(shell("tutti compare --machine ideal --db one.db | tr -s ' '")->out,
                   "\n# nodes ranks measured simulated error\n# (us) (us) (%)\n"
                   " 2 2 44.00 22.00 -50.0\n 4 4 36.00 36.00 ");
}

static void a_matched_row_has_the_parameters_that_its_run_set(void)
{
    static const struct {
        const char *flags;
        double latency_us, gbs[2];
    } cases[] = {{"", 3, {10, 20}},
                 {"--machine ideal", 3, {10, 20}},
                 {"--set nic.rate=5GB/s", 3, {5, 5}},
                 {"--machine fitted.yaml", 1, {7, 7}}};
    write_file("fitted.yaml", "like: ideal\nnic.rate: 7GB/s\n");
    create_store("set.db");
    add_row("set.db", 2, MIB, 9,
            ", machine = 'ideal', overrides = 'nic.rate=10GB/s,nic.latency=3us'");
    add_row("set.db", 2, MIB, 9,
            ", machine = 'ideal', overrides = 'nic.rate=20GB/s,nic.latency=3us'");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char command[64];
        snprintf(command, sizeof command, "tutti compare --db set.db %s", cases[i].flags);
        const json_t *rows = rows_of(command);
        for (size_t row = 0; row < 2; row++)
            CHECK_NEAR(row_number(json_array_get(rows, row), "simulated_us"),
                       ring_us(2, MIB, cases[i].latency_us, cases[i].gbs[row]), 1e-6);
    }
    CHECK_CONTAINS(shell("tutti calibrate --db set.db")->err, "different values of nic.rate");
    query("set.db", "UPDATE points SET overrides = 'nic.rate=fast' WHERE backend = 'cuda'");
    CHECK_CONTAINS(shell("tutti compare --db set.db")->err, "its set: nic.rate");
}

/* Imports one all-reduce of 1 MiB on 2 nodes of 8, and compares it. */
static const transcript *compare_run_with(const char *variables, const char *command)
{
    in_case("%s", variables);
    return shell("rm -f v.db; printf '%%s\\n' '+ %s all_reduce_perf -b 1M' "
                 "'1048576 262144 float sum -1 100.00 10.49 19.66 0 100.00 10.49 19.66 0' >v.log; "
                 "tutti import v.log --nodes 2 --gpus-per-node 8 --db v.db >v.out 2>&1; "
                 "tutti %s --machine dgx-h100 --db v.db",
                 variables, command);
}

static void a_matched_row_follows_the_variables_of_its_run(void)
{
    /* NCCL gives a channel at least 32 KiB under Simple, and a ring's message is a quarter of its
     * buffer. */
    static const char *const followed[][2] = {
        {"", "tree ll128"},
        {"NCCL_ALGO=Ring NCCL_PROTO=Simple", "ring simple 16 1048576"},
        {"NCCL_ALGO=Ring NCCL_PROTO=Simple NCCL_MAX_NCHANNELS=3", "ring simple 3 1048576"},
        {"NCCL_ALGO=Ring NCCL_PROTO=Simple NCCL_MIN_NCHANNELS=64", "ring simple 32 1048576"},
        {"NCCL_ALGO=Ring NCCL_PROTO=Simple NCCL_BUFFSIZE=1048576", "ring simple 16 262144"},
        {"NCCL_ALGO=^Tree,Ring", "nvls_tree simple"},
        {"NCCL_ALGO=Tree NCCL_PROTO=^LL128,Simple", "tree ll "},
        {"NCCL_ALGO=^Tree NCCL_PROTO=Simple NCCL_NVLS_ENABLE=0", "ring simple"},
    };
    for (int i = 0; i < COUNT_OF(followed); i++) {
        compare_run_with(followed[i][0], "compare");
        CHECK_CONTAINS(shell("tutti compare --db v.db | tr -s '\\n# ' ' '")->out, followed[i][0]);
        CHECK_CONTAINS(query("v.db", "SELECT printf('%s %s %d %d', algo, proto, channels, "
                                     "chunk_bytes) FROM results WHERE backend = 'sim'"),
                       followed[i][1]);
    }
}

/* The model of NCCL runs `pairwise`, whose parameter is no setting of the measured run. */
static void an_imported_row_shows_only_its_own_parameters(void)
{
    write_file("exchange.log",
               "# Collective test starting: alltoall_perf\n"
               "# out-of-place in-place\n"
               "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
               "1000000 125000 float none -1 100.00 10.00 5.00 0 100.00 10.00 5.00 0\n");
    const char *table = shell("tutti import exchange.log --nodes 2 --gpus-per-node 1 --db x.db && "
                              "tutti compare --db x.db")
                            ->out;
    CHECK_CONTAINS(table, "chosen=pairwise");
    CHECK(!strstr(table, "lanes"));
}

static void nccl_can_be_pinned_to_an_algorithm(void)
{
    compare_run_with("NCCL_ALGO=Ring", "compare --algo nccl:ring");
    shell("tutti sim --nodes 2 --size 1M --algo NCCL:Ring,nccl,nccl:nvls --db v.db --name sim");
    CHECK_QUERY("v.db",
                "SELECT group_concat(chosen_by || ' ' || algo || ' ' || status, ', ') FROM "
                "(SELECT * FROM results WHERE backend = 'sim' AND NOT in_place ORDER BY chosen_by)",
                "nccl tree ok, nccl:nvls nvls unsupported, nccl:ring ring ok, nccl:ring ring ok");
    CHECK_QUERY("v.db",
                "SELECT count(DISTINCT command || time_us) FROM results "
                "WHERE backend = 'sim' AND chosen_by = 'nccl:ring' AND NOT in_place",
                "1");
    CHECK_CONTAINS(compare_run_with("NCCL_ALGO=Ring", "compare --algo nccl")->err, "no row fits");
    CHECK_CONTAINS(shell("tutti run --backend host --size 1K --algo nccl:ring --db v.db 2>&1")->out,
                   "can only be simulated");
    check_rejected("tutti tune --algo nccl:ring", "nccl:ring", "cannot be tuned");
}

static void rows_whose_variables_the_model_lacks_are_skipped(void)
{
    static const char *const skipped[] = {"NCCL_ALGO=CollNetDirect,Ring", "NCCL_ALGO=NVLS",
                                          "NCCL_PROTO=$P", "NCCL_IB_DISABLE=1"};
    for (int i = 0; i < 2 * COUNT_OF(skipped); i++) {
        const transcript *run = compare_run_with(skipped[i / 2], i % 2 ? "calibrate" : "compare");
        CHECK_EQUAL(run->exit_status, 2);
        CHECK_CONTAINS(run->err, "skipped 2 of the rows: they were run with");
        CHECK_CONTAINS(run->err, skipped[i / 2]);
    }
}

static double fitted(const char *parameter)
{
    return strtod(shell("sed -n 's/^%s: //p' calibrated.yaml", parameter)->out, NULL);
}

static void a_stopped_fit_keeps_its_best_try(void)
{
    create_store("s.db");
    for (int64_t bytes = KIB; bytes <= 256 * MIB; bytes *= 8)
        add_row("s.db", 2, bytes, ring_us(2, (double)bytes, 7, 12), "");
    static const char *const signals[] = {"INT", "TERM", "KILL"};
    for (int i = 0; i < COUNT_OF(signals); i++) {
        const transcript *run = shell(
            "rm -f calibrated.yaml said; mkfifo said; env --default-signal tutti calibrate "
            "--machine ideal --db s.db "
            "--fit nic.rate,nic.latency,nic.flush,ll.step --oversubscription 2 --cores 1 2>said & "
            "while read -r line; do echo \"$line\"; case $line in *'try 2 '*) kill -%s $!; "
            "esac; done <said; "
            "wait $! || cat calibrated.yaml",
            signals[i]);
        CHECK_CONTAINS(run->out, "# The fit is unfinished.");
        CHECK_CONTAINS(run->out, "give them again with it: --oversubscription 2\nnode.gpus");
        CHECK((strstr(run->out, "calibrated.yaml has its best try") != NULL) == (i < 2));
        CHECK_BETWEEN(fitted("nic.rate"), 10, 45); /* on its way from 50 to 12 */
        CHECK_EQUAL(shell("tutti sim --machine calibrated.yaml --size 1K")->exit_status, 0);
    }
    shell("rm calibrated.yaml");
}

static void a_stopped_fit_replaces_no_file(void)
{
#define FIT "tutti calibrate --machine ideal --db r.db --cores 1 --fit nic.rate"
    create_store("r.db");
    for (int64_t bytes = KIB; bytes <= 256 * MIB; bytes *= 8)
        add_row("r.db", 2, bytes, ring_us(2, (double)bytes, 7, 12), "");
    CHECK(!strstr(shell(FIT " 2>&1; cat calibrated.yaml")->out, "give them again"));
    const transcript *run =
        shell("cp calibrated.yaml finished; rm -f said; mkfifo said; " FIT
              ",nic.latency,nic.flush,ll.step 2>said & while read -r line; do echo \"$line\"; "
              "case $line in *'try 2 '*) kill $!; esac; done <said; wait; "
              "cmp calibrated.yaml finished && cat calibrated.unfinished-1.yaml");
    CHECK_CONTAINS(run->out, "calibrated.unfinished-1.yaml has its best try");
    CHECK_CONTAINS(run->out, "# The fit is unfinished.");
    CHECK_CONTAINS(shell(FIT " >said.txt; echo $(ls calibrated*); rm calibrated*")->out,
                   "calibrated.unfinished-1.yaml calibrated.yaml\n");
}

static void a_fit_finds_the_rate_and_latency(void)
{
    create_store("e.db");
    for (int64_t bytes = KIB; bytes <= 256 * MIB; bytes *= 8) {
        const double spike = bytes == 512 * KIB ? 5 : 1;
        add_row("e.db", 2, bytes, ring_us(2, (double)bytes, 7, 12), "");
        add_row("e.db", 4, bytes, ring_us(4, (double)bytes, 7, 12) * spike, "");
    }
    const transcript *run = shell("tutti calibrate --machine ideal --db e.db");
    CHECK_CONTAINS(run->out, "10 rows fitted");
    CHECK_CONTAINS(run->out, "4 rows held out: median error ");
    CHECK(!strstr(run->out, "undetermined"));
    CHECK_NEAR(fitted("nic.rate"), 12, 0.03);
    CHECK_NEAR(fitted("nic.latency"), 7, 0.03);
    CHECK_BETWEEN(
        row_number(json_array_get(rows_of("tutti compare --machine calibrated.yaml --db e.db"), 0),
                   "error_percent"),
        -3, 3);

    /* What is held out is scored, and does not move the fit. */
    const double rate = fitted("nic.rate");
    query("e.db", "UPDATE points SET time_us = time_us * 100 WHERE bytes IN (8 << 10, 32 << 20)");
    CHECK_CONTAINS(shell("tutti calibrate --machine ideal --db e.db")->out,
                   "held out: median error 99.0%");
    CHECK_EQUAL(fitted("nic.rate"), rate);

    /* Every message pays both the latency and the flush, and none is of LL. */
    run = shell(
        "tutti calibrate --machine ideal --fit nic.rate,nic.latency,nic.flush,ll.step --db e.db");
    CHECK_CONTAINS(run->out, "undetermined: nic.flush can make up for it");
    CHECK_CONTAINS(run->out, "0us  undetermined: no row depends on it");
    CHECK_NEAR(fitted("nic.latency") + fitted("nic.flush"), 7, 0.03);
}

/* Either rate alone could be what limits these rows. */
static void a_fit_says_that_another_rate_would_do(void)
{
    create_store("two.db");
    for (int64_t bytes = MIB; bytes <= 256 * MIB; bytes *= 4)
        add_row("two.db", 2, bytes, ring_us(2, (double)bytes, 1, 12), "");
    const char *findings =
        shell("tutti calibrate --machine ideal --set gpu.lane_rate=200GB/s --fit "
              "nic.rate,gpu.lane_rate --db two.db --out two.yaml")
            ->out;
    CHECK_CONTAINS(findings, "can make up for it");
    CHECK(!strstr(findings, "fitted, +-"));
}

static void a_fit_finds_the_rate_of_a_shared_gpu(void)
{
    create_store("g.db");
    for (int ranks = 2; ranks <= 4; ranks++)
        for (int64_t bytes = 12 * MIB; bytes <= 96 * MIB; bytes *= 2)
            add_row("g.db", ranks, bytes, ranks * ring_us(ranks, (double)bytes, 0, 900),
                    ", gpus = 1, busbw_gbs = 300, gpus_per_node = ranks, nodes = 1");
    const char *const command = "tutti calibrate --machine ideal --set node.gpus=4 --db g.db";
    CHECK_CONTAINS(shell("%s", command)->out, "node.rate");
    CHECK_NEAR(fitted("node.rate"), 900, 0.01);
    query("g.db", "UPDATE points SET gpus = ranks WHERE ranks = 3");
    CHECK(!strstr(shell("%s", command)->out, "node.rate"));
}

/* The ranks share a GPU, but each is a node, so nothing goes within one. */
static void a_fit_adds_no_cost_that_no_row_depends_on(void)
{
    create_store("h.db");
    for (int64_t bytes = 12 * MIB; bytes <= 96 * MIB; bytes *= 2)
        add_row("h.db", 2, bytes, ring_us(2, (double)bytes, 0, 5), ", gpus = 1, busbw_gbs = 5");
    for (const char *const *flags =
             (const char *[]){"", "--fit nic.rate,node.rate,nvlink.rate", NULL};
         *flags; flags++) {
        CHECK_EQUAL(shell("tutti calibrate --machine ideal --db h.db %s", *flags)->exit_status, 0);
        CHECK_NEAR(fitted("nic.rate"), 5, 0.01);
        CHECK_CONTAINS(shell("cat calibrated.yaml")->out, "node.rate: unlimited");
        CHECK_CONTAINS(shell("cat calibrated.yaml")->out, "nvlink.rate: unlimited");
    }
}

static void check_refused(const char *command, const char *why)
{
    const transcript *run = shell("cp f.db before; %s --db f.db", command);
    CHECK_EQUAL(run->exit_status, 2);
    CHECK_CONTAINS(run->err, why);
    CHECK_EQUAL(shell("cmp f.db before")->exit_status, 0);
}

static void bad_requests_say_why(void)
{
    check_rejected("tutti compare", "refused.db", "No such file");
    create_store("f.db");
    check_refused("tutti compare", "no measured row");
    add_row("f.db", 2, KIB, 5, "");
    add_row("f.db", 2, KIB, 5, ", backend = 'host'");
    check_refused("tutti compare --name \"lab' OR 1\"", "it could be 'lab'\n");
    check_refused("tutti compare --nodes 2 --algo tree",
                  "no row fits --algo tree, of 2 measured to choose from; it could be 'ring'");
    check_refused("tutti report --backend nccl --where nodes=7", "no row fits --where 'nodes=7'");
    check_refused("tutti run --backend nccl", "backend of imported rows");
    check_refused("tutti compare f.db", "did you mean --db f.db?");
    write_file("some.log", "1024 256 float sum -1 8.00 0.13 0.13 0\n");
    check_refused("tutti compare some.log", "give logs to 'tutti import'");
    write_file("own.yaml", "like: ideal\n");
    check_refused("tutti compare --machine own", "the file './own.yaml'");
    check_refused("tutti compare --routing ecmp,adaptive", "--routing takes one value");
    check_refused("tutti calibrate", "--where 'backend=cuda' or --where 'backend=host'");
    check_refused("tutti calibrate --fit nic.bandwidth", "see 'tutti list parameters'");
    check_refused("tutti compare --set nic.bandwidth=1GB/s", "see 'tutti list parameters'");
    shell("printf '\\377\\376#\\0' >utf16.log");
    check_refused("tutti import utf16.log", "compressed or in UTF-16");
    check_refused("tutti calibrate --fit node.gpus", "not a time or a rate");
    check_refused("tutti calibrate --out ./f.db", "is the store");
    check_refused("tutti calibrate --out absent/m.yaml", "No such file");
    CHECK_CONTAINS(shell("tutti calibrate --backend host --machine ideal --db f.db")->out,
                   "No rows were held out");
    query("f.db", "UPDATE points SET collective = 'hypercube' WHERE backend = 'host'");
    check_refused("tutti compare --backend host", "lacks their collective, hypercube");
}

static void nccl_exchanges_as_fast_in_place(void)
{
    const json_t *rows = rows_of("tutti sim --nodes 2 --gpus-per-node 1 --collective alltoall "
                                 "--algo nccl --size 32M --in-place false,true --db places.db");
    CHECK_EQUAL(json_array_size(rows), 2);
    CHECK_EQUAL(row_number(json_array_get(rows, 1), "time_us"),
                row_number(json_array_get(rows, 0), "time_us"));
}

static const char *ranking_with_error(const char *error)
{
    char sql[256];
    snprintf(sql, sizeof sql,
             "UPDATE points SET time_us = iif(algo = 'tree', 100, 110), "
             "error_percent = %s WHERE backend = 'sim'",
             error);
    query("tie.db", sql);
    return shell("tutti compare --machine ideal --db tie.db")->out;
}

/* 100 and 110 µs meet at an error of 10/210, or 4.76%. */
static void the_ranking_calls_a_tie_within_the_errors(void)
{
    create_store("tie.db");
    add_row("tie.db", 16, KIB, 300, "");
    add_row("tie.db", 16, KIB, 100, ", algo = 'tree'");
    shell("tutti compare --machine ideal --db tie.db");
    CHECK_CONTAINS(ranking_with_error("4.7"),
                   "the same as the hardware's. The simulator picks the winner in 1 of 1");
    const char *table = ranking_with_error("4.8");
    CHECK_CONTAINS(table, "has a tie for first place that includes ring, which takes 200% longer");
    CHECK_CONTAINS(table,
                   "consistent with the hardware's. The simulator picks the winner in 0 of 1 "
                   "cases, and orders 0 of 1 pairs");
}

/* Far more rows than a batch holds at once, and the two of each case are far apart. */
static void many_rows_are_all_compared(void)
{
    create_store("many.db");
    add_row("many.db", 2, KIB, 1, "");
    query("many.db",
          "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) "
          "INSERT INTO points (experiment, backend, hardware, nodes, gpus_per_node, ranks, "
          "collective, in_place, algo, "
          "  proto, dtype, op, bytes, count, chunk_bytes, channels, time_us, status, version) "
          "SELECT 'many', backend, i % 1000, nodes, gpus_per_node, ranks, collective, in_place, "
          "  iif(i > 1000, 'tree', algo), proto, dtype, op, bytes, count, chunk_bytes, channels, "
          "7, status, version "
          "FROM n, points WHERE experiment = 'lab'");
    const transcript *run =
        shell("tutti compare --machine ideal --name many --db many.db | tail -3");
    CHECK_CONTAINS(run->out, "over 2000 rows");
    CHECK_CONTAINS(run->out, "winner in 1000 of 1000 cases");
}

int main(void)
{
    return run_shell_suite("compare", (CU_TestInfo[]){
                                          TEST(the_error_is_that_of_arithmetic),
                                          TEST(the_ranking_says_where_it_differs),
                                          TEST(the_ranking_calls_a_tie_within_the_errors),
                                          TEST(many_rows_are_all_compared),
                                          TEST(a_matched_row_is_the_point_that_was_run),
                                          TEST(a_matched_row_has_the_links_that_its_run_described),
                                          TEST(one_table_has_what_varies_among_the_rows),
                                          TEST(a_matched_row_has_the_parameters_that_its_run_set),
                                          TEST(a_matched_row_follows_the_variables_of_its_run),
                                          TEST(an_imported_row_shows_only_its_own_parameters),
                                          TEST(nccl_can_be_pinned_to_an_algorithm),
                                          TEST(rows_whose_variables_the_model_lacks_are_skipped),
                                          TEST(a_stopped_fit_keeps_its_best_try),
                                          TEST(a_stopped_fit_replaces_no_file),
                                          TEST(a_fit_finds_the_rate_and_latency),
                                          TEST(a_fit_says_that_another_rate_would_do),
                                          TEST(a_fit_finds_the_rate_of_a_shared_gpu),
                                          TEST(a_fit_adds_no_cost_that_no_row_depends_on),
                                          TEST(bad_requests_say_why),
                                          TEST(nccl_exchanges_as_fast_in_place),
                                          CU_TEST_INFO_NULL,
                                      });
}
