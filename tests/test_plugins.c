/* Algorithms from users' files. */
#include "check.h"
#include "results/row.h"
#include "shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void parameters_sweep_and_are_stored(void)
{
    shell("mkdir study && tutti new study/kary");
    write_file("study/radix.yaml",
               "machine: ideal\nnodes: 5\nsize: 50000\nchannels: 1\nchunk: 64K\n"
               "algo: [kary.c, ring]\nparam:\n  radix: [1, 4]\n");
    const json_t *rows = rows_of("tutti sim study/radix.yaml --db kary.db");
    CHECK_EQUAL(json_array_size(rows), 3);
    /* A chain of four hops each way, and then a star, whose centre takes four and sends four. */
    CHECK_NEAR(row_number(json_array_get(rows, 0), "time_us"), 8 * (1 + 1.0), 1e-9);
    CHECK_NEAR(row_number(json_array_get(rows, 1), "time_us"), 2 * (4 + 1.0), 1e-9);
    CHECK_CONTAINS(query("kary.db", "SELECT group_concat(algo || ':' || ifnull(params, ''), ' ') "
                                    "FROM (SELECT * FROM results ORDER BY algo, params)"),
                   "kary:radix=1 kary:radix=4 ring:");
    rows = rows_of(query("kary.db", "SELECT command FROM results WHERE params = 'radix=4'"));
    CHECK_NEAR(row_number(json_array_get(rows, 0), "time_us"), 10.0, 1e-9);
    CHECK_EQUAL(json_array_size(rows_of("tutti sim study/radix.yaml --param radix=1..4")), 4);

    check_rejected("tutti sim --algo study/kary.c --param radx=2", "--param",
                   "did you mean 'radix'?");
    check_rejected("tutti sim --algo study/kary.c --param radix=65", "radix=65", "from 1 to 64");
}

static void a_plugin_may_have_a_built_in_name(void)
{
    shell("tutti new radix && sed 's/(radix,/(swing,/' radix.c >swing.c");
    const json_t *rows = rows_of("tutti sim --algo ./swing.c,swing --nodes 2 --size 1K --db s.db");
    CHECK_EQUAL(json_array_size(rows), 2);
    CHECK_QUERY("s.db", "SELECT algo FROM results WHERE params = 'radix=2'", "swing_plugin");
    CHECK_QUERY("s.db", "SELECT count(*) FROM results WHERE algo = 'swing'", "1");
}

static void new_keeps_what_is_there(void)
{
    write_file("mine.c", "precious");
    CHECK_CONTAINS(shell("tutti new mine")->err, "exists");
    CHECK_CONTAINS(shell("cat mine.c")->out, "precious");
    CHECK_CONTAINS(shell("tutti new my-algo")->err, "letters, digits and underscores");
    CHECK_CONTAINS(shell("tutti new ring")->err, "taken");
}

static void bad_plugins_are_explained(void)
{
    shell("tutti new good");
    const char *const cases[][2] = {
        {"sed 's/tutti_lane/tutti_lain/' good.c", "tutti_lain"},
        {"sed 's/^TUTTI_ALGORITHM/#undef TUTTI_ABI\\n#define TUTTI_ABI 99\\n&/' good.c",
         "ABI version 99"},
        {"sed 's/, .all_reduce = all_reduce//' good.c", "no collective"},
        {"sed 's/initial = 2/initial = 0/' good.c", "outside its own range"},
        {"sed 's/TUTTI_TO(parent)/TUTTI_TO(job->rank)/' good.c", "does not compile"},
        {"echo 'int x;'", "TUTTI_ALGORITHM"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell("%s >bad.c", cases[i][0]);
        check_rejected("tutti sim --algo bad.c", "bad.c", cases[i][1]);
    }
    write_file("bad.so", "This is no shared object.");
    check_rejected("tutti verify --algo bad.so", "bad.so", "cannot load");
    check_rejected("tutti run --algo absent.c", "absent.c", "No such file");
    check_rejected("CC=absent-compiler tutti sim --algo good.c", "good.c", "no C compiler");

    shell("sed 's/tutti_peer((job->rank - 1) . radix)/tutti_peer(99)/' good.c >invalid.c");
    const char *const commands[] = {"verify", "sim", "run --backend host"};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        const transcript *transcript =
            shell("tutti %s --algo invalid.c --layout 2 --size 1K", commands[i]);
        CHECK_EQUAL(transcript->exit_status, 1);
        CHECK_CONTAINS(transcript->out, "rank 1, lane 0, step 0: there is no rank 99");
    }
}

static void a_plugin_can_neither_hang_nor_garble_a_run(void)
{
    shell("tutti new base && sed 's/const int radix =/for (volatile int i = 0; i < 1;) {} &/' "
          "base.c >endless.c");
    const transcript *transcript =
        shell("tutti run --backend host --algo endless.c --layout 2 --size 1K --timeout 2s");
    CHECK_EQUAL(transcript->exit_status, 1);
    CHECK_CONTAINS(transcript->err, "timed out after 2 s while base wrote the plan of rank 0");

    shell("{ echo '#include <stdio.h>'; sed 's/const int radix =/puts(\"hello\"); &/' base.c; } "
          ">chatty.c");
    transcript = shell("tutti sim --algo chatty.c --size 1K --format json");
    CHECK(strstr(transcript->err, "hello") && !strstr(transcript->out, "hello"));

    check_rejected("tutti sim --algo base.c,chatty.c", "chatty.c", "both called base");
    check_rejected("tutti sim --algo base", "--algo", "./base.c");
}

