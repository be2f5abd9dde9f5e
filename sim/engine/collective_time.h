/* The time of one collective that has the network to itself, by either engine. */
#pragma once

#include "replay.h"
#include "routes.h"
#include "sim.h"

typedef struct time_estimate {
    double time_us, error_percent;
} time_estimate;

/* How to time a collective. */
typedef struct timing_method {
    enum engine engine;
    double tolerance_percent; /* as in sim_request */
    double required_percent;  /* the error that the fast engine must reach, if need be slowly */
    double effort;            /* the fast engine's limits on its work are multiplied by this */
} timing_method;

/* The fast engine gives up even the required error past this many steps, which take about an hour,
 * or this many connections, which take about 6 GB. */
static const double max_required_steps = 1e9, max_required_connections = 1e7;

/* The processor time that the exact engine would take. */
typedef struct exact_cost {
    double least_s, most_s;
} exact_cost;

/* Resolves `auto`, and declines an exact engine that would take too long. */
bool choose_engine(engine *engine, exact_cost cost, status *status);

/* `sink` may be NULL, and only the exact engine uses it. */
bool time_collective(const plan_graph *graph, timing_method method, const trace_sink *sink,
                     time_estimate *estimate, status *status);
bool time_scaled_collective(const plan_graph *graph, timing_method method, cost_scaling scaling,
                            time_estimate *estimate, status *status);

/* A replay of every step of the graph. */
replay whole_replay(const plan_graph *graph, const trace_sink *sink);

/* ---- The exact engine: one SimGrid flow for every message ---- */

bool exact_collective_time(const plan_graph *graph, const trace_sink *sink, double *time_us,
                           status *status);

/* Roughly the least processor time that this takes, and the most. `folded` is the graph itself if
 * it does not fold. */
double exact_least_s(const plan_graph *graph);
double exact_most_s(const plan_graph *graph, const plan_graph *folded);

/* ---- The fast engine: SimGrid's rates for whole routes, and arithmetic for their messages ---- */

bool fast_collective_time(const plan_graph *graph, timing_method method, time_estimate *estimate,
                          status *status);
