/* What a simulated point's result depends on, in short. */
#pragma once

#include "point.h"

typedef struct fingerprint {
    char text[17]; /* or empty */
} fingerprint;

fingerprint fingerprint_from(uint64_t digest);

/* Covers its inputs, the files that they name, and the code of the simulator and the algorithm.
 * Empty when there is no memory. */
fingerprint fingerprint_of(const point *point);
