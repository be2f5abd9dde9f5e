/* The scheduler starts each operation of a workload when its dependencies have ended. It times
 * delays and computing itself, hands collectives to a network model, and lets faults begin. */
#pragma once

#include "network_model.h"
#include "workload/ready_queue.h"

/* Its arrays lie end to end in one allocation. */
typedef struct schedule {
    /* By operation: when it ended, or a negative time if it never did, and how far off its length
     * may be. */
    double *ends_us, *errors_us;
    bool *has_met; /* by entry: it has shared a link with another running collective */
} schedule;

/* The schedule needs free() on its `ends_us`. */
bool schedule_create(schedule *schedule, const operation_costs *costs, status *status);

/* Runs the request's jobs, and fills in the schedule. A job that times out stops, and the cause
 * goes into `jobs`, which is NULL or those of a workload_result. */
bool scheduler_run(network_model_factory *create_model, const model_request *request,
                   job_result *jobs, const schedule *schedule, status *status);
