/* tutti explain, and traces. */
#include "check.h"
#include "results/row.h"
#include "shell.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *explain(const char *flags)
{
    return shell("tutti explain %s | tr -s ' '", flags)->out;
}

static void the_shares_are_those_of_arithmetic(void)
{
    /* One message: 1 µs of latency, 3 of its NIC's time, 12 of bytes, and two steps of 2. */
    const char *text = explain(
        "--machine ideal --nodes 2 --collective broadcast --size 600000 --chunk 1M --channels 1 "
        "--set nic.message_cost=3us --set gpu.lane_rate=300GB/s");
    CHECK_CONTAINS(text, "Time 20 µs, which is 1.67 times the optimum\n"
                         "Optimum 12 µs, set by the cut around node0 (NICs, 50 GB/s)\n"
                         "Gap 1.25 times from the load on its busiest link, which needs 15 µs, and "
                         "1.33 times from other costs\n");
    CHECK_CONTAINS(text, "Try nothing");
    CHECK_CONTAINS(
        text, "Set by 60% the NICs' rate, as on node0's nic0 to fabric\n 20% a channel's rate\n"
              " 15% per-message cost, mostly at the NICs\n 5% latency\n");
    CHECK_CONTAINS(explain("--machine ideal --nodes 2 --collective broadcast --size 8M --chunk 4K "
                           "--channels 1 --set nic.latency=50us"),
                   "Set by 100% the window");
    CHECK_CONTAINS(explain("--machine ideal --nodes 2 --collective broadcast --size 4950000 "
                           "--chunk 8M --channels 1 --fault rank0:late=300us"),
                   "Set by 75% waiting for rank 0, which is late");
}

static void one_slow_nic_shows_the_gap_and_its_cut(void)
{
    const char *text =
        explain("--machine ideal --set node.gpus=4 --nodes 2 --fault node1.nic3:slow=4 "
                "--collective broadcast --algo ring --channels 4 --size 13M --engine fast");
    /* 13 MiB take 83.9 µs at 3.25 NICs' rate, and the ring sends a quarter of them by the slow one.
     */
    CHECK_CONTAINS(text, "Optimum 83.9 µs, set by the cut around node1 (NICs, 162.5 GB/s)");
    CHECK_CONTAINS(text, "Gap 3.25 times from the load on its busiest link");
    CHECK_CONTAINS(text, "Try --algo synth");
}

static void a_gap_has_no_factor_below_one(void)
{
    /* 19 blocks of 5,120 bytes leave node0: 50,000 bytes at 50 GB/s, and the rest at a ninth. */
    const char *text =
        explain("--machine ideal --set nic.latency=0 --nodes 20 --collective alltoall --algo "
                "pairwise --size 100K --channels 1 --fault node0.nic0:slow=9@1us");
    CHECK_CONTAINS(text, "Optimum 9.51 µs");
    CHECK(!strstr(text, "Gap 0."));
}

/* The manual has an example with small chunks, which the manual's test runs. */
static void explain_points_at_crowded_uplinks(void)
{
    shell("tutti new mine");
    const char *text =
        explain("--machine ideal --nodes 16 --nodes-per-rack 4 --oversubscription 4 --placement "
                "round-robin --algo ./mine.c --size 256M --engine fast");
    CHECK_CONTAINS(text, "Set by 100% the uplinks' rate, as on leaf");
    CHECK_CONTAINS(text, "Try --algo rack_ring");
    CHECK_CONTAINS(explain("--machine ideal --nodes 16 --nodes-per-rack 4 --oversubscription 4 "
                           "--placement round-robin --algo ring --size 256M --engine fast"),
                   "Or --placement block");
}

static void explain_tells_a_shared_bus_from_the_nvlinks(void)
{
    CHECK_CONTAINS(explain("--nodes 1 --algo ring --size 256M --set node.rate=10GB/s"),
                   "Set by 100% node.rate");
}

static void a_plan_can_be_read(void)
{
    CHECK_CONTAINS(explain("--layout 3 --algo ring --collective broadcast --channels 1 --size 1K "
                           "--plan --only-ranks 1"),
                   "Lane 0, on channel 0\n 0 rank 0 -> output, rank 2: block 0\n");
    CHECK_CONTAINS(shell("tutti explain --algo ring,tree")->err, "give one value for --algo");
}

/* The spans' ranks, tracks, names and details, and when the last ends. */
static json_t *spans_of(const char *command, const char *ranks, double *end_us)
{
    const transcript *run = shell("%s --trace trace.json --only-ranks %s", command, ranks);
    check_that(run->exit_status == 0, __FILE__, __LINE__, "%s", run->err);
    json_t *trace = json_load_file("trace.json", 0, NULL), *spans = json_object();
    const json_t *events = json_object_get(trace, "traceEvents");
    *end_us = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        char *key = row_key(event, (const char *[]){"ph", "pid", "tid", "name", "args", NULL});
        json_object_set_new(spans, key, json_real(row_number(spans, key) + 1));
        *end_us = fmax(*end_us, row_number(event, "ts") + row_number(event, "dur"));
        free(key);
    }
    json_decref(trace);
    return spans;
}

static void check_same_form(const char *flags, const char *ranks, size_t events)
{
    char command[256];
    double end_us;
    snprintf(command, sizeof command, "tutti run --backend host --iters 1 %s", flags);
    json_t *real = spans_of(command, ranks, &end_us);
    CHECK(end_us > 0);
    snprintf(command, sizeof command, "tutti sim %s", flags);
    const double time_us = row_number(json_array_get(rows_of(command), 0), "time_us");
    json_t *simulated = spans_of(command, ranks, &end_us);
    CHECK_NEAR(end_us, time_us, 1e-3);
    CHECK_EQUAL(json_object_size(simulated), events);
    CHECK(json_equal(real, simulated));
    json_decref(real);
    json_decref(simulated);
}

