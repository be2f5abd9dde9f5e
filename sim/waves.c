#include "waves.h"

#include "routes.h"

#include <stdlib.h>

/* The flows of one wave. Connections on the same route are one flow, and so finish together. */
typedef struct wave {
    const graph *graph;
    int *flow_of_route; /* one more than the index, or 0 */
    flow *flows;
    double *rates;
    int count;
} wave;

/* A message's toll and its payload come one after the other, and so are shared separately. */
typedef enum part { PAYLOADS, TOLLS } part;

static int route_of(const graph *graph, int connection, part part)
{
    return part == TOLLS ? graph_route(graph, connection)->toll_route
                         : graph->connections.items[connection].route;
}

static void add_flow(wave *wave, int connection, part part)
{
    const graph *graph = wave->graph;
    const int route = route_of(graph, connection, part);
    const double bytes = part == TOLLS ? connection_toll_bytes(graph, connection)
                                       : connection_wire_bytes(graph, connection);
    if (bytes == 0 || graph->routes.items[route].link_count == 0)
        return;
    if (!wave->flow_of_route[route]) {
        wave->flows[wave->count++] = flow_along(graph, route, 0);
        wave->flow_of_route[route] = wave->count;
    }
    wave->flows[wave->flow_of_route[route] - 1].bytes += bytes;
}

static void share(wave *wave, const int *members, int count, part part, pace *paces)
{
    const graph *graph = wave->graph;
    wave->count = 0;
    for (int i = 0; i < count; i++)
        add_flow(wave, members[i], part);
    if (wave->count == 0)
        return;
    network_share(wave->flows, wave->count, wave->rates);

    for (int i = 0; i < count; i++) {
        const int route = route_of(graph, members[i], part);
        const int flow = route == NO_ROUTE ? -1 : wave->flow_of_route[route] - 1;
        const double busy_us = flow < 0 ? 0 : wave->flows[flow].bytes / wave->rates[flow];
        const traffic traffic = graph->connections.items[members[i]].traffic;
        if (part == TOLLS)
            paces[members[i]].us_per_message =
                busy_us / (double)traffic.messages_per_round / (double)graph->geometry.rounds;
        else if (traffic.bytes > 0)
            paces[members[i]].us_per_byte = busy_us / (double)traffic.bytes;
    }
    for (int i = 0; i < count; i++)
        if (route_of(graph, members[i], part) != NO_ROUTE)
            wave->flow_of_route[route_of(graph, members[i], part)] = 0;
}

static int compare_waves(const void *a, const void *b, void *wave_of)
{
    const int first = *(const int *)a, second = *(const int *)b, *waves = wave_of;
    return waves[first] != waves[second] ? waves[first] - waves[second] : first - second;
}

bool share_by_wave(const graph *graph, const int *wave_of, pace *paces, status *status)
{
    const int connections = graph->connections.count;
    const size_t routes = (size_t)graph->routes.count + 1;
    int *by_wave = calloc((size_t)connections + 1, sizeof *by_wave);
    wave wave = {graph, calloc(routes, sizeof(int)), calloc(routes, sizeof(flow)),
                 calloc(routes, sizeof(double)), 0};

    const bool shared =
        (by_wave && wave.flow_of_route && wave.flows && wave.rates) || out_of_memory(status);
    if (shared) {
        for (int i = 0; i < connections; i++)
            by_wave[i] = i;
        qsort_r(by_wave, (size_t)connections, sizeof *by_wave, compare_waves, (void *)wave_of);
        build_network(graph);
        for (int first = 0, end = 0; first < connections; first = end) {
            while (end < connections && wave_of[by_wave[end]] == wave_of[by_wave[first]])
                end++;
            share(&wave, &by_wave[first], end - first, PAYLOADS, paces);
            share(&wave, &by_wave[first], end - first, TOLLS, paces);
        }
    }
    free(by_wave);
    free(wave.flow_of_route);
    free(wave.flows);
    free(wave.rates);
    return shared;
}
