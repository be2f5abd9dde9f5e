/* A table of text whose columns appear as rows need them. It keeps one copy of each distinct text,
 * so two cells are equal only if their pointers are, and a million rows fit in memory. */
#pragma once

#include "array.h"

#include <jansson.h>
#include <stdint.h>

typedef enum column_role {
    ROLE_WORK,    /* rows that differ in it do different work, so their times are not compared */
    ROLE_CHOICE,  /* what the user chose: the cluster, the algorithm, a model's layout */
    ROLE_SETTLED, /* either the user or `auto` chose it */
    ROLE_SPARE,   /* worth showing only if nothing else tells two rows apart */
    ROLE_DERIVED, /* worth saying only if all rows share it */
    ROLE_FIGURE,  /* a result */
    ROLE_COST,    /* a count of the fabric's parts */
} column_role;

typedef struct column_style {
    const char *name;
    column_role role;
    const char *unit;   /* or NULL */
    const char *absent; /* what an empty cell means, or NULL if the column does not apply there */
    const char *usual;  /* a value that goes without saying, or NULL */
    int place;          /* among the columns */
    bool is_number;
    bool needs_no_name;    /* its values say what they are, as "dragonfly" does */
    bool is_between_nodes; /* it means nothing on one node */
    bool is_implied;       /* by other columns, so a label leaves it out */
    bool is_flag_only;     /* it is from the command, which also spells out every default */
} column_style;

typedef struct cell_column {
    column_style style;
    ARRAY(const char *) cells; /* it stops at its last cell that is not empty */
} cell_column;

typedef ARRAY(cell_column *) column_list;

/* All zeros is an empty table. */
typedef struct cell_table {
    column_list columns;
    int rows;
    json_t *texts;
    bool lacks_memory; /* some cell or text has been lost */
} cell_table;

/* The table's own copy of the text. NULL for an empty one. */
const char *cell_table_intern(cell_table *table, const char *text);

/* Fills a cell, unless it has been filled or the text is empty. A column is known by its name and
 * by whether it is derived, and takes the style that it is first given. */
void cell_table_set(cell_table *table, int row, const column_style *style, const char *text);

/* The column of that name that is not derived, or NULL. */
cell_column *cell_table_find(const cell_table *table, const char *name);

void cell_table_free(cell_table *table);

/* NULL for an empty cell, and for every cell of a NULL column. */
static inline const char *cell_at(const cell_column *column, int row)
{
    return column && row < column->cells.count ? column->cells.items[row] : NULL;
}

/* What to print for a cell. */
const char *cell_text(const cell_column *column, int row);

/* The one value of the rows that the column applies to, or NULL if they differ. */
const char *cell_table_constant(const cell_table *table, const cell_column *column);

/* A digest of a row's cells in these columns. */
uint64_t cells_hash(const column_list *columns, int row);

/* How many different rows there are in these columns. */
int cell_table_count_distinct(cell_table *table, const column_list *columns);
