/* Turns a recording into a workload: each rank's kernels, streams and waits as they were, with its
 * collectives left to be simulated or run. */
#pragma once

#include "recording.h"

typedef struct replay_options {
    double scale;              /* on all sizes and times */
    bool keeps_recorded_times; /* the collectives become delays */

    /* Sets the call of a spec, which already has its number of ranks, and applies the scale. */
    void (*fill_call)(const void *context, collective collective, data_type type, int64_t bytes,
                      operation_spec *spec);
    const void *context;
} replay_options;

/* `job` has its name, ranks, nodes and parameters, and gets its steps and its note here. The
 * workload points into the recording. */
bool replay_add_job(workload *workload, const recording *recording, job job,
                    const replay_options *options, status *status);

/* Checks that the traces of a job whose size is known fit together. */
bool replay_check(const recording *recording, status *status);
