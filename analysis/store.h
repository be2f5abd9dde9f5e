/* The SQLite file of results. Rows are only ever added. */
#pragma once

#include "status.h"

#include <jansson.h>

typedef struct store store;

/* Creates the store if the file is absent or empty. Any other file that is not a store of this
 * version is refused, and left as it is. NULL on failure. */
store *store_open(const char *path, status *status);

/* The row is on disk when this returns. */
bool store_add(store *store, json_t *row, status *status);

void store_close(store *store);
