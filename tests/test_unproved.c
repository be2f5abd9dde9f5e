/* What the commands do with plugins that are wrong, unproved, or changed since a row was stored. */
#include "check.h"
#include "compare/ranking.h"
#include "results/row.h"
#include "shell.h"

#include <stdio.h>
#include <stdlib.h>

/* On the ideal machine, 50,000 bytes take 1 µs on a link, and a hop takes another. */
#define IDEAL "--machine ideal --nodes 5 --channels 1 --chunk 64K "

/* A tree in which each rank has `fans` children: a chain unless that is set, or $STAR is. It sends
 * nothing where the expression that replaces LAZY holds. */
static const char source[] =
    "#include <stdlib.h>\n"
    "#include <tutti/plan.h>\n"
    "static void tree(tutti_plan *plan, const tutti_job *job, const tutti_view *view) {\n"
    "    const int fans = getenv(\"STAR\") ? view->ranks : tutti_parameter(plan, \"fans\");\n"
    "    const int first = job->rank * fans + 1, later = view->ranks - first;\n"
    "    const int count = LAZY || later < 0 ? 0 : later < fans ? later : fans;\n"
    "    const tutti_place in = tutti_input(), out = tutti_output();\n"
    "    const tutti_place below = tutti_peers(view->everyone, first, count);\n"
    "    const tutti_place above = tutti_peer((job->rank - 1) / fans);\n"
    "    for (int channel = 0; channel < job->channels; channel++) {\n"
    "        tutti_lane(plan, channel);\n"
    "        if (job->rank == 0 || LAZY) {\n"
    "            tutti_step(plan, tutti_block(0), TUTTI_FROM(in, below), TUTTI_TO(out, below));\n"
    "            continue;\n"
    "        }\n"
    "        tutti_step(plan, tutti_block(0), TUTTI_FROM(in, below), TUTTI_TO(above));\n"
    "        tutti_step(plan, tutti_block(0), TUTTI_FROM(above), TUTTI_TO(out, below));\n"
    "    }\n"
    "}\n"
    "TUTTI_ALGORITHM(NAME, .all_reduce = tree, .parameters = {{\"fans\", 1, 1, 8}});\n";

/* Builds NAME.so, unless it is there. Compiling once is quicker than on every command. */
static void build(const char *name, const char *is_lazy)
{
    write_file("source.c", source);
    CHECK_EQUAL(shell("test -e %s.so || { sed 's/NAME/%s/; s/LAZY/(%s)/' source.c >%s.c && "
                      "cc -shared -fPIC -I\"$SOURCE/runtime/include\" %s.c -o %s.so; }",
                      name, name, is_lazy, name, name, name)
                    ->exit_status,
                0);
}

static void build_right_and_lazy(void)
{
    build("right", "0");
    build("lazy", "1");
}

static const char *report_of(const char *store)
{
    return shell("tutti report --db %s --out %s.html && sed '/<svg/,/<\\/svg>/d' %s.html", store,
                 store, store)
        ->out;
}

static void a_wrong_plan_is_a_failed_row(void)
{
    build_right_and_lazy();
    const char *const commands[] = {"sim", "run --backend host --iters 1"};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        const transcript *run = shell("rm -f a.db; tutti %s --layout 2+1 --size 1K --db a.db "
                                      "--algo lazy.so,right.so,ring",
                                      commands[i]);
        CHECK_EQUAL(run->exit_status, 1);
        CHECK_CONTAINS(run->err, "the proof fails: lazy: ");
        CHECK_QUERY("a.db",
                    "SELECT group_concat(printf('%s %s %s %d', algo, status, proof, time_us > 0), "
                    "', ') FROM (SELECT * FROM results ORDER BY algo)",
                    "lazy failed fault 0, right ok real shape 1, ring ok  1");
    }
    const transcript *run = shell("tutti explain " IDEAL "--algo lazy.so");
    CHECK(run->exit_status == 1 && !*run->out);
    CHECK_CONTAINS(run->err, "the proof fails");

    const json_t *row = json_array_get(
        rows_of("tutti sim --machine ideal --nodes 1024 --channels 128 --size 1K --engine fast "
                "--algo right.so"),
        0);
    CHECK_CONTAINS(row_text(row, "proof"), "real shape");
}

