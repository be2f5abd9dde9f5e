/* Routes a pattern's messages in every group, and adds up their loads on the links. */
#include "traffic_costs.h"

#include "choices.h"
#include "numbers.h"

#include <stdlib.h>

/* In a larger exchange, each rank sends to only this many peers, which stand for the rest. */
enum { SAMPLED_PEERS = 16 };

typedef struct pattern_load {
    const struct fabric *fabric;
    bool follows_nccl;
    trunk_usage usage;
    double *bytes; /* by link, for each byte of a rank's traffic */
    double latency_us;
} pattern_load;

/* Where faults leave no route, it is for the simulation to say so. */
static void add_route(pattern_load *load, int from, int to, int flow, double share)
{
    path path;
    const path_request request = {from, to, (uint64_t)flow, load->follows_nccl};
    if (!fabric_route(load->fabric, &load->usage, request, &path, &(status){0}))
        return;
    for (int i = 0; i < path.link_count; i++)
        load->bytes[path.links[i]] += share;
    const fault_effect *effects = load->fabric->gpu_effects;
    load->latency_us =
        fmax(load->latency_us, path.latency_us + (effects ? effects[from].late_us : 0));
}

static bool add_rings(pattern_load *load, tutti_group ranks)
{
    const call call = {ALL_GATHER, .ranks = ranks.size};
    tutti_view *view = view_of_group(load->fabric, ranks.members, &call, &(status){0});
    if (!view)
        return false;
    const tutti_order *order = load->follows_nccl ? view->by_number : view->by_rack;
    for (int tour = 0; tour < order->tour_count; tour++)
        for (int i = 0; i < ranks.size; i++)
            add_route(load, ranks.members[tutti_member(order->tours[tour], i)],
                      ranks.members[tutti_member(order->tours[tour], i + 1)], tour,
                      1.0 / order->tour_count);
    free(view);
    return true;
}

/* Each rank starts its sample from itself, so that all receive as much. */
static void add_exchange(pattern_load *load, tutti_group ranks)
{
    const int peers = MIN(ranks.size, SAMPLED_PEERS);
    for (int from = 0; from < ranks.size; from++)
        for (int i = 0; i < peers; i++)
            add_route(load, ranks.members[from], tutti_member(ranks, from + i * ranks.size / peers),
                      0, 1.0 / peers);
}

static bool add_group(pattern_load *load, traffic_pattern pattern, tutti_group ranks)
{
    if (pattern == TRAFFIC_RING)
        return add_rings(load, ranks);
    if (pattern == TRAFFIC_EXCHANGE)
        add_exchange(load, ranks);
    for (int i = 1; pattern == TRAFFIC_PIPELINE && i < ranks.size; i++)
        add_route(load, ranks.members[i - 1], ranks.members[i], 0, 1);
    return true;
}

static bool find_cost(const traffic_costs *costs, traffic_pattern pattern, group_layout group,
                      traffic_cost *cost)
{
    const fabric *fabric = costs->fabric;
    pattern_load load = {fabric, costs->follows_nccl,
                         .bytes = calloc((size_t)fabric->link_count, sizeof(double))};
    int *members = calloc((size_t)group.size, sizeof *members);
    bool found = load.bytes && members;
    for (int first = 0; found && first < fabric->layout->ranks; first++) {
        if (first / group.stride % group.size > 0)
            continue;
        for (int i = 0; i < group.size; i++)
            members[i] = first + i * group.stride;
        found = add_group(&load, pattern, (tutti_group){members, group.size});
    }
    *cost = (traffic_cost){.latency_us = load.latency_us};
    for (int link = 0; found && link < fabric->link_count; link++)
        if (load.bytes[link] > 0)
            cost->us_per_byte =
                fmax(cost->us_per_byte, load.bytes[link] / fabric->bytes_per_us[link]);
    free(load.usage.flows);
    free(load.bytes);
    free(members);
    return found;
}

traffic_cost traffic_cost_of(traffic_costs *costs, traffic_pattern pattern, group_layout group)
{
    const uint64_t key = hash_in(pair_key(group.size, group.stride), pattern);
    const int number = costs->lacks_memory ? -1 : index_map_get(&costs->keys, key);
    if (number >= 0 && number < costs->known.count)
        return costs->known.items[number];
    traffic_cost cost = {0};
    costs->lacks_memory = number < 0 || !find_cost(costs, pattern, group, &cost) ||
                          !array_append(&costs->known, cost);
    return cost;
}

void traffic_costs_free(traffic_costs *costs)
{
    index_map_free(&costs->keys);
    free(costs->known.items);
}
