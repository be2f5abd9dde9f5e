/* Reading a condition's column, operator and values. */
#include "where.h"

#include "numbers.h"
#include "results/columns.h"
#include "text.h"
#include "units.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The store gives each row these, besides the columns of its result. */
static const column_definition stored_columns[] = {
    {"id", "INTEGER"}, {"created", "TEXT"}, {"fingerprint", "TEXT"}};

static const column_definition *column_at(int index)
{
    return index < COUNT_OF(stored_columns) ? &stored_columns[index]
                                            : &result_columns[index - COUNT_OF(stored_columns)];
}

static const char *column_name(int index)
{
    return column_at(index)->name;
}

static bool find_column(const char *name, int *index, status *status)
{
    if (name_find("column", name, column_name, index, status))
        return true;
    const int option = name_index(name, option_name);
    if (name_index(name, machine_parameter_name) >= 0)
        return reject(status, "%s is a machine parameter, not a column; give --set instead", name);
    return option >= 0 && reject(status, "%s is a flag, not a column; give --%s instead", name,
                                 option_name(option));
}

static bool ends_with(const char *name, const char *ending)
{
    return strlen(name) >= strlen(ending) &&
           strcmp(strchr(name, '\0') - strlen(ending), ending) == 0;
}

/* A plain number is in the column's own unit. Sizes and times may have any unit that flags take. */
static bool parse_number(const char *column, const char *text, double *number, status *status)
{
    char *end;
    int64_t bytes;
    bool is_on;
    *number = strtod(text, &end);
    if (!*end && isfinite(*number))
        return true;
    if (ends_with(column, "_us"))
        return parse_time(text, number, status);
    if (ends_with(column, "bytes")) {
        if (!parse_size(text, 0, INT64_MAX / 2, &bytes, status))
            return false;
        *number = (double)bytes;
        return true;
    }
    if (!parse_switch(text, &is_on, status))
        return parse_ratio(text, number, status);
    *number = is_on;
    return true;
}

/* An empty value stands for null. */
static bool append_value(sqlite3_str *sql, const column_definition *column, const char *text,
                         status *status)
{
    double number;
    if (!*text || strcmp(column->sql_type, "TEXT") == 0)
        sqlite3_str_appendf(sql, "%Q", *text ? text : NULL);
    else if (parse_number(column->name, text, &number, status))
        sqlite3_str_appendf(sql, "%!.17g", number);
    else
        return false;
    return true;
}

/* A cell of text may have commas of its own, so it may also equal the whole list. */
static bool append_is_one_of(sqlite3_str *sql, const column_definition *column, char *list,
                             status *status)
{
    sqlite3_str_appendall(sql, "CASE");
    if (strcmp(column->sql_type, "TEXT") == 0)
        sqlite3_str_appendf(sql, " WHEN %s = %Q THEN 1", column->name, list);
    while (list) {
        sqlite3_str_appendf(sql, " WHEN %s COLLATE NOCASE IS ", column->name);
        if (!append_value(sql, column, text_trim(strsep(&list, ",")), status))
            return false;
        sqlite3_str_appendall(sql, " THEN 1");
    }
    sqlite3_str_appendall(sql, " ELSE 0 END");
    return true;
}

static bool append_condition(sqlite3_str *sql, char *condition, const char **tested, status *status)
{
    static const char *const operators[] = {"==", "!=", "<>", "<=", ">=", "=", "<", ">"};
    char *sign = condition + strcspn(condition, "=!<>");
    const char *relation = NULL;
    for (int i = 0; !relation && i < COUNT_OF(operators); i++)
        relation = strncmp(sign, operators[i], strlen(operators[i])) == 0 ? operators[i] : NULL;
    if (!relation || sign == condition)
        return reject(status, "a condition is a column, one of = != < <= > >=, and a value, as in "
                              "placement=random or 'time_us<2ms'");
    char *values = text_trim(sign + strlen(relation));
    *sign = '\0';
    int index;
    if (!find_column(text_trim(condition), &index, status))
        return false;
    /* `nics` has the names of a real run's ports, but a table's column "NICs" is their number. */
    if (strcmp(column_name(index), "nics") == 0 && isdigit((unsigned char)*values))
        index = name_index("network_nics", column_name);
    const column_definition *column = column_at(index);
    *tested = column->name;

    const bool excludes = strcmp(relation, "!=") == 0 || strcmp(relation, "<>") == 0;
    if (excludes || *relation == '=') {
        sqlite3_str_appendall(sql, excludes ? "NOT " : "");
        return append_is_one_of(sql, column, values, status);
    }
    sqlite3_str_appendf(sql, "%s %s ", column->name, relation);
    return *values ? append_value(sql, column, values, status)
                   : reject(status, "a value must follow %s", relation);
}

bool where_append(sqlite3_str *sql, const char *condition, const char **column, status *status)
{
    char *copy = strdup(condition);
    const bool appended =
        (copy || out_of_memory(status)) && append_condition(sql, copy, column, status);
    free(copy);
    return appended || add_context(status, "--where '%s'", condition);
}
