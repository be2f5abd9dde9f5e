/* The exact engine: every message is a SimGrid flow. A connection sends one at a time, in order. */
#include "engines.h"
#include "replay.h"
#include "routes.h"

#include <stdlib.h>

/* What a connection's oldest message is doing until its next event. */
typedef enum stage { IDLE, WAITING, PAYING_TOLL, CROSSING } stage;

typedef struct wire {
    struct replay *replay;
    enum stage stage;
    unsigned queued, crossed;
    struct {
        double ready_us, bytes;
    } messages[SLOTS];
} wire;

static void handle(void *subject);

static void take_next(wire *wire)
{
    wire->stage = wire->crossed == wire->queued ? IDLE : WAITING;
    if (wire->stage == WAITING)
        network_set_timer(wire->messages[wire->crossed % SLOTS].ready_us, (callback){handle, wire});
}

static void transmit(replay *replay, int connection, double ready_us, double bytes)
{
    wire *wire = (struct wire *)replay->engine + connection;
    wire->replay = replay;
    wire->messages[wire->queued % SLOTS].ready_us = ready_us;
    wire->messages[wire->queued % SLOTS].bytes = bytes;
    wire->queued++;
    if (wire->stage == IDLE)
        take_next(wire);
}

/* Moves a connection's oldest message on to the next stage that takes any time. */
static void handle(void *subject)
{
    wire *wire = subject;
    replay *replay = wire->replay;
    const graph *graph = replay->graph;
    const int connection = (int)(wire - (struct wire *)replay->engine);
    const callback again = {handle, wire};
    const route *route = graph_route(graph, connection);
    const double bytes = wire->messages[wire->crossed % SLOTS].bytes * route->inflation;

    if (wire->stage == WAITING && route->toll_route != NO_ROUTE) {
        wire->stage = PAYING_TOLL;
        network_start_flow(flow_along(graph, route->toll_route, route->toll_bytes), again);
    } else if (wire->stage != CROSSING && bytes > 0 && route->link_count > 0) {
        wire->stage = CROSSING;
        network_start_flow(flow_along(graph, graph->connections.items[connection].route, bytes),
                           again);
    } else {
        wire->crossed++;
        take_next(wire);
        replay_deliver(replay, connection, network_now_us());
        replay_run(replay);
    }
}

bool exact_engine(const graph *graph, double *time_us, status *status)
{
    replay replay = {.graph = graph,
                     .transmit = transmit,
                     .engine = calloc((size_t)graph->connections.count + 1, sizeof(wire)),
                     .mode = REPLAY_EXACT_SIZES,
                     .steps = graph->steps.items,
                     .rounds = graph->geometry.rounds};
    bool finished = (replay.engine || out_of_memory(status)) && replay_start(&replay, status);
    if (finished) {
        build_network(graph);
        replay_run(&replay);
        network_run();
        finished = replay_check_finished(&replay, status);
        *time_us = replay.end_us;
    }
    free(replay.engine);
    replay_free(&replay);
    return finished;
}

double exact_estimate_s(const graph *graph)
{
    /* Measured on SimGrid 3.32, where ending a flow also scans all the others. */
    const double flow_s = 7e-6, scan_s = 2e-9, local_step_s = 1e-8;
    double flows = 0;
    for (int i = 0; i < graph->connections.count; i++)
        flows += (double)graph->connections.items[i].traffic.messages_per_round *
                 (graph_route(graph, i)->toll_route == NO_ROUTE ? 1 : 2);
    return (double)graph->geometry.rounds *
           (flows * (flow_s + scan_s * graph->lanes.count) + local_step_s * graph->steps.count);
}
