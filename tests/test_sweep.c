/* Simulated sweeps: on several cores, resumed, and shared among tasks. */
#include "check.h"
#include "progress_report.h"
#include "shell.h"
#include "spec/fingerprint.h"
#include "spec/scenario.h"
#include "subprocess.h"
#include "sweep/progress.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define SWEEP "tutti sim --machine ideal --nodes 8,2 --algo ring,pat --size 64M,1K,2K "
#define ROWS "SELECT count(*) FROM results"

static void check_adds(const char *command, const char *expected)
{
    CHECK_CONTAINS(shell("%s", command)->err, expected);
}

static void the_output_is_the_same_however_it_is_reached(void)
{
    shell(SWEEP "--format json --cores 1 --db one.db >one");
    check_adds(SWEEP "--format json --cores 5 --db five.db >five",
               "added 12 rows to five.db: 6 ok");
    check_adds(SWEEP "--format json --db five.db >again",
               "added 0 rows to five.db, which had 12 already: 6 ok, 6 unsupported");
    CHECK_EQUAL(shell("cmp one five && cmp one again && test $(wc -l <one) = 12")->exit_status, 0);
    CHECK_QUERY("five.db", ROWS, "12");

    /* What is printed comes from the store. */
    query("five.db", "UPDATE points SET time_us = 7654321 WHERE status = 'ok'");
    CHECK_CONTAINS(shell(SWEEP "--db five.db")->out, "7654321.00");
}

static void more_points_than_can_wait_keep_their_order(void)
{
    shell(
        "tutti sim --machine ideal --nodes 2 --algo ring --size 256M,$(seq -s, 4 4 400) --chunk 4K "
        "--cores 2 | awk '!/^#/ { print $1 }' >sizes");
    CHECK_EQUAL(shell("{ echo 268435456; seq 4 4 400; } | cmp - sizes")->exit_status, 0);
}

static void a_changed_point_is_redone(void)
{
    static const char *const changes[] = {
        "true",
        "sed -i s/2GB/1GB/ machine.yaml",
        "sed -i s/n1,n2/n1,n2,n3/ topology.conf",
        "echo '#define KIND \"new\"' >kind.h",
    };
    const char *command =
        "tutti sim --machine machine.yaml --topology topology.conf --algo ./mine.c "
        "--nodes 2 --size 1K --db changed.db";
    shell("tutti new mine; echo '#include \"kind.h\"\nconst char *kind = KIND;' >>mine.c");
    write_file("kind.h", "#define KIND \"old\"\n");
    write_file("machine.yaml", "node.gpus: 2\nnic.rate: 2GB/s\n");
    write_file("topology.conf", "SwitchName=a Nodes=n1,n2\n");
    for (size_t i = 0; i < sizeof changes / sizeof changes[0]; i++) {
        shell("%s", changes[i]);
        check_adds(command, "added 1 row to changed.db\n");
        check_adds(command, "added 0 rows");
    }

    static const char *const flags[] = {"",
                                        "--engine fast",
                                        "--set nic.rate=2GB/s",
                                        "--name other",
                                        "--algo nccl",
                                        "--chunk 64K",
                                        "--collective reduce"};
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++)
        CHECK_CONTAINS(shell("tutti sim --size 1K --db flags.db %s", flags[i])->err, "added 1 row");

    for (int count = 1; count <= 2; count++)
        CHECK_CONTAINS(
            shell("echo '0 9\n%d 0' | tutti sim --collective alltoallv --counts /dev/stdin "
                  "--db piped.db",
                  count)
                ->err,
            "added 1 row");
}

/* The key of the point of a scenario with these lines. */
static fingerprint key_of(const char *common, option_id option, const char *text)
{
    char scenario[512];
    snprintf(scenario, sizeof scenario, "%s\n%s: %s\n", common, options[option].name, text);
    write_file("point.yaml", scenario);
    settings settings = {0};
    experiment experiment = {0};
    status status;
    fingerprint key = {""};
    if (CHECK_OK(scenario_read(&settings, "point.yaml", &status) &&
                     experiment_create(&experiment, COMMAND_SIM, &settings, &status),
                 &status)) {
        const point point = experiment_point(&experiment, 0);
        key = fingerprint_of(&point);
    }
    settings_free(&settings);
    experiment_free(&experiment);
    return key;
}

static bool keys_differ(const char *common, option_id option, const char *first, const char *second)
{
    return strcmp(key_of(common, option, first).text, key_of(common, option, second).text) != 0;
}

#define STEP "step: {forward: {sum: {collective: all_reduce, group: data, size: 1M}}}"

