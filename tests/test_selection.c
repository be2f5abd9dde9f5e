/* The flags and conditions that choose the rows of report and compare. */
#include "check.h"
#include "results/columns.h"
#include "results/row.h"
#include "shell.h"
#include "store/query.h"
#include "store/row_filter.h"

#include <stdio.h>
#include <string.h>

/* The rows that one flag chooses for a report, or -1. */
static int count_chosen(const char *store, option_id option, const char *text)
{
    settings settings = {0};
    status status;
    in_case("--%s %s", options[option].name, text);
    sqlite3 *snapshot = settings_add(&settings, OPTION_DB, store, &status) &&
                                settings_add(&settings, option, text, &status)
                            ? selection_open(&settings, COMMAND_REPORT, &status)
                            : NULL;
    json_t *rows =
        snapshot ? query_rows(snapshot, "SELECT count(*) AS n FROM chosen", NULL, &status) : NULL;
    const int count = rows ? (int)row_number(json_array_get(rows, 0), "n")
                      : strstr(status.message, "no row fits") ? 0
                                                              : -1;
    json_decref(rows);
    sqlite3_close(snapshot);
    settings_free(&settings);
    return count;
}

static void create_sweep(void)
{
    shell(
        "tutti sim --machine ideal --nodes 4 --nodes-per-rack 2 --algo ring --size 1M --chunk 64K "
        "--placement block,round-robin --oversubscription 1,1.5,4 --set nic.rate=1GB/s,2GB/s "
        "--set nic.latency=3us --cores 1 --db s.db");
    query("s.db", "UPDATE points SET time_us = 500 * id");
}

static void flags_choose_by_their_values(void)
{
    static const struct {
        option_id option;
        int rows;
        const char *text;
    } cases[] = {
        {OPTION_PLACEMENT, 6, "RoundRobin"},
        {OPTION_PLACEMENT, 0, "random"},
        {OPTION_OVERSUBSCRIPTION, 4, "3:2"},
        {OPTION_OVERSUBSCRIPTION, 8, "1,4"},
        {OPTION_SET, 6, "nic.rate=2GB/s"},
        {OPTION_FAULT, 12, "none"},
        {OPTION_FAULT, 0, "node0:down"},
        {OPTION_CHUNK, 12, "65536"},
        {OPTION_CHUNK, 0, "32K"},
        {OPTION_CHUNK, 12, "auto"},
        {OPTION_GPUS, 12, "2..8"},
        {OPTION_DTYPE, 12, "fp32"},
        {OPTION_FABRIC, 12, "leaf-spine"},
        {OPTION_FABRIC, 0, "torus"},
        {OPTION_IN_PLACE, 0, "true"},
        {OPTION_MACHINE, 0, "dgx-h100"},
        {OPTION_WHERE, 6, "placement=block,random"},
        {OPTION_WHERE, 6, " Placement != block "},
        {OPTION_WHERE, 3, "time_us<2ms"},
        {OPTION_WHERE, 9, "time-us>=2000"},
        {OPTION_WHERE, 12, "bytes=1M"},
        {OPTION_WHERE, 4, "oversubscription=3:2"},
        {OPTION_WHERE, 12, "in_place=false"},
        {OPTION_WHERE, 12, "faults="},
        {OPTION_WHERE, 12, "faults!=x"},
        {OPTION_WHERE, 12, "gpus=4"},
        {OPTION_WHERE, 12, "NICs=4"},
        {OPTION_WHERE, 0, "nics>4"},
        {OPTION_WHERE, 2, "id=2,3"},
        {OPTION_WHERE, 6, "overrides=nic.rate=1GB/s,nic.latency=3us"},
        {OPTION_WHERE, 0, "algo=x' OR 1 --"},
        {OPTION_WHERE, -1, "nodes=1 OR 1"},
    };
    create_sweep();
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK_EQUAL(count_chosen("s.db", cases[i].option, cases[i].text), cases[i].rows);
}

