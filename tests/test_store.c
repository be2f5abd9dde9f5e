/* The store, and the rows as they are printed. */
#include "check.h"
#include "results/row.h"
#include "shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void the_view_has_the_promised_columns(void)
{
    rows_of("tutti sim --machine ideal --nodes 4 --algo ring --size 4M --channels 1 --chunk 1M "
            "--db a.db");
    rows_of("tutti run --backend host --layout 2/2 --algo tree --size 1K --db a.db");
    query("a.db",
          "SELECT experiment, backend, machine, nodes, gpus_per_node, ranks, racks, fabric, "
          "placement, routing, oversubscription, seed, overrides, net, collective, root, "
          "in_place, registered, algo, params, proto, dtype, op, bytes, chunk_bytes, "
          "channels, time_us, algbw_gbs, busbw_gbs, bound_us, cross_rack_bytes, engine, "
          "wrong, status, detail, proof FROM results");
    CHECK_QUERY("a.db", "PRAGMA user_version", "4");
    /* Six hops of 1 MiB at 50 GB/s and 1 µs. */
    CHECK_QUERY(
        "a.db",
        "SELECT printf('%.2f %.2f %.2f %.2f %s', time_us, bound_us, algbw_gbs, busbw_gbs, engine) "
        "FROM results WHERE backend = 'sim'",
        "131.83 125.83 31.82 47.72 exact");
    CHECK_QUERY("a.db",
                "SELECT printf('%d %d %d %s', wrong, cross_rack_bytes, channels, status) "
                "FROM results WHERE backend = 'host'",
                "0 2048 1 ok");
}

/* Opening a store checks the other direction: that the migrations make every column of the table.
 */
static void the_store_has_no_column_that_rows_lack(void)
{
    const json_t *row = json_array_get(rows_of("tutti sim --size 1K --db columns.db"), 0);
    const char *stored = query("columns.db", "SELECT count(*) FROM pragma_table_info('points') "
                                             "WHERE name NOT IN ('id', 'created', 'fingerprint')");
    CHECK_EQUAL(strtol(stored, NULL, 10), json_object_size(row));
}

static void a_row_can_be_repeated(void)
{
    json_t *first = json_deep_copy(json_array_get(
        rows_of(
            "tutti sim --machine aws-p5 --nodes 6 --nodes-per-rack 2 --placement random --seed 7 "
            "--oversubscription 3:2 --size 3M --set 'nic.rate=100 Gb/s' --db b.db"),
        0));
    /* The command names the algorithm that was chosen. */
    CHECK_CONTAINS(row_text(first, "chosen_by"), "auto");
    json_object_set_new(first, "chosen_by", json_null());
    CHECK(json_equal(json_array_get(rows_of(row_text(first, "command")), 0), first));

    /* Even after the preset has changed, since the parameters are a machine file. */
    write_file("saved.json", row_text(first, "machine_parameters"));
    const json_t *rows = rows_of("tutti sim --machine saved.json --nodes 6 --nodes-per-rack 2 "
                                 "--placement random --seed 7 --oversubscription 1.5 --size 3M");
    CHECK_EQUAL(row_number(json_array_get(rows, 0), "time_us"), row_number(first, "time_us"));
    CHECK_CONTAINS(shell("tutti --version")->out, row_text(first, "version"));
    json_decref(first);
}

static void every_link_has_its_load(void)
{
    /* Each hop of the ring carries 6 MB. Round-robin, all four leave a rack, by one NIC's worth. */
    rows_of("tutti sim --machine ideal --nodes 4 --nodes-per-rack 2 --placement round-robin "
            "--oversubscription 2 --algo ring --size 4000000 --chunk 1M --channels 1 "
            "--set nic.message_cost=1us --db part.db");
    shell("tutti merge part.db part.db --db loads.db");
    CHECK_QUERY(
        "loads.db",
        "SELECT group_concat(printf('%s %s>%s %d %g', node, source, target, bytes, busy_us), '; ') "
        "FROM link_loads WHERE node IS NULL OR node = 3",
        "3 nic0>fabric 6000000 126; 3 fabric>nic0 6000000 120; "
        " leaf0>spine 12000000 240;  spine>leaf0 12000000 240; "
        " leaf1>spine 12000000 240;  spine>leaf1 12000000 240");

    rows_of("tutti sim --machine dgx-h100,alps --nodes 5 --nodes-per-rack 2 --fabric leaf-spine "
            "--routing ecmp --algo ring,tree --size 1M --proto simple --db many.db");
    CHECK_QUERY("many.db",
                "SELECT count(*) FROM results JOIN (SELECT id, max(busy_us) AS most,"
                "  sum(bytes) FILTER (WHERE target = 'spine') AS rising, count(*) -"
                "  count(DISTINCT printf('%s %s %s %s', node, source, target, cable)) AS twice"
                "  FROM link_loads GROUP BY id) USING (id) "
                "WHERE abs(most / bound_us - 1) < 1e-6 AND rising = cross_rack_bytes AND NOT twice",
                "4");
}

