#include "routes.h"

#include "numbers.h"
#include "plan/view.h"

#include <stdlib.h>

typedef enum route_kind { DIRECT, REDUCTION, MULTICAST, TOLL } route_kind;

static uint64_t route_key(route_kind kind, int from, int to)
{
    return ((uint64_t)kind << 2 * RANK_BITS) + ((uint64_t)from << RANK_BITS) + (uint64_t)to;
}

static gpu_address address_of(const tutti_view *view, int rank)
{
    return (gpu_address){view->node_of[rank], view->place_of[rank]};
}

static bool add_route(graph *graph, route route, const int *links)
{
    route.first_link = graph->route_links.count;
    for (int i = 0; i < route.link_count; i++)
        if (!array_append(&graph->route_links, links[i]))
            return false;
    return array_append(&graph->routes, route);
}

/* Gives the newest route its toll, which all of a sender's routes share. */
static bool add_toll(graph *graph, numbering *numbers, int sender, int link)
{
    const int toll = numbering_get(numbers, route_key(TOLL, sender, 0));
    graph->routes.items[graph->routes.count - 1].toll_route = toll;
    return toll >= 0 && (toll < graph->routes.count ||
                         add_route(graph, (route){.link_count = 1, .toll_route = NO_ROUTE}, &link));
}

int route_for(graph *graph, numbering *numbers, const port *port)
{
    const route_kind kind = port->kind == CONNECTION_REDUCTION   ? REDUCTION
                            : port->kind == CONNECTION_MULTICAST ? MULTICAST
                                                                 : DIRECT;
    const int number = numbering_get(numbers, route_key(kind, port->sender, port->receiver));
    if (number < graph->routes.count)
        return number < 0 ? NO_ROUTE : number;

    path path;
    const gpu_address from = address_of(graph->view, port->sender);
    if (kind == DIRECT)
        fabric_path(graph->fabric, from, address_of(graph->view, port->receiver), &path);
    else
        fabric_switch_path(graph->fabric, from, kind == MULTICAST, &path);

    const route route = {.link_count = path.link_count,
                         .toll_route = NO_ROUTE,
                         .streams = path.streams,
                         .latency_us = path.latency_us,
                         .inflation = path.inflation,
                         .toll_bytes = path.toll_bytes};
    const bool added =
        add_route(graph, route, path.links) &&
        (path.toll_link == NO_LINK || add_toll(graph, numbers, port->sender, path.toll_link));
    return added ? number : NO_ROUTE;
}

double connection_wire_bytes(const graph *graph, int connection)
{
    return (double)graph->connections.items[connection].traffic.bytes *
           graph_route(graph, connection)->inflation;
}

double connection_toll_bytes(const graph *graph, int connection)
{
    return (double)graph->connections.items[connection].traffic.messages_per_round *
           (double)graph->geometry.rounds * graph_route(graph, connection)->toll_bytes;
}

static void load_route(graph *graph, const route *route, double bytes)
{
    for (int i = 0; i < route->link_count; i++)
        graph->link_loads[graph->route_links.items[route->first_link + i]] += bytes;
}

bool load_links(graph *graph)
{
    const int links = fabric_link_count(graph->fabric);
    graph->link_loads = calloc((size_t)links, sizeof *graph->link_loads);
    if (!graph->link_loads)
        return false;
    for (int connection = 0; connection < graph->connections.count; connection++) {
        const route *route = graph_route(graph, connection);
        load_route(graph, route, connection_wire_bytes(graph, connection));
        if (route->toll_route != NO_ROUTE)
            load_route(graph, &graph->routes.items[route->toll_route],
                       connection_toll_bytes(graph, connection));
    }
    for (int link = 0; link < links; link++) {
        const double busy_us =
            graph->link_loads[link] / fabric_link_bytes_per_us(graph->fabric, link);
        graph->bound_us = MAX(graph->bound_us, busy_us);
    }
    return true;
}

void build_network(const graph *graph)
{
    const double precision_us = 1e-7;
    const int links = fabric_link_count(graph->fabric);
    network_create(links, precision_us);
    for (int link = 0; link < links; link++)
        if (graph->link_loads[link] > 0)
            network_add_link(link, fabric_link_bytes_per_us(graph->fabric, link));
}

flow flow_along(const graph *graph, int route, double bytes)
{
    const struct route *along = &graph->routes.items[route];
    return (flow){&graph->route_links.items[along->first_link], along->link_count, bytes};
}
