/* Finds what is alike in a plan graph by colour refinement, and builds the graph of the colours. */
#include "folding.h"

#include "colour_refinement.h"
#include "graph_hash.h"
#include "lane_programs.h"
#include "numbers.h"
#include "plan/geometry.h"
#include "routes.h"

#include <stdlib.h>

/* One graph's vertices are its lanes, then its connections, and then its routes. */
typedef struct graph_vertices {
    struct folding *folding;
    const plan_graph *whole;
    int first_lane, first_connection, first_route;
    int *first_role;       /* by program */
    ARRAY(uint32_t) roles; /* by end of each program: a hash of the steps that use it, and how */
} graph_vertices;

/* The vertices are those of each graph in turn, and then the links in use. */
typedef struct folding {
    graph_vertices *graphs;
    int graph_count, first_link, vertices;
    int *vertex_of_link; /* or 0 */
    ARRAY(int) links;    /* by vertex, from the first link's */
    int *colours;
    int *copies; /* by colour */
} folding;

/* Ends that the same steps use in the same way get one role, as a tree's children do. */
static bool find_roles(graph_vertices *graph, const lane_program *program)
{
    const plan_graph *whole = graph->whole;
    const int first = graph->roles.count;
    for (int end = 0; end < program->ends; end++)
        if (!array_append(&graph->roles, 0))
            return false;
    for (int index = program->first_step; index < program->end_step; index++) {
        const step *step = &whole->steps.items[index];
        const int *operand = &whole->operands.items[step->first_operand];
        for (int row = 0; row < step_rows(step); row++) {
            const uint64_t use = pair_key(index - program->first_step, row);
            for (int i = 0; i < operand_count(step); i++, operand++)
                if (*operand >= 0)
                    graph->roles.items[first + *operand] += (uint32_t)hash_in(
                        use, (uint64_t)(i >= step->sources) + (i >= step->sources + step->sinks));
        }
    }
    return true;
}

static bool number_graph(folding *folding, graph_vertices *graph, const plan_graph *whole)
{
    *graph = (graph_vertices){folding, whole, folding->vertices,
                              .first_role = calloc((size_t)whole->programs.count + 1, sizeof(int))};
    graph->first_connection = graph->first_lane + whole->lanes.count;
    graph->first_route = graph->first_connection + whole->connections.count;
    folding->vertices = graph->first_route + whole->routes.count;
    for (int i = 0; graph->first_role && i < whole->programs.count; i++) {
        graph->first_role[i] = graph->roles.count;
        if (!find_roles(graph, &whole->programs.items[i]))
            return false;
    }
    return graph->first_role;
}

static bool number_vertices(folding *folding, const plan_graph *wholes)
{
    for (int i = 0; i < folding->graph_count; i++)
        if (!number_graph(folding, &folding->graphs[i], &wholes[i]))
            return false;
    folding->first_link = folding->vertices;
    for (const plan_graph *whole = wholes; whole < wholes + folding->graph_count; whole++) {
        for (int i = 0; i < whole->route_links.count; i++) {
            const int link = whole->route_links.items[i];
            if (folding->vertex_of_link[link])
                continue;
            folding->vertex_of_link[link] = folding->vertices++;
            if (!array_append(&folding->links, link))
                return false;
        }
    }
    return true;
}

/* Graphs run at different times, so no colour spans two of them. */
static void list_vertices(const void *context, coloured_graph *coloured)
{
    const folding *folding = context;
    for (int index = 0; index < folding->graph_count; index++) {
        const plan_graph *whole = folding->graphs[index].whole;
        const uint64_t salt = scramble((uint64_t)index);
        for (int i = 0; i < whole->lanes.count; i++)
            add_vertex(coloured, salt + lane_digest(whole, i));
        for (int i = 0; i < whole->connections.count; i++)
            add_vertex(coloured, salt + connection_digest(whole, i));
        for (int i = 0; i < whole->routes.count; i++)
            add_vertex(coloured, salt + route_digest(whole, i));
    }
    for (int i = 0; i < folding->links.count; i++)
        add_vertex(coloured, link_digest(folding->graphs->whole, folding->links.items[i]));
}