/* An option that is added to the table of options fails this until it has an entry here. */
static void every_option_is_in_the_key(void)
{
    static const struct {
        const char *first, *second, *common;
    } cases[OPTION_COUNT] = {
        [OPTION_MACHINE] = {"dgx-h100", "ideal", ""},
        [OPTION_TOPOLOGY] = {"a.conf", "b.conf", ""},
        [OPTION_LAYOUT] = {"2+3", "3+2", ""},
        [OPTION_GPUS] = {"8", "16", ""},
        [OPTION_NODES] = {"1", "2", ""},
        [OPTION_GPUS_PER_NODE] = {"2", "4", ""},
        [OPTION_NODES_PER_RACK] = {"2", "4", ""},
        [OPTION_FABRIC] = {"rails", "dragonfly", ""},
        [OPTION_ROUTING] = {"adaptive", "ecmp", ""},
        [OPTION_OVERSUBSCRIPTION] = {"1.25", "1.5", ""},
        [OPTION_PLACEMENT] = {"block", "random", ""},
        [OPTION_SEED] = {"0", "1", ""},
        [OPTION_FAULT] = {"node0.nic1:slow=2", "node0.nic1:slow=3", ""},
        [OPTION_SET] = {"{nic.rate: 1GB/s}", "{nic.rate: 2GB/s}", ""},
        [OPTION_MODEL] = {"gpt2", "llama3-8b", ""},
        [OPTION_SEQUENCE] = {"128", "256", "model: gpt2"},
        [OPTION_GLOBAL_BATCH] = {"8", "16", "model: gpt2"},
        [OPTION_PRECISION] = {"bf16", "fp8", "model: gpt2"},
        [OPTION_ATTENTION] = {"flash", "plain", "model: gpt2"},
        [OPTION_KERNELS] = {"auto", "pytorch", "model: gpt2"},
        [OPTION_FP32_GRADIENTS] = {"false", "true", "model: gpt2"},
        [OPTION_ZERO] = {"1", "3", "model: gpt2"},
        [OPTION_SHARD] = {"auto", "2", "model: gpt2"},
        [OPTION_PREFETCH] = {"0", "1", "model: gpt2"},
        [OPTION_BUCKET] = {"auto", "1M", "model: gpt2"},
        [OPTION_RECOMPUTE] = {"none", "full", "model: gpt2"},
        [OPTION_SEQUENCE_PARALLEL] = {"on", "off", "model: gpt2"},
        [OPTION_TENSOR_OVERLAP] = {"on", "off", "model: gpt2"},
        [OPTION_EXPERT_SKEW] = {"1", "1.5", "model: gpt2"},
        [OPTION_EXPERT_TENSOR] = {"auto", "1", "model: gpt2"},
        [OPTION_SCHEDULE] = {"1f1b", "zero-bubble", "model: gpt2"},
        [OPTION_FIRST_LAYERS] = {"0", "1", "model: gpt2"},
        [OPTION_LAST_LAYERS] = {"0", "1", "model: gpt2"},
        [OPTION_VIRTUAL_STAGES] = {"1", "2", "model: gpt2"},
        [OPTION_MICRO_BATCH] = {"1", "2", "model: gpt2"},
        [OPTION_CONTEXT] = {"1", "2", "model: gpt2"},
        [OPTION_TENSOR] = {"1", "2", STEP},
        [OPTION_PIPELINE] = {"1", "2", STEP},
        [OPTION_EXPERT] = {"1", "2", STEP},
        [OPTION_MICROBATCHES] = {"1", "2", STEP},
        [OPTION_LAYERS] = {"1", "2", STEP},
        [OPTION_ACTIVATIONS] = {"0", "1K", STEP},
        [OPTION_SCALE] = {"1", "0.5", STEP},
        [OPTION_COLLECTIVE] = {"all_gather", "alltoall", ""},
        [OPTION_ROOT] = {"0", "1", "collective: broadcast"},
        [OPTION_COUNTS] = {"a.txt", "b.txt", "collective: alltoallv"},
        [OPTION_IN_PLACE] = {"false", "true", ""},
        [OPTION_PROTO] = {"auto", "simple", ""},
        [OPTION_DTYPE] = {"float32", "int32", ""},
        [OPTION_OP] = {"sum", "max", ""},
        [OPTION_ALGO] = {"ring", "nccl:ring", ""},
        [OPTION_PARAM] = {"{radix: 2}", "{radix: 3}", "algo: ./radix.c"},
        [OPTION_ENGINE] = {"auto", "exact", ""},
        [OPTION_TOLERANCE] = {"1", "5", ""},
        [OPTION_CHANNELS] = {"auto", "1", ""},
        [OPTION_CHUNK] = {"4K", "8K", ""},
        [OPTION_SIZE] = {"1K", "2K", ""},
        [OPTION_NO_VERIFY] = {"false", "true", "algo: ./radix.c"},
    };
    write_file("a.conf", "SwitchName=a Nodes=n1,n2\n");
    write_file("b.conf", "SwitchName=b Nodes=n1,n2\n");
    write_file("a.txt", "0 1\n2 0\n");
    write_file("b.txt", "0 2\n1 0\n");
    write_file("radix.c",
               "#include <tutti/plan.h>\n"
               "static void idle(tutti_plan *p, const tutti_job *j, const tutti_view *v)\n"
               "{ (void)p, (void)j, (void)v; }\n"
               "TUTTI_ALGORITHM(radix, .all_reduce = idle,\n"
               "    .parameters = {{.name = \"radix\", .initial = 2, .least = 2, .most = 8}});\n");
    char missed[512] = "";
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        const bool is_input = option_applies(id, COMMAND_SIM) && !options[id].single &&
                              id != OPTION_REPLAY && id != OPTION_RECORDED_TIMES;
        if (cases[id].first ? !keys_differ(cases[id].common, id, cases[id].first, cases[id].second)
                            : is_input)
            text_append(missed, sizeof missed, "--%s ", options[id].name);
    }
    if (!CHECK(!*missed))
        printf("not in the key: %s\n", missed);
}

