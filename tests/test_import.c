/* Tests of tutti import, on logs of nccl-tests in the forms that people have. */
#include "check.h"
#include "shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME(program) "# Collective test starting: " program "_perf\n"
#define DEVICES                                                                              \
    "# nThread 1 nGpus 1 minBytes 8 maxBytes 64 step: 2(factor) warmup iters: 5 iters: 20\n" \
    "#  Rank  0 Group  0 Pid 11 on gpu1 device  0 [0000:c3:00] Some GPU\n"                   \
    "#  Rank  1 Group  0 Pid 12 on gpu1 device  1 [0000:c4:00] Some GPU\n"                   \
    "#  Rank  2 Group  0 Pid 13 on gpu1 device  2 [0000:c5:00] Some GPU\n"                   \
    "#  Rank  3 Group  0 Pid 14 on gpu2 device  0 [0000:c3:00] Some GPU\n"
#define EVEN_DEVICES                                                                         \
    "# nThread 1 nGpus 1 minBytes 8 maxBytes 64 step: 2(factor) warmup iters: 5 iters: 20\n" \
    "#  Rank  0 Group  0 Pid 11 on gpu1 device  0 [0000:c3:00] Some GPU\n"                   \
    "#  Rank  1 Group  0 Pid 12 on gpu1 device  1 [0000:c4:00] Some GPU\n"                   \
    "#  Rank  2 Group  0 Pid 13 on gpu2 device  0 [0000:c3:00] Some GPU\n"                   \
    "#  Rank  3 Group  0 Pid 14 on gpu2 device  1 [0000:c4:00] Some GPU\n"
#define HEADING                                                                       \
    "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n" \
    "#  (B) (elements) (us) (GB/s) (GB/s) (us) (GB/s) (GB/s)\n"
#define FIRST "  1000000  250000  float  sum  -1  100.00  10.00  15.00  0  125.00  8.00  12.00  0\n"
#define SECOND \
    "  2000000  500000  float  sum  -1  160.00  12.50  18.75  0  200.00  10.00  15.00  0\n"
#define CLEAN NAME("all_reduce") DEVICES HEADING FIRST SECOND

#define FOOTER "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 15.2\n"

#define SHAPES "SELECT group_concat(DISTINCT nodes || 'x' || gpus_per_node) FROM results"
#define TIMES "SELECT group_concat(time_us) FROM results"
#define ALL_TIMES "100.0,125.0,160.0,200.0"