static void list_graph_edges(const graph_vertices *graph, coloured_graph *coloured)
{
    const plan_graph *whole = graph->whole;
    const uint32_t sending = (uint32_t)scramble(1), plain = (uint32_t)scramble(2);
    for (int i = 0; i < whole->lanes.count; i++) {
        const graph_lane *lane = &whole->lanes.items[i];
        for (int own = 0; own < graph_program(whole, i)->ends; own++) {
            const connection_end *end = &whole->connection_ends.items[lane->first_end + own];
            const uint32_t role = graph->roles.items[graph->first_role[lane->program] + own];
            add_edge(coloured, graph->first_lane + i, graph->first_connection + end->connection,
                     role ^ (end->sends ? sending : 0));
        }
    }
    for (int i = 0; i < whole->connections.count; i++)
        add_edge(coloured, graph->first_connection + i,
                 graph->first_route + whole->connections.items[i].route, plain);
    for (int i = 0; i < whole->routes.count; i++) {
        const flow along = flow_along(whole, i, 0);
        const int overhead = whole->routes.items[i].overhead_route;
        for (int hop = 0; hop < along.link_count; hop++)
            add_edge(coloured, graph->first_route + i,
                     graph->folding->vertex_of_link[along.links[hop]], plain);
        if (overhead != NO_ROUTE)
            add_edge(coloured, graph->first_route + i, graph->first_route + overhead, plain);
    }
}

static void list_edges(const void *context, coloured_graph *coloured)
{
    const folding *folding = context;
    for (int i = 0; i < folding->graph_count; i++)
        list_graph_edges(&folding->graphs[i], coloured);
}

/* ---- The graph of the colours. Each is represented by its first vertex. ---- */

/* The vertex's index in the folded graph, among those of the kind that starts at `first`. */
static int folded_index(const folding *folding, int first, int index)
{
    return folding->colours[first + index] - folding->colours[first];
}

/* Also makes `links` the first link of each colour. */
static void fold_links(folding *folding, int *link_copies)
{
    for (int i = 0, kept = 0; i < folding->links.count; i++) {
        if (folded_index(folding, folding->first_link, i) < kept)
            continue;
        const int link = folding->links.items[kept++] = folding->links.items[i];
        link_copies[link] = folding->copies[folding->colours[folding->first_link + i]];
    }
}

static bool fold_routes(const graph_vertices *graph, plan_graph *folded)
{
    const folding *folding = graph->folding;
    const plan_graph *whole = graph->whole;
    for (int i = 0; i < whole->routes.count; i++) {
        if (folded_index(folding, graph->first_route, i) < folded->routes.count)
            continue;
        const flow along = flow_along(whole, i, 0);
        route route = whole->routes.items[i];
        route.first_link = folded->route_links.count;
        route.copies = folding->copies[folding->colours[graph->first_route + i]];
        if (route.overhead_route != NO_ROUTE)
            route.overhead_route = folded_index(folding, graph->first_route, route.overhead_route);
        for (int hop = 0; hop < along.link_count; hop++) {
            const int own = folding->vertex_of_link[along.links[hop]] - folding->first_link;
            const int link = folding->links.items[folded_index(folding, folding->first_link, own)];
            if (!array_append(&folded->route_links, link))
                return false;
        }
        if (!array_append(&folded->routes, route))
            return false;
    }
    return true;
}

static bool fold_connections(const graph_vertices *graph, plan_graph *folded)
{
    const folding *folding = graph->folding;
    const plan_graph *whole = graph->whole;
    for (int i = 0; i < whole->connections.count; i++) {
        if (folded_index(folding, graph->first_connection, i) < folded->connections.count)
            continue;
        routed_connection connection = whole->connections.items[i];
        connection.route = folded_index(folding, graph->first_route, connection.route);
        connection.copies = folding->copies[folding->colours[graph->first_connection + i]];
        connection.senders = connection.receivers = 0;
        if (!array_append(&folded->connections, connection))
            return false;
    }
    return true;
}

/* A lane may have several ends on one folded connection. Each counts as a sender or a receiver. */
static bool fold_lanes(const graph_vertices *graph, plan_graph *folded)
{
    const folding *folding = graph->folding;
    const plan_graph *whole = graph->whole;
    for (int i = 0; i < whole->lanes.count; i++) {
        if (folded_index(folding, graph->first_lane, i) < folded->lanes.count)
            continue;
        graph_lane lane = whole->lanes.items[i];
        const connection_end *ends = &whole->connection_ends.items[lane.first_end];
        lane.first_end = folded->connection_ends.count;
        for (int own = 0; own < graph_program(whole, i)->ends; own++) {
            connection_end end = ends[own];
            end.connection = folded_index(folding, graph->first_connection, end.connection);
            routed_connection *connection = &folded->connections.items[end.connection];
            ++*(end.sends ? &connection->senders : &connection->receivers);
            if (!array_append(&folded->connection_ends, end))
                return false;
        }
        if (!array_append(&folded->lanes, lane))
            return false;
    }
    return true;
}

