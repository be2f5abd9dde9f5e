/* Turning the flags that choose rows into the view `chosen`. */
#include "row_filter.h"

#include "numbers.h"
#include "query.h"
#include "results/assignments.h"
#include "results/row.h"
#include "schema.h"
#include "spec/workload_source.h"
#include "store.h"
#include "text.h"
#include "units.h"
#include "where.h"

#include <math.h>

/* The column that an option's flag chooses by. A workload's other options are in `command`. */
static const char *const option_columns[OPTION_COUNT] = {
    [OPTION_NAME] = "experiment",
    [OPTION_BACKEND] = "backend",
    [OPTION_NET] = "net",
    [OPTION_MACHINE] = "machine",
    [OPTION_TOPOLOGY] = "topology",
    [OPTION_LAYOUT] = "layout",
    [OPTION_GPUS] = "ranks",
    [OPTION_NODES] = "nodes",
    [OPTION_GPUS_PER_NODE] = "gpus_per_node",
    [OPTION_NODES_PER_RACK] = "nodes_per_rack",
    [OPTION_FABRIC] = "fabric",
    [OPTION_ROUTING] = "routing",
    [OPTION_OVERSUBSCRIPTION] = "oversubscription",
    [OPTION_PLACEMENT] = "placement",
    [OPTION_SEED] = "seed",
    [OPTION_FAULT] = "faults",
    [OPTION_SET] = "machine_parameters",
    [OPTION_MODEL] = "model",
    [OPTION_COLLECTIVE] = "collective",
    [OPTION_ROOT] = "root",
    [OPTION_IN_PLACE] = "in_place",
    [OPTION_REGISTER] = "registered",
    [OPTION_ITERS] = "iters",
    [OPTION_PROTO] = "proto",
    [OPTION_DTYPE] = "dtype",
    [OPTION_OP] = "op",
    [OPTION_ALGO] = "algo",
    [OPTION_PARAM] = "params",
    [OPTION_ENGINE] = "engine",
    [OPTION_CHANNELS] = "channels",
    [OPTION_CHUNK] = "chunk_bytes",
    [OPTION_SIZE] = "bytes",
};

/* For measured rows, these say how to simulate them. */
static bool is_for_simulation(option_id option)
{
    return option == OPTION_MACHINE || option == OPTION_TOPOLOGY || option == OPTION_SET ||
           option == OPTION_ENGINE || option == OPTION_FAULT;
}

bool selection_takes(option_id option, command command)
{
    if (command == COMMAND_REPORT)
        return option_columns[option] || is_workload_option(option);
    return command & FOR_MATCHED_ROWS && option_columns[option] && !is_for_simulation(option) &&
           option != OPTION_MODEL;
}

/* ---- Functions for the SQL ---- */

static const char *argument_text(sqlite3_value *argument)
{
    const char *text = (const char *)sqlite3_value_text(argument);
    return text ? text : "";
}

/* value_in(list, name) is the value that a list such as "radix=4,lanes=2" gives the name. */
static void value_in(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count;
    json_t *assignments = assignments_in_list(argument_text(arguments[0]));
    for (void *at = json_object_iter(assignments); at; at = json_object_iter_next(assignments, at))
        if (name_matches(argument_text(arguments[1]), json_object_iter_key(at)))
            sqlite3_result_text(call, json_string_value(json_object_iter_value(at)), -1,
                                SQLITE_TRANSIENT);
    json_decref(assignments);
}

/* No file is read because a store names it, so paths are compared as text. */
static bool mean_the_same(const option *option, const char *one, const char *other)
{
    value first = {0}, second = {0};
    const bool is_same =
        strcmp(one, other) == 0 || (!value_is_path(option, one) && !value_is_path(option, other) &&
                                    value_parse(option, one, &first, &(status){0}) &&
                                    value_parse(option, other, &second, &(status){0}) &&
                                    value_hash(&first) == value_hash(&second));
    value_free(&first);
    value_free(&second);
    return is_same;
}

/* has_flag(command, option, value) is whether the command gives the option that value. */
static void has_flag(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count;
    json_t *flags = assignments_in_command(argument_text(arguments[0]));
    const option *option = &options[sqlite3_value_int(arguments[1])];
    sqlite3_result_int(
        call, mean_the_same(option, row_text(flags, option->name), argument_text(arguments[2])));
    json_decref(flags);
}

