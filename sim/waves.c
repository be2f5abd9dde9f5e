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

static void add_bytes(wave *wave, int route, double bytes)
{
    if (bytes == 0 || wave->graph->routes.items[route].link_count == 0)
        return;
    if (!wave->flow_of_route[route]) {
        wave->flows[wave->count++] = flow_along(wave->graph, route, 0);
        wave->flow_of_route[route] = wave->count;
    }
    wave->flows[wave->flow_of_route[route] - 1].bytes += bytes;
}

static double duration_us(const wave *wave, int route)
{
    const int flow = route == NO_ROUTE ? 0 : wave->flow_of_route[route];
    return flow ? wave->flows[flow - 1].bytes / wave->rates[flow - 1] : 0;
}

static void share(wave *wave, const int *members, int count, pace *paces)
{
    const graph *graph = wave->graph;
    wave->count = 0;
    for (int i = 0; i < count; i++) {
        const int member = members[i];
        add_bytes(wave, graph->connections.items[member].route,
                  connection_wire_bytes(graph, member));
        add_bytes(wave, graph_route(graph, member)->toll_route,
                  connection_toll_bytes(graph, member));
    }
    network_share(wave->flows, wave->count, wave->rates);

    for (int i = 0; i < count; i++) {
        const connection *connection = &graph->connections.items[members[i]];
        const double bytes = (double)connection->traffic.bytes;
        const double messages =
            (double)connection->traffic.messages_per_round * (double)graph->geometry.rounds;
        paces[members[i]] = (pace){
            .us_per_byte = bytes > 0 ? duration_us(wave, connection->route) / bytes : 0,
            .us_per_message =
                duration_us(wave, graph_route(graph, members[i])->toll_route) / messages,
        };
    }
    for (int i = 0; i < count; i++) {
        const int toll = graph_route(graph, members[i])->toll_route;
        wave->flow_of_route[graph->connections.items[members[i]].route] = 0;
        if (toll != NO_ROUTE)
            wave->flow_of_route[toll] = 0;
    }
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
            share(&wave, &by_wave[first], end - first, paces);
        }
    }
    free(by_wave);
    free(wave.flow_of_route);
    free(wave.flows);
    free(wave.rates);
    return shared;
}