static void check_untouched(const char *path, const char *why)
{
    shell("cp %s before", path);
    const transcript *transcript = shell("tutti sim --size 1K --db %s", path);
    CHECK_EQUAL(transcript->exit_status, 2);
    CHECK_CONTAINS(transcript->err, path);
    CHECK_CONTAINS(transcript->err, why);
    CHECK_EQUAL(shell("cmp %s before", path)->exit_status, 0);
}

static void other_files_are_left_alone(void)
{
    write_file("notes.txt",
               "These are somebody's notes, and far from being a database of any kind.\n");
    check_untouched("notes.txt", "not a Tutti store");
    write_file("one.txt", "1");
    check_untouched("one.txt", "not a Tutti store");
    query("other.db", "CREATE TABLE results (x); INSERT INTO results VALUES (1)");
    check_untouched("other.db", "not a Tutti store");
    rows_of("tutti sim --size 1K --db newer.db");
    query("newer.db", "PRAGMA user_version = 5");
    check_untouched("newer.db", "schema version 5");
    rows_of("tutti sim --size 1K --db altered.db");
    query("altered.db", "ALTER TABLE points RENAME COLUMN slowdown TO mine");
    check_untouched("altered.db", "lacks its REAL column 'slowdown'");
    CHECK_EQUAL(shell("tutti sim --size 1K --db absent/c.db")->exit_status, 2);
}

static void writers_add_to_what_is_there(void)
{
    const transcript *transcript =
        shell("for i in 1 2 3 4; do tutti sim --machine ideal --nodes 2 --size 4..64K --name $i "
              "--db shared.db & done; wait; tutti sim --nodes 0 --db shared.db");
    CHECK_EQUAL(transcript->exit_status, 2);
    CHECK_QUERY("shared.db", "SELECT count(*) FROM results WHERE status = 'ok'", "60");
}

static void restore_version(int version, const char *path)
{
    query(path, shell("cat $SOURCE/tests/data/store_%d.sql", version)->out);
}

/* Each row of the view in before.db is in old.db, with the same values in all its columns. */
static void check_view_is_kept(const char *view)
{
    const transcript *lost = shell(
        "columns=$(sqlite3 before.db \"SELECT group_concat(name) FROM pragma_table_info('%s')\"); "
        "sqlite3 old.db \"ATTACH 'before.db' AS was; SELECT count(*) > 0 FROM was.%s; "
        "SELECT * FROM was.%s EXCEPT SELECT $columns FROM main.%s\"",
        view, view, view, view);
    check_that(strcmp(lost->out, "1\n") == 0, __FILE__, __LINE__, "%s%s", lost->out, lost->err);
}

static void every_older_store_opens_whole(void)
{
    for (int version = 1; version <= 4; version++) {
        shell("rm -f old.db");
        restore_version(version, "old.db");
        shell("cp old.db before.db");
        rows_of("tutti sim --size 1K --db old.db");
        CHECK_QUERY("old.db", "PRAGMA user_version", "4");
        CHECK_QUERY("old.db", "SELECT count(*) FROM results WHERE experiment = 'kept'", "2");
        check_view_is_kept("results");
        if (version >= 3)
            check_view_is_kept("link_loads");
        CHECK_CONTAINS(shell("tutti merge before.db --db old.db")->err, "added 0 rows");
        CHECK_EQUAL(shell("tutti report --db before.db --out old.html")->exit_status, 0);
    }
}

/* A change to the schema needs a new version, since stores of this one have been released. */
static void a_new_store_has_the_recorded_schema(void)
{
    restore_version(4, "recorded.db");
    rows_of("tutti sim --size 1K --db new.db");
    const transcript *difference =
        shell("for name in recorded new; do sqlite3 $name.db 'SELECT sql "
              "FROM sqlite_master ORDER BY name' >$name.sql; done; "
              "test -s new.sql && diff recorded.sql new.sql");
    check_that(difference->exit_status == 0, __FILE__, __LINE__, "%s", difference->out);
}