/* A change of unit may round a number in its last digits. */
static bool are_same_amount(bool (*parse)(const char *, double *, status *), const char *one,
                            const char *other)
{
    double first, second;
    return parse(one, &first, &(status){0}) && parse(other, &second, &(status){0}) &&
           fabs(first / second - 1) < 1e-12;
}

/* A digest of a machine that has only this parameter, whatever its spelling. */
static uint64_t digest_parameter(int parameter, const char *text)
{
    machine machine;
    memset(&machine, 0, sizeof machine);
    if (!machine_set(&machine, parameter, text, &(status){0}))
        return hash_text(text);
    machine.values[parameter] = NULL;
    return hash_bytes(&machine, sizeof machine);
}

/* same_setting(parameter, one, other) is whether both give a machine parameter one value. */
static void same_setting(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count;
    const int parameter = sqlite3_value_int(arguments[0]);
    const char *one = argument_text(arguments[1]), *other = argument_text(arguments[2]);
    sqlite3_result_int(
        call, are_same_amount(parse_time, one, other) || are_same_amount(parse_rate, one, other) ||
                  digest_parameter(parameter, one) == digest_parameter(parameter, other));
}

/* ---- Flags ---- */

typedef struct parameter_cell {
    char sql[128];
} parameter_cell;

static parameter_cell cell_of_parameter(int parameter)
{
    parameter_cell cell;
    text_format(cell.sql, sizeof cell.sql, "json_extract(machine_parameters, '$.\"%s\"')",
                machine_parameter_name(parameter));
    return cell;
}

/* The test of one value of a flag. A row holds what `auto` chose, so that value takes any row. */
static void append_test(sqlite3_str *sql, option_id id, const value *value)
{
    const option *option = &options[id];
    const char *column = option_columns[id];
    const bool is_auto =
        (option->has_auto || value->kind == VALUE_CHOICE) && name_matches(value->text, "auto");
    if (!column)
        sqlite3_str_appendf(sql, "has_flag(command, %d, %Q) OR value_in(params, %Q) = %Q", id,
                            value->text, option->name, value->text);
    else if (is_auto)
        sqlite3_str_appendall(sql, "true");
    else if (id == OPTION_BACKEND)
        sqlite3_str_appendf(sql, "backend IN ('sim', %Q)", value->text);
    else if (id == OPTION_ALGO && value->algorithm && !value_is_nccl(value))
        sqlite3_str_appendf(sql, "algo = %Q", value->algorithm->name);
    else if (id == OPTION_ALGO)
        sqlite3_str_appendf(sql, "chosen_by = %Q", value->text);
    else if (id == OPTION_FAULT && !value->faults->count)
        sqlite3_str_appendall(sql, "faults IS NULL");
    else if (value->kind == VALUE_RATIO)
        sqlite3_str_appendf(sql, "abs(%s / %!.17g - 1) < 1e-12", column, value->real);
    else if (value->kind == VALUE_COUNT || value->kind == VALUE_SIZE || value->kind == VALUE_SWITCH)
        sqlite3_str_appendf(sql, "%s = %lld", column, (long long)value->number);
    else
        sqlite3_str_appendf(sql, "%s = %Q", column, value->text);
}

static void append_setting_test(sqlite3_str *sql, const settings *settings, int setting,
                                const value *value)
{
    if (setting < OPTION_COUNT)
        append_test(sql, (option_id)setting, value);
    else if (setting < FIRST_PARAMETER)
        sqlite3_str_appendf(sql, "same_setting(%d, %s, %Q)", setting - FIRST_OVERRIDE,
                            cell_of_parameter(setting - FIRST_OVERRIDE).sql, value->text);
    else
        sqlite3_str_appendf(sql, "value_in(params, %Q) = '%lld'",
                            settings->parameter_names[setting - FIRST_PARAMETER],
                            (long long)value->number);
}

/* A row's size may have been rounded down, by less than an element for each rank. */
static void append_sizes(sqlite3_str *sql, const value_list *sizes)
{
    long long least = INT64_MAX, most = 0;
    for (int i = 0; i < sizes->count; i++) {
        least = MIN(least, sizes->items[i].number);
        most = MAX(most, sizes->items[i].number);
    }
    sqlite3_str_appendf(sql, "bytes BETWEEN max(%lld - 8 * ranks, %lld) AND %lld", least,
                        least - least / 4, most);
}

/* A measured row that does not say how its cluster was is simulated as the flag says, and so the
 * flag does not leave it out. */
static bool describes_cluster(option_id option)
{
    return is_for_simulation(option) || option == OPTION_NODES_PER_RACK ||
           option == OPTION_PLACEMENT || option == OPTION_SEED || option == OPTION_FABRIC ||
           option == OPTION_ROUTING || option == OPTION_OVERSUBSCRIPTION;
}

