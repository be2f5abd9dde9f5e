/* A row of results as the cells of a comparison: its settings, named as their flags are, and its
 * figures. */
#pragma once

#include "cell_table.h"

/* Adds a row to the table. */
void row_cells_add(cell_table *table, const json_t *row);

#define AGAINST_OPTIMUM "vs optimum"

/* The columns of a row's time, and of that over the best. They depend on the other rows, so
 * row_cells_add() leaves them empty. */
extern const column_style time_style, against_best_style;
