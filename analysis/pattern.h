/* Test data, and the right answer for it, worked out without any plan or executor.
 *
 * The values are small whole numbers, so that every order of reduction gives the same bits. They
 * repeat with a prime period that no block or chunk shares, so a misplaced piece shows, and
 * checking a large buffer is little more than comparing memory. */
#pragma once

#include "plan/call.h"

enum { PATTERN_PERIOD = 65521 };

typedef struct pattern {
    data_type type;
    reduction op;
    int ranks;
    uint64_t seed;
} pattern;

/* Each writes the first `count` elements, which is at most a period. */
void pattern_input(const pattern *pattern, int rank, void *elements, int count);
void pattern_result(const pattern *pattern, void *elements, int count);
