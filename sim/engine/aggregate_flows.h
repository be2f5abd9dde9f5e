/* A flow model that costs far less than a SimGrid flow for each message, on a clock of its own.
 *
 * Messages on the same route form one rate flow, weighted by their number. SimGrid shares the links
 * again at every change, which gives the exact engine's times, for as long as that stays within an
 * allowance of work. Past it, SimGrid solves a few times in each message's time, and routes keep
 * their rates in between. */
#pragma once

#include "collective_time.h"
#include "flow_model.h"

/* `steps` is about how many will be run. The fewer they are, the larger the allowance for each.
 * NULL when there is no memory. */
flow_model *aggregate_flows_create(double steps, timing_method method);
void aggregate_flows_free(flow_model *base);

/* Where messages can settle into other phases than the exact engine's, this fraction of the time
 * that they lose to each other is in doubt. */
static const double phase_error = 0.1;

/* How far off the times so far may be, because of bytes that moved at outdated rates. */
double aggregate_flows_error_percent(const flow_model *base);