/* A list is one CASE, since SQLite limits the length of a chain of ORs. */
static void append_flag(sqlite3_str *sql, const settings *settings, int setting)
{
    const value_list *list = &settings->lists[setting];
    const option_id option = setting_option(setting);
    if (option == OPTION_SIZE) {
        append_sizes(sql, list);
        return;
    }
    sqlite3_str_appendall(sql, "CASE");
    if (describes_cluster(option))
        sqlite3_str_appendf(sql, " WHEN backend <> 'sim' AND %s IS NULL THEN 1",
                            option_columns[option]);
    for (int i = 0; i < list->count; i++) {
        sqlite3_str_appendall(sql, " WHEN ");
        append_setting_test(sql, settings, setting, &list->items[i]);
        sqlite3_str_appendall(sql, " THEN 1");
    }
    sqlite3_str_appendall(sql, " END");
}

/* ---- Narrowing the table `matching`, one condition at a time ---- */

/* A message lists this many of the values that a condition could have had, or else their range. */
enum { MAX_LISTED_CELLS = 20 };

typedef struct row_condition {
    char words[STATUS_MESSAGE_BYTES]; /* as the user gave it */
    const char *cell;                 /* the SQL for what it tests, or NULL */
    sqlite3_str *test;
} row_condition;

/* Rejects a condition that would leave none of the rows that the command needs. */
static bool check_leaves_rows(sqlite3 *database, const row_condition *condition, const char *test,
                              command command, status *status)
{
    const bool needs_measured = command & FOR_MATCHED_ROWS;
    char *sql = sqlite3_mprintf(
        "WITH candidates AS NOT MATERIALIZED (SELECT * FROM points WHERE id IN matching AND %s), "
        "  cells AS (SELECT DISTINCT %s AS cell FROM candidates WHERE cell NOTNULL ORDER BY 1) "
        "SELECT (SELECT count(*) FROM candidates) AS count, "
        "  (SELECT iif(count(*) > %d, 'from ' || min(cell) || ' to ' || max(cell), "
        "    group_concat(iif(typeof(cell) = 'text', quote(cell), cell), ', ')) FROM cells) AS "
        "cells "
        "WHERE NOT EXISTS (SELECT * FROM candidates WHERE %s)",
        needs_measured ? "backend <> 'sim'" : "true", condition->cell ? condition->cell : "NULL",
        MAX_LISTED_CELLS, test);
    json_t *rows = sql || out_of_memory(status) ? query_rows(database, sql, NULL, status) : NULL;
    const json_t *lost = json_array_get(rows, 0);
    const bool leaves_rows = rows && (!lost || row_number(lost, "count") == 0);
    if (lost && !leaves_rows) {
        status_set(status, STATUS_BAD_INPUT, "no row fits %s, of %.0f%s to choose from",
                   condition->words, row_number(lost, "count"), needs_measured ? " measured" : "");
        if (*row_text(lost, "cells"))
            text_append(status->message, sizeof status->message, "; it could be %s",
                        row_text(lost, "cells"));
        else if (condition->cell)
            text_append(status->message, sizeof status->message, "; it is empty in all of them");
    }
    json_decref(rows);
    sqlite3_free(sql);
    return leaves_rows;
}

/* Finishes the condition's test. */
static bool narrow(sqlite3 *database, const row_condition *condition, command command,
                   status *status)
{
    char *test = sqlite3_str_finish(condition->test);
    char *sql = sqlite3_mprintf(
        "DELETE FROM matching WHERE id NOT IN (SELECT id FROM points WHERE id IN matching AND %s)",
        test);
    const bool narrowed = ((test && sql) || out_of_memory(status)) &&
                          check_leaves_rows(database, condition, test, command, status) &&
                          (execute(database, sql) || schema_reject(database, status));
    sqlite3_free(sql);
    sqlite3_free(test);
    return narrowed;
}