static void an_interrupted_compile_leaves_no_folder(void)
{
    write_file("stopping-cc", "#!/bin/sh\nkill -TERM $PPID $$\nexec sleep 60\n");
    CHECK_CONTAINS(shell("chmod +x stopping-cc; mkdir temporary; tutti new stopped; "
                         "TMPDIR=temporary CC=./stopping-cc tutti verify --algo stopped.c; "
                         "echo \"status $?, left: $(ls temporary).\"")
                       ->out,
                   "status 143, left: .");
}

static void what_was_not_proved_is_listed(void)
{
    const transcript *transcript =
        shell("tutti verify --algo nvls,tree --layout 2+2 --collective all_reduce");
    CHECK_EQUAL(transcript->exit_status, 0);
    CHECK_CONTAINS(transcript->out, "NOT PROVED, unsupported in 4 (nvls: it serves one node only");
}

static void an_installed_tutti_takes_source_and_shared_objects(void)
{
    const transcript *transcript = shell(
        "cmake --install \"$BUILD\" --prefix prefix && "
        "sed 's/(hierarchical,/(tiers,/' \"$SOURCE/algos/hierarchical.c\" >\"it's tiers.c\" && "
        "cc -shared -fPIC -Iprefix/include -Iprefix/include/tutti \"it's tiers.c\" -o tiers.so && "
        "for file in \"it's tiers.c\" tiers.so; do prefix/bin/tutti verify --algo \"$file\" "
        "--layout 2+2/2 --collective all_reduce || exit; done");
    CHECK_EQUAL(transcript->exit_status, 0);
    CHECK_CONTAINS(transcript->out, "tiers            all_reduce     proved in 4 cases\ntiers ");
}

static void a_schedule_is_proved_simulated_and_run(void)
{
    shell("cp \"$SOURCE/tests/data/two_gpus.xml\" .");
    CHECK_CONTAINS(shell("tutti verify --algo two_gpus.xml")->out,
                   "all_reduce     proved in 2 cases");

    const json_t *rows = rows_of("tutti sim --machine ideal --algo two_gpus.xml --size 100000");
    CHECK_NEAR(row_number(json_array_get(rows, 0), "time_us"), 2 * (1 + 1.0), 1e-9);

    rows = rows_of(
        "tutti run --backend host --algo two_gpus.xml --size 48,80,100,4M,8M --chunk 4K --op avg");
    const char *const outcomes[] = {"64 bytes and more", "", "a multiple of 16 bytes", "",
                                    "up to 4194304"};
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        CHECK_CONTAINS(row_text(json_array_get(rows, i), *outcomes[i] ? "detail" : "status"),
                       *outcomes[i] ? outcomes[i] : "ok");
    CHECK_CONTAINS(shell("tutti sim --algo two_gpus.xml --in-place false")->err, "only in place");
    CHECK_CONTAINS(shell("tutti sim --algo two_gpus.xml --nodes 2")->err, "for 2 ranks");

    shell("sed 's/depid=\"1\" deps=\"1\"/depid=\"-1\" deps=\"-1\"/' two_gpus.xml >racy.xml");
    CHECK_CONTAINS(shell("tutti verify --algo racy.xml")->out,
                   "race: rank 0, lane 1, line 11 writes");
}

static void bad_schedules_name_the_line(void)
{
    const char *const cases[][3] = {
        {"6s/srcoff=\"2\"/srcoff=\"3\"/", "bad.xml:6", "out of bounds"},
        {"7s/deps=\"1\"/deps=\"7\"/", "bad.xml:7", "not there"},
        {"10s/\"r\"/\"ra\"/", "bad.xml:10", "unknown type 'ra'"},
        {"5s/send=\"1\"/send=\"2\"/", "bad.xml:5", "from -1 to 1"},
        {"3s/ ngpus=\"2\"//", "bad.xml:3", "ngpus is missing"},
        {"3s/ngpus=\"2\"/ngpus=\"3\"/", "bad.xml", "GPU 2 is not described"},
        {"14,$d", "bad.xml:14", "not valid XML"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell("sed '%s' \"$SOURCE/tests/data/two_gpus.xml\" >bad.xml", cases[i][0]);
        check_rejected("tutti sim --algo bad.xml", cases[i][1], cases[i][2]);
    }
}

int main(void)
{
    return run_shell_suite("plugins", (CU_TestInfo[]){
                                          TEST(parameters_sweep_and_are_stored),
                                          TEST(a_plugin_may_have_a_built_in_name),
                                          TEST(new_keeps_what_is_there),
                                          TEST(bad_plugins_are_explained),
                                          TEST(a_plugin_can_neither_hang_nor_garble_a_run),
                                          TEST(an_interrupted_compile_leaves_no_folder),
                                          TEST(what_was_not_proved_is_listed),
                                          TEST(an_installed_tutti_takes_source_and_shared_objects),
                                          TEST(a_schedule_is_proved_simulated_and_run),
                                          TEST(bad_schedules_name_the_line),
                                          CU_TEST_INFO_NULL,
                                      });
}
