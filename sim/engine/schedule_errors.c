/* Carries the operations' errors through their dependencies. */
#include "schedule_errors.h"

#include "numbers.h"

#include <stdlib.h>

static double length_us(const workload *workload, const schedule *schedule, int operation)
{
    return schedule->ends_us[operation] -
           operation_start_us(workload, operation, schedule->ends_us);
}

/* `sums_us` is by spec, and starts as zeros. */
static void find_spec_errors(const workload *workload, const schedule *schedule, double *sums_us,
                             spec_result *specs)
{
    for (int i = 0; i < workload->operations.count; i++) {
        if (!operation_communicates(workload, i) || schedule->ends_us[i] < 0)
            continue;
        sums_us[workload->operations.items[i].spec] += length_us(workload, schedule, i);
        specs[workload->operations.items[i].spec].error_percent += 100 * schedule->errors_us[i];
    }
    for (int i = 0; i < workload->specs.count; i++)
        specs[i].error_percent = sums_us[i] > 0 ? specs[i].error_percent / sums_us[i] : 0;
}

/* `by_entry` is NULL for all the entries, and `results` may be NULL. */
static bool find_errors(const operation_costs *costs, const schedule *schedule,
                        const bool *by_entry, const workload_result *results, double *worst_percent,
                        status *status)
{
    const workload *workload = costs->workload;
    const int count = workload->operations.count;
    double *late_ends_us =
        calloc((size_t)count + (size_t)workload->specs.count + 1, sizeof(double));
    if (!late_ends_us)
        return out_of_memory(status);
    for (int i = 0; i < count; i++) {
        const double slip_us = operation_start_us(workload, i, late_ends_us) -
                               operation_start_us(workload, i, schedule->ends_us);
        const bool counts = !by_entry || (operation_communicates(workload, i) &&
                                          by_entry[operation_entry(costs, i)]);
        const double error_us = counts ? schedule->errors_us[i] : 0;
        late_ends_us[i] = schedule->ends_us[i] < 0 ? -1 : schedule->ends_us[i] + slip_us + error_us;
    }
    *worst_percent = 0;
    for (int job = 0; job < workload->jobs.count; job++) {
        const double time_us = job_time_us(workload, job, schedule->ends_us);
        const double percent =
            time_us > 0 ? 100 * (job_time_us(workload, job, late_ends_us) / time_us - 1) : 0;
        *worst_percent = MAX(*worst_percent, percent);
        if (results)
            results->jobs[job].error_percent = percent;
    }
    if (results)
        find_spec_errors(workload, schedule, late_ends_us + count, results->specs);
    free(late_ends_us);
    return true;
}

bool find_schedule_errors(const operation_costs *costs, const schedule *schedule,
                          const workload_result *results, double *worst_percent, status *status)
{
    return find_errors(costs, schedule, NULL, results, worst_percent, status);
}

bool find_error_of_entries(const operation_costs *costs, const schedule *schedule,
                           const bool *by_entry, double *worst_percent, status *status)
{
    return find_errors(costs, schedule, by_entry, NULL, worst_percent, status);
}
