/* Running the report's SQL scripts, and the SQL functions that they call. */
#include "temp_tables.h"

#include "comparisons.h"
#include "drawing.h"
#include "files.h"
#include "numbers.h"
#include "results/assignments.h"
#include "results/bounded_time.h"
#include "results/map_json.h"
#include "results/row.h"
#include "store/schema.h"
#include "units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* current_rows.sql, summaries.sql and chart_data.sql, in that order */
extern const embedded_file report_scripts[];

static void size_in_words(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count;
    sqlite3_result_text(call,
                        format_size_for_people((double)sqlite3_value_int64(arguments[0])).text, -1,
                        SQLITE_TRANSIENT);
}

static void size_as_asked(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count;
    sqlite3_result_int64(call, size_asked_for(sqlite3_value_double(arguments[0]),
                                              sqlite3_value_double(arguments[1])));
}

/* Workers store their rows as they finish, so a report sorts rows by their commands. This pads each
 * number of a command, so that 4 sorts before 16, and 512K before 1M. */
static void sort_key(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    static const char prefixes[] = "KMGT";
    (void)count;
    sqlite3_str *key = sqlite3_str_new(NULL);
    for (char *text = (char *)sqlite3_value_text(arguments[0]); text && *text;) {
        if (*text < '0' || *text > '9') {
            sqlite3_str_appendchar(key, 1, *text++);
            continue;
        }
        const double number = strtod(text, &text);
        const char *prefix = *text ? strchr(prefixes, *text) : NULL;
        sqlite3_str_appendf(key, "%024.6f",
                            prefix ? number * pow(KIB, (double)(prefix - prefixes + 1)) : number);
    }
    sqlite3_result_text(call, sqlite3_str_finish(key), -1, sqlite3_free);
}

/* The arguments are a time and its error, and another time and its error. */
static void clearly_faster(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count;
    const bounded_time first = {sqlite3_value_double(arguments[0]),
                                sqlite3_value_double(arguments[1])};
    const bounded_time second = {sqlite3_value_double(arguments[2]),
                                 sqlite3_value_double(arguments[3])};
    sqlite3_result_int(call, is_clearly_faster(first, second));
}

/* A list such as "nic.rate=400Gb/s,nic.latency=2us", as a JSON object. */
static void list_as_json(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count;
    const char *list = (const char *)sqlite3_value_text(arguments[0]);
    json_t *assignments = assignments_in_list(list ? list : "");
    sqlite3_result_text(call, json_dumps(assignments, 0), -1, free);
    json_decref(assignments);
}

/* Gives the number that the function was created with. */
static void constant(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count, (void)arguments;
    sqlite3_result_int(call, *(const int *)sqlite3_user_data(call));
}

/* Joins the words in the columns with_..., of those that vary or of those that do not. */
static void append_words(sqlite3_str *sql, sqlite3_stmt *current, bool vary)
{
    for (int i = 0; i < sqlite3_column_count(current); i++) {
        const char *column = sqlite3_column_name(current, i);
        /* A caption names both the hardware and the machine that simulates it. */
        const bool is_shared =
            !vary && column &&
            (strcmp(column, "with_machine") == 0 || strcmp(column, "with_hardware") == 0);
        if (column && strncmp(column, "with_", strlen("with_")) == 0)
            sqlite3_str_appendf(sql,
                                " || iif((min(%s) OVER alike <> max(%s) OVER alike) = %d,"
                                " coalesce(', ' || nullif(%s(%s)%s, ''), ''), '')",
                                column, column, vary, is_shared ? "max" : "", column,
                                is_shared ? " OVER alike" : "");
    }
}

static bool describe(sqlite3 *database)
{
    sqlite3_stmt *current = NULL;
    sqlite3_prepare_v2(database, "SELECT * FROM current", -1, &current, NULL);
    sqlite3_str *sql = sqlite3_str_new(database);
    sqlite3_str_appendall(sql, "CREATE TEMP TABLE described AS SELECT *, ''");
    append_words(sql, current, true);
    sqlite3_str_appendall(sql, " AS conditions, ''");
    append_words(sql, current, false);
    sqlite3_str_appendall(sql, " AS constants FROM current WHERE status = 'ok' AND time_us > 0 "
                               "WINDOW alike AS (PARTITION BY experiment, collective)");
    sqlite3_finalize(current);
    char *text = sqlite3_str_finish(sql);
    const bool described = text && execute(database, text);
    sqlite3_free(text);
    return described;
}

bool temp_tables_create(sqlite3 *snapshot, status *status)
{
    static const struct {
        const char *name;
        void (*function)(sqlite3_context *, int, sqlite3_value **);
        int arguments, number;
    } functions[] = {{"size_in_words", size_in_words, .arguments = 1},
                     {"size_asked_for", size_as_asked, .arguments = 2},
                     {"sort_key", sort_key, .arguments = 1},
                     {"is_clearly_faster", clearly_faster, .arguments = 4},
                     {"list_as_json", list_as_json, .arguments = 1},
                     {"max_drawn_links", constant, .number = MAX_DRAWN_LINKS},
                     {"max_series", constant, .number = MAX_SERIES}};
    for (int i = 0; i < COUNT_OF(functions); i++)
        sqlite3_create_function(snapshot, functions[i].name, functions[i].arguments, SQLITE_UTF8,
                                (void *)&functions[i].number, functions[i].function, NULL, NULL);
    return ((execute(snapshot, report_scripts[0].text) && describe(snapshot) &&
             execute(snapshot, report_scripts[1].text)) ||
            schema_reject(snapshot, status)) &&
           comparisons_label_jobs(snapshot, status) &&
           (execute(snapshot, report_scripts[2].text) || schema_reject(snapshot, status));
}
