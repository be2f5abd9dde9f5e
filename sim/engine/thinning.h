/* A plan such as a large all-to-all has too many connections to keep: each lane meets one peer
 * after another. Its graph is thinned to the peers that the lanes meet halfway through, and the
 * other connections count only in the links' loads. Its time is extrapolated from that graph and
 * one with half as many. */
#pragma once

#include "collective_time.h"

/* Each lane has about `lane_ports` ports, and keeps `kept_ports` of them from `first_port` on. All
 * zeros keeps everything. */
typedef struct thinning {
    int lane_ports, first_port, kept_ports;
    bool counts_dropped; /* the graph gets the loads of the others */
} thinning;

/* The least error of a time from a thinned graph. */
enum { THINNING_PERCENT = 7 };

/* For a graph of this many ranks, judging by the plan of one. */
thinning choose_thinning(const tutti_plan *plan, int ranks, graph_request request);

static inline thinning halve(thinning fuller)
{
    return (thinning){fuller.lane_ports, fuller.first_port, fuller.kept_ports / 2, false};
}

/* Thinning is sound only if every rank's plan is like the one that it was chosen for. */
bool suits_thinning(const tutti_plan *plan, thinning thinning);

/* Fills in, by port, whether its lane keeps it. */
void choose_ports(const tutti_plan *plan, thinning thinning, bool *is_chosen);

/* `thinned` is the time of the graph itself. */
bool time_whole_plan(const plan_graph *graph, timing_method method, time_estimate thinned,
                     time_estimate *whole, status *status);
