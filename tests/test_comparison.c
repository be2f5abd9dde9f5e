/* The one table of a sweep, on the terminal. */
#include "check.h"
#include "results/assignments.h"
#include "shell.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

#define SIM "tutti sim --machine ideal --cores 1 "

/* One message a step, so that each time is arithmetic. */
#define RING SIM "--algo ring --channels 1 --chunk 64M --set nic.latency=0us "

/* The table, with single spaces between its cells. */
static const char *table_of(const char *command)
{
    return shell("%s | tr -s ' '", command)->out;
}

static void the_columns_are_what_varies(void)
{
    /* Each of two ranks sends 10 MB in all, which is the optimum. */
    const char *table = table_of(RING "--nodes 2 --size 10000000 --set nic.rate=10GB/s,25GB/s");
    CHECK_CONTAINS(table, "\n# nic.rate time vs best vs optimum algbw busbw\n");
    CHECK_CONTAINS(table, "\n 10GB/s 1000.00 2.50 1.00 10.00 10.00\n"
                          " 25GB/s 400.00 1.00 1.00 25.00 25.00 best\n");
    CHECK_CONTAINS(table, " nic.latency=0us");

    static const char *const cases[][2] = {
        {"--nodes 2 --size 1M --algo ring --chunk 16K,64K", "\n# chunk time "},
        {"--nodes 2 --size 1M --algo ring --proto ll,simple", "\n# proto time "},
        {"--nodes 2 --size 1M --algo ring --engine exact,fast", "\n# engine time "},
        {"--nodes 2 --size 1M --fault none,node0.nic0:slow=2", "\n# fault time "},
        {"--nodes 2 --size 1M --algo ring --collective all_reduce,broadcast",
         "\n# collective time "},
        {"--nodes 3,7 --size 100M --algo ring --collective all_gather", "\n# nodes ranks time "},
        {"--nodes 2 --size 1K,2K --algo ring", "\n# size count type redop "},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK_CONTAINS(shell(SIM "%s | tr -s ' '", cases[i][0])->out, cases[i][1]);
}

static void only_rows_that_do_the_same_work_are_compared(void)
{
    const char *table =
        table_of(RING "--nodes 2,4 --size 8000000,16000000 --set nic.rate=10GB/s,20GB/s");
    CHECK_CONTAINS(table, "with the same ranks and size.");
    CHECK_CONTAINS(table, "\n 2 2 8000000 10GB/s 800.00 2.00");
    CHECK_CONTAINS(table, "\n#\n 4 4 15625K 10GB/s 2400.00 2.00");
    CHECK(!strstr(table_of(RING "--size 8000000 --fabric torus:2x2,torus:2x4"), "best"));
}

static void a_fabric_has_its_counts_beside_it(void)
{
    const char *table = table_of(RING "--nodes 9 --size 9M --fabric torus:3x3,torus:9");
    CHECK_CONTAINS(table, " switches cables NICs\n");
    CHECK_CONTAINS(table, " 0 18 9");
    CHECK_CONTAINS(table, " 0 9 9");
    CHECK_CONTAINS(table_of(RING "--nodes 9 --size 9M --fabric torus:3x3"),
                   "\n# 0 switches, 18 cables and 9 NICs\n");
}

static void a_row_wins_only_if_it_could_be_used(void)
{
    const char *sweep =
        SIM "--nodes 4 --size 1M --algo ring,tree,pat,halving_doubling --engine fast --db w.db";
    shell("%s", sweep);
    query("w.db",
          "UPDATE points SET error_percent = 4.8, proof = iif(algo = 'tree', 'unproved', NULL), "
          "time_us = CASE algo WHEN 'tree' THEN 50 WHEN 'ring' THEN 100 ELSE 110 END WHERE status "
          "= 'ok'");
    const char *table =
        shell("%s | sed -En 's/^  ([a-z_]+) .*  ([a-z].*)/\\1 \\2/p; /^# .1/p'", sweep)->out;
    CHECK_CONTAINS(table, "ring best\ntree unproved\npat unsupported [1]\nhalving_doubling a tie\n"
                          "# [1] unsupported: pat has no all_reduce");

    /* Without recomputing, the step is faster but needs more than the GPU has. */
    table = table_of("tutti sim --model gpt2 --gpus 1 --global-batch 192 --micro-batch 192 "
                     "--recompute none,full --cores 1");
    CHECK_CONTAINS(table, "\n# recompute time vs best ");
    CHECK_CONTAINS(table, " does not fit in memory [1]\n full ");
    CHECK_CONTAINS(table, " best\n#\n# [1] it does not fit in memory");
    CHECK_QUERY("tutti.db",
                "SELECT group_concat(gpus || ' ' || fits_memory) FROM results WHERE model = 'gpt2' "
                "AND collective = 'step'",
                "1 0,1 1");
    CHECK_CONTAINS(table_of("tutti sim --model gpt2 --gpus 12,20"),
                   "# nodes gpus\n 2 12 unsupported");
}

static void steps_are_timed_in_a_unit_that_suits_them(void)
{
    static const char *const cases[][3] = {{"10,20", "(s)", " 3.000 "},
                                           {"1,20", "(ms)", " 3000.000 "},
                                           {"0.001,2", "(us)", " 150.00 "}};
    write_file("step.yaml", "step: {forward: {f: 150ms}}");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *table = shell(SIM "step.yaml --nodes 1 --scale %s", cases[i][0])->out;
        CHECK_CONTAINS(table, cases[i][1]);
        CHECK_CONTAINS(table, cases[i][2]);
    }
}

