/* Writes, routes and times the plans of each distinct operation. */
#include "operation_costs.h"

#include "folding.h"
#include "graph_hash.h"
#include "graph_network.h"
#include "lane_limit.h"
#include "link_classes.h"
#include "numbers.h"
#include "progress_report.h"
#include "thinning.h"

#include <stdlib.h>

static bool create_later_fabrics(operation_costs *costs, status *status)
{
    fabric_config config = costs->fabrics[0]->switch_graph.fabric_config;
    while (isfinite(config.at_us = faults_next_us(config.faults, config.at_us))) {
        fabric *next = &costs->later_fabrics[costs->epochs - 1];
        costs->fabrics[costs->epochs++] = next;
        if (!fabric_create(next, &config, status))
            return false;
    }
    return true;
}

/* ---- The distinct operations ---- */

/* Classes with the same key make the same call in the same communicators. */
static uint64_t class_key(const workload *workload, const operation_class *op_class)
{
    const operation_spec *spec = &workload->specs.items[op_class->spec];
    const call *call = &spec->call;
    const int64_t fields[] = {
        op_class->comms,    spec->kind == OPERATION_COMPUTE ? op_class->spec : NO_SPEC,
        spec->follows_nccl, call->collective,
        call->root,         call->type,
        call->op,           call->in_place,
        call->count,        (intptr_t)call->counts,
        call->seed,         (intptr_t)call->algorithm,
        call->protocol,     call->channels,
        call->chunk_bytes};
    uint64_t key = hash_in(hash_bytes(call->has_parameter, sizeof call->has_parameter),
                           hash_bytes(call->parameters, sizeof call->parameters));
    for (int i = 0; i < COUNT_OF(fields); i++)
        key = hash_in(key, (uint64_t)fields[i]);
    return key;
}

static bool list_entries(operation_costs *costs)
{
    const workload *workload = costs->workload;
    index_map numbers = {0};
    bool listed =
        (costs->entry_of_class = calloc((size_t)workload->classes.count + 1, sizeof(int)));
    for (int i = 0; listed && i < workload->classes.count; i++) {
        const operation_class *op_class = &workload->classes.items[i];
        const operation_spec *spec = &workload->specs.items[op_class->spec];
        const int number = costs->entry_of_class[i] =
            index_map_get(&numbers, class_key(workload, op_class));
        listed = number >= 0;
        if (number == costs->entries.count)
            listed = array_append(&costs->entries,
                                  (cost_entry){spec, &workload->comm_sets.items[op_class->comms],
                                               .call = spec->call}) &&
                     (costs->entries.items[number].epochs =
                          calloc((size_t)costs->epochs, sizeof(operation_cost)));
        if (listed)
            costs->entries.items[number].operations += op_class->operations;
    }
    for (int i = 0; listed && i < costs->entries.count; i++) {
        const bool communicates = costs->entries.items[i].spec->kind != OPERATION_COMPUTE;
        costs->distinct_collectives += communicates;
        costs->collectives += communicates ? costs->entries.items[i].operations : 0;
    }
    index_map_free(&numbers);
    return listed;
}

/* ---- Their plans ---- */

/* Ranks that compute together go at the pace of the slowest GPU. */
static void time_computing(const cost_entry *entry, const fabric *fabric, operation_cost *cost)
{
    const int ranks = entry->comms->count * entry->comms->size;
    double slowdown = 1;
    for (int i = 0; fabric->gpu_effects && i < ranks; i++)
        slowdown = MAX(slowdown, fabric->gpu_effects[entry->comms->ranks[i]].slowdown);
    if (fabric_check_alive(fabric, entry->comms->ranks, ranks, &cost->timeout))
        cost->alone_us = cost->fixed_us = entry->spec->compute_us * slowdown;
}

/* All the communicators take the algorithm, protocol and channels that suit the first. */
static bool settle(cost_entry *entry, const fabric *fabric, status *status)
{
    tutti_view *view = view_of_group(fabric, entry->comms->ranks, &entry->call, status);
    const bool settled =
        view && settle_within_gpu(&entry->call, entry->spec->follows_nccl, view, fabric, status);
    free(view);
    return settled;
}

