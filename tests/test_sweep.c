/* Simulated sweeps: on several cores, resumed, and shared among tasks. */
#include "check.h"
#include "shell.h"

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

static void a_terminal_shows_the_time_left(void)
{
    const transcript *transcript =
        shell("script -qec '" SWEEP "--db shown.db' /dev/null </dev/null");
    CHECK_CONTAINS(transcript->out, "tutti: 11 of 12 points, about ");
    CHECK_CONTAINS(transcript->out, " s left\r\033[K");
}

int main(void)
{
    return run_shell_suite("sweep", (CU_TestInfo[]){
                                        TEST(the_output_is_the_same_however_it_is_reached),
                                        TEST(more_points_than_can_wait_keep_their_order),
                                        TEST(a_changed_point_is_redone),
                                        TEST(a_crash_costs_one_row_and_is_tried_again),
                                        TEST(tasks_share_the_points_out),
                                        TEST(a_terminal_shows_the_time_left),
                                        CU_TEST_INFO_NULL,
                                    });
}