static void plugins_of_older_stores_are_unproved(void)
{
    static const char proofs[] =
        "SELECT group_concat(printf('%s:%s', coalesce(algo, job), proof), ' ') "
        "FROM (SELECT * FROM results WHERE experiment = 'old' ORDER BY id)";
    static const char expected[] =
        "ring: mine:unproved a.xml:unproved : x:unproved mine:unproved y: pat:";
    restore_version(3, "three.db");
    query("three.db", "INSERT INTO points (experiment, bytes, status, version, command, backend, "
                      "collective, algo, job) "
                      "SELECT 'old', 0, 'ok', '1.0.0', 'c', * FROM (VALUES"
                      "  ('sim', 'reduce', 'ring', NULL), ('sim', 'reduce', 'mine', NULL),"
                      "  ('host', 'reduce', 'a.xml', NULL), ('nccl', 'reduce', NULL, NULL),"
                      "  ('sim', 'step', NULL, 'x'), ('sim', 'reduce', 'mine', 'x'),"
                      "  ('sim', 'step', NULL, 'y'), ('sim', 'reduce', 'pat', 'y'))");
    shell("tutti merge three.db --db merged.db; tutti sim --size 1K --db three.db");
    CHECK_QUERY("merged.db", proofs, expected);
    CHECK_QUERY("three.db", proofs, expected);

    restore_version(4, "four.db");
    shell("tutti merge four.db --db carried.db");
    CHECK_QUERY("carried.db", "SELECT group_concat(proof) FROM results", "real shape");
}

static void merging_twice_adds_nothing(void)
{
    restore_version(1, "first.db");
    rows_of("tutti sim --size 1K,2K --name second --db second.db");
    /* Rows that are alike in one store stay as many. */
    query("second.db",
          "INSERT INTO points (created, experiment, backend, collective, bytes, status, "
          "version) SELECT 'now', 'twice', 'sim', 'barrier', 0, 'ok', '0' FROM points");
    shell("cp first.db before");
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(shell("tutti merge first.db second.db --db both.db")->exit_status, 0);
        CHECK_QUERY("both.db", "SELECT group_concat(experiment) FROM results",
                    "kept,kept,second,second,twice,twice");
    }
    CHECK_EQUAL(shell("cmp first.db before")->exit_status, 0);

    rows_of("tutti sim --size 4K --name second --db second.db");
    CHECK_CONTAINS(shell("tutti merge second.db both.db --db both.db")->err,
                   "added 1 row to both.db, which had 4 already");
    query("second.db", "PRAGMA user_version = 5");
    CHECK_CONTAINS(shell("tutti merge second.db --db both.db")->err,
                   "second.db: the store has schema version 5");
    CHECK_EQUAL(shell("tutti merge absent.db --db both.db || test ! -e absent.db")->exit_status, 0);
    CHECK_QUERY("both.db", "SELECT count(*) FROM results", "7");
}

/* Each row is printed after it is stored, or after that has failed. */
static void check_printed_rows_are_whole(const char *path, int unstored)
{
    char sql[160];
    snprintf(sql, sizeof sql,
             "SELECT count(*) >= %ld AND count(time_us) = count(*) AND count(*) BETWEEN 1 AND 999 "
             "FROM results",
             strtol(shell("grep -c float32 printed")->out, NULL, 10) - unstored);
    CHECK_QUERY(path, sql, "1");
    CHECK_QUERY(path, "PRAGMA integrity_check", "ok");
}

#define LONG_SWEEP "tutti sim --machine ideal --nodes 2 --algo ring --size $(seq -s, 4 4 4000) "

static void finished_rows_outlast_a_kill_and_a_full_disk(void)
{
    shell(LONG_SWEEP "--db killed.db >printed & "
                     "while kill -0 $! && ! grep -q ' 40  *10 ' printed; do sleep 0.01; done; "
                     "kill -9 $!; wait");
    check_printed_rows_are_whole("killed.db", 0);

    const transcript *transcript =
        shell("trap '' XFSZ; ulimit -f 128; " LONG_SWEEP "--db full.db >printed");
    CHECK_EQUAL(transcript->exit_status, 1);
    CHECK_CONTAINS(transcript->err, "full.db: cannot add");
    check_printed_rows_are_whole("full.db", 1);
}

static void names_stay_text(void)
{
    const char *name = "=1+1, \"x\"'); DROP TABLE points; -- é";
    write_file("name", name);
    const transcript *transcript =
        shell("tutti sim --size 1K --name \"$(cat name)\" --db d.db --format csv");
    CHECK_CONTAINS(transcript->out, "experiment,backend,");
    CHECK_CONTAINS(transcript->out, "\n\"'=1+1, \"\"x\"\"'); DROP TABLE points; -- é\",sim,");
    CHECK_QUERY("d.db", "SELECT experiment FROM results", name);
}