static void an_unproved_row_says_so_and_never_wins(void)
{
    build_right_and_lazy();
    const char *const commands[] = {"tutti sim --no-verify", "TUTTI_VERIFY=off tutti sim"};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        CHECK_CONTAINS(
            shell("%s " IDEAL "--size 50000 --algo lazy.so,ring,tree --db b.db", commands[i])->out,
            "unproved");
        CHECK_QUERY("b.db",
                    "SELECT count(*) || ' ' || group_concat(algo) FILTER (WHERE proof = 'unproved' "
                    "AND command LIKE '% --no-verify') FROM results",
                    "3 lazy");
    }
    const char *page = report_of("b.db");
    CHECK_CONTAINS(page, "The winner");
    CHECK_CONTAINS(page, "Unproved, and so never a winner: 1.");
    CHECK(!strstr(page, "lazy"));
    /* The unproved row is not served in place of a proof. */
    CHECK_EQUAL(shell("tutti sim " IDEAL "--size 50000 --algo lazy.so --db b.db")->exit_status, 1);

    const char *words = shell("tutti explain " IDEAL "--algo lazy.so --no-verify")->out;
    CHECK_CONTAINS(words, "unproved");
    CHECK(!strstr(words, "no other algorithm"));

    shell("tutti run --backend host --layout 2 --size 1K --algo lazy.so --no-verify --db r.db");
    CHECK_QUERY("r.db", "SELECT proof || ', ' || detail FROM results",
                "unproved, wrong elements, first on rank 0");
}

static void a_ranking_leaves_out_what_is_unproved(void)
{
    status status;
    ranking *ranking = ranking_create(&status);
    if (!CHECK_OK(ranking, &status))
        return;
    const char *const names[] = {"ring", "tree", "lazy"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        json_t *pair =
            json_pack("{s:s, s:s, s:s?, s:f}", "algo", names[i], "status", "ok", "proof",
                      i == 2 ? "unproved" : NULL, "measured_us", i == 2 ? 1.0 : 10.0 + 10 * i);
        CHECK_OK(ranking_add(ranking, pair, (bounded_time){10.0 + 10 * i, 0}, &status), &status);
        json_decref(pair);
    }
    char text[512] = "";
    FILE *file = fmemopen(text, sizeof text, "w");
    CHECK_OK(ranking_print(ranking, file, &status), &status);
    fclose(file);
    ranking_destroy(ranking);
    CHECK_CONTAINS(text, "picks the winner in 1 of 1 cases, and orders 1 of 1 pairs alike");
}

static void compare_does_not_rank_an_unproved_measurement(void)
{
    build_right_and_lazy();
    shell("tutti run --backend host --layout 2 --size 1K --iters 1 --algo right.so,ring "
          "--no-verify --db m.db");
    CHECK_CONTAINS(shell("tutti compare --algo right.so,ring --db m.db")->out,
                   "no size was measured with two");
}

static void a_plugin_that_has_gone_wrong_stops_winning(void)
{
    build("fickle", "getenv(\"BREAK\") != 0");
    const char *sweep =
        "tutti sim " IDEAL "--size 1K --algo fickle.so,ring --param fans=4 --db c.db";
    CHECK_EQUAL(shell("%s", sweep)->exit_status, 0);
    CHECK_CONTAINS(report_of("c.db"), "<b>fickle</b>");
    CHECK_EQUAL(shell("BREAK=1 %s", sweep)->exit_status, 1);
    CHECK(!strstr(report_of("c.db"), "<b>fickle</b>"));
}