static void every_column_parts_the_rows(void)
{
    create_sweep();
    for (const column_definition *column = result_columns; column->name; column++) {
        char empty[64], filled[64];
        snprintf(empty, sizeof empty, "%s=", column->name);
        snprintf(filled, sizeof filled, "%s!=", column->name);
        CHECK_EQUAL(count_chosen("s.db", OPTION_WHERE, empty) +
                        count_chosen("s.db", OPTION_WHERE, filled),
                    12);
    }
}

static void a_step_comes_with_its_operations(void)
{
    write_file("step.yaml",
               "step: {forward: {f: 1ms, sum: {collective: all_reduce, group: all, size: 1M}}}");
    shell("tutti sim step.yaml --machine ideal --nodes 2 --tensor 1,2 --activations 4096 --cores 1 "
          "--db j.db");
    CHECK_EQUAL(count_chosen("j.db", OPTION_TENSOR, "2"), 2);
    CHECK_EQUAL(count_chosen("j.db", OPTION_TENSOR, "4"), 0);
    CHECK_EQUAL(count_chosen("j.db", OPTION_ACTIVATIONS, "4K"), 4);
    CHECK_EQUAL(count_chosen("j.db", OPTION_WHERE, "compute_us>0"), 4);
    CHECK_EQUAL(count_chosen("j.db", OPTION_WHERE, "operation=forward.sum"), 4);
    CHECK_EQUAL(count_chosen("j.db", OPTION_WHERE, "operation=forward.product"), 0);
    /* Only the operations are that short. */
    CHECK_EQUAL(count_chosen("j.db", OPTION_WHERE, "time_us<1ms"), 0);
}

static void the_commands_take_them(void)
{
    create_sweep();
    write_file("default.yaml", "placement: random\nchunk: 1M\nnodes: 9\nalgo: tree\nsize: 1G\n");
    CHECK_CONTAINS(shell("tutti report default.yaml --db s.db --oversubscription 4 --where 'id>9' "
                         "--where id!=11 --cores 1 && grep Rows: report.html")
                       ->out,
                   "Rows: 2 simulated");

    /* A measured row has a placement, but is simulated with the oversubscription that is given. */
    shell("cp s.db m.db");
    query("m.db", "UPDATE points SET backend = 'cuda', oversubscription = NULL");
    const json_t *rows = rows_of(
        "tutti compare --db m.db --placement round-robin --oversubscription 8 --where 'id<6'");
    CHECK_EQUAL(json_array_size(rows), 2);
    CHECK_QUERY("m.db", "SELECT placement || oversubscription FROM points WHERE backend = 'sim'",
                "round-robin8.0");

    /* A report keeps the measured rows that record no machine. */
    query("m.db", "UPDATE points SET machine = NULL WHERE backend = 'cuda' AND id <= 5");
    CHECK_EQUAL(count_chosen("m.db", OPTION_MACHINE, "dgx-a100"), 5);

    static const char *const mistakes[][2] = {{"placment=block", "did you mean 'placement'"},
                                              {"placement", "one of = !="},
                                              {"tensor=8", "give --tensor"},
                                              {"nic.rate=1GB/s", "give --set"},
                                              {"time_us<soon", "not a time"},
                                              {"nodes>", "a value must follow"},
                                              {"gpus=64", "it could be 4\n"},
                                              {"hosts=a", "it is empty in all of them"}};
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        const transcript *run = shell("tutti report --db s.db --where '%s'", mistakes[i][0]);
        CHECK_EQUAL(run->exit_status, 2);
        CHECK_CONTAINS(run->err, mistakes[i][1]);
    }
}

int main(void)
{
    return run_shell_suite("selection", (CU_TestInfo[]){
                                            TEST(flags_choose_by_their_values),
                                            TEST(every_column_parts_the_rows),
                                            TEST(a_step_comes_with_its_operations),
                                            TEST(the_commands_take_them),
                                            CU_TEST_INFO_NULL,
                                        });
}
