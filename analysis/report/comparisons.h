/* The table that leads each experiment, and the labels that say what sets a job's rows apart. Both
 * are made from the tables of summaries.sql. */
#pragma once

#include "status.h"

#include <sqlite3.h>
#include <stdio.h>

/* Fills in the columns `setting` and `curve` of the table job_rows. */
bool comparisons_label_jobs(sqlite3 *snapshot, status *status);

/* Writes the experiment's table. It has several only if it mixes backends, or workloads and lone
 * collectives. */
bool comparisons_put(FILE *page, sqlite3 *snapshot, const char *experiment, status *status);