/* Imports a log into an empty store. */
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
        "sed '1d; $a # Collective test concluded: all_reduce_perf'",
        "sed -E 's/^/[1,0]<stdout>:/; s/(-1|  0)  1/\\1[1,0]<stdout>:  1/g'",
        "sed -E 's/^/@/; s/\\.00/.@00/; s/@/Tue Jan  6 03:04:05 2026[7,0]<stdout>:/g'",
        "sed -E 's/^/@/; s/-1/&@/; s/@/[Tue Jan  6 03:04:05 2026][prun-a-1@1,0]<stdout>: /g'",
        "sed 's/^/[1,0]<stdout>:/; s/Pid 1/&[1,3]<stderr>:7 8\\n[1,0]<stdout>:/'",
        "sed 's/  -1/&gpu2:14:15 [0] NCCL INFO A\\n/; s/00  0/&libfabric:7:<warn> B\\n/'",
        "sed 's/^/[default0]:/'",
        "sed 's/^/[pod\\/launcher-x\\/mpi] 2026-01-02T03:04:05.1Z /'",
        "sed 's/^/gpu1: /'",
        "cat -n",
        "grep -n ''",
        "sed 's/^/> > /'",
        "sed -E 's/^(.{56}[^ ]*) +([0-9#b])/\\1\\n\\2/' | sed 's/^/> /'",
        "sed 's/^# *//; s/_/\\\\_/g; s/  */ /g; s/ -1/ \\xe2\\x88\\x921/; G'",
        "sed -E '/float|algbw/s/^| +|$/ | /g; 1s/^/```/; $s/$/```/'",
        "sed '/size/d; /(B)/d'",
        "sed '/algbw/s/$/ timestamp/; /float/s/$/  2026-01-02 03:04:05/'",
        "sed '/algbw/s/$/ algo proto nchannels/; /float/s/$/ RING SIMPLE 16/'",
        "sed 's/#wrong/& i_min i_max i_p99 i_cv%/g; s/[05]  0/& 1.0 2.0 2.0 3.5/g'",
    };
    write_file("clean", CLEAN);
    for (size_t i = 0; i < sizeof filters / sizeof filters[0]; i++) {
        in_case("%s", filters[i]);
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
    CHECK_CONTAINS(
        shell("cp log other; tutti import log other 2>&1 | grep -c 'give --collective'")->out, "2");
    check_rejected("tutti import log --collective all_gather >remarks", "log:12", "it has a root");
    check_rejected("tutti import log --collective reduce >remarks", "log:12", "no operator");
    check_rejected("tutti import log --collective broadcast >remarks", "log:12", "would be 2.00");
    check_rejected("tutti import log --collective alltoall >remarks", "log:12", "it has a root");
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
        NAME("hypercube") DEVICES HEADING FIRST NAME("reduce") DEVICES HEADING NAME("all_reduce")
            DEVICES "# Rank 9 Pid 1 on gpu3 device 0 [0x10] Some GPU\n" HEADING FIRST NAME("reduce")
                DEVICES
        "# Rank 4 Group 1 Pid 1 on gpu3 device 0 [0x10] Some GPU\n" HEADING FIRST NAME("all_reduce")
            DEVICES HEADING
        "0 0 float sum -1 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n"
        "8 2 float sum 9.5gpu2:14:15 [0] NCCL INFO A\n 0.01 0.02 0 9.6 0.01 0.02 0\n" FIRST
        "  2000000  500000  float  sum  -1  160.00  12.50  18.75  0  20",
        "");
    CHECK_CONTAINS(transcript->out, "log:3: skipped hypercube: Tutti has no collective");
    CHECK_CONTAINS(transcript->out, "skipped reduce: it has no results");
    CHECK_CONTAINS(transcript->out, "skipped all_reduce: its list of devices has gaps");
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

static void rows_that_an_import_missed_are_added_alone(void)
{
    import(NAME("all_reduce") DEVICES HEADING SECOND, "");
    write_file("whole", CLEAN);
    CHECK_CONTAINS(shell("tutti import whole")->err, "added 2 rows");
    CHECK_CONTAINS(shell("tutti import whole log")->err, "added 0 rows");
    CHECK_QUERY("tutti.db", TIMES, "160.0,200.0,100.0,125.0");

    /* This is what Tutti 1.0.0 stores. */
    import(CLEAN, "");
    CHECK_QUERY("tutti.db", "SELECT fingerprint FROM results WHERE id = 4", "0b57a02ebd586ff0");
}

/* ---- The columns of other versions ---- */

static void check_rows(const char *log, const char *flags, const char *expected)
{
    in_case("%s", expected);
    import(log, flags);
    CHECK_QUERY(
        "tutti.db",
        "SELECT group_concat(printf('%s %s %d %g %s', collective, dtype, in_place, time_us, "
        "status), ', ') FROM results",
        expected);
}

static void every_version_of_the_table_is_read(void)
{
    check_rows(NAME("all_reduce") DEVICES
               "#   in-place\n# size count type redop root time algbw busbw #wrong\n"
               "1000000 1000000 fp8_e5m2 sum -1 100.00 10.00 15.00 0\n",
               "", "all_reduce float8_e5m2 1 100 ok");
    check_rows(NAME("alltoallv") DEVICES HEADING
               "1000000 0 f8e4m3 none -1 100.00 10.00 7.50 0 125.00 8.00 6.00 N/A\n",
               "", "alltoallv float8_e4m3 0 100 ok, alltoallv float8_e4m3 1 125 ok");
    check_rows(NAME("sendrecv") EVEN_DEVICES HEADING
               "1000000000000 125000000000 double sum -1 1.0e+08 10.00 10.00 0\n",
               "", "sendrecv float64 0 1e+08 ok");
    /* Until 2020, an all-gather's algbw was its busbw. The asterisk is rccl-tests'. */
    check_rows(EVEN_DEVICES "# size count type time algbw busbw error time algbw busbw error\n"
                            "1000000 125000 half 100.0 7.50 7.50 1e-03* 125.0 6.00 6.00 0e+00",
               "--collective all_gather",
               "all_gather float16 0 100 failed, all_gather float16 1 125 ok");
    check_rows("# Rank 0 on a device 0 [0x06] P100\n# Rank 1 on a device 1 [0x07] P100\n"
               "#   out-of-place\n# bytes N type root time algbw busbw res\n"
               "1000000 250000 int 1 0.125 8.00 8.00 0e+00\n",
               "--collective broadcast", "broadcast int32 0 125 ok");
    /* Without the line above the heading, a lone half could be either. */
    CHECK_CONTAINS(import(NAME("all_reduce") DEVICES
                          "# size count type redop root time algbw busbw #wrong\n"
                          "1000000 250000 float sum -1 100.00 10.00 15.00 0\n",
                          "")
                       ->err,
                   "is whole, or the headings above them are missing");
}