static void the_key_ignores_spelling_and_unused_options(void)
{
    CHECK(!keys_differ("", OPTION_SIZE, "1K", "1025"));
    CHECK(!keys_differ("", OPTION_OVERSUBSCRIPTION, "2", "2:1"));
    CHECK(!keys_differ("", OPTION_DTYPE, "bf16", "bfloat16"));
    CHECK(!keys_differ("", OPTION_ROOT, "0", "1"));
    CHECK(!keys_differ("", OPTION_TOLERANCE, "5", "5.0%"));
    CHECK(!keys_differ("engine: exact", OPTION_TOLERANCE, "1", "5"));
    CHECK(!keys_differ("", OPTION_CORES, "1", "2"));
    CHECK(strcmp(key_of("", OPTION_GPUS, "16").text, key_of("", OPTION_NODES, "2").text) == 0);
    CHECK(!keys_differ("", OPTION_NO_VERIFY, "false", "true"));
    CHECK(strcmp(key_of("", OPTION_GPUS_PER_NODE, "8").text, key_of("", OPTION_NODES, "1").text) ==
          0);
}

static void a_crash_costs_one_row_and_is_tried_again(void)
{
    write_file("bad.c",
               "#include <stdlib.h>\n#include <tutti/plan.h>\n"
               "static void die(tutti_plan *plan, const tutti_job *job, const tutti_view *view)\n"
               "{ (void)plan, (void)view, (void)job; abort(); }\n"
               "TUTTI_ALGORITHM(bad, .all_reduce = die);\n");
    const char *command = "tutti sim --algo ring,./bad.c,tree --size 1K --cores 3 --db crash.db";
    check_adds(command, "added 3 rows to crash.db: 2 ok, 0 unsupported, 1 failed");
    check_adds(command, "added 1 row to crash.db, which had 2 already");
}

static void tasks_share_the_points_out(void)
{
    shell(SWEEP "--db whole.db");
    static const char *const launchers[] = {
        "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=$i SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0",
        "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=$i",
        ("A=SLURM_ARRAY_TASK; env ${A}_COUNT=2 ${A}_MIN=3 ${A}_MAX=8 ${A}_STEP=5 "
         "${A}_ID=$((3 + i / 2 * 5)) PMI_SIZE=2 PMI_RANK=$((i % 2))"),
    };
    for (size_t i = 0; i < sizeof launchers / sizeof launchers[0]; i++) {
        shell("rm -f part*; for i in 0 1 2 3; do %s " SWEEP "--db part.db; done", launchers[i]);
        CHECK_QUERY("part.3.db", ROWS, "3");
        shell("tutti merge part.?.db --db part.db");
        CHECK_QUERY("part.db",
                    "ATTACH 'whole.db' AS whole; SELECT count(*) FROM results JOIN whole.results "
                    "USING (fingerprint, command)",
                    "12");
    }
    /* A batch script is one task, whatever it has been allotted. */
    check_adds("SLURM_NTASKS=4 SLURM_PROCID=0 " SWEEP "--db part.db", "which had 12 already");
    check_rejected("SLURM_ARRAY_TASK_COUNT=3 SLURM_ARRAY_TASK_MAX=7 " SWEEP, "Slurm array", "gaps");
}