static void an_interrupted_sweep_prints_and_keeps_its_rows(void)
{
    static const char *const signals[][2] = {{"INT", "130"}, {"TERM", "143"}};
    for (int i = 0; i < COUNT_OF(signals); i++) {
        const transcript *run =
            shell("rm -f i.db*; env --default-signal " SIM
                  "--nodes 2,512 --algo ring --size 1G --chunk 64K "
                  "--engine exact --db i.db & until grep -qas nodes=2 i.db*; do sleep 0.02; done; "
                  "kill -%s $!; wait $!; echo status $?",
                  signals[i][0]);
        CHECK_CONTAINS(run->out, " nodes=2 ");
        CHECK_CONTAINS(run->out, "(GB/s)\n  ");
        CHECK_CONTAINS(strstr(run->out, "status") ? strstr(run->out, "status") : "", signals[i][1]);
        CHECK_CONTAINS(run->err, "interrupted; the rows so far are in i.db");
        CHECK_QUERY("i.db", "SELECT group_concat(nodes || status) FROM results", "2ok");
    }
}

static void check_assignments(json_t *assignments, const char *expected)
{
    char *found = json_dumps(assignments, JSON_COMPACT);
    CHECK_CONTAINS(found, expected);
    free(found);
    json_decref(assignments);
}

static void lists_and_commands_come_apart_at_their_names(void)
{
    check_assignments(assignments_in_list("replay=a,b c/d,steps=2"),
                      "{\"replay\":\"a,b c/d\",\"steps\":\"2\"}");
    check_assignments(assignments_in_list("NCCL_ALGO=Ring,Tree NCCL_PROTO=LL"),
                      "{\"NCCL_ALGO\":\"Ring,Tree\",\"NCCL_PROTO\":\"LL\"}");
    check_assignments(
        assignments_in_command("tutti sim 'a b=c.yaml' --machine='it'\\''s' --set=nic.rate=1GB/s"),
        "{\"scenario\":\"a b=c.yaml\",\"machine\":\"it's\",\"nic.rate\":\"1GB/s\"}");
    check_assignments(assignments_in_command("all_reduce_perf -b 8"), "{}");
}

static void a_long_message_keeps_its_place_and_its_cause(void)
{
    char input[4001] = "";
    while (strlen(input) + strlen("é") < sizeof input)
        text_append(input, sizeof input, "é");
    status status;
    status_set(&status, STATUS_BAD_INPUT, "'%s' is not a size", input);
    status_prefix(&status, "a.yaml:3");
    CHECK_CONTAINS(status.message, "a.yaml:3: 'éé");
    CHECK_CONTAINS(status.message, "é...");
    CHECK_CONTAINS(status.message, "éé' is not a size");
    CHECK(!strchr(status.message, '?'));

    char small[8] = "ab";
    text_append(small, sizeof small, "%s", input);
    CHECK(strcmp(small, "abé...") == 0);
    check_rejected(SIM "--size $(printf %0200dx 7)y", "00007xy'", "unknown unit");
}

int main(void)
{
    return run_shell_suite("comparison", (CU_TestInfo[]){
                                             TEST(the_columns_are_what_varies),
                                             TEST(only_rows_that_do_the_same_work_are_compared),
                                             TEST(a_fabric_has_its_counts_beside_it),
                                             TEST(a_row_wins_only_if_it_could_be_used),
                                             TEST(steps_are_timed_in_a_unit_that_suits_them),
                                             TEST(an_interrupted_sweep_prints_and_keeps_its_rows),
                                             TEST(lists_and_commands_come_apart_at_their_names),
                                             TEST(a_long_message_keeps_its_place_and_its_cause),
                                             CU_TEST_INFO_NULL,
                                         });
}
