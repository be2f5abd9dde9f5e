/* Printing rows: as a table like that of nccl-tests, as JSON lines, or as CSV. */
#pragma once

#include "row.h"
#include "spec/options.h"

#include <stdio.h>

/* There is room for as many faults and machine parameters as a row can have. */
typedef struct row_words {
    char text[8192];
} row_words;

typedef struct output {
    FILE *file;
    enum format format;
    int rows;
    char heading[sizeof(
        row_words)]; /* what the table's rows since the last heading have in common */
} output;

void output_row(output *output, json_t *row);

/* Fails if anything could not be written to the output's file. */
bool output_check(const output *output, status *status);

/* A table's columns for the algorithm, protocol, chunk and channels. */
row_words output_settings(const json_t *row);

/* What a table's rows have in common: the call and the cluster, in lines that start with '#' but
 * for the first. */
row_words output_heading(const json_t *row);

/* A line of a heading with the counts of the fabric's parts, or nothing for a lone node. */
void output_inventory(const json_t *row, FILE *file);

/* Prints a workload's row in a table, for output_row(). */
void output_job_row(output *output, json_t *row);
