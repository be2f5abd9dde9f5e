/* A point's plans, for people to read. */
#pragma once

#include "experiment/point.h"
#include "trace.h"

/* Of the ranks that the trace has been given, or else of rank 0. */
bool list_plans(const point *point, const trace *trace, FILE *out, status *status);