/* ---- Contradictions ---- */

static void a_row_that_contradicts_itself_is_skipped(void)
{
    static const char *const damages[][2] = {
        {"s/160\\./16./; s/200\\./20./", "is 12.50, but its time gives 125.00"},
        {"s/18.75/18.85/; /2000000/s/15.00/15.10/", "is 18.85, and would be 18.75"},
        {"s/ 500000/ 250000/", "count of float at 2000000 bytes is 250000, and would be 500000"},
        {"/2000000/s/float/half/", "count of half"},
        {"/2000000/s/float/f4e2m1/", "its type, 'f4e2m1', is unknown"},
        {"/2000000/s/sum/none/", "it has no operator"},
        {"/2000000/s/sum/xor/", "its operator, 'xor', is unknown"},
        {"/2000000/s/-1/2/", "it has a root"},
    };
    write_file("clean", CLEAN);
    for (int i = 0; i < COUNT_OF(damages); i++) {
        const char *out =
            shell("rm -f tutti.db; sed '%s' clean >log; tutti import log", damages[i][0])->out;
        CHECK_CONTAINS(out, "skipped 2 that cannot be right, as at line 10");
        CHECK_CONTAINS(out, damages[i][1]);
        CHECK_QUERY("tutti.db", TIMES, "100.0,125.0");
    }
}

static void a_named_run_is_checked_too(void)
{
    static const char *const runs[][2] = {
        {NAME("all_gather") DEVICES HEADING FIRST, "it has an operator, sum"},
        {NAME("reduce") DEVICES HEADING FIRST, "it has no root"},
        {NAME("reduce_scatter") DEVICES HEADING FIRST, "is 12.00, and would be 6.00"},
        {NAME("broadcast") EVEN_DEVICES HEADING
         "8 2 float none 4 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n",
         "its root is rank 4"},
        {NAME("alltoall") DEVICES HEADING "64 2 float none -1 9.5 0.01 0.01 0 9.6 0.01 0.01 0\n",
         "its figures fit 8 ranks"},
        {NAME("broadcast") EVEN_DEVICES "...\n" HEADING
                                        "8 2 float none 0 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n",
         "seems to be cut short"},
        {NAME("broadcast") EVEN_DEVICES
         "gpu1:11:19 [0] NCCL INFO comm 0x1 rank 0 nranks 6 cudaDev 0\n" HEADING
         "8 2 float none 0 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n",
         "NCCL's messages give 6 ranks"},
    };
    for (int i = 0; i < COUNT_OF(runs); i++) {
        write_file("log", runs[i][0]);
        check_rejected("tutti import log >remarks", "nothing was left", runs[i][1]);
    }
    /* What is left out here is something else, as the bandwidths show. */
    import(NAME("all_reduce") DEVICES "...\n" HEADING FIRST SECOND, "");
    check_clean_rows();
    CHECK_CONTAINS(import(NAME("broadcast") EVEN_DEVICES
                          "Loading ../plugin.so...\n" HEADING
                          "8 2 float none 0 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n",
                          "")
                       ->err,
                   "added 2 rows");
}

/* As nccl-tests does: with two decimals if they fit. */
static void print_figure(FILE *log, double value, int width)
{
    int decimals = 2;
    while (decimals && snprintf(NULL, 0, "%.*f", decimals, value) > width)
        decimals--;
    fprintf(log, "  %*.*f", width, decimals, value);
}

