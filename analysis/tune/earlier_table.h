/* The rows of an earlier tuning table that a new search leaves in force. */
#pragma once

#include "recommendation.h"

/* Finds the rows of the table at `path` that are for other collectives, nodes, ranks or sizes than
 * were searched. If the table is for the same cluster, the recommendation gets them, and otherwise
 * only their number. */
bool earlier_table_keep(recommendation *recommendation, const char *path, status *status);