static void the_table_reads_like_nccl_tests(void)
{
    const transcript *transcript =
        shell("tutti sim --machine ideal --nodes 4 --algo ring --size 4M,8M "
              "--channels 1 --chunk 1M | grep -v '^#' | tr -s ' '");
    CHECK(
        strcmp(
            transcript->out,
            " 4194304 1048576 float32 sum ring simple 1M 1 131.83 31.82 47.72 125.83 125.83 exact\n"
            " 8388608 2097152 float32 sum ring simple 1M 1 252.66 33.20 49.80 251.66 251.66 "
            "exact\n") == 0);
}

static void only_exact_rows_of_older_stores_have_a_known_error(void)
{
    restore_version(3, "errors.db");
    query("errors.db",
          "INSERT INTO points (experiment, collective, bytes, version, backend, engine, "
          "status, time_us) SELECT 'old', 'reduce', 0, '1.0.0', * FROM (VALUES"
          "  ('sim', 'exact', 'ok', 5), ('sim', 'fast', 'ok', 5),"
          "  ('sim', 'exact', 'failed', NULL), ('host', NULL, 'ok', 5))");
    /* The point of the old rows is simulated again, and not recalled. */
    CHECK_CONTAINS(shell("%s --name kept --db errors.db",
                         query("errors.db", "SELECT command FROM points WHERE id = 1"))
                       ->err,
                   "added 1 row to errors.db\n");
    CHECK_QUERY("errors.db",
                "SELECT group_concat(quote(error_percent)) FROM results WHERE experiment = 'old'",
                "0.0,NULL,NULL,NULL");
}

static void a_row_has_its_error_and_tolerance(void)
{
    const char *sweep = "tutti sim --machine ideal --nodes 4 --size 1M --engine exact,fast "
                        "--tolerance 1,20 --db error.db";
    CHECK_EQUAL(json_array_size(rows_of(sweep)), 3);
    rows_of("tutti run --backend host --layout 2 --size 1K --db error.db");
    CHECK_QUERY("error.db",
                "SELECT group_concat(printf('%s %s %d', engine, typeof(error_percent), "
                "instr(command, '--tolerance') > 0), '; ') "
                "FROM (SELECT * FROM results ORDER BY engine, length(command))",
                " null 0; exact real 0; fast real 0; fast real 1");
    CHECK_QUERY("error.db", "SELECT error_percent FROM results WHERE engine = 'exact'", "0.0");

    query("error.db",
          "UPDATE points SET error_percent = iif(command LIKE '%--tolerance=20%', 12.2, "
          "0.31) WHERE engine = 'fast'");
    const char *table = shell("%s", sweep)->out;
    CHECK(strstr(table, " exact") && !strstr(table, "±0.0%") && !strstr(table, "±0.1%"));
    CHECK_CONTAINS(table, " ±0.4%");
    CHECK_CONTAINS(table, " ±13%");
    CHECK_CONTAINS(shell("%s --format csv", sweep)->out, ",0.31,");

    write_file("step.yaml",
               "tolerance: 3\nengine: fast\n"
               "step: {forward: {f: 1ms, sum: {collective: all_reduce, group: data, size: 1M}}}");
    rows_of("tutti sim step.yaml --db step.db");
    CHECK_QUERY("step.db",
                "SELECT count(error_percent) FROM results WHERE command LIKE '%--tolerance=3%'",
                "2");
    query("step.db", "UPDATE points SET error_percent = iif(operation IS NULL, 1.5, 4)");
    table = shell("tutti sim step.yaml --db step.db")->out;
    CHECK_CONTAINS(table, "time ±1.5%");
    CHECK_CONTAINS(table, "time ±4.0%");
}

int main(void)
{
    return run_shell_suite("store", (CU_TestInfo[]){
                                        TEST(the_view_has_the_promised_columns),
                                        TEST(the_store_has_no_column_that_rows_lack),
                                        TEST(a_row_can_be_repeated),
                                        TEST(every_link_has_its_load),
                                        TEST(other_files_are_left_alone),
                                        TEST(writers_add_to_what_is_there),
                                        TEST(every_older_store_opens_whole),
                                        TEST(a_new_store_has_the_recorded_schema),
                                        TEST(plugins_of_older_stores_are_unproved),
                                        TEST(only_exact_rows_of_older_stores_have_a_known_error),
                                        TEST(a_row_has_its_error_and_tolerance),
                                        TEST(merging_twice_adds_nothing),
                                        TEST(finished_rows_outlast_a_kill_and_a_full_disk),
                                        TEST(names_stay_text),
                                        TEST(the_table_reads_like_nccl_tests),
                                        CU_TEST_INFO_NULL,
                                    });
}