/* Prints a run on nodes of 4, and lists `missing` fewer devices than it has. */
static void print_run(FILE *log, int ranks, int missing)
{
    static const struct {
        const char *name, *op_and_root;
        int passes; /* over (ranks - 1) / ranks of the size */
    } programs[] = {{"all_reduce", "avg -1", 2},
                    {"all_gather", "none -1", 1},
                    {"reduce_scatter", "max -1", 1},
                    {"alltoall", "none -1", 1},
                    {"gather", "none 0", 1}};
    const int program = draw(0, COUNT_OF(programs) - 1), passes = programs[program].passes;
    const int blocks = passes == 1 ? ranks : 1;
    fprintf(log, "# Collective test starting: %s_perf\n", programs[program].name);
    for (int rank = 0; rank < ranks - missing; rank++)
        fprintf(log, "# Rank %d Group 0 Pid %d on n%d device %d [0000:1%d:00] GPU\n", rank,
                draw(1, 99999), rank / 4, rank % 4, rank % 4);
    fputs(HEADING, log);
    for (int64_t count = draw(1, 7), line = 0; line < 6; line++, count *= 40) {
        const int64_t bytes = 2 * count * blocks;
        fprintf(log, "%lld %lld half %s", (long long)bytes, (long long)count,
                programs[program].op_and_root);
        for (int half = 0; half < 2; half++) {
            const double us = draw(2000, 90000) / 997.0 + (double)bytes / draw(90000, 9000000);
            print_figure(log, us, 7);
            print_figure(log, (double)bytes / us / 1e3, 6);
            print_figure(log, (double)bytes / us / 1e3 * passes * (ranks - 1) / ranks, 6);
            fputs("  0", log);
        }
        fputc('\n', log);
    }
}

static void rounding_refuses_no_healthy_run_and_hides_no_cut_list(void)
{
    for (int missing = 0; missing <= 1; missing++) {
        FILE *log = fopen("log", "w");
        if (!CHECK(log != NULL))
            return;
        for (int run = 0; run < 200; run++)
            print_run(log, 4 * draw(1, 12), missing);
        fclose(log);
        CHECK_CONTAINS(shell("rm -f tutti.db; tutti import log >remarks")->err,
                       missing ? "nothing was left" : "added 2400 rows");
    }
}

/* ---- Nodes ---- */

static void flags_serve_a_run_without_a_whole_list(void)
{
    import(NAME("all_reduce") HEADING FIRST SECOND NAME("all_reduce") HEADING SECOND CLEAN,
           "--nodes 4 --gpus-per-node 1");
    CHECK_QUERY("tutti.db", SHAPES, "4x1,2x3");
    CHECK_QUERY("tutti.db", "SELECT count(*) FROM results WHERE hosts IS NULL", "6");
    import(NAME("all_reduce") HEADING FIRST, "--gpus-per-node 2");
    CHECK_QUERY("tutti.db", SHAPES, "2x2");
    check_rejected("tutti import log >remarks", "no devices", "give --nodes and --gpus-per-node");
    check_rejected("tutti import log --nodes 2 --gpus-per-node 4", "log:2", "would be 14.00");
    check_rejected("tutti import log --nodes 1,2", "--nodes", "one value");

    write_file("clean", CLEAN);
    shell("sed '/Rank  [23]/d' clean >log; rm tutti.db; tutti import log --nodes 2");
    CHECK_QUERY("tutti.db", SHAPES, "2x2");
    check_rejected("tutti import log >remarks", "fit 4 ranks", "give --nodes");
    check_rejected("tutti import log --nodes 4", "--gpus-per-node 1", "2 GPUs on one node");
    shell("sed '/Rank  1/d' clean >log");
    check_rejected("tutti import log --nodes 1 --gpus-per-node 4", "--nodes 1", "lists 2 nodes");
}