static bool narrow_by_flag(sqlite3 *database, const settings *settings, int setting,
                           command command, status *status)
{
    const value_list *list = &settings->lists[setting];
    const option_id option = setting_option(setting);
    row_condition condition = {.test = sqlite3_str_new(database)};
    text_append(condition.words, sizeof condition.words, "--%s ", options[option].name);
    if (setting >= OPTION_COUNT)
        text_append(condition.words, sizeof condition.words, "%s=",
                    setting < FIRST_PARAMETER
                        ? machine_parameter_name(setting - FIRST_OVERRIDE)
                        : settings->parameter_names[setting - FIRST_PARAMETER]);
    else
        condition.cell =
            option == OPTION_ALGO ? "coalesce(chosen_by, algo)" : option_columns[option];
    const parameter_cell parameter =
        option == OPTION_SET ? cell_of_parameter(setting - FIRST_OVERRIDE) : (parameter_cell){""};
    if (*parameter.sql)
        condition.cell = parameter.sql;
    for (int i = 0; i < list->count; i++)
        text_append(condition.words, sizeof condition.words, "%s%s", i ? "," : "",
                    list->items[i].text);
    append_flag(condition.test, settings, setting);
    return narrow(database, &condition, command, status);
}

static bool is_of_operations(const char *column)
{
    return strcmp(column, "operation") == 0 || strcmp(column, "communicator") == 0 ||
           strcmp(column, "calls") == 0;
}

/* A step's own row lacks some columns. It fits a test of those if one of its operations does. */
static void extend_to_steps(row_condition *condition, sqlite3 *database)
{
    char *test = sqlite3_str_finish(condition->test);
    condition->test = sqlite3_str_new(database);
    condition->cell = NULL;
    if (test)
        sqlite3_str_appendf(condition->test,
                            "iif(collective <> 'step', %s, (experiment, command, job) IN (SELECT "
                            "experiment, command, job FROM points WHERE operation NOTNULL AND %s))",
                            test, test);
    sqlite3_free(test);
}

static bool narrow_by_where(sqlite3 *database, const char *text, command command, status *status)
{
    row_condition condition = {.test = sqlite3_str_new(database)};
    text_format(condition.words, sizeof condition.words, "--where '%s'", text);
    if (!where_append(condition.test, text, &condition.cell, status)) {
        sqlite3_free(sqlite3_str_finish(condition.test));
        return false;
    }
    if (is_of_operations(condition.cell))
        extend_to_steps(&condition, database);
    return narrow(database, &condition, command, status);
}

/* ---- The view ---- */

/* An imported row does not count its GPUs, nor does one that Tutti 1.0.0 simulated. */
static const char count_gpus[] = "UPDATE points SET gpus = ranks WHERE gpus IS NULL "
                                 "AND backend IN ('sim', 'nccl')";

/* A step's operations are not chosen by themselves, but come with it. */
static const char chosen_view[] =
    "CREATE TEMP VIEW chosen AS SELECT * FROM points WHERE id IN matching OR operation IS NOT NULL "
    "AND (experiment, command, job) IN (SELECT experiment, command, job FROM points "
    "  WHERE id IN matching AND collective = 'step')";

static bool create_view(sqlite3 *database, const settings *settings, command command,
                        status *status)
{
    sqlite3_create_function(database, "value_in", 2, SQLITE_UTF8, NULL, value_in, NULL, NULL);
    sqlite3_create_function(database, "has_flag", 3, SQLITE_UTF8, NULL, has_flag, NULL, NULL);
    sqlite3_create_function(database, "same_setting", 3, SQLITE_UTF8, NULL, same_setting, NULL,
                            NULL);
    if (!execute(database, count_gpus) ||
        !execute(database, "CREATE TEMP TABLE matching (id INTEGER PRIMARY KEY);"
                           "INSERT INTO matching SELECT id FROM points WHERE operation IS NULL"))
        return schema_reject(database, status);
    if (sqlite3_changes(database) == 0)
        return reject(status, "it has no rows");
    /* The experiment comes first, so that a message blames the flag that none of its rows fits. */
    if (settings->lists[OPTION_NAME].count &&
        !narrow_by_flag(database, settings, OPTION_NAME, command, status))
        return false;
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        if (setting != OPTION_NAME && settings->lists[setting].count &&
            selection_takes(setting_option(setting), command) &&
            !narrow_by_flag(database, settings, setting, command, status))
            return false;
    const value_list *conditions = &settings->lists[OPTION_WHERE];
    for (int i = 0; i < conditions->count; i++)
        if (!narrow_by_where(database, conditions->items[i].text, command, status))
            return false;
    return execute(database, chosen_view) || schema_reject(database, status);
}

sqlite3 *selection_open(const settings *settings, command command, status *status)
{
    const char *path = settings_text(settings, OPTION_DB);
    sqlite3 *database = store_snapshot(path, status);
    if (database &&
        (create_view(database, settings, command, status) || add_context(status, "%s", path)))
        return database;
    sqlite3_close(database);
    return NULL;
}
