/* The rows of an earlier tuning table that a new search leaves in force. */
#pragma once

#include "recommendation.h"

/* If `path` is a table that tune wrote for the same cluster, the recommendation gets those of its
 * rows that are for other collectives, nodes, ranks or sizes than were searched. */
bool earlier_table_keep(recommendation *recommendation, const char *path, status *status);
