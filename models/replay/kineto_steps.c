/* Cuts a trace down to its whole steps, and finds when they began and ended. */
#include "kineto_profile.h"

#include "numbers.h"

#include <math.h>
#include <stdlib.h>

/* The profiler marks as a step whatever follows the last call of step(). A first or last step with
 * less than this share of the fullest step's kernels is such a remnant. */
static const double least_step_share = 0.1;

/* A launch takes tens of microseconds to reach an idle GPU. The first kernel of all takes longer
 * than this only behind earlier work. */
static const double idle_launch_us = 500;

static int compare_steps(const void *a, const void *b)
{
    const double first = ((const step_mark *)a)->start_us,
                 second = ((const step_mark *)b)->start_us;
    return (first > second) - (first < second);
}

/* `work` gets the number of kernels and copies that each step launched. */
static int count_work(const profile *profile, int *work)
{
    const step_mark *steps = profile->steps.items;
    int most = 0;
    for (int i = 0, step = 0; i < profile->events.count; i++) {
        const profile_event *event = &profile->events.items[i];
        while (step + 1 < profile->steps.count && steps[step + 1].start_us <= event->call_us)
            step++;
        work[step] += is_gpu_work(event) && event->call_us >= steps[step].start_us &&
                      event->call_us < steps[step].end_us;
        most = MAX(most, work[step]);
    }
    return most;
}

static bool choose_steps(profile *profile, step_range wanted, status *status)
{
    step_mark *steps = profile->steps.items;
    int first = 0, last = profile->steps.count - 1, *work = calloc((size_t)last + 1, sizeof(int));
    if (!work)
        return out_of_memory(status);
    qsort(steps, (size_t)profile->steps.count, sizeof *steps, compare_steps);
    const double least = MAX(least_step_share * count_work(profile, work), 1);
    while (first <= last && (work[first] < least || steps[first].number < wanted.first))
        first++;
    while (first <= last && (work[last] < least || steps[last].number > wanted.last))
        last--;
    free(work);
    if (first > last)
        return reject(status, "none of its ProfilerStep marks has any work on a GPU");
    profile->steps.count = last - first + 1;
    memmove(steps, &steps[first], (size_t)profile->steps.count * sizeof *steps);
    profile->first_us = steps[0].start_us;
    profile->last_us = steps[last - first].end_us;
    profile->trace->step_numbers = (step_range){steps[0].number, steps[last - first].number};
    return true;
}

/* The step spans the operators and all the launches. */
static void take_all_as_one_step(profile *profile)
{
    profile->trace->assumptions |= ASSUMES_ONE_STEP;
    for (int i = 0; i < profile->events.count; i++) {
        const profile_event *event = &profile->events.items[i];
        if (is_gpu_work(event) && isfinite(event->call_us)) {
            profile->first_us = MIN(profile->first_us, event->call_us);
            profile->last_us = MAX(profile->last_us, MAX(event->return_us, event->call_us + 1));
        }
    }
}

static void drop_other_events(profile *profile)
{
    rank_trace *trace = profile->trace;
    const double origin_us = profile->first_us;
    int kept = 0;
    for (int i = 0; i < profile->events.count; i++) {
        profile_event event = profile->events.items[i];
        if (event.call_us < origin_us && is_gpu_work(&event))
            trace->begin_us = MAX(trace->begin_us, event.end_us - origin_us);
        if (event.call_us < origin_us || event.call_us >= profile->last_us)
            continue;
        event.call_us -= origin_us;
        event.return_us -= origin_us;
        event.start_us -= origin_us;
        event.end_us -= origin_us;
        profile->events.items[kept++] = event;
    }
    profile->events.count = kept;
    for (int i = 0; i < profile->comm_records.count; i++) {
        profile->comm_records.items[i].start_us -= origin_us;
        profile->comm_records.items[i].end_us -= origin_us;
    }
    for (int i = 0; i < profile->steps.count; i++) {
        profile->steps.items[i].start_us -= origin_us;
        profile->steps.items[i].end_us -= origin_us;
    }
    profile->first_us = 0;
    profile->last_us -= origin_us;
}

/* The host may be far ahead of the GPU. The steps then begin when the GPU has done the work that
 * came before them, whether or not the trace shows that work, and end when it has done theirs. */
static void find_span(const profile *profile)
{
    rank_trace *trace = profile->trace;
    const profile_event *first = NULL;
    trace->end_us = profile->last_us;
    for (int i = 0; i < profile->events.count; i++) {
        const profile_event *event = &profile->events.items[i];
        if (!is_gpu_work(event))
            continue;
        first = first && first->start_us <= event->start_us ? first : event;
        trace->end_us = MAX(trace->end_us, event->end_us);
    }
    if (first && first->start_us - first->return_us > idle_launch_us)
        trace->begin_us = MAX(trace->begin_us, first->start_us);
}

bool profile_keep_steps(profile *profile, step_range wanted, status *status)
{
    if (!profile->steps.count)
        take_all_as_one_step(profile);
    else if (!choose_steps(profile, wanted, status))
        return false;
    rank_trace *trace = profile->trace;
    trace->steps = MAX(profile->steps.count, 1);
    drop_other_events(profile);
    find_span(profile);
    if (trace->end_us > MAX_TRACE_US)
        return reject(status, "its events span more than %.0f days", MAX_TRACE_US / 86400e6);
    return trace->end_us > trace->begin_us ||
           reject(status, "its steps end before the GPU has done the work that came before them");
}
