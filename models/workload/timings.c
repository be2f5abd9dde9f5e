/* Works out a workload's mean times, critical paths and exposed communication. */
#include "timings.h"

#include "numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

bool workload_result_create(workload_result *result, const workload *workload, status *status)
{
    const size_t bytes = (size_t)workload->jobs.count * sizeof(job_result) +
                         (size_t)workload->specs.count * sizeof(spec_result);
    job_result *jobs = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (jobs == MAP_FAILED)
        return out_of_memory(status);
    *result = (workload_result){jobs, (spec_result *)(jobs + workload->jobs.count), bytes};
    return true;
}

void workload_result_copy(const workload_result *to, const workload_result *from)
{
    memcpy(to->jobs, from->jobs, from->bytes);
}

void workload_result_free(workload_result *result)
{
    if (result->jobs)
        munmap(result->jobs, result->bytes);
    *result = (workload_result){0};
}

/* The dependency that ended last, or NO_OPERATION. */
static int latest_dependency(const workload *workload, int index, const double *ends_us)
{
    const workload_op *operation = &workload->operations.items[index];
    int latest = NO_OPERATION;
    for (int i = 0; i < operation->dependencies; i++) {
        const int other = workload->dependencies.items[operation->first_dependency + i];
        latest = latest == NO_OPERATION || ends_us[other] > ends_us[latest] ? other : latest;
    }
    return latest;
}

double operation_start_us(const workload *workload, int operation, const double *ends_us)
{
    const int before = latest_dependency(workload, operation, ends_us);
    return before == NO_OPERATION ? 0 : ends_us[before];
}

/* The job's operation that ended last, or NO_OPERATION if one never ended. */
static int last_operation(const workload *workload, int job, const double *ends_us)
{
    int last = NO_OPERATION;
    for (int i = 0; i < workload->operations.count; i++) {
        if (workload->operations.items[i].job != job)
            continue;
        if (ends_us[i] < 0)
            return NO_OPERATION;
        last = last == NO_OPERATION || ends_us[i] > ends_us[last] ? i : last;
    }
    return last;
}

double job_time_us(const workload *workload, int job, const double *ends_us)
{
    const int last = last_operation(workload, job, ends_us);
    return last == NO_OPERATION ? 0 : ends_us[last] - workload->jobs.items[job].start_us;
}

/* How much of a collective its first rank spent on the computing that comes after it. */
static double hidden_us(const workload *workload, int index, const double *ends_us)
{
    const workload_op *operations = workload->operations.items;
    const int rank = operation_comms(workload, index)->lowest_rank;
    const double start_us = operation_start_us(workload, index, ends_us);
    double hidden_us = 0;
    for (int i = index + 1;
         i < workload->operations.count && operations[i].job == operations[index].job; i++) {
        if (operations[i].spec == NO_SPEC || operation_communicates(workload, i) ||
            comm_set_find(operation_comms(workload, i), rank) < 0)
            continue;
        const double from_us = MAX(operation_start_us(workload, i, ends_us), start_us);
        if (from_us >= ends_us[index])
            break;
        hidden_us += MAX(MIN(ends_us[i], ends_us[index]) - from_us, 0);
    }
    return hidden_us;
}

/* Finds the communication that the path exposes, and returns its computing. */
static double follow_critical_path(const workload *workload, int job, const double *ends_us,
                                   const workload_result *result)
{
    const double from_us = workload->jobs.items[job].start_us;
    double compute_us = 0;
    for (int at = last_operation(workload, job, ends_us);
         at != NO_OPERATION && ends_us[at] > from_us;
         at = latest_dependency(workload, at, ends_us)) {
        const operation_spec *spec = operation_spec_of(workload, at);
        const double length_us =
            ends_us[at] - MAX(operation_start_us(workload, at, ends_us), from_us);
        if (!operation_communicates(workload, at) &&
            !workload->operations.items[at].is_recorded_call) {
            compute_us += spec ? length_us : 0;
            continue;
        }
        /* A sender's computing does not shorten its receiver's wait. */
        const bool can_hide = !spec || (spec->overlaps && spec->kind == OPERATION_COLLECTIVE);
        const double beside_us = can_hide ? fmin(hidden_us(workload, at, ends_us), length_us) : 0;
        compute_us += beside_us;
        if (spec)
            result->specs[workload->operations.items[at].spec].exposed_us += length_us - beside_us;
        result->jobs[job].exposed_us += length_us - beside_us;
    }
    return compute_us;
}

/* How long the job's busiest stage or stream computes, or 0 when there is no memory to find out. */
static double busiest_us(const workload *workload, int job, const double *ends_us)
{
    const double from_us = workload->jobs.items[job].start_us;
    double *by_comms_us = calloc((size_t)workload->comm_sets.count, sizeof(double)), most_us = 0;
    for (int i = 0; by_comms_us && i < workload->operations.count; i++) {
        const workload_op *operation = &workload->operations.items[i];
        if (operation->job != job || operation->spec == NO_SPEC ||
            operation_communicates(workload, i) || ends_us[i] < from_us)
            continue;
        by_comms_us[operation->comms] +=
            ends_us[i] - fmax(operation_start_us(workload, i, ends_us), from_us);
        most_us = MAX(most_us, by_comms_us[operation->comms]);
    }
    free(by_comms_us);
    return most_us;
}

/* The critical path may communicate on one stage while the busiest computes, which hides that much.
 * Each spec gives up the same part of its exposed time. */
static void limit_exposure(const job *job, double most_us, job_result *own, spec_result *specs)
{
    if (own->exposed_us <= most_us)
        return;
    for (int i = job->first_spec; i < job->first_spec + job->specs; i++)
        specs[i].exposed_us *= most_us / own->exposed_us;
    own->exposed_us = most_us;
}

/* A pipeline's critical path computes on several stages. What it computes beyond the busiest
 * stage's own work is the bubble: the time in which that stage waits for the others. A path that
 * waits for the host may miss computing that goes on meanwhile. */
static void split_time(const workload *workload, int job, const double *ends_us,
                       const workload_result *result)
{
    const double rounding_part = 1e-9;
    const struct job *described = &workload->jobs.items[job];
    job_result *own = &result->jobs[job];
    own->time_us = job_time_us(workload, job, ends_us);
    const double on_path_us = follow_critical_path(workload, job, ends_us, result);
    if (own->time_us == 0 || !described->steps)
        return;
    own->compute_us = fmax(fmin(busiest_us(workload, job, ends_us), own->time_us),
                           described->parallelism.pipeline > 1 ? 0 : on_path_us);
    limit_exposure(described, fmax(own->time_us - own->compute_us, 0), own, result->specs);
    const double idle_us = own->time_us - own->exposed_us - own->compute_us;
    own->idle_us = idle_us > rounding_part * own->time_us ? idle_us : 0;
}

void workload_summarize(const workload *workload, const double *ends_us,
                        const workload_result *result)
{
    /* `calls` first counts the operations on all ranks, for the running mean. */
    for (int i = 0; i < workload->operations.count; i++) {
        if (!operation_communicates(workload, i))
            continue;
        spec_result *own = &result->specs[workload->operations.items[i].spec];
        own->time_us +=
            (ends_us[i] - operation_start_us(workload, i, ends_us) - own->time_us) / ++own->calls;
    }
    for (int i = 0; i < workload->specs.count; i++)
        if (result->specs[i].calls)
            result->specs[i].calls =
                workload->classes.items[workload->specs.items[i].first_class].operations;
    for (int job = 0; job < workload->jobs.count; job++)
        split_time(workload, job, ends_us, result);
}
