/* When a workload's operations end, by either engine. */
#pragma once

#include "scheduler.h"

/* Runs one job, or EVERY_JOB, as scheduler_run() does, on the network model that the engine and the
 * tolerance call for. */
bool time_jobs(const operation_costs *costs, int job, job_result *jobs, const schedule *schedule,
               status *status);
