/* A quick estimate of a call's time, from the plans of a few ranks. It knows no algorithm, and is
 * only good enough to rank them. Every rank comes to the same estimate. */
#pragma once

#include "plan.h"
#include "selector.h"

typedef struct estimate {
    double time_us;
    int lanes; /* the most that a sampled rank has */
} estimate;

/* The call must be settled. The time is infinite if the algorithm does not serve it, or if its
 * plans would take too many connections, too much memory, or a switch that the backend lacks.
 * `plan` is reused, as by plan_write(). */
estimate estimate_call(const call *call, const tutti_view *view, preferences preferences,
                       tutti_plan *plan);
