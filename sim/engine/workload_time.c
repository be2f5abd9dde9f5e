/* The fast engine first tries the fluid model, which also shows which collectives meet on a link.
 * If those leave too much in doubt, it follows their messages, where it can afford to or must. */
#include "workload_time.h"

#include "followed_graphs.h"
#include "numbers.h"
#include "schedule_errors.h"

#include <stdlib.h>

/* The most connections that are usually written again, which takes a few seconds. */
static const double usual_connections = 3e6;

/* How many steps may be followed to be rid of this error. A million take one to five seconds. */
static double affordable_steps(timing_method method, double error_percent)
{
    const double usual_steps = 5e6, most_steps = 3e7, poor_percent = 10;
    const double margin = 4.0 / 3; /* since the fluid model's errors are the least sure */
    if (error_percent <= method.tolerance_percent)
        return 0;
    return margin * error_percent > method.required_percent
               ? INFINITY
               : method.effort * (error_percent > poor_percent ? most_steps : usual_steps);
}

/* Folding them together leaves at least as many steps as folding each alone. With no limit on the
 * steps, a steady state may spare all but each entry's first operations. */
static bool may_be_affordable(const operation_costs *costs, const bool *is_followed, double steps)
{
    double all_steps = 0, first_steps = 0, connections = 0;
    for (int i = 0; i < costs->entries.count; i++) {
        const cost_entry *entry = &costs->entries.items[i];
        const graph_size size = is_followed[i] ? entry->epochs->size : (graph_size){0};
        all_steps += entry->operations * size.folded_steps;
        first_steps += size.folded_steps;
        connections += size.connections;
    }
    return isinf(steps)
               ? first_steps <= max_required_steps && connections <= max_required_connections
               : steps > 0 && all_steps <= steps && connections <= usual_connections;
}

/* Marks the entries that have met others. Returns whether that adds any. */
static bool mark_entries(const operation_costs *costs, const schedule *schedule, bool *is_followed)
{
    bool adds = false;
    for (int i = 0; i < costs->entries.count; i++) {
        const bool meets_faults =
            costs->epochs > 1 && costs->entries.items[i].spec->kind != OPERATION_COMPUTE;
        adds |= !is_followed[i] && (schedule->has_met[i] || meets_faults);
        is_followed[i] |= schedule->has_met[i] || meets_faults;
    }
    return adds;
}

/* If the new schedule brings together entries that had not met, it is made again with those. */
static bool follow_overlaps(model_request request, job_result *jobs, const schedule *schedule,
                            bool *is_followed, status *status)
{
    const operation_costs *costs = request.costs;
    double error_percent;
    if (!mark_entries(costs, schedule, is_followed))
        return true;
    if (!find_error_of_entries(costs, schedule, is_followed, &error_percent, status))
        return false;
    const double steps = affordable_steps(costs->method, error_percent);
    bool ran = true;
    for (bool is_due = true; ran && is_due && may_be_affordable(costs, is_followed, steps);) {
        followed_graphs followed;
        request.followed = &followed;
        ran = followed_graphs_create(&followed, costs, is_followed, status);
        is_due = ran && followed.steps <= steps;
        if (is_due)
            ran = scheduler_run(aggregate_model_create, &request, jobs, schedule, status);
        is_due = is_due && mark_entries(costs, schedule, is_followed);
        followed_graphs_free(&followed);
    }
    return ran;
}

bool time_jobs(const operation_costs *costs, int job, job_result *jobs, const schedule *schedule,
               status *status)
{
    const model_request request = {costs, .job = job};
    if (is_lone_collective(costs)) {
        const operation_cost *cost = cost_of(costs, 0, 0);
        schedule->ends_us[0] = cost->alone_us;
        schedule->errors_us[0] = cost->alone_us * cost->error_percent / 100;
        return true;
    }
    if (costs->method.engine == ENGINE_EXACT)
        return scheduler_run(exact_model_create, &request, jobs, schedule, status);
    bool *is_followed = calloc((size_t)costs->entries.count + 1, sizeof *is_followed);
    const bool ran = (is_followed || out_of_memory(status)) &&
                     scheduler_run(fluid_model_create, &request, jobs, schedule, status) &&
                     follow_overlaps(request, jobs, schedule, is_followed, status);
    free(is_followed);
    return ran;
}
