/* The exact engine on one collective: every message is a SimGrid flow. */
#include "collective_time.h"
#include "graph_network.h"
#include "messages.h"

static bool run_replay(const void *settings, void *time_us, status *status)
{
    replay replay = *(const struct replay *)settings;
    const trace_sink *sink = replay.trace_sink;
    const bool finished = replay_messages(&replay, exact_flows(), status) &&
                          (!sink || sink->finish(sink->context, status));
    *(double *)time_us = replay.end_us;
    replay_free(&replay);
    return finished;
}

bool exact_collective_time(const plan_graph *graph, const trace_sink *sink, double *time_us,
                           status *status)
{
    replay replay = whole_replay(graph, sink);
    replay.progress =
        &(replay_progress){"simulating every message", .expected_steps = graph_steps(graph)};
    return graph_network_use(graph, run_replay, &replay, time_us, sizeof *time_us, status);
}

static double count_flows(const plan_graph *graph)
{
    double flows = 0;
    for (int i = 0; i < graph->connections.count; i++)
        flows += connection_messages(graph, i) *
                 (graph_route(graph, i)->overhead_route == NO_ROUTE ? 1 : 2);
    return flows;
}

/* Measured on SimGrid 3.32, where ending a flow also scans all the others. */
double exact_least_s(const plan_graph *graph)
{
    const double flow_s = 7e-6, scan_s = 2e-9, local_step_s = 1e-8;
    return count_flows(graph) * (flow_s + scan_s * graph->lanes.count) +
           local_step_s * graph_steps(graph);
}

/* Flows that are alike start and end together. Each time that others do, SimGrid solves again for
 * all that share links with them, which at worst is a flow on every connection. */
double exact_most_s(const plan_graph *graph, const plan_graph *folded)
{
    const double solved_flow_s = 1e-7;
    return exact_least_s(graph) + count_flows(folded) * graph->connections.count * solved_flow_s;
}
