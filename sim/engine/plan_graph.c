/* Writes every rank's plan, checks that they agree, and has them joined into a graph. */
#include "plan_graph.h"

#include "child_monitor.h"
#include "graph_builder.h"
#include "lane_limit.h"
#include "lane_programs.h"
#include "nccl_rank_order.h"
#include "node_tours.h"
#include "numbers.h"
#include "plan/geometry.h"
#include "progress_report.h"

#include <math.h>
#include <stdlib.h>

static const int64_t max_memory_bytes = 12 * GIB;

/* A graph of up to this many steps keeps them all. No larger one suits the exact engine. */
static const int64_t few_steps = 200000;

typedef struct plan_writer {
    plan_graph *graph;
    graph_request request;
    graph_group group; /* that is being added */
    int added_ranks, all_ranks;
    tour_finder tours;
    tutti_plan plan;               /* of the rank being added */
    ARRAY(traffic) traffic;        /* by its ports */
    ARRAY(int64_t) chunks_bytes;   /* by geometry */
    int64_t first_preferred_bytes; /* the chunk that the first group's plans prefer, or 0 */
    builder_settings settings;
    bool may_thin, cannot_thin; /* the second: the plans have turned out not to suit it */
    graph_builder *builder, *thinner_builder;
} plan_writer;

/* Estimates from one rank's plan, so that a job that is far too large is refused at once. A port
 * costs half a connection, including its slots in the replay. */
static bool check_memory(const plan_writer *writer, status *status)
{
    const tutti_plan *plan = &writer->plan;
    const int64_t port_bytes = 120, lane_bytes = 60;
    const int64_t step_bytes =
        shares_programs(writer->graph, &plan->geometry) ? 0 : 2 * sizeof(step);
    int64_t bytes = plan->steps.count * step_bytes + plan->lanes.count * lane_bytes +
                    plan->spans.count * (int64_t)sizeof(span);
    for (int i = 0; i < plan->ports.count; i++)
        bytes += plan->ports.items[i].kind <= CONNECTION_SIGNALS ? port_bytes : port_bytes / 4;
    const thinning *thinning = &writer->settings.thinning;
    bytes *= writer->all_ranks;
    if (thinning->kept_ports > 0)
        bytes = bytes / thinning->lane_ports * thinning->kept_ports;
    if (bytes > max_memory_bytes)
        return decline(status,
                       "simulating this would take about %lld GiB of memory, past the limit of "
                       "%lld; use fewer nodes or channels",
                       (long long)divide_up(bytes, GIB), (long long)(max_memory_bytes / GIB));
    return true;
}

/* Decides from the first plan whether to keep exact sizes, and whether to thin the graph. */
static bool create_builders(plan_writer *writer, status *status)
{
    plan_graph *graph = writer->graph;
    const tutti_plan *plan = &writer->plan;
    builder_settings *settings = &writer->settings;
    if (writer->may_thin)
        settings->thinning = choose_thinning(plan, writer->all_ranks, writer->request);
    graph->has_exact_sizes = writer->request.is_exact || digests_keep_sizes(&plan->geometry) ||
                             (int64_t)plan->steps.count * writer->all_ranks <= few_steps;
    if (!check_memory(writer, status))
        return false;
    if (settings->thinning.kept_ports > 0) {
        builder_settings thinner = *settings;
        thinner.thinning = halve(settings->thinning);
        if (!(graph->thinner = copy_of(graph, 1, sizeof *graph)) ||
            !(writer->thinner_builder = graph_builder_create(graph->thinner, thinner)))
            return out_of_memory(status);
    }
    return (writer->builder = graph_builder_create(graph, *settings)) || out_of_memory(status);
}

/* Whether the plan that is being added has this one of the graph's geometries. */
static bool has_geometry(const plan_writer *writer, int index)
{
    const geometry *own = &writer->plan.geometry, *known = &writer->graph->geometries.items[index];
    return own->rounds == known->rounds && own->is_sliced == known->is_sliced &&
           writer->plan.call->chunk_bytes == writer->chunks_bytes.items[index] &&
           check_same_cut(known, own, 0, &(status){0});
}

/* The call was settled for the first group. A group whose plans share the data otherwise, or prefer
 * another chunk, chooses its chunk and slices for itself, as it would in libtutti. */
static bool write_first_plan(plan_writer *writer, call *call, const tutti_view *view,
                             status *status)
{
    const plan_graph *graph = writer->graph;
    tutti_plan *plan = &writer->plan;
    if (!plan_write(plan, call, view, 0, status))
        return false;
    if (graph->geometries.count == 0)
        writer->first_preferred_bytes = plan->preferred_chunk_bytes;
    if (graph->geometries.count == 0 || graph->follows_nccl ||
        (has_geometry(writer, 0) && plan->preferred_chunk_bytes == writer->first_preferred_bytes))
        return true;
    if (writer->request.is_chunk_open)
        call->chunk_bytes = 0;
    return settle_for_fabric(call, false, view, graph->fabric, status) &&
           plan_write(plan, call, view, 0, status);
}

