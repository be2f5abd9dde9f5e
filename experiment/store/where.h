/* The conditions of --where, such as placement=random,block or time_us<2ms, as SQL. */
#pragma once

#include "status.h"

#include <sqlite3.h>

/* Appends an expression over the table `points`, and names the column that it tests. The user's
 * values enter it only as literals. */
bool where_append(sqlite3_str *sql, const char *condition, const char **column, status *status);
