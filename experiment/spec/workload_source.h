/* Where a point's workload comes from: a scenario's step and jobs, a model, or a trace. A source
 * that a flag names is loaded and checked as that flag's value (value.c), whose digest goes into
 * the cache key. */
#pragma once

#include "point.h"
#include "workload/workload.h"

typedef struct workload_source {
    const char *noun; /* for messages: "a model" */

    /* The default of --algo in a simulation, or NULL for the usual one. */
    const char *algorithm;

    /* It works out every call itself, so --collective, --size and the like are refused. */
    bool describes_calls;

    /* Whether an option for which source_decides() holds has a bearing on the workload. */
    bool (*uses)(const settings *settings, option_id option);

    /* The size of the cluster if the user gives none. Either may be NULL, or return 0. */
    int (*nodes)(const point *point);
    int (*ranks)(const point *point);

    /* Whether only the user can say how large the cluster is. It may be NULL. */
    bool (*needs_size)(const point *point);

    /* Adds the jobs to an empty workload, or declines a point that does not fit the layout. A job's
     * `params` and `note` go into its first row. The caller frees the workload in any case. */
    bool (*build)(const point *point, const layout *layout, workload *workload, status *status);
} workload_source;

/* NULL for lone collectives. */
const workload_source *source_of(const settings *settings);

/* Whether only workloads have the option. */
static inline bool is_workload_option(option_id option)
{
    return option >= FIRST_WORKLOAD_OPTION && option <= LAST_WORKLOAD_OPTION;
}

/* Whether it is one of those, or a part of a call that a source may give itself. */
bool source_decides(option_id option);

/* Rejects several sources at once, and options that the source has no use for. */
bool source_check(const settings *settings, const bool *given, status *status);

/* Gives a spec's call what the point asks for: its algorithm, if that has the collective, and its
 * protocol, channels, chunk and parameters. */
void point_choose_algorithm(const point *point, operation_spec *spec);

/* Sets the whole call of a spec, which already has its number of ranks. `bytes` is what nccl-tests
 * calls the size, before --scale. A reduction is a sum, and a root is rank 0. */
void point_fill_call(const point *point, collective collective, data_type type, int64_t bytes,
                     operation_spec *spec);

/* The factor on a workload's sizes and times. */
double point_scale(const point *point);