static bool write_plans(const operation_costs *costs, cost_entry *entry, status *status)
{
    const operation_spec *spec = entry->spec;
    if (spec->kind == OPERATION_COMPUTE) {
        for (int epoch = 0; epoch < costs->epochs; epoch++)
            time_computing(entry, costs->fabrics[epoch], &entry->epochs[epoch]);
        return true;
    }
    const bool thinning_is_too_rough = costs->method.required_percent < THINNING_PERCENT;
    const graph_request request = {spec->follows_nccl,
                                   costs->method.engine == ENGINE_EXACT,
                                   thinning_is_too_rough ? max_required_connections : 0,
                                   costs->method.effort,
                                   costs->fabrics[0],
                                   !spec->call.chunk_bytes};
    if (!settle(entry, costs->fabrics[0], status))
        return false;
    for (int epoch = 0; epoch < costs->epochs; epoch++) {
        operation_cost *cost = &entry->epochs[epoch];
        if (plan_graph_create(&cost->graph, &entry->call, entry->comms, costs->fabrics[epoch],
                              request, status))
            continue;
        if (!is_timeout(status) || is_lone_collective(costs))
            return false;
        cost->timeout = *status;
    }
    const plan_graph *first = &entry->epochs->graph;
    if (!spec->follows_nccl && first->geometries.count)
        entry->call.used_channels = first->geometries.items->channels;
    /* A lone collective's folded graph also shows what the exact engine would cost. Collectives
     * that overlap, or meet a fault, do not stay in step as it does, and are folded when they are
     * timed. */
    if (is_lone_collective(costs) && costs->method.engine != ENGINE_EXACT)
        fold_graph(&entry->epochs->graph, &entry->epochs->folded);
    return true;
}

/* ---- Their times ---- */

static bool list_link_uses(operation_cost *cost)
{
    const plan_graph *graph = &cost->graph;
    int *connections = calloc((size_t)graph->fabric->link_count, sizeof(int));
    for (int i = 0; connections && i < graph->connections.count; i++) {
        const routed_connection *connection = &graph->connections.items[i];
        for (int turn = 0; turn < connection->route_count; turn++) {
            const flow flow = flow_along(graph, connection->route + turn, 0);
            for (int hop = 0; hop < flow.link_count; hop++)
                connections[flow.links[hop]]++;
        }
        cost->messages = MAX(cost->messages, (int64_t)connection_messages(graph, i));
    }
    const link_load *loads = graph->whole_loads ? graph->whole_loads : graph->link_loads;
    bool listed = connections;
    for (int link = 0; listed && link < graph->fabric->link_count; link++) {
        const link_use use = {link, MAX(connections[link], 1), loads[link],
                              link_busy_us(graph->fabric, loads, link)};
        listed = use.busy_us == 0 || array_append(&cost->uses, use);
    }
    cost->cross_rack_bytes = graph->cross_rack_bytes;
    free(connections);
    return listed;
}

static bool find_wait(operation_cost *cost, timing_method method, status *status)
{
    const plan_graph *graph = timed_graph(cost, ENGINE_FAST);
    bool is_late = false;
    for (int i = 0; graph->fabric->gpu_effects && i < graph->lanes.count; i++)
        is_late |= graph_lane_effect(graph, i).late_us > 0;
    time_estimate prompt = {.time_us = cost->alone_us};
    const bool found =
        !is_late || time_scaled_collective(graph, method, (cost_scaling){.no_late_ranks = true},
                                           &prompt, status);
    cost->wait_us = MAX(cost->alone_us - prompt.time_us, 0);
    return found;
}

/* Times the collective again with much slower links, to separate latency from transfer time. */
static bool find_fixed_part(operation_cost *cost, timing_method method, status *status)
{
    const double prompt_us = cost->alone_us - cost->wait_us, bound_us = cost->graph.bound_us,
                 spare_us = MAX(prompt_us - bound_us, 0);
    cost->fixed_us = cost->wait_us + spare_us;
    if (bound_us == 0 || spare_us < 0.01 * prompt_us)
        return true;
    const unsigned links =
        1 << COST_NVLINKS | 1 << COST_NICS | 1 << COST_TRUNKS | 1 << COST_OVERHEADS;
    time_estimate slowed;
    method.tolerance_percent = method.required_percent =
        INFINITY; /* the split matters less than the time */
    if (!time_scaled_collective(timed_graph(cost, ENGINE_FAST), method,
                                (cost_scaling){links, 2 * prompt_us / bound_us, true}, &slowed,
                                status))
        return false;
    cost->fixed_us = cost->wait_us + MIN(MAX(slowed.time_us - 2 * prompt_us, 0), spare_us);
    return true;
}