/* A broadcast's figures do not depend on its ranks. */
static void an_echoed_launcher_shows_a_cut_list(void)
{
    static const struct {
        const char *command;
        bool is_whole;
    } cases[] = {
        {"mpirun -np 8 ./broadcast_perf", false},
        {"+ /usr/bin/srun -N2 \\\n --ntasks=8 \\\n broadcast_perf -b 8", false},
        {"srun -n8 nice -n 4 broadcast_perf -b 8", false},
        {"mpirun -n 4 broadcast_perf -b 8 -n 20", true},
        {"srun --ntasks-per-node=3 broadcast_perf -b 8 -n 20", true},
        {"mpirun -np $N broadcast_perf -b 8", true},
        {"mpirun -np 3 broadcast_perf -b 8 : -np 1 broadcast_perf -b 8", true},
        {"mpirun -np 8 hostname\nbroadcast_perf -b 8", true},
        {"mpirun -np 8 reduce_perf -b 8", true},
    };
    write_file("run", NAME("broadcast") EVEN_DEVICES HEADING
               "8 2 float none 0 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case("%s", cases[i].command);
        write_file("echo", cases[i].command);
        CHECK_CONTAINS(
            shell("rm -f tutti.db; { cat echo; echo; cat run; } >log; tutti import log")->err,
            cases[i].is_whole ? "added 2 rows" : "lists 4 ranks; its command starts 8");
    }
    shell("rm tutti.db; { echo mpirun -np 8 broadcast_perf -b 8; grep -v gpu2 run; } >log; tutti "
          "import log --nodes 2");
    CHECK_QUERY("tutti.db", SHAPES, "2x4");
}

static void a_cut_list_shows_even_where_the_figures_say_nothing(void)
{
    static const char *const cuts[] = {
        "/Rank  3/d",
        "/Rank  3/d; s/\\(Rank  2 Group\\).*/\\1/",
        "/Rank  2/,/elements/d",
        "/Rank  3/d; s/.*Rank  2.*/gpu1:12:19 [1] NCCL INFO comm 0x1 rank 1 nranks 4 cudaDev 1/",
    };
    static const char *const runs[] = {
        NAME("broadcast") EVEN_DEVICES HEADING "8 2 float none 0 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n",
        NAME("sendrecv") EVEN_DEVICES HEADING "8 2 float sum -1 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n"};
    for (int i = 0; i < COUNT_OF(cuts); i++) {
        write_file("run", runs[i % 2]);
        shell("rm -f tutti.db; sed '%s' run >log", cuts[i]);
        check_rejected("tutti import log >remarks", "cut short",
                       "give --nodes and --gpus-per-node");
        shell("tutti import log --nodes 2 --gpus-per-node 2");
        CHECK_QUERY("tutti.db", SHAPES, "2x2");
    }
    shell("rm tutti.db; { echo mpirun -np 3 sendrecv_perf; sed '/Rank  3/d' run; } >log; tutti "
          "import log");
    CHECK_QUERY("tutti.db", "SELECT min(ranks) FROM results", "3");
}

static void uneven_nodes_that_no_cut_explains_are_believed(void)
{
    static const char *const lists[][2] = {
        {"a0 b0 b1", "3"}, {"a0 a1 b0 c0 c1", "5"}, {"a0 a1 b0 c0", "4"}, {"a0 a0 a1", "3"}};
    write_file("start", NAME("broadcast") "# nThread 1 nGpus 1\n");
    write_file("end", HEADING "8 2 float none 0 9.5 0.00 0.00 0 9.6 0.00 0.00 0\n");
    for (int i = 0; i < COUNT_OF(lists); i++) {
        in_case("%s", lists[i][0]);
        shell("rm -f tutti.db; rank=0; for gpu in %s; do "
              "echo \"# Rank $rank Pid 1$rank on ${gpu%%?} device ${gpu#?}\"; rank=$((rank + 1)); "
              "done | cat start - end >log; tutti import log",
              lists[i][0]);
        CHECK_QUERY("tutti.db", "SELECT min(ranks) FROM results", lists[i][1]);
    }
    import("{\"args\": [\"broadcast_perf\"], \"config\": {\"devices\": [{\"hostname\": \"a\"}, "
           "{\"hostname\": \"a\"}, {\"hostname\": \"b\"}]}, \"results\": [{\"size\": 8, "
           "\"count\": 2, \"type\": \"float\", \"root\": \"0\", \"in_place\": {\"time\": 9.5}}]}",
           "");
    CHECK_QUERY("tutti.db", "SELECT min(ranks) FROM results", "3");
}

