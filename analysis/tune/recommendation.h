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
    /* Only in a site's first range: the sizes up to this are too far below those that were tried,
     * and get a row of their own. It is 0 if there are none. */
    int64_t untried_bytes;
} size_range;

typedef ARRAY(char *) table_lines;

typedef struct recommendation {
    ARRAY(size_range) ranges;
    char cluster_line[64]; /* a table's comment, which tells whether two are for one cluster */
    table_lines kept_before, kept_after; /* rows of an earlier table, to stand round the new ones */
    int dropped_rows; /* of an earlier table for another cluster, for sizes that were not tried */
} recommendation;

void recommendation_free(recommendation *recommendation);

/* The `untried_bytes` of a site whose smallest size is this. */
int64_t untried_bytes_below(int64_t least_bytes);

/* The gain of a time over NCCL's own choice. It is 1 for a tie. */
double result_gain(const size_result *result, bounded_time time);

/* Whether the best for NCCL is recommended to it. Else NCCL is left to choose. */
bool result_helps_nccl(const size_result *result);

/* Declines a plugin whose path a table cannot hold. */
bool recommendation_check_algorithm(const value *algorithm, status *status);

void recommendation_write_table(const recommendation *recommendation, FILE *file);

/* `table` is where that is written, and `plugin` is Tutti's tuner plugin for NCCL. */
void recommendation_print_variables(const recommendation *recommendation, const char *table,
                                    const char *plugin, FILE *file);
