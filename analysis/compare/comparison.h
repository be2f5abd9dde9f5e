/* Measured rows beside simulated ones. */
#pragma once

#include "matched_rows.h"

/* Simulates the matched rows that the store lacks, and prints the pairs to `out`. A summary follows
 * a table there, and else goes to `remarks`. Fails if no matched row could be simulated, or one
 * failed. */
bool compare(matched_rows *matched_rows, FILE *out, FILE *remarks, status *status);