static void repeated_devices_are_on_other_nodes(void)
{
    static const char *const lists[][2] = {
        {"a:0:0000:1:00 a:1:0000:2:00 a:0:0000:1:00 a:1:0000:2:00", "2x2"},
        {"a:0:0x10 a:0:0x10 a:1:0x10 a:1:0x10", "2x2"},
        {"a:0:0000:1:00 a:1:0000:2:00 a:0:0000:3:00 a:1:0000:4:00", "2x2"},
        {"a:0:0000:1:00 a:0:0000:1:00 a:0:0000:1:00 a:0:0000:1:00", "4x1"},
        /* Each process sees only its own GPU. */
        {"a:0:0000:1:00 a:0:0000:2:00 a:0:0000:3:00 a:0:0000:4:00", "1x4"},
        {"a:0:0x00 a:0:0x00 b:0:0x00 b:0:0x00", "2x2"},
        {"a:0:0x00 a:1:0x00 a:2:0x00 a:3:0x00", "1x4"},
        {"a:0:0x00 a:0:0x00 a:0:0x00 a:0:0x00", NULL},
    };
    write_file("head", NAME("all_reduce") "# nThread 1 nGpus 1 warmup iters: 5 iters: 20\n");
    write_file("table", HEADING FIRST);
    for (int i = 0; i < COUNT_OF(lists); i++) {
        in_case("%s", lists[i][0]);
        const transcript *run = shell("rm -f tutti.db; r=0; for d in %s; do echo $d | sed -E "
                                      "\"s/(.):(.):(.*)/# Rank $r Pid 7 "
                                      "on \\1 device \\2 [\\3] GPU/\"; r=$((r+1)); done | cat head "
                                      "- table >log; tutti import log",
                                      lists[i][0]);
        if (lists[i][1])
            CHECK_QUERY("tutti.db", SHAPES, lists[i][1]);
        else
            CHECK_CONTAINS(run->err, "may be one node or several");
    }
}

static void runs_side_by_side_are_told_apart_by_their_labels(void)
{
    write_file("a", CLEAN);
    shell("rm -f tutti.db; sed 's/^/b: /; s/gpu/b/; s/sum/max/' a >b; sed -i 's/^/a: /' a; "
          "{ echo + pdsh NCCL_PROTO=LL all_reduce_perf -b 8; paste -d '\\n' a b; } >log; "
          "tutti import log");
    CHECK_QUERY("tutti.db",
                "SELECT group_concat(DISTINCT hosts || op || proto) || count(*) FROM results",
                "gpu[1-2]sumll,b[1-2]maxll8");
}

/* ---- NCCL's variables ---- */

#define PINS                                                                                     \
    "SELECT group_concat(printf('%s %s %s', chosen_by, ifnull(algo, '-'), ifnull(proto, '-')), " \
    "', ') FROM results WHERE in_place"
#define REPORT(name, value) "gpu1:11:19 [0] NCCL INFO " name " set by environment to " value "\n"
#define RUN NAME("all_reduce") DEVICES HEADING FIRST FOOTER
#define NEXT_RUN NAME("all_reduce") DEVICES HEADING SECOND FOOTER

