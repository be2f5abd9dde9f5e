/* Finds each connection's route and the load on each link, and scales a graph's costs. */
#include "routes.h"

#include "numbers.h"
#include "plan/geometry.h"
#include "plan/view.h"

#include <math.h>
#include <stdlib.h>

typedef enum route_kind { DIRECT, REDUCTION, MULTICAST, TREE } route_kind;

/* `flow` is 0 for the first route between two ranks, which serves all their connections unless
 * routes vary. */
static uint64_t route_key(route_kind kind, int from, int to, int flow)
{
    return (((uint64_t)flow * 4 + kind) << 2 * RANK_BITS) + ((uint64_t)from << RANK_BITS) +
           (uint64_t)to;
}

static bool add_route(plan_graph *graph, route route, const int *links)
{
    route.first_link = graph->route_links.count;
    route.copies = 1;
    for (int i = 0; i < route.link_count; i++)
        if (!array_append(&graph->route_links, links[i]))
            return false;
    return array_append(&graph->routes, route);
}

/* The overhead route of a link, which all the routes through one NIC share. */
static int find_overhead_route(plan_graph *graph, route_cache *cache, int link)
{
    if (!cache->overhead_routes &&
        !(cache->overhead_routes = calloc((size_t)graph->fabric->link_count, sizeof(int))))
        return NO_ROUTE;
    if (!cache->overhead_routes[link] &&
        add_route(graph, (route){.link_count = 1, .overhead_route = NO_ROUTE}, &link))
        cache->overhead_routes[link] = graph->routes.count;
    return cache->overhead_routes[link] - 1;
}

/* libtutti sends packets with flags only between two ranks of a node. */
static protocol protocol_on(const plan_graph *graph, const path *path)
{
    return graph->protocol == PROTOCOL_LL && !graph->follows_nccl &&
                   (path->is_remote || path->is_through_switch)
               ? PROTOCOL_SIMPLE
               : graph->protocol;
}

static route route_of_path(const plan_graph *graph, const route_cache *cache, const path *path)
{
    /* The flags take half of LL's bytes, and 8 in 128 of LL128's. */
    static const double inflations[] = {
        [PROTOCOL_SIMPLE] = 1, [PROTOCOL_LL] = 2, [PROTOCOL_LL128] = 16.0 / 15};
    const machine *machine = graph->fabric->machine;
    const protocol protocol = protocol_on(graph, path);
    route route = {.link_count = path->link_count,
                   .overhead_route = NO_ROUTE,
                   .streams = path->streams,
                   .varies = path->varies,
                   .has_flags = protocol != PROTOCOL_SIMPLE,
                   .latency_us = path->latency_us,
                   .credit_us = path->latency_us,
                   .inflation = path->inflation * inflations[protocol]};
    if (!path->is_remote)
        return route;
    const double scan_us_per_byte = protocol == PROTOCOL_LL ? 1 / machine->scan_bytes_per_us : 0;
    route.latency_us += protocol == PROTOCOL_SIMPLE ? machine->flush_us : 0;
    if (path->nic_link == NO_LINK) {
        route.latency_us +=
            machine->message_us + scan_us_per_byte * (double)largest_message_bytes(
                                                         &graph->geometries.items[cache->geometry]);
        return route;
    }
    const double nic_rate = graph->fabric->bytes_per_us[path->nic_link];
    route.overhead_bytes = ceil(machine->message_us * nic_rate);
    route.overhead_per_byte = scan_us_per_byte * nic_rate / route.inflation;
    route.gap_bytes = protocol == PROTOCOL_LL ? 0 : ceil(machine->gap_us * nic_rate);
    return route;
}

/* Under ECMP each of a connection's queue pairs has a hash of its own. */
static int count_routes(const fabric *fabric, const path *first)
{
    const bool is_hashed = first->varies && fabric->switch_graph.fabric_config.routing == ECMP;
    return is_hashed ? fabric->machine->queue_pairs : 1;
}

static path_request request_for(const plan_graph *graph, const port *port)
{
    const int flow = 1 + port->tag * MAX_CHANNELS + port->channel;
    return (path_request){port->sender, port->receiver, (uint64_t)flow,
                          .follows_nccl = graph->follows_nccl};
}

