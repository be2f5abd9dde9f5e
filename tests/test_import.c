/* Logs of nccl-tests, as people have them. */
#include "check.h"
#include "shell.h"

#include <string.h>

#define NAME(program) "# Collective test starting: " program "_perf\n"
#define DEVICES                                                                              \
    "# nThread 1 nGpus 1 minBytes 8 maxBytes 64 step: 2(factor) warmup iters: 5 iters: 20\n" \
    "#  Rank  0 Group  0 Pid 11 on gpu1 device  0 [0000:c3:00] Some GPU\n"                   \
    "#  Rank  1 Group  0 Pid 12 on gpu1 device  1 [0000:c4:00] Some GPU\n"                   \
    "#  Rank  2 Group  0 Pid 13 on gpu1 device  2 [0000:c5:00] Some GPU\n"                   \
    "#  Rank  3 Group  0 Pid 14 on gpu2 device  0 [0000:c3:00] Some GPU\n"
#define HEADING                                                                       \
    "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n" \
    "#  (B) (elements) (us) (GB/s) (GB/s) (us) (GB/s) (GB/s)\n"
#define FIRST "  1000000  250000  float  sum  -1  100.00  10.00  15.00  0  125.00  8.00  12.00  0\n"
#define SECOND \
    "  2000000  500000  float  sum  -1  160.00  12.50  18.75  0  200.00  10.00  15.00  0\n"
#define CLEAN NAME("all_reduce") DEVICES HEADING FIRST SECOND

#define TIMES "SELECT group_concat(time_us) FROM results"
#define ALL_TIMES "100.0,125.0,160.0,200.0"

/* Into an empty store. */
static const transcript *import(const char *log, const char *flags)
{
    write_file("log", log);
    return shell("rm -f tutti.db; tutti import log %s", flags);
}

static void check_clean_rows(void)
{
    CHECK_QUERY("tutti.db", TIMES, ALL_TIMES);
    CHECK_QUERY(
        "tutti.db",
        "SELECT printf('%s %s %d %d %d %s %s %s %s %d %d %d %g %g %s %s', backend, "
        "collective, ranks, nodes, gpus_per_node, hosts, hardware, dtype, op, bytes, count, "
        "iters, algbw_gbs, busbw_gbs, wrong, status) FROM results WHERE in_place",
        "nccl all_reduce 4 2 3 gpu[1-2] Some GPU float32 sum 1000000 250000 20 8 12 0 ok");
}

static void a_log_reads_the_same_however_it_was_kept(void)
{
    static const char *const filters[] = {
        "cat",
        "sed 's/^/ 0: /'",
        "sed 's/^/[1,0]<stdout>:/'",
        "sed 's/^/2026-01-02T03:04:05Z /'",
        "sed 's/$/\\r/; 1s/^/\\xef\\xbb\\xbf/'",
        "tr '\\n' '\\r'",
        "sed 's/.*/\\x1b[1;32m&\\x1b[0m/'",
        "sed 'a gpu2:14:15 [0] NCCL INFO 4 coll channels # 12 13 float'",
        "sed 's/  -1/&gpu1.lab:11:19 [0] NCCL INFO Launch\\n/'",
        "sed 's/ -1/&gpu1:1:9 [0] NCCL INFO\\ngpu2:4:5 [0] NCCL INFO\\n/' | sed 's/^/0: /'",
        "sed 's/ /\\xc2\\xa0/g'",
        "sed '1c + mpirun -np 4 /opt/all_reduce_perf -b 8 -e 64'",
    };
    write_file("clean", CLEAN);
    for (size_t i = 0; i < sizeof filters / sizeof filters[0]; i++) {
        CHECK_CONTAINS(shell("rm -f tutti.db; <clean %s >log; tutti import log", filters[i])->err,
                       "added 4 rows");
        check_clean_rows();
    }
}

static void json_reads_as_text_does(void)
{
    import(
        "{\"args\": [\"/x_perf/all_reduce_perf\"], \"config\": {\"iterations\": 20, \"devices\": ["
        "{\"hostname\": \"gpu1\"}, {\"hostname\": \"gpu1\"}, {\"hostname\": \"gpu1\"},"
        "{\"hostname\": \"gpu2\", \"device_info\": \"Some GPU\"}]}, \"results\": ["
        "{\"size\": 1000000, \"count\": 250000, \"type\": \"float\", \"redop\": \"sum\","
        " \"root\": \"    -1\", \"out_of_place\": {\"time\": 100.0, \"nwrong\": 0.0},"
        " \"in_place\": {\"time\": 125.0, \"nwrong\": 0.0}},"
        "{\"size\": 2000000, \"count\": 500000, \"type\": \"float\", \"redop\": \"sum\","
        " \"out_of_place\": {\"time\": 160.0, \"nwrong\": 3.0},"
        " \"in_place\": {\"time\": 200.0, \"nwrong\": null}}]}",
        "");
    check_clean_rows();
    CHECK_QUERY("tutti.db", "SELECT group_concat(status || ifnull(wrong, '?')) FROM results",
                "ok0,ok0,failed3,ok?");
    shell("head -c 100 log >cut.json");
    check_rejected("tutti import cut.json", "cut.json: line 1", "cut short");
}