static void simulated_and_real_traces_have_one_form(void)
{
    /* For each of 4 ranks: its name, and 2 lanes, each with a name and 2 rounds of 5 steps. */
    check_same_form("--layout 2+2 --algo ring --size 64K --chunk 4K --channels 2 --proto simple",
                    "all", (size_t)4 * (1 + 2 * (1 + 2 * 5)));
    write_file("step.yaml", "step: {forward: {f: 1ms, s: {collective: all_reduce, group: data, "
                            "size: 1K}}, backward: {b: 2ms}}");
    /* For each of 2 ranks: its name, 4 tracks, and 5 operations for each of 2 microbatches. */
    check_same_form("step.yaml --layout 2+2 --pipeline 2 --microbatches 2", "1-2",
                    (size_t)2 * (1 + 4 + 10));
    double end_us;
    json_decref(spans_of("tutti explain --machine ideal --nodes 2 --size 50000 --collective "
                         "broadcast --chunk 64K --channels 1",
                         "all", &end_us));
    CHECK_NEAR(end_us, 2, 1e-3);
    check_rejected("tutti sim --trace t.json", "--trace", "one value for --size");
    check_rejected("tutti sim --size 1K --trace t.json --only-ranks few", "--only-ranks", "0-7,64");
}

/* `change` is a flag with its value, and overrides those of the point. */
static double exact_us(const char *change)
{
    char command[256];
    snprintf(command, sizeof command, "tutti sim crowded.yaml --engine exact %s", change);
    return row_number(json_array_get(rows_of(command), 0), "time_us");
}

static void the_exact_engine_confirms_every_suggestion(void)
{
    write_file("crowded.yaml",
               "{nodes: 8, gpus-per-node: 2, nodes-per-rack: 2, oversubscription: 4, "
               "routing: ecmp, placement: random, size: 8M, algo: tree}");
    const double baseline_us = exact_us("");
    static const char *const tolerances[] = {"1", "100"};
    for (int i = 0; i < COUNT_OF(tolerances); i++) {
        char *changes = strdup(shell("tutti explain crowded.yaml --engine fast --tolerance %s | "
                                     "sed -n 's/.* \\(--[^:]*\\):.*times as fast/\\1/p'",
                                     tolerances[i])
                                   ->out);
        CHECK(*changes);
        for (char *rest = changes, *change; (change = strsep(&rest, "\n")) && *change;) {
            in_case("%s, with a tolerance of %s", change, tolerances[i]);
            CHECK(exact_us(change) < baseline_us);
        }
        free(changes);
    }
}

static void a_torus_has_no_uplinks(void)
{
    const char *text = explain("--machine ideal --fabric torus:2x3 --nodes-per-rack 2 --algo ring "
                               "--size 16M --oversubscription 8");
    CHECK_CONTAINS(text, "the cables' rate, as on node");
    CHECK(!strstr(text, "uplinks"));
}

/* A broadcast to one peer, on one channel more than it is offered. */
static const char one_more_channel[] =
    "#include <tutti/plan.h>\n"
    "static void broadcast(tutti_plan *plan, const tutti_job *job, const tutti_view *view)\n"
    "{\n"
    "    const tutti_place peer = tutti_peer(view->ranks - 1 - job->rank);\n"
    "    tutti_share(plan, job->channels + 1, 0);\n"
    "    for (int channel = 0; channel < job->channels; channel++) {\n"
    "        tutti_lane(plan, channel);\n"
    "        tutti_step(plan, tutti_block(0), TUTTI_FROM(job->rank ? peer : tutti_input()),\n"
    "                   TUTTI_TO(job->rank ? tutti_output() : peer));\n"
    "    }\n"
    "}\n"
    "TUTTI_ALGORITHM(more, .broadcast = broadcast);\n";

static void rows_have_the_channels_that_the_plan_used(void)
{
    static const char *const commands[] = {"sim", "run --backend host --iters 1", "verify --root 0",
                                           "explain"};
    static const char flags[] =
        "--algo more.c --collective broadcast --in-place --layout 2 --size 64K --channels 2";
    write_file("more.c", one_more_channel);
    for (int i = 0; i < COUNT_OF(commands); i++) {
        char command[256];
        snprintf(command, sizeof command, "tutti %s %s", commands[i], flags);
        in_case("%s", command);
        const json_t *row = json_array_get(rows_of(command), 0);
        CHECK_EQUAL(row_number(row, "channels"), 3);
        CHECK_EQUAL(row_offered_channels(row), 2);
    }
    CHECK_CONTAINS(explain(flags), "3 channels: the algorithm's own choice, in place of 2");
    rows_of("tutti compare --algo more.c");
    CHECK_QUERY("tutti.db", "SELECT max(channels) FROM results WHERE algo = 'more'", "3");
}

int main(void)
{
    return run_shell_suite("explain", (CU_TestInfo[]){
                                          TEST(the_shares_are_those_of_arithmetic),
                                          TEST(one_slow_nic_shows_the_gap_and_its_cut),
                                          TEST(a_gap_has_no_factor_below_one),
                                          TEST(explain_points_at_crowded_uplinks),
                                          TEST(the_exact_engine_confirms_every_suggestion),
                                          TEST(explain_tells_a_shared_bus_from_the_nvlinks),
                                          TEST(a_plan_can_be_read),
                                          TEST(a_torus_has_no_uplinks),
                                          TEST(rows_have_the_channels_that_the_plan_used),
                                          TEST(simulated_and_real_traces_have_one_form),
                                          CU_TEST_INFO_NULL,
                                      });
}
