/* Works out the links' loads from the operations that ended, and finds the busiest links. */
#include "link_summary.h"

#include "numbers.h"

#include <stdlib.h>

static double time_in_epoch_us(const operation_costs *costs, int operation, const double *ends_us,
                               int epoch)
{
    const double start_us = operation_start_us(costs->workload, operation, ends_us);
    return MAX(MIN(ends_us[operation], epoch_start_us(costs, epoch + 1)) -
                   MAX(start_us, epoch_start_us(costs, epoch)),
               0);
}

/* Proportional to how much of an operation was done in an epoch. */
static double done_in(const operation_costs *costs, int operation, const double *ends_us, int epoch)
{
    const double alone_us = cost_of(costs, operation, epoch)->alone_us;
    return alone_us > 0 ? time_in_epoch_us(costs, operation, ends_us, epoch) / alone_us : 0;
}

/* Loads are for the links' rates at the start. The extra time on a link that has slowed since then
 * counts as overhead. `fraction` is how many times the cost was paid. One below 1 is only an
 * estimate, so the time that it gives a slowed link is held to the time that the operation spent in
 * the epoch. */
static void add_loads(const operation_costs *costs, int entry, int epoch, double fraction,
                      double within_us, link_load *loads)
{
    const operation_cost *cost = &costs->entries.items[entry].epochs[epoch];
    for (int i = 0; fraction > 0 && i < cost->uses.count; i++) {
        const link_use *use = &cost->uses.items[i];
        const double first_rate = costs->fabrics[0]->bytes_per_us[use->link],
                     slowdown = first_rate / costs->fabrics[epoch]->bytes_per_us[use->link],
                     bytes = fraction * use->load.bytes,
                     overhead =
                         (slowdown - 1) * bytes + slowdown * fraction * use->load.overhead_bytes;
        loads[use->link].bytes += bytes;
        loads[use->link].overhead_bytes +=
            fraction < 1 ? MIN(overhead, MAX(within_us * first_rate - bytes, 0)) : overhead;
    }
}

/* The links' loads so far. An operation that lies within one epoch is at first only counted. */
typedef struct load_sums {
    link_load *loads; /* by link */
    int *whole_runs;  /* by entry and epoch */
} load_sums;

/* Returns the operation's time alone, with the same fraction of it done in each epoch. */
static double add_operation(const operation_costs *costs, int operation, const double *ends_us,
                            load_sums sums)
{
    const int entry = operation_entry(costs, operation);
    double whole = 0, alone_us = 0;
    for (int epoch = 0; epoch < costs->epochs; epoch++)
        whole += done_in(costs, operation, ends_us, epoch);
    for (int epoch = 0; whole > 0 && epoch < costs->epochs; epoch++) {
        const double fraction = done_in(costs, operation, ends_us, epoch) / whole;
        if (fraction == 1)
            sums.whole_runs[entry * costs->epochs + epoch]++;
        else
            add_loads(costs, entry, epoch, fraction,
                      time_in_epoch_us(costs, operation, ends_us, epoch), sums.loads);
        alone_us += fraction * cost_of(costs, operation, epoch)->alone_us;
    }
    return alone_us;
}

/* `ended` is by spec, and starts as zeros. */
static void add_operations(const operation_costs *costs, const double *ends_us, int *ended,
                           const workload_result *results, sim_result *result, load_sums sums)
{
    for (int i = 0; i < costs->workload->operations.count; i++) {
        const int spec = costs->workload->operations.items[i].spec;
        if (spec == NO_SPEC)
            continue;
        spec_result *own = &results->specs[spec];
        if (!ended[spec])
            own->call = costs->entries.items[operation_entry(costs, i)].call;
        if (ends_us[i] < 0)
            continue;
        int epoch = 0;
        while (epoch_start_us(costs, epoch + 1) < ends_us[i])
            epoch++;
        const int64_t cross_rack_bytes = cost_of(costs, i, epoch)->cross_rack_bytes;
        own->alone_us += (add_operation(costs, i, ends_us, sums) - own->alone_us) / ++ended[spec];
        own->cross_rack_bytes += cross_rack_bytes;
        result->cross_rack_bytes += cross_rack_bytes;
        result->time_us = MAX(result->time_us, ends_us[i]);
    }
    for (int i = 0; i < costs->entries.count * costs->epochs; i++)
        add_loads(costs, i / costs->epochs, i % costs->epochs, sums.whole_runs[i], 0, sums.loads);
}

