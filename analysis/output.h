/* Printing rows: as a table like that of nccl-tests, as JSON lines, or as CSV. */
#pragma once

#include "options.h"
#include "row.h"

#include <stdio.h>

typedef struct output {
    FILE *file;
    enum format format;
    int rows;
    char heading[1024]; /* what the table's rows since the last heading have in common */
} output;

void output_row(output *output, json_t *row);