static graph_size measure_graph(const operation_cost *cost)
{
    const plan_graph *graph = &cost->graph;
    const double connections = graph->connections.count + graph->dropped_connections;
    const double times_more = connections / MAX(graph->connections.count, 1);
    return (graph_size){connections, times_more * graph_steps(graph),
                        times_more * graph_steps(timed_graph(cost, ENGINE_FAST))};
}

/* A workload may take a few times the work of a lone collective, or just as much if it is too large
 * to have a required error. Half of that is spread evenly, and half goes to the collectives that
 * are called most. */
static timing_method method_for(const operation_costs *costs, const cost_entry *entry)
{
    const double collectives_of_work = isfinite(costs->method.required_percent) ? 4 : 1;
    timing_method method = costs->method;
    const double share =
        (1.0 / costs->distinct_collectives + (double)entry->operations / costs->collectives) / 2;
    method.effort *= MIN(collectives_of_work * share, 1);
    return method;
}

static bool time_graph(const operation_costs *costs, timing_method method, operation_cost *cost,
                       status *status)
{
    const bool is_lone = is_lone_collective(costs), is_fast = costs->method.engine == ENGINE_FAST;
    if (is_fast && !is_lone)
        fold_graph(&cost->graph, &cost->folded);
    if (cost->graph.thinner)
        method.tolerance_percent = fmax(method.tolerance_percent, THINNING_PERCENT / 2.0);
    const plan_graph *graph = timed_graph(cost, costs->method.engine);
    cost->size = measure_graph(cost);
    /* The only run of SimGrid that a request needs can do without a child process. */
    const bool is_only_run = is_lone && !costs->will_time_again && !cost->graph.thinner;
    time_estimate alone;
    if ((is_only_run && !graph_network_create(graph, status)) ||
        !time_collective(graph, method, is_lone ? costs->step_sink : NULL, &alone, status))
        return false;
    cost->alone_us = alone.time_us;
    cost->error_percent = alone.error_percent;
    if (!is_lone && is_fast &&
        !(find_wait(cost, method, status) && find_fixed_part(cost, method, status)))
        return false;
    if (cost->graph.thinner) {
        time_estimate whole;
        if (!time_whole_plan(&cost->graph, method, alone, &whole, status))
            return false;
        cost->fixed_us =
            cost->wait_us + (cost->fixed_us - cost->wait_us) * whole.time_us / alone.time_us;
        cost->alone_us = whole.time_us;
        cost->error_percent = whole.error_percent;
    }
    return true;
}

/* The graphs that have been timed, by hash. The stages of a pipeline often have equal ones. */
typedef struct timed_graphs {
    index_map hashes;
    ARRAY(const operation_cost *) costs;
} timed_graphs;

static bool time_once(const operation_costs *costs, timed_graphs *timed, const cost_entry *entry,
                      operation_cost *cost, status *status)
{
    uint64_t hash = 0;
    int number = -1;
    if (!list_link_uses(cost) ||
        !(is_lone_collective(costs) || plan_graph_hash(&cost->graph, &hash)) ||
        (number = index_map_get(&timed->hashes, hash)) < 0)
        return out_of_memory(status);
    if (number >= timed->costs.count)
        return (array_append(&timed->costs, cost) || out_of_memory(status)) &&
               time_graph(costs, method_for(costs, entry), cost, status);
    const operation_cost *equal = timed->costs.items[number];
    cost->alone_us = equal->alone_us;
    cost->error_percent = equal->error_percent;
    cost->fixed_us = equal->fixed_us;
    cost->wait_us = equal->wait_us;
    cost->size = equal->size;
    return true;
}

