/* One table of an experiment's rows, for the terminal and the report. Its columns are the settings
 * that vary, and each row's time is set against the best of those that do the same work. */
#pragma once

#include "bounded_time.h"
#include "cell_table.h"
#include "status.h"

#include <stdio.h>

/* What is too long for a cell: the row's detail, and on a page the cut that sets its optimum. */
typedef enum note_kind { NOTE_DETAIL, NOTE_CUT, NOTE_KINDS } note_kind;

typedef struct row_note {
    const char *text; /* or NULL */
    int number;       /* from 1; or 0 if there is no text, or all rows share it */
} row_note;

typedef struct compared_row {
    int64_t id; /* in the store, or 0 */
    int index;  /* in the table of cells */
    int group;  /* of the rows that do the same work, numbered as they first come */
    bounded_time time;
    bool is_ok, is_step, has_time, can_win;
    bool is_best;
    const char *remark; /* "best", "a tie" or the like; or NULL */
    row_note notes[NOTE_KINDS];
} compared_row;

/* All zeros is an empty comparison for the terminal. */
typedef struct row_comparison {
    bool is_for_page;
    cell_table table;
    ARRAY(compared_row) rows;
    bool has_times; /* without any, the rows stay in their order */

    /* row_comparison_finish() fills in the rest, and sorts the rows by group. */
    column_list labels;    /* the columns that tell the rows apart */
    column_list shown;     /* those, and then the results */
    column_list constants; /* the settings that all rows share, and that are worth saying */
    column_list grouping;  /* the labels in which the rows of a group agree */
    int groups;
    ARRAY(const char *) notes;            /* in the order of their numbers */
    const char *shared_notes[NOTE_KINDS]; /* or NULL */
} row_comparison;

/* The rows of a step's operations are passed over. */
bool row_comparison_add(row_comparison *comparison, const json_t *row, status *status);
bool row_comparison_finish(row_comparison *comparison, status *status);
void row_comparison_free(row_comparison *comparison);

/* Writes sentences that say what the columns of ratios mean, each between `before` and `after`.
 * They have none of the user's text. */
void row_comparison_explain(const row_comparison *comparison, const char *before, const char *after,
                            FILE *file);

/* Writes what tells a row from the others, as in "dragonfly, tensor=4". */
void row_comparison_label(const row_comparison *comparison, const compared_row *row, FILE *file);

/* Prints the table for a terminal. */
bool row_comparison_print(const row_comparison *comparison, FILE *file, status *status);