static bool add_geometry(plan_graph *graph, const geometry *geometry, status *status)
{
    if (graph->geometries.count == UINT16_MAX)
        return decline(status, "an operation's groups can cut their data in at most %d ways",
                       UINT16_MAX);
    graph->batches = MAX(graph->batches, geometry_batches(geometry));
    return array_append(&graph->geometries, *geometry) || out_of_memory(status);
}

/* A group has the geometry of its first rank, and all its ranks must cut alike. */
static bool find_geometry(plan_writer *writer, int rank, status *status)
{
    plan_graph *graph = writer->graph;
    const geometry *own = &writer->plan.geometry;
    if (rank > 0)
        return check_same_cut(&graph->geometries.items[writer->group.geometry], own, rank, status);
    int index = 0;
    while (index < graph->geometries.count && !has_geometry(writer, index))
        index++;
    writer->group.geometry = index;
    return index < graph->geometries.count ||
           ((array_append(&writer->chunks_bytes, writer->plan.call->chunk_bytes) ||
             out_of_memory(status)) &&
            add_geometry(graph, own, status) &&
            (!graph->thinner || add_geometry(graph->thinner, own, status)));
}

/* Ranks that cut alike differ only in their widest sweeps, and the widest of all serves them all.
 */
static void take_settings(plan_graph *graph, const tutti_plan *plan, graph_group group)
{
    geometry *shared = &graph->geometries.items[group.geometry];
    if (plan->geometry.pieces_per_message > shared->pieces_per_message)
        *shared = plan->geometry;
    graph->awaits_stamps |=
        graph->protocol == PROTOCOL_LL && !graph->follows_nccl && plan_lanes_share_channels(plan);
}

static bool add_rank(plan_writer *writer, call *call, const tutti_view *view, int rank,
                     status *status)
{
    plan_graph *graph = writer->graph;
    const tutti_plan *plan = &writer->plan;
    if (!(rank == 0 ? write_first_plan(writer, call, view, status)
                    : plan_write(&writer->plan, call, view, rank, status)) ||
        !(graph->follows_nccl ||
          check_lanes_fit(graph->fabric->machine, plan->lanes.count, status)) ||
        !(writer->builder || create_builders(writer, status)) ||
        !find_geometry(writer, rank, status))
        return false;
    writer->cannot_thin = graph->thinner && !suits_thinning(plan, writer->settings.thinning);
    if (writer->cannot_thin)
        return false;
    while (writer->traffic.count <= plan->ports.count)
        if (!array_append(&writer->traffic, (traffic){0}))
            return out_of_memory(status);
    plan_traffic(plan, writer->traffic.items);
    take_settings(graph, plan, writer->group);
    if (graph->thinner)
        take_settings(graph->thinner, plan, writer->group);
    return graph_builder_add(writer->builder, plan, writer->traffic.items, writer->group, status) &&
           (!graph->thinner || graph_builder_add(writer->thinner_builder, plan,
                                                 writer->traffic.items, writer->group, status));
}

/* Checks the channels of the group whose lanes are the graph's last, from `first_lane` on. */
static bool check_channels(const plan_writer *writer, const call *call, int first_lane,
                           status *status)
{
    const plan_graph *graph = writer->graph;
    const int channels = graph->geometries.items[writer->group.geometry].channels;
    bool is_served[MAX_CHANNELS] = {0};
    for (int i = first_lane; i < graph->lanes.count; i++)
        is_served[graph->lanes.items[i].channel] = true;
    for (int channel = 0; graph->lanes.count > first_lane && call_bytes(call) && channel < channels;
         channel++)
        if (!is_served[channel])
            return fail(status,
                        "invalid plan: no rank has a lane on channel %d, so its share never moves",
                        channel);
    return true;
}

/* The call from which the plans are written. */
static call choose_kernel(plan_writer *writer, const call *call, const tutti_view *view)
{
    plan_graph *graph = writer->graph;
    if (!graph->follows_nccl)
        return *call;
    const nccl_kernel kernel = kernel_of_nccl(call, view, graph->fabric);
    graph->nccl_slots = kernel.slots;
    graph->has_empty_slices = kernel.has_empty_slices;
    writer->group.lanes_per_block = kernel.lanes_per_block;
    writer->group.storing_lanes = kernel.storing_lanes;
    return kernel.call;
}

