/* A figure of the report, before it is drawn. */
#pragma once

#include "array.h"
#include "status.h"

#include <jansson.h>
#include <sqlite3.h>

typedef enum figure_style {
    LINES,
    SCATTER,
    BARS,
    HEAT_MAP,
    FABRIC_MAP,
    TORUS_MAP,
    HOP_MAP
} figure_style;

/* All but the first two are logarithmic. */
typedef enum scale { FROM_ZERO, PERCENTAGES, SIZES, COUNTS, TIMES, RATIOS } scale;

typedef struct axis {
    const char *label; /* or NULL if the rows have it in z */
    enum scale scale;
} axis;

typedef struct chart {
    const char *name, *title; /* chart_data.sql knows it by its name */
    figure_style style;
    const axis *x, *y;
    const char *note;
} chart;

typedef struct figure {
    const struct chart *chart;
    char file[160]; /* without an ending; of ASCII, it has only letters, digits and hyphens */
    int found;      /* its place in the order in which figures were found */
    int left_out;   /* other figures of its chart, mentioned beside the last that is shown */

    /* Its experiment, collective, panel and range of ranks, as chart_data.sql has them. */
    json_t *panel;

    /* An array of rows from chart_data.sql, series by series. A bar is as long as x, and pale past
     * any y, or all over if it `is_dashed`. A heat map's cell has z, from 0 to 100. A map has one,
     * whose z is the map's JSON. They are in memory only between figure_read() and
     * figure_release(). */
    json_t *rows;
} figure;

typedef ARRAY(figure) figures;

/* Reads the figure's rows from the tables of temp_tables.h. */
bool figure_read(figure *figure, sqlite3 *snapshot, status *status);
void figure_release(figure *figure);