#define COPY_ARRAY(to, from)                                                             \
    ((to).count = (to).capacity = (from).count,                                          \
     ((to).items = copy_of((from).items, (size_t)(from).count, sizeof *(from).items)) || \
         !(from).items)

static bool build_folded_graph(const graph_vertices *graph, plan_graph *folded)
{
    const plan_graph *whole = graph->whole;
    *folded = (plan_graph){.follows_nccl = whole->follows_nccl,
                           .fabric = whole->fabric,
                           .protocol = whole->protocol,
                           .batches = whole->batches,
                           .nccl_slots = whole->nccl_slots,
                           .awaits_stamps = whole->awaits_stamps,
                           .has_empty_slices = whole->has_empty_slices,
                           .has_exact_sizes = all_digests_keep_sizes(whole),
                           .bound_us = whole->bound_us};
    return fold_routes(graph, folded) && fold_connections(graph, folded) &&
           fold_lanes(graph, folded) && COPY_ARRAY(folded->programs, whole->programs) &&
           COPY_ARRAY(folded->geometries, whole->geometries) &&
           COPY_ARRAY(folded->steps, whole->steps) &&
           COPY_ARRAY(folded->operands, whole->operands) &&
           COPY_ARRAY(folded->spans, whole->spans) && COPY_ARRAY(folded->lists, whole->lists);
}

static bool build_folded_graphs(folding *folding, plan_graph *folded)
{
    int *link_copies = calloc((size_t)folding->graphs->whole->fabric->link_count + 1, sizeof(int));
    folding->copies = calloc((size_t)folding->vertices, sizeof(int));
    bool built = link_copies && folding->copies;
    for (int i = 0; built && i < folding->vertices; i++)
        folding->copies[folding->colours[i]]++;
    if (built)
        fold_links(folding, link_copies);
    for (int i = 0; built && i < folding->graph_count; i++)
        built = build_folded_graph(&folding->graphs[i], &folded[i]);
    folded->link_copies = link_copies;
    return built;
}

/* ECMP's hashes set a large graph's routes all apart, so trying would only cost time. Its queue
 * pairs are not followed at all. */
static bool may_fold(const plan_graph *graph, bool may_lose_sizes)
{
    enum { FEW_CONNECTIONS = 20000 };
    if (!graph->lanes.count || !(may_lose_sizes || all_digests_keep_sizes(graph)))
        return false;
    if (graph->fabric->switch_graph.fabric_config.routing != ECMP)
        return true;
    for (int i = 0; i < graph->connections.count; i++)
        if (graph->connections.items[i].route_count > 1 ||
            (graph_route(graph, i)->varies && graph->connections.count > FEW_CONNECTIONS))
            return false;
    return true;
}

static void folding_free(folding *folding)
{
    for (int i = 0; folding->graphs && i < folding->graph_count; i++) {
        free(folding->graphs[i].first_role);
        free(folding->graphs[i].roles.items);
    }
    free(folding->graphs);
    free(folding->vertex_of_link);
    free(folding->links.items);
    free(folding->colours);
    free(folding->copies);
}

bool fold_graphs(const plan_graph *wholes, int count, bool may_lose_sizes, plan_graph *folded)
{
    memset(folded, 0, (size_t)count * sizeof *folded);
    for (int i = 0; i < count; i++)
        if (!may_fold(&wholes[i], may_lose_sizes))
            return false;
    folding folding = {calloc((size_t)count, sizeof(graph_vertices)), count,
                       .vertex_of_link =
                           calloc((size_t)wholes->fabric->link_count + 1, sizeof(int))};
    if (folding.graphs && folding.vertex_of_link && number_vertices(&folding, wholes))
        folding.colours = refine_colours(
            &(graph_description){&folding, folding.vertices, list_vertices, list_edges},
            count == 1 ? folding.vertices / 2 : folding.vertices);
    const bool is_folded = folding.colours && build_folded_graphs(&folding, folded);
    for (int i = 0; !is_folded && i < count; i++)
        plan_graph_free(&folded[i]);
    folding_free(&folding);
    return is_folded;
}

bool fold_graph(const plan_graph *whole, plan_graph *folded)
{
    enum { FEW_STEPS = 200000 }; /* which are not worth the loss of exact sizes */
    if (fold_graphs(whole, 1, graph_steps(whole) > FEW_STEPS, folded) && load_links(folded))
        return true;
    plan_graph_free(folded);
    return false;
}