static void tune_writes_no_wrong_plugin(void)
{
    build_right_and_lazy();
    build("large", "job->bytes > 4096");
    build("aliased", "job->in_place");
    const char *const tune = "rm -f t.txt; tutti tune " IDEAL "--proto simple --out t.txt";
    const transcript *run = shell("%s --size 1K --algo lazy.so,ring", tune);
    CHECK_EQUAL(run->exit_status, 1);
    CHECK_CONTAINS(run->err, "lazy.so is left out: the proof fails");
    CHECK_EQUAL(shell("grep -q ring t.txt && ! grep lazy t.txt")->exit_status, 0);

    static const char *const refusals[][2] = {
        {"--size 1K --algo lazy.so", "the proof fails"},
        {"--size 1K --algo aliased.so", "in place: the proof fails"},
        {"--size 1K,8K --algo large.so,ring --param fans=4", "wins smaller sizes"},
        {"--size 1K --algo right.so --no-verify", "it is unproved"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        run = shell("%s %s", tune, refusals[i][0]);
        CHECK(run->exit_status != 0);
        CHECK_CONTAINS(run->err, refusals[i][1]);
        CHECK_EQUAL(shell("test -e t.txt")->exit_status, 1);
    }
    CHECK_EQUAL(shell("%s --size 1K --algo right.so && grep right.so t.txt", tune)->exit_status, 0);
}

static void write_scripts(const char *algorithm)
{
    shell(
        "echo 'step: {forward: {sum: {collective: all_reduce, group: all, size: 50000, algo: %s}}}'"
        " >step.yaml; "
        "echo 'jobs: {one: {nodes: 5, collective: all_reduce, size: 50000, algo: %s}}' >job.yaml",
        algorithm, algorithm);
}

static double first_time_us(const char *variables, const char *what, const char *flags)
{
    char command[256];
    snprintf(command, sizeof command, "%s tutti %s " IDEAL "%s --db d.db", variables, what, flags);
    return row_number(json_array_get(rows_of(command), 0), "time_us");
}

/* A chain has four hops each way. A star's centre takes four messages and sends four. */
static const double chain_us = 8 * (1 + 1), star_us = 2 * (4 + 1);

static void resuming_follows_the_plans(void)
{
    build_right_and_lazy();
    write_scripts("right.so");
    static const char *const commands[] = {"sim --algo right.so --size 50000", "sim step.yaml",
                                           "sim job.yaml",
                                           ("tune --algo right.so --size 50000 "
                                            "--proto simple --param fans=1 --out resumed.txt")};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        for (int again = 0; again < 2; again++) {
            const long before =
                strtol(again ? query("d.db", "SELECT count(*) FROM results") : "0", NULL, 10);
            CHECK_NEAR(first_time_us("", commands[i], ""), chain_us, 0.01);
            CHECK_NEAR(first_time_us("STAR=1", commands[i], ""), star_us, 0.01);
            if (again)
                CHECK_EQUAL(strtol(query("d.db", "SELECT count(*) FROM results"), NULL, 10),
                            before);
        }
    }
}

static void a_script_has_its_plugins_proved_and_given_parameters(void)
{
    build_right_and_lazy();
    write_scripts("right.so");
    CHECK_NEAR(first_time_us("", "sim step.yaml", "--param fans=4"), star_us, 0.01);
    CHECK_NEAR(first_time_us("", "sim job.yaml", "--param fans=4"), star_us, 0.01);
    const json_t *rows = rows_of("tutti sim step.yaml " IDEAL "--param fans=1,4");
    CHECK_EQUAL(json_array_size(rows), 4);
    CHECK_CONTAINS(row_text(json_array_get(rows, 2), "command"), "--param=fans=4");
    check_rejected("tutti sim step.yaml --param fans=9", "fans=9", "from 1 to 8");

    rows = rows_of("tutti run step.yaml --backend host --layout 3 --iters 1 --param fans=2");
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "proof"), "real shape");
    CHECK_CONTAINS(row_text(json_array_get(rows, 1), "params"), "fans=2");

    /* Only the second group lies on two nodes. */
    build("apart", "view->nodes > 1");
    write_file("groups.yaml", "tensor: 2\nlayout: 3+1\nstep: {forward: {sum: {collective: "
                              "all_reduce, group: tensor, size: 1K, algo: apart.so}}}");
    const char *const commands[] = {"sim", "run --backend host --iters 1"};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        const transcript *run = shell("rm -f e.db; tutti %s groups.yaml --db e.db", commands[i]);
        CHECK_CONTAINS(run->err, "forward.sum: the proof fails: apart: ");
        CHECK_QUERY("e.db", "SELECT status || ' ' || proof FROM results", "failed fault");
    }
    rows = rows_of("tutti sim groups.yaml --no-verify");
    CHECK(row_is_unproved(json_array_get(rows, 0)) && row_is_unproved(json_array_get(rows, 1)));
}

int main(void)
{
    return run_shell_suite("unproved",
                           (CU_TestInfo[]){
                               TEST(a_wrong_plan_is_a_failed_row),
                               TEST(an_unproved_row_says_so_and_never_wins),
                               TEST(a_ranking_leaves_out_what_is_unproved),
                               TEST(compare_does_not_rank_an_unproved_measurement),
                               TEST(a_plugin_that_has_gone_wrong_stops_winning),
                               TEST(tune_writes_no_wrong_plugin),
                               TEST(resuming_follows_the_plans),
                               TEST(a_script_has_its_plugins_proved_and_given_parameters),
                               CU_TEST_INFO_NULL,
                           });
}
