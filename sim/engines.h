/* The two ways to time a graph. Each sets up SimGrid, so a process can run only one, once. */
#pragma once

#include "graph.h"

/* One SimGrid flow for every message. */
bool exact_engine(const graph *graph, double *time_us, status *status);

/* Roughly how much processor time that takes. */
double exact_estimate_s(const graph *graph);

typedef struct estimate {
    double time_us;
    char caveat[128]; /* or empty */
} estimate;

/* SimGrid's rates for whole routes, and arithmetic for their messages. */
bool fast_engine(const graph *graph, estimate *estimate, status *status);
