/* Working through an experiment: each point is simulated or run, stored and printed, or else
 * verified, up to the first fault. */
#pragma once

#include "experiment.h"

#include <stdio.h>

typedef struct tally {
    int ok, unsupported, failed;
    status first_failure, unsupported_cause;
} tally;

/* A point that fails is a row like any other. This fails only when rows cannot be kept. */
bool sweep(const experiment *experiment, FILE *out, tally *tally, status *status);