/* `path` is the first route's. */
static route_range add_routes(plan_graph *graph, route_cache *cache, path_request request,
                              path *path, status *status)
{
    const fabric *fabric = graph->fabric;
    const route_range range = {graph->routes.count, count_routes(fabric, path)},
                      none = {NO_ROUTE, 0};
    bool added = (array_append(&cache->ranges, range) &&
                  add_route(graph, route_of_path(graph, cache, path), path->links)) ||
                 out_of_memory(status);
    for (int pair = 1; added && pair < range.count; pair++) {
        request.flow = scramble(request.flow);
        added = fabric_route(fabric, &cache->usage, request, path, status) &&
                (add_route(graph, route_of_path(graph, cache, path), path->links) ||
                 out_of_memory(status));
    }
    if (!added || message_overhead_bytes(&graph->routes.items[range.first], 1) == 0)
        return added ? range : none;
    const int overhead = find_overhead_route(graph, cache, path->nic_link);
    for (int pair = 0; pair < range.count; pair++)
        graph->routes.items[range.first + pair].overhead_route = overhead;
    return overhead != NO_ROUTE || out_of_memory(status) ? range : none;
}

route_range find_routes(plan_graph *graph, route_cache *cache, const port *port,
                        const int *on_switch, int ranks, status *status)
{
    const route_kind kind = port->kind == CONNECTION_REDUCTION   ? REDUCTION
                            : port->kind == CONNECTION_MULTICAST ? MULTICAST
                                                                 : DIRECT;
    index_map *numbers = &cache->numbers;
    const path_request request = request_for(graph, port);
    int number = index_map_get(numbers, route_key(kind, port->sender, port->receiver, 0));
    if (number >= 0 && number < cache->ranges.count &&
        graph->routes.items[cache->ranges.items[number].first].varies)
        number = index_map_get(numbers,
                               route_key(kind, port->sender, port->receiver, (int)request.flow));
    if (number >= 0 && number < cache->ranges.count)
        return cache->ranges.items[number];

    path path;
    const bool is_routed =
        (number >= 0 || out_of_memory(status)) &&
        (kind == DIRECT ? fabric_route(graph->fabric, &cache->usage, request, &path, status)
                        : fabric_switch_path(graph->fabric, port->sender, on_switch, ranks,
                                             kind == MULTICAST, &path, status));
    return is_routed ? add_routes(graph, cache, request, &path, status)
                     : (route_range){NO_ROUTE, 0};
}

/* A message holds all the senders' NICs together, for as long as it holds the slowest. */
static bool add_tree_route(plan_graph *graph, const route_cache *cache, const reduction_tree *tree)
{
    const double *rates = graph->fabric->bytes_per_us;
    path summary = {.link_count = tree->links.count,
                    .latency_us = tree->latency_us,
                    .inflation = tree->inflation,
                    .nic_link = NO_LINK,
                    .is_remote = true};
    for (int i = 0; i < tree->nic_links.count; i++)
        if (i == 0 || rates[tree->nic_links.items[i]] < rates[summary.nic_link])
            summary.nic_link = tree->nic_links.items[i];
    route whole = route_of_path(graph, cache, &summary);
    if (message_overhead_bytes(&whole, 1) == 0)
        return add_route(graph, whole, tree->links.items);
    whole.overhead_route = graph->routes.count + 1;
    return add_route(graph, whole, tree->links.items) &&
           add_route(graph,
                     (route){.link_count = tree->nic_links.count, .overhead_route = NO_ROUTE},
                     tree->nic_links.items);
}

route_range find_tree_route(plan_graph *graph, route_cache *cache, tutti_group members,
                            tree_traffic traffic, status *status)
{
    const int first = members.members[0];
    const int number = index_map_get(&cache->numbers, route_key(TREE, first, first, 0));
    if (number >= 0 && number < cache->ranges.count)
        return cache->ranges.items[number];
    const route_range range = {graph->routes.count, 1};
    reduction_tree tree;
    const bool is_routed = reduction_tree_create(&tree, graph->fabric, members.members,
                                                 members.size, traffic, status) &&
                           ((number >= 0 && array_append(&cache->ranges, range) &&
                             add_tree_route(graph, cache, &tree)) ||
                            out_of_memory(status));
    reduction_tree_free(&tree);
    return is_routed ? range : (route_range){NO_ROUTE, 0};
}