static void verify_tries_only_the_roots_that_a_cluster_has(void)
{
    const char *summary = shell("tutti verify --algo ring --collective broadcast --layout 2")->out;
    CHECK_CONTAINS(summary, "proved in ");
    CHECK(!strstr(summary, "unsupported"));
    CHECK_CONTAINS(
        shell("tutti verify --algo ring --collective broadcast --layout 2 --root 3")->err,
        "the root is rank 3");
}

static void a_terminal_shows_the_time_left(void)
{
    const transcript *transcript =
        shell("script -qec '" SWEEP "--db shown.db' /dev/null </dev/null");
    CHECK_CONTAINS(transcript->out, "tutti: 11 of 12 points, about ");
    CHECK_CONTAINS(transcript->out, " s left\r\033[K");
}

static void stored_points_do_not_inflate_the_time_left(void)
{
    /* Reading 900 points took an hour. Of the next 50, which took 100 s, some were stored too. */
    progress progress = progress_begin(1000, "points");
    progress.began_s -= 3600;
    progress.done = 900;
    progress_restart_clock(&progress);
    CHECK(isnan(progress_left_s(&progress)));
    progress.began_s -= 100;
    progress.done += 50;
    CHECK_BETWEEN(progress_left_s(&progress), 100, 200);

    /* A sweep that resumes has no estimate until it has simulated a point. */
    shell(SWEEP "--db resumed.db");
    const char *shown =
        shell("script -qec 'tutti sim --machine ideal --nodes 8,2,3 --algo ring,pat --size "
              "64M,1K,2K --cores 1 --db resumed.db' /dev/null </dev/null")
            ->out;
    CHECK_CONTAINS(shown, "12 of 18 points\r");
    CHECK_CONTAINS(shown, "13 of 18 points, about ");
}

static bool report_from_depth(const void *depth, void *result, status *status)
{
    const int deeper = *(const int *)depth - 1;
    if (deeper > 0)
        return run_in_child("a child", report_from_depth, &deeper, result, sizeof(int), status);
    progress_report("a stage whose name is longer than any that a mailbox has room for", 0.25);
    progress_report("counting", 0.75);
    progress_advise("count less");
    return true;
}

static void a_report_comes_from_a_workers_own_children(void)
{
    int unused = 0;
    status status;
    subprocess worker = {"a worker", &unused, sizeof unused, .mailbox = progress_mailbox_create()};
    CHECK_OK(subprocess_begin(&worker, report_from_depth, &(int){3}, &status) &&
                 subprocess_end(&worker, &status),
             &status);
    progress_report("nobody listens to this process", 0.5);
    const progress_state state = progress_mailbox_read(worker.mailbox);
    CHECK(strcmp(state.stage, "counting") == 0);
    CHECK_EQUAL(state.fraction, 0.75);
    CHECK_CONTAINS(state.advice, "count less");
    progress_mailbox_destroy(worker.mailbox);
}

/* The plugin's first call waits until the terminal has shown its point's progress. */
static void a_long_point_shows_its_stage(void)
{
    write_file(
        "waits.c",
        "#include <stdlib.h>\n#include <tutti/plan.h>\n"
        "static void idle(tutti_plan *plan, const tutti_job *job, const tutti_view *view)\n"
        "{ (void)plan, (void)view, (void)job;\n"
        "  if (system(\"for i in $(seq 80); do grep -q into shown && exit; sleep 0.1; done\"))\n"
        "      abort(); }\n"
        "TUTTI_ALGORITHM(waits, .all_reduce = idle);\n");
    static const char *const commands[] = {"sim", "explain", "tune"};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        in_case("%s", commands[i]);
        const transcript *transcript =
            shell("script -qfc 'tutti %s --algo ./waits.c --gpus-per-node 2 --size 1K' shown "
                  "</dev/null",
                  commands[i]);
        CHECK_CONTAINS(transcript->out, " s into a point: proving the plans\r\033[K");
    }
}

int main(void)
{
    return run_shell_suite("sweep", (CU_TestInfo[]){
                                        TEST(the_output_is_the_same_however_it_is_reached),
                                        TEST(more_points_than_can_wait_keep_their_order),
                                        TEST(a_changed_point_is_redone),
                                        TEST(every_option_is_in_the_key),
                                        TEST(the_key_ignores_spelling_and_unused_options),
                                        TEST(a_crash_costs_one_row_and_is_tried_again),
                                        TEST(tasks_share_the_points_out),
                                        TEST(verify_tries_only_the_roots_that_a_cluster_has),
                                        TEST(a_terminal_shows_the_time_left),
                                        TEST(stored_points_do_not_inflate_the_time_left),
                                        TEST(a_report_comes_from_a_workers_own_children),
                                        TEST(a_long_point_shows_its_stage),
                                        CU_TEST_INFO_NULL,
                                    });
}
