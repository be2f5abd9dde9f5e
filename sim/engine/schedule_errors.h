/* How far off a schedule's times may be. */
#pragma once

#include "scheduler.h"

/* Gives each job and each spec its error. A job's is how much later it would end if every operation
 * took longer by its own error. `worst_percent` gets the largest. */
bool find_schedule_errors(const operation_costs *costs, const schedule *schedule,
                          const workload_result *results, double *worst_percent, status *status);

/* The largest error of a job, if only the operations of some entries had errors. */
bool find_error_of_entries(const operation_costs *costs, const schedule *schedule,
                           const bool *by_entry, double *worst_percent, status *status);