/* Lists the first channel's hops between nodes. Returns their number, or 0 if there are too many.
 */
static int find_hops(const plan_graph *graph, hop *hops)
{
    const fabric *fabric = graph->fabric;
    bool reached[MAX_DRAWN_NODES][MAX_DRAWN_NODES] = {0};
    int count = 0;
    for (int i = 0; fabric->layout->nodes <= MAX_DRAWN_NODES && i < graph->connections.count; i++) {
        const routed_connection *connection = &graph->connections.items[i];
        const hop hop = {fabric->gpus[connection->from].node, fabric->gpus[connection->to].node};
        if (connection->channel != 0 || hop.from == hop.to || reached[hop.from][hop.to])
            continue;
        if (count == MAX_DRAWN_HOPS)
            return 0;
        reached[hop.from][hop.to] = true;
        hops[count++] = hop;
    }
    return count;
}

static void find_stragglers(const fabric *fabric, sim_result *result)
{
    fault_effect worst = NO_FAULT;
    result->latest_rank = result->slowest_rank = -1;
    for (int rank = 0; fabric->gpu_effects && rank < fabric->layout->ranks; rank++) {
        const fault_effect effect = fabric->gpu_effects[rank];
        result->latest_rank = effect.late_us > worst.late_us ? rank : result->latest_rank;
        result->slowest_rank = effect.slowdown > worst.slowdown ? rank : result->slowest_rank;
        worst = (struct fault_effect){MAX(worst.slowdown, effect.slowdown),
                                      MAX(worst.late_us, effect.late_us)};
    }
}

static void find_busiest_links(const fabric *fabric, const link_load *loads, sim_result *result)
{
    int busiest[COUNT_OF(result->busiest)] = {0};
    for (int link = 0; link < fabric->link_count; link++) {
        const link_kind kind = fabric_link_kind(fabric, link);
        const double busy_us = link_busy_us(fabric, loads, link);
        busiest[kind] = busy_us > result->busiest[kind].busy_us ? link : busiest[kind];
        result->busiest[kind].busy_us = MAX(result->busiest[kind].busy_us, busy_us);
        result->bound_us = MAX(result->bound_us, busy_us);
    }
    for (int link = 0; link < fabric->link_count; link++) {
        const link_kind kind = fabric_link_kind(fabric, link);
        busy_link *most = &result->busiest[kind];
        most->alike += link_busy_us(fabric, loads, link) > 0.99 * most->busy_us;
        if (link == busiest[kind])
            most->place = fabric_link_place(fabric, link);
    }
}

bool summarize_traffic(const sim_request *request, const operation_costs *costs,
                       const double *ends_us, const workload_result *results, sim_result *result,
                       status *status)
{
    const fabric *fabric = request->fabric;
    link_load *loads = calloc((size_t)fabric->link_count + 1, sizeof *loads);
    int *ended = calloc((size_t)costs->workload->specs.count + 1, sizeof *ended);
    int *whole_runs = calloc((size_t)costs->entries.count * (size_t)costs->epochs + 1, sizeof(int));
    bool summed = (loads && ended && whole_runs) || out_of_memory(status);
    if (summed) {
        add_operations(costs, ends_us, ended, results, result, (load_sums){loads, whole_runs});
        find_busiest_links(fabric, loads, result);
        find_stragglers(fabric, result);
    }
    if (summed && request->take_loads) {
        hop hops[MAX_DRAWN_HOPS];
        const plan_graph *graph = request->workload ? NULL : lone_graph(costs);
        const traffic_map map = {fabric, loads, result->time_us, hops,
                                 graph ? find_hops(graph, hops) : 0};
        summed = request->take_loads(request->context, &map, status);
    }
    free(loads);
    free(ended);
    free(whole_runs);
    return summed;
}