static bool add_ranks(plan_writer *writer, call *call, const tutti_view *plain, status *status)
{
    const fabric *fabric = writer->graph->fabric;
    const tutti_view *view = writer->graph->follows_nccl
                                 ? view_with_tours(&writer->tours, plain, fabric,
                                                   writer->group.members, call->channels, status)
                                 : plain;
    bool added = view && fabric_check_alive(fabric, writer->group.members, call->ranks, status);
    const int first_lane = writer->graph->lanes.count;
    child_monitor_series(true);
    for (int rank = 0; added && rank < call->ranks; rank++) {
        added = add_rank(writer, call, view, rank, status);
        progress_report("writing plans", (double)++writer->added_ranks / writer->all_ranks);
    }
    child_monitor_series(false);
    return added && check_channels(writer, call, first_lane, status);
}

static bool add_group(plan_writer *writer, const call *settled, const int *members, status *status)
{
    const fabric *fabric = writer->graph->fabric;
    const struct fabric *planned_for = writer->request.planned_for;
    tutti_view *plain = view_of_group(planned_for ? planned_for : fabric, members, settled, status);
    if (!plain)
        return false;
    call written = choose_kernel(writer, settled, plain);
    written.offloads_to_network = true;
    int *reordered = NULL;
    if (writer->graph->follows_nccl)
        members = reordered = nccl_rank_order(&written, plain, fabric, members);
    writer->group.members = members;
    const bool added =
        (members || out_of_memory(status)) && add_ranks(writer, &written, plain, status);
    free(reordered);
    free(plain);
    return added;
}

/* The writer starts as zeros, but for its graph, its request and `may_thin`. */
static bool write_graph(plan_writer *writer, const call *call, const comm_set *comms,
                        const fabric *fabric, status *status)
{
    plan_graph *graph = writer->graph;
    *graph = (plan_graph){writer->request.follows_nccl, fabric, .protocol = call->protocol};
    writer->all_ranks = comms->count * call->ranks;
    writer->settings.group_ranks = call->ranks;
    bool written = true;
    for (int group = 0; written && group < comms->count; group++)
        written =
            add_group(writer, call, &comms->ranks[(size_t)group * (size_t)call->ranks], status);
    writer->cannot_thin |= written && !graph_builder_is_faithful(writer->builder);
    written = written && !writer->cannot_thin && graph_builder_finish(writer->builder, status) &&
              (!graph->thinner || graph_builder_finish(writer->thinner_builder, status));

    plan_free(&writer->plan);
    tour_finder_free(&writer->tours);
    graph_builder_free(writer->builder);
    graph_builder_free(writer->thinner_builder);
    free(writer->traffic.items);
    free(writer->chunks_bytes.items);
    return written;
}

bool plan_graph_create(plan_graph *graph, const call *call, const comm_set *comms,
                       const fabric *fabric, graph_request request, status *status)
{
    plan_writer writer = {graph, request, .may_thin = !request.is_exact};
    if (write_graph(&writer, call, comms, fabric, status))
        return true;
    if (!writer.cannot_thin)
        return false;
    plan_graph_free(graph);
    return write_graph(&(plan_writer){graph, request, .may_thin = false}, call, comms, fabric,
                       status);
}

static void free_arrays(plan_graph *graph)
{
    free(graph->geometries.items);
    free(graph->lanes.items);
    free(graph->steps.items);
    free(graph->operands.items);
    free(graph->spans.items);
    free(graph->lists.items);
    free(graph->connection_ends.items);
    free(graph->connections.items);
    free(graph->routes.items);
    free(graph->route_links.items);
    free(graph->programs.items);
    free(graph->link_copies);
    free(graph->link_loads);
    free(graph->whole_loads);
}

void plan_graph_free(plan_graph *graph)
{
    free_arrays(graph);
    if (graph->thinner)
        free_arrays(graph->thinner);
    free(graph->thinner);
    memset(graph, 0, sizeof *graph);
}

double graph_steps(const plan_graph *graph)
{
    double steps = 0;
    for (int lane = 0; lane < graph->lanes.count; lane++) {
        const lane_program *program = graph_program(graph, lane);
        const geometry *geometry = &graph->geometries.items[program->geometry];
        for (int i = program->first_step; i < program->end_step; i++)
            steps += (double)step_weight(&graph->steps.items[i]) * graph->steps.items[i].repeats *
                     step_passes(geometry, &graph->steps.items[i]) * (double)geometry->rounds;
    }
    return steps;
}

int64_t shortened_batches(const plan_graph *graph, const geometry *geometry, int64_t batches)
{
    const int64_t own = geometry_batches(geometry);
    return own == graph->batches
               ? batches
               : (int64_t)ceil((double)batches / (double)graph->batches * (double)own);
}