static void a_pin_is_found_however_it_is_shown(void)
{
    static const char *const shown[][2] = {
        {"+ NCCL_ALGO=Ring NCCL_PROTO=Simple all_reduce_perf -b 8", "nccl:ring ring simple"},
        {"mpirun -x NCCL_ALGO=NVLSTree \\\n -x NCCL_PROTO ./test", "nccl:nvls_tree nvls_tree -"},
        {"srun --export=ALL,NCCL_ALGO=tree,NCCL_PROTO=LL128,A=1", "nccl:tree tree ll128"},
        {"mpiexec -genv NCCL_PROTO LL", "nccl - ll"},
        {"export NCCL_ALGO=\"Tree,Ring\"; export NCCL_PROTO='^LL,LL128';ls",
         "nccl:tree,ring - simple"},
        {"+ 'NCCL_ALGO=ring;allreduce:tree;broadcast:ring'", "nccl:tree tree -"},
        {"NCCL_ALGO=allgather:pat", "nccl - -"},
        {"  NCCL_ALGO: CollnetDirect", "nccl:collnet_direct collnet_direct -"},
        {"APPTAINERENV_NCCL_ALGO=^NVLS,NVLSTree,Tree", "nccl:ring ring -"},
        {"NCCL_PROTO=LL,LL128,Simple NCCL_ALGO=^CollNetChain", "nccl - -"},
        {"mpirun -x NCCL_ALGO=$ALGO", "nccl:? - -"},
        {"export NCCL_ALGO=${NCCL_ALGO:-Tree}", "nccl:? - -"},
        {": ${NCCL_ALGO:=Tree}\nexport NCCL_ALGO", "nccl:? - -"},
        {"export NCCL_ALGO=Ring\nmpirun -x NCCL_ALGO=\"${NCCL_ALGO:-Tree}\"", "nccl:ring ring -"},
        {"#SBATCH --export=ALL,NCCL_PROTO=LL\nall_reduce_perf -b 8", "nccl - ll"},
        /* A # may be a comment, root's prompt, or the start of a banner. */
        {"# NCCL_ALGO=Tree", "nccl - -"},
        {"# mpirun -x NCCL_ALGO=Tree all_reduce_perf -b 8\nall_reduce_perf -b 8", "nccl - -"},
        {"mpirun \\\n# -x NCCL_ALGO=Tree \\\n -x NCCL_PROTO=LL all_reduce_perf -b 8", "nccl - ll"},
        {"# mpirun \\\n#  -x NCCL_ALGO=Tree \\\nall_reduce_perf -b 8", "nccl - -"},
        {"export NCCL_PROTO=LL # NCCL_ALGO=Tree", "nccl - ll"},
        {"2026-01-02 03:04:05 #export NCCL_ALGO=Tree", "nccl - -"},
        {"# export NCCL_ALGO=Tree\n# all_reduce_perf -b 8", "nccl:tree tree -"},
        {"# mpirun -x NCCL_ALGO=Tree \\\n all_reduce_perf -b 8", "nccl:tree tree -"},
        {"gpu1:~ # NCCL_ALGO=Tree all_reduce_perf -b 8", "nccl:tree tree -"},
        {"### Testing NCCL_ALGO=Tree ###", "nccl:tree tree -"},
        {"a NCCL_ALGO=Ring\nb NCCL_ALGO=Tree", "nccl:? - -"},
        {"# export NCCL_ALGO=Ring\n#NCCL_PROTO=LL\nMY_NCCL_ALGO=Tree", "nccl - -"},
        {"+ export NCCL_ALGO=Ring NCCL_PROTO=LL\n+ unset NCCL_ALGO\nNCCL_PROTO=", "nccl - -"},
        {"x NCCL_ALGO=Ring\n" REPORT("NCCL_ALGO", "Tree"), "nccl:tree tree -"},
    };
    write_file("run", RUN);
    for (int i = 0; i < COUNT_OF(shown); i++) {
        in_case("%s", shown[i][0]);
        write_file("echo", shown[i][0]);
        shell("rm -f tutti.db; { cat echo; echo; cat run; } >log; tutti import log");
        CHECK_QUERY("tutti.db", PINS, shown[i][1]);
    }
    import(
        "{\"args\": [\"all_reduce_perf\", \"-R\", \"1\"], \"env\": [\"A=1\", \"NCCL_ALGO=Tree\", "
        "\"NCCL_IB_DISABLE=0\", \"NCCL_P2P_DISABLE=1\"], \"config\": {\"ngpus\": 2, \"devices\": "
        "[{\"hostname\": \"a\"}]}, \"results\": [{\"size\": 8, \"count\": 2, \"type\": \"float\", "
        "\"redop\": \"sum\", \"in_place\": {\"time\": 9.5}}]}",
        "");
    CHECK_QUERY("tutti.db", "SELECT algo || ' ' || detail FROM results",
                "tree run with NCCL_ALGO=Tree NCCL_P2P_DISABLE=1 local_register=1");
}