bool add_dropped_load(plan_graph *graph, route_cache *cache, const port *port, traffic traffic,
                      status *status)
{
    const fabric *fabric = graph->fabric;
    if (!graph->whole_loads &&
        !(graph->whole_loads = calloc((size_t)fabric->link_count + 1, sizeof(link_load))))
        return out_of_memory(status);
    const double messages = (double)graph->geometries.items[cache->geometry].rounds *
                            (double)traffic.messages_per_round;
    path_request request = request_for(graph, port);
    path path;
    for (int pair = 0, pairs = 1; pair < pairs; pair++, request.flow = scramble(request.flow)) {
        if (!fabric_route(fabric, &cache->usage, request, &path, status))
            return false;
        pairs = pair ? pairs : count_routes(fabric, &path);
        const route route = route_of_path(graph, cache, &path);
        const double bytes = (double)traffic.bytes * route.inflation;
        for (int hop = 0; hop < path.link_count; hop++)
            graph->whole_loads[path.links[hop]].bytes += bytes / pairs;
        if (pair == 0 && path.nic_link != NO_LINK)
            graph->whole_loads[path.nic_link].overhead_bytes +=
                messages * message_overhead_bytes(&route, bytes / messages);
    }
    return true;
}

void route_cache_forget_pairs(route_cache *cache)
{
    index_map_clear(&cache->numbers);
    cache->ranges.count = 0;
}

void route_cache_free(route_cache *cache)
{
    free(cache->overhead_routes);
    index_map_free(&cache->numbers);
    free(cache->ranges.items);
    free(cache->usage.flows);
}

double route_bytes_per_us(const plan_graph *graph, int route)
{
    const flow flow = flow_along(graph, route, 0);
    double slowest = INFINITY;
    for (int i = 0; i < flow.link_count; i++)
        slowest = MIN(slowest, graph->fabric->bytes_per_us[flow.links[i]]);
    return slowest;
}

double connection_wire_bytes(const plan_graph *graph, int connection)
{
    return (double)graph->connections.items[connection].traffic.bytes *
           graph_route(graph, connection)->inflation;
}

double connection_overhead_bytes(const plan_graph *graph, int connection)
{
    const double messages = connection_messages(graph, connection);
    return messages * message_overhead_bytes(graph_route(graph, connection),
                                             connection_wire_bytes(graph, connection) / messages);
}

static link_load *load_along(const plan_graph *graph, link_load *loads, const route *route, int hop)
{
    return &loads[graph->route_links.items[route->first_link + hop]];
}

void add_connection_load(const plan_graph *graph, int connection, double fraction, link_load *loads)
{
    const routed_connection *routed = &graph->connections.items[connection];
    const route *route = graph_route(graph, connection);
    const double copies = fraction * routed->copies;
    const double bytes = copies * connection_wire_bytes(graph, connection) / routed->route_count;
    for (const struct route *own = route; own < route + routed->route_count; own++)
        for (int hop = 0; hop < own->link_count; hop++)
            load_along(graph, loads, own, hop)->bytes += bytes;
    if (route->overhead_route == NO_ROUTE)
        return;
    const struct route *nics = &graph->routes.items[route->overhead_route];
    const double overhead_bytes = copies * connection_overhead_bytes(graph, connection);
    for (int hop = 0; hop < nics->link_count; hop++)
        load_along(graph, loads, nics, hop)->overhead_bytes += overhead_bytes;
}

double graph_link_busy_us(const plan_graph *graph, const link_load *loads, int link)
{
    const double busy_us = link_busy_us(graph->fabric, loads, link);
    return graph->link_copies && busy_us > 0 ? busy_us / graph->link_copies[link] : busy_us;
}

double longest_busy_us(const plan_graph *graph, const link_load *loads)
{
    double longest_us = 0;
    for (int link = 0; link < graph->fabric->link_count; link++)
        longest_us = MAX(longest_us, graph_link_busy_us(graph, loads, link));
    return longest_us;
}

/* The graph's loads start as zeros. */
static void add_up_loads(plan_graph *graph)
{
    for (int connection = 0; connection < graph->connections.count; connection++)
        add_connection_load(graph, connection, 1, graph->link_loads);
    graph->bound_us = longest_busy_us(graph, graph->link_loads);
}

