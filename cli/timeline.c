/* Checking --trace before a point is simulated or run, and writing the trace afterwards. */
#include "timeline.h"

#include "spec/workload_source.h"

static const out_kind trace_file = {"a trace", TRACE_MARKER, .is_editable = false};

bool timeline_prepare(timeline *timeline, flags *flags, bool needs_ranks, status *status)
{
    settings *settings = &flags->settings;
    const char *path = settings_text(settings, OPTION_TRACE),
               *ranks = settings_text(settings, OPTION_RANKS);
    *timeline = (struct timeline){0};
    if (!path && !needs_ranks)
        return !ranks || reject(status, "--only-ranks chooses those of --trace or --plan");
    if (!trace_create(&timeline->trace, ranks, status) ||
        (path && !out_check(&timeline->out, flags, OPTION_TRACE, path, &trace_file, status)))
        return false;
    if (!path || source_of(settings))
        return true;
    if (strcmp(settings_text(settings, OPTION_ENGINE), "fast") == 0)
        return reject(status, "--trace: only the exact engine follows every step");
    settings_clear(settings, OPTION_ENGINE);
    return settings_add(settings, OPTION_ENGINE, "exact", status);
}

bool timeline_attach(timeline *timeline, experiment *experiment, status *status)
{
    experiment->trace = *timeline->out.path ? &timeline->trace : NULL;
    return !experiment->trace || experiment_check_one_point(experiment, "--trace", status);
}

static void copy(const void *trace, FILE *file)
{
    trace_copy(trace, file);
}

bool timeline_write(const timeline *timeline, status *status)
{
    return !*timeline->out.path || !trace_is_whole(&timeline->trace) ||
           out_write(&timeline->out, copy, &timeline->trace, status);
}
