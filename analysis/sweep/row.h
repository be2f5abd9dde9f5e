/* A point and its outcome as one row: a JSON object with a member for each column of the store. */
#pragma once

#include "experiment/point.h"
#include "outcome.h"

#include <jansson.h>

/* NULL when there is no memory. */
json_t *row_create(const point *point, const layout *layout, const outcome *outcome);

/* These give "" or 0 for a null. */
const char *row_text(const json_t *row, const char *column);
double row_number(const json_t *row, const char *column);

/* A text that two rows share if they agree in these columns, which end with NULL. The caller frees
 * it. NULL when there is no memory. */
char *row_key(const json_t *row, const char *const *columns);