bool bound_of_part(const plan_graph *graph, const double *fractions, double *bound_us)
{
    link_load *loads = calloc((size_t)graph->fabric->link_count + 1, sizeof *loads);
    if (!loads)
        return false;
    for (int connection = 0; connection < graph->connections.count; connection++)
        add_connection_load(graph, connection, fractions[connection], loads);
    *bound_us = longest_busy_us(graph, loads);
    free(loads);
    return true;
}

bool load_links(plan_graph *graph)
{
    graph->link_loads = calloc((size_t)graph->fabric->link_count + 1, sizeof *graph->link_loads);
    if (!graph->link_loads)
        return false;
    add_up_loads(graph);
    for (int connection = 0; graph->whole_loads && connection < graph->connections.count;
         connection++)
        add_connection_load(graph, connection, 1, graph->whole_loads);
    return true;
}

flow flow_along(const plan_graph *graph, int route, double bytes)
{
    const struct route *along = &graph->routes.items[route];
    return (flow){&graph->route_links.items[along->first_link], along->link_count, bytes};
}

static void scale_costs(scaled_graph *scaled, cost_scaling scaling)
{
    double by[COSTS];
    for (cost cost = 0; cost < COSTS; cost++)
        by[cost] = scaling.costs >> cost & 1 ? scaling.factor : 1;
    plan_graph *graph = &scaled->graph;
    fabric *fabric = &scaled->fabric;
    machine *machine = &scaled->machine;
    machine->launch_us *= by[COST_LATENCY];
    machine->reduce_bytes_per_us /= by[COST_LANES];
    machine->store_bytes_per_us /= by[COST_LANES];
    machine->memory_bytes_per_us /= by[COST_LANES];
    lane_costs *const protocols[] = {&machine->simple, &machine->ll, &machine->ll128};
    for (int i = 0; i < COUNT_OF(protocols); i++) {
        protocols[i]->step_us *= by[COST_STEPS];
        protocols[i]->bytes_per_us /= by[COST_LANES];
    }
    for (route *route = graph->routes.items; route < graph->routes.items + graph->routes.count;
         route++) {
        const double overheads = by[COST_OVERHEADS] / by[COST_NICS];
        route->latency_us *= by[COST_LATENCY];
        route->credit_us *= by[COST_CREDITS];
        route->overhead_bytes *= overheads;
        route->overhead_per_byte *= overheads;
        route->gap_bytes *= overheads;
    }
    for (int rank = 0; fabric->gpu_effects && rank < fabric->layout->ranks; rank++)
        fabric->gpu_effects[rank].late_us *= scaling.no_late_ranks ? 0 : by[COST_LATENESS];
    for (int link = 0; link < fabric->link_count; link++)
        fabric->bytes_per_us[link] /= by[COST_NVLINKS + fabric_link_kind(fabric, link)];
    add_up_loads(graph);
}

bool scaled_graph_create(scaled_graph *scaled, const plan_graph *graph, cost_scaling scaling,
                         status *status)
{
    const fabric *fabric = graph->fabric;
    *scaled = (scaled_graph){*graph, *fabric, *fabric->machine};
    scaled->graph.fabric = &scaled->fabric;
    scaled->fabric.machine = &scaled->machine;
    scaled->graph.routes.items =
        copy_of(graph->routes.items, (size_t)graph->routes.count, sizeof(route));
    scaled->graph.link_loads = calloc((size_t)fabric->link_count + 1, sizeof(link_load));
    scaled->fabric.bytes_per_us =
        copy_of(fabric->bytes_per_us, (size_t)fabric->link_count, sizeof(double));
    scaled->fabric.gpu_effects =
        copy_of(fabric->gpu_effects, (size_t)fabric->layout->ranks, sizeof(fault_effect));
    if ((graph->routes.items && !scaled->graph.routes.items) || !scaled->graph.link_loads ||
        !scaled->fabric.bytes_per_us || (fabric->gpu_effects && !scaled->fabric.gpu_effects))
        return out_of_memory(status);
    scale_costs(scaled, scaling);
    return true;
}

void scaled_graph_free(scaled_graph *scaled)
{
    free(scaled->graph.routes.items);
    free(scaled->graph.link_loads);
    free(scaled->fabric.bytes_per_us);
    free(scaled->fabric.gpu_effects);
}
