/* Takes a PyTorch profiler trace through the stages of kineto_profile.h. */
#include "kineto.h"

#include "kineto_profile.h"

#include <math.h>
#include <stdlib.h>

static bool has_kernels(const profile *profile)
{
    for (int i = 0; i < profile->events.count; i++)
        if (is_gpu_work(&profile->events.items[i]))
            return true;
    return false;
}

static bool read_profile(profile *profile, trace_file *file, bool *is_trace, status *status)
{
    const bool read = kineto_json_read(file, profile_add_record, profile, is_trace, status);
    if (read && !*is_trace)
        return reject(status, "this JSON has no traceEvents, so it is no PyTorch profiler trace. "
                              "An execution trace must first be converted with Chakra's tools");
    return read && ((*is_trace = has_kernels(profile)) ||
                    reject(status, "the trace has no work on a GPU; record it with "
                                   "activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]"));
}

bool kineto_read(trace_file *file, step_range wanted, rank_trace *trace, bool *is_trace,
                 status *status)
{
    *trace = (rank_trace){.rank = UNKNOWN, .world = UNKNOWN, .has_timeline = true};
    profile profile = {trace, .first_us = INFINITY, .last_us = -INFINITY};
    const bool read =
        read_profile(&profile, file, is_trace, status) && profile_join_launches(&profile, status) &&
        profile_keep_steps(&profile, wanted, status) && profile_attach_calls(&profile, status) &&
        profile_find_waits(&profile, status) && profile_write_tasks(&profile, status);
    free(profile.events.items);
    free(profile.sync_records.items);
    free(profile.comm_records.items);
    free(profile.steps.items);
    free(profile.waits.items);
    index_map_free(&profile.threads);
    return read;
}