static bool time_entry(operation_costs *costs, timed_graphs *timed, const cost_entry *entry,
                       status *status)
{
    for (int epoch = 0; entry->spec->kind != OPERATION_COMPUTE && epoch < costs->epochs; epoch++) {
        operation_cost *cost = &entry->epochs[epoch];
        if (!cost->timeout.code && !time_once(costs, timed, entry, cost, status))
            return false;
        if (costs->method.engine == ENGINE_EXACT || is_lone_collective(costs))
            continue;
        plan_graph_free(&cost->folded);
        plan_graph_free(&cost->graph);
    }
    return true;
}

static void add_work(operation_costs *costs, const cost_entry *entry, exact_cost *exact)
{
    operation_cost *cost = &entry->epochs[0];
    if (entry->spec->kind == OPERATION_COMPUTE || cost->timeout.code)
        return;
    if (costs->method.engine == ENGINE_FAST)
        return;
    exact->least_s += entry->operations * exact_least_s(&cost->graph);
    exact->most_s +=
        cost->graph.thinner
            ? INFINITY
            : entry->operations * exact_most_s(&cost->graph, timed_graph(cost, ENGINE_FAST));
}

/* A timeline of a lone collective's steps can come only from the exact engine. */
static const char *way_to_be_quicker(const operation_costs *costs)
{
    const double first_estimate_percent = 100;
    if (costs->method.engine == ENGINE_EXACT)
        return costs->step_sink ? NULL : "--engine fast is much quicker, and gives its error";
    return costs->method.tolerance_percent < first_estimate_percent
               ? "a larger --tolerance trades accuracy for time, and 100 gives the first estimate"
               : NULL;
}

/* Resolves `auto` as soon as the plans so far rule the exact engine out, or after the last. */
static bool update_engine(operation_costs *costs, int index, exact_cost *exact, status *status)
{
    add_work(costs, &costs->entries.items[index], exact);
    engine engine = costs->method.engine;
    const bool is_feasible = choose_engine(&engine, *exact, status);
    if (engine == ENGINE_FAST || index == costs->entries.count - 1)
        costs->method.engine = engine;
    progress_advise(way_to_be_quicker(costs));
    return is_feasible;
}

/* Once the engine is known to be the fast one, each graph is timed and freed before the next is
 * written, which bounds the memory. */
static bool write_and_time_entries(operation_costs *costs, status *status)
{
    const workload *workload = costs->workload;
    const int count = costs->entries.count;
    timed_graphs graphs = {0};
    cost_entry *entry = NULL;
    exact_cost exact = {0};
    bool succeeded = true;
    for (int written = 0, timed = 0; succeeded && timed < count;) {
        if (timed < written && (written == count || costs->method.engine == ENGINE_FAST)) {
            entry = &costs->entries.items[timed++];
            succeeded = time_entry(costs, &graphs, entry, status);
        } else {
            entry = &costs->entries.items[written];
            succeeded = write_plans(costs, entry, status) &&
                        update_engine(costs, written++, &exact, status);
        }
    }
    if (!succeeded && workload->specs.count > 1)
        status_prefix(status, "%s", spec_label(workload, entry->spec));
    index_map_free(&graphs.hashes);
    free(graphs.costs.items);
    return succeeded;
}

bool operation_costs_find(operation_costs *costs, const fabric *fabric, status *status)
{
    costs->fabrics[0] = fabric;
    costs->epochs = 1;
    return create_later_fabrics(costs, status) && (list_entries(costs) || out_of_memory(status)) &&
           write_and_time_entries(costs, status) &&
           choose_engine(&costs->method.engine, (exact_cost){0}, status) &&
           (costs->method.engine == ENGINE_EXACT || is_lone_collective(costs) ||
            find_link_classes(costs) || out_of_memory(status));
}

void operation_costs_free(operation_costs *costs)
{
    for (int i = 0; i < costs->entries.count; i++) {
        operation_cost *epochs = costs->entries.items[i].epochs;
        for (int epoch = 0; epochs && epoch < costs->epochs; epoch++) {
            plan_graph_free(&epochs[epoch].graph);
            plan_graph_free(&epochs[epoch].folded);
            free(epochs[epoch].uses.items);
            free(epochs[epoch].class_uses.items);
        }
        free(epochs);
    }
    for (int i = 0; i < costs->epochs - 1; i++)
        fabric_free(&costs->later_fabrics[i]);
    free(costs->entries.items);
    free(costs->entry_of_class);
}
