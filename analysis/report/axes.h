/* An axis's range and ticks, as gnuplot's commands. */
#pragma once

#include "figure.h"

#include <stdio.h>

typedef struct range {
    double least, most;
} range;

/* Of the marks' "x" or "y". */
range range_of(const json_t *marks, const char *which);

/* `which` is "x" or "y". */
void axis_write(FILE *script, const char *which, scale scale, range range);

/* For an axis whose places are 0, 1, 2 and so on, each with a size. */
void axis_write_sizes(FILE *script, const char *which, const double *sizes, int count);