static void a_pin_belongs_to_its_own_run(void)
{
    static const char *const logs[][2] = {
        {NAME("all_reduce") DEVICES REPORT("NCCL_PROTO", "LL") HEADING FIRST NEXT_RUN,
         "nccl - ll, nccl - -"},
        {RUN REPORT("NCCL_PROTO", "LL") NEXT_RUN, "nccl - -, nccl - ll"},
        {RUN REPORT("NCCL_PROTO", "LL"), "nccl - ll"},
        {"+ NCCL_PROTO=LL all_reduce_perf -b 8\n" RUN NEXT_RUN, "nccl - ll, nccl - -"},
        {"+ NCCL_PROTO=LL all_reduce_perf -b 8\n" NAME("all_reduce") DEVICES NEXT_RUN, "nccl - -"},
        /* An export lasts, unless NCCL's messages or the echo of commands show that it did not. */
        {"+ export NCCL_PROTO=LL\n" RUN NEXT_RUN, "nccl - ll, nccl - ll"},
        {"+ NCCL_PROTO=LL\n+ export NCCL_PROTO\n" RUN NEXT_RUN, "nccl - ll, nccl - ll"},
        {"+ export NCCL_PROTO=LL\n" RUN "+ unset NCCL_PROTO\n" NEXT_RUN, "nccl - ll, nccl - -"},
        {"+ export NCCL_PROTO=LL\n+ all_reduce_perf -b 8\n" RUN NEXT_RUN, "nccl - ll, nccl - -"},
        {"export NCCL_PROTO=LL\n" REPORT("NCCL_PROTO", "LL") RUN NEXT_RUN, "nccl - ll, nccl - -"},
        {"export NCCL_PROTO=LL\nenv -u NCCL_PROTO all_reduce_perf -b 8\n" RUN
         "all_reduce_perf -b 8\n" NEXT_RUN,
         "nccl - -, nccl - ll"},
        /* So does the output of env, whatever a launcher or a logger has put before it. */
        {" 3: NCCL_PROTO=LL\n" RUN NEXT_RUN, "nccl - ll, nccl - ll"},
        {"[default0]:NCCL_PROTO=LL \r\n" RUN NEXT_RUN, "nccl - ll, nccl - ll"},
        {"Tue Jan  6 03:04:05 UTC 2026 gpu1: NCCL_PROTO=LL\n" RUN NEXT_RUN, "nccl - ll, nccl - ll"},
        {"2026-01-02T03:04:05Z + NCCL_PROTO=LL\n" RUN NEXT_RUN, "nccl - ll, nccl - -"},
        /* Sends and receives have no algorithm or protocol to pin. */
        {REPORT("NCCL_PROTO", "LL") NAME("sendrecv") EVEN_DEVICES HEADING
         "8 2 float sum -1 9.5 0.00 0.00 0 9.6 0.00 0.00 N/A\n",
         "nccl - -"},
    };
    for (int i = 0; i < COUNT_OF(logs); i++) {
        in_case("log %d", i);
        import(logs[i][0], "");
        CHECK_QUERY("tutti.db", PINS, logs[i][1]);
    }
}

int main(void)
{
    return run_shell_suite("import",
                           (CU_TestInfo[]){
                               TEST(a_log_reads_the_same_however_it_was_kept),
                               TEST(json_reads_as_text_does),
                               TEST(wrong_elements_fail_a_row),
                               TEST(a_run_that_names_no_collective_needs_the_right_one),
                               TEST(an_echoed_command_names_a_run_if_it_can),
                               TEST(what_is_skipped_is_said),
                               TEST(importing_again_adds_only_what_is_new),
                               TEST(rows_that_an_import_missed_are_added_alone),
                               TEST(every_version_of_the_table_is_read),
                               TEST(a_row_that_contradicts_itself_is_skipped),
                               TEST(a_named_run_is_checked_too),
                               TEST(rounding_refuses_no_healthy_run_and_hides_no_cut_list),
                               TEST(flags_serve_a_run_without_a_whole_list),
                               TEST(an_echoed_launcher_shows_a_cut_list),
                               TEST(a_cut_list_shows_even_where_the_figures_say_nothing),
                               TEST(uneven_nodes_that_no_cut_explains_are_believed),
                               TEST(repeated_devices_are_on_other_nodes),
                               TEST(runs_side_by_side_are_told_apart_by_their_labels),
                               TEST(a_pin_is_found_however_it_is_shown),
                               TEST(a_pin_belongs_to_its_own_run),
                               CU_TEST_INFO_NULL,
                           });
}