static void wrong_elements_fail_a_row(void)
{
    import(NAME("all_reduce") DEVICES HEADING "8 2 float sum -1 9.5 0.00 0.00 2 9.6 0.00 0.00 N/A\n"
           /* Three times 1e-5 is allowed. */
           NAME("all_reduce") DEVICES
           "# size count type redop time algbw busbw error time algbw busbw error\n"
           "8 2 float sum 9.7 0.00 0.00 2e-05 9.8 0.00 0.00 4e-05\n",
           "");
    CHECK_QUERY("tutti.db", "SELECT group_concat(status || ifnull(wrong, '?')) FROM results",
                "failed2,ok?,ok?,failed?");
}

static void a_run_that_names_no_collective_needs_the_right_one(void)
{
    write_file("log",
               CLEAN DEVICES HEADING "4000 250 float none 1 2.00 2.00 1.50 0 2.00 2.00 1.50 0\n");
    check_rejected("tutti import log >remarks", "log:12", "give --collective");
    check_rejected("tutti import log --collective all_gather >remarks", "log:12", "it has a root");
    check_rejected("tutti import log --collective reduce >remarks", "log:12", "no operator");
    check_rejected("tutti import log --collective broadcast >remarks", "log:12", "would be 2.00");
    check_rejected("tutti import log --collective scater", "--collective", "mean 'scatter'");
    shell("tutti import log --collective Scatter --db two.db");
    CHECK_QUERY("two.db",
                "SELECT group_concat(DISTINCT collective || ifnull(root, '')) FROM results",
                "all_reduce,scatter1");
}

static void an_echoed_command_names_a_run_if_it_can(void)
{
    CHECK_CONTAINS(
        import("all_reduce_perf -b 8\n" DEVICES HEADING FIRST, "--collective reduce")->out,
        ": all_reduce, ranks 4");
    CHECK_CONTAINS(
        import("broadcast_perf -b 8\n" DEVICES HEADING FIRST, "--collective all_reduce")->out,
        ": all_reduce, ranks 4");
    CHECK_CONTAINS(
        import("reduce_perf -b 8\nall_reduce_perf -b 8\n" DEVICES HEADING FIRST, "")->err,
        "give --collective");
}

static void what_is_skipped_is_said(void)
{
    const transcript *transcript = import(
        NAME("hypercube") DEVICES HEADING FIRST NAME("reduce") DEVICES HEADING NAME("reduce")
            DEVICES "# Rank 9 Pid 1 on gpu3 device 0 [0x10] Some GPU\n" HEADING FIRST NAME("reduce")
                DEVICES
        "# Rank 4 Group 1 Pid 1 on gpu3 device 0 [0x10] Some GPU\n" HEADING FIRST NAME("all_reduce")
            DEVICES HEADING
        "0 0 float sum -1 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n"
        "8 2 float sum -1gpu2:14:15 [0] NCCL INFO A\n 9.5 0.01 0.02 0 9.6 0.01 0.02 0\n" FIRST
        "  2000000  500000  float  sum  -1  160.00  12.50  18.75  0  20",
        "");
    CHECK_CONTAINS(transcript->out, "log:3: skipped hypercube: Tutti has no collective");
    CHECK_CONTAINS(transcript->out, "skipped reduce: it has no results");
    CHECK_CONTAINS(transcript->out, "skipped reduce: its list of devices has gaps");
    CHECK_CONTAINS(transcript->out, "skipped reduce: it is split into groups");
    CHECK_CONTAINS(transcript->out, "skipped 2 with no bytes");
    CHECK_CONTAINS(transcript->out, "cut short on line 47 and 1 more");
    CHECK_QUERY("tutti.db", TIMES, "100.0,125.0,160.0");

    import(NAME("all_reduce") DEVICES HEADING "8 2 float sum -1 9.5 0.00 0.00 0 9.6 0.00 0.00 12",
           "");
    CHECK_QUERY("tutti.db", TIMES, "9.5");

    write_file("log", "Job 7 was cancelled.\n");
    check_rejected("tutti import log", "log", "no output of nccl-tests");
}

static void importing_again_adds_only_what_is_new(void)
{
    import(NAME("all_reduce") DEVICES HEADING FIRST, "");
    write_file("grown", CLEAN);
    CHECK_CONTAINS(shell("tutti import grown")->err,
                   "added 2 rows to tutti.db, which had 2 already");
    CHECK_CONTAINS(shell("tutti import log grown")->err, "added 0 rows");
    CHECK_QUERY("tutti.db", TIMES, ALL_TIMES);
    CHECK_CONTAINS(shell("sed 's/Pid 11/Pid 21/' grown >again; tutti import again")->err,
                   "added 4 rows");
    CHECK_CONTAINS(shell("sed s/sum/max/ grown >again; tutti import again")->err, "added 4 rows");
    CHECK_CONTAINS(shell("tutti import grown --name \"'); --\"")->err, "added 4 rows");
    CHECK_CONTAINS(shell("tutti import grown --db other.db; tutti merge other.db")->err,
                   "added 0 rows to tutti.db");
}

int main(void)
{
    return run_shell_suite("import", (CU_TestInfo[]){
                                         TEST(a_log_reads_the_same_however_it_was_kept),
                                         TEST(json_reads_as_text_does),
                                         TEST(wrong_elements_fail_a_row),
                                         TEST(a_run_that_names_no_collective_needs_the_right_one),
                                         TEST(an_echoed_command_names_a_run_if_it_can),
                                         TEST(what_is_skipped_is_said),
                                         TEST(importing_again_adds_only_what_is_new),
                                         CU_TEST_INFO_NULL,
                                     });
}
