/* The report's page of HTML. */
#pragma once

#include "status.h"

#include <sqlite3.h>
#include <stdio.h>

/* From a snapshot with the view `chosen`. The figures are in the page, and also in files in
 * `folder`. */
bool page_write(sqlite3 *snapshot, const char *folder, FILE *page, status *status);
