/* What a search has found, as settings to use: a tuning table, and NCCL's variables. */
#pragma once

#include "search.h"

#include <stdio.h>

/* How a table begins. */
#define ADVICE_MARKER "# From tutti tune."

/* The sizes up to the result's, and above those of the range before, at one site. */
typedef struct size_range {
    enum collective collective;
    int nodes, ranks;
    struct size_result result; /* without its rows */
    bool is_last;
} size_range;

typedef ARRAY(char *) table_lines;

typedef struct recommendation {
    ARRAY(size_range) ranges;
    char cluster_line[64]; /* a table's comment, which tells whether two are for one cluster */
    table_lines kept_before, kept_after; /* rows of an earlier table, to stand round the new ones */
} recommendation;

void recommendation_free(recommendation *recommendation);

/* The gain of a time over NCCL's own choice. It is 1 for a tie. */
double result_gain(const size_result *result, bounded_time time);

/* Whether the best for NCCL is recommended to it. Else NCCL is left to choose. */
bool result_helps_nccl(const size_result *result);

/* Declines a plugin whose path a table cannot hold. */
bool recommendation_check_algorithm(const value *algorithm, status *status);

void recommendation_write_table(const recommendation *recommendation, FILE *file);

/* `table` is where that is written. */
void recommendation_print_variables(const recommendation *recommendation, const char *table,
                                    FILE *file);
