/* Turns a profile's events into tasks.
 *
 * The host's threads count as one, which runs at its recorded pace from the end of one wait for the
 * GPU to the start of the next. Work starts when it has been launched, when the work before it on
 * its stream has ended, and when all that it waits for has.
 *
 * Kernels that follow each other on a stream, with no wait into or out of them, become one task. It
 * takes the sum of their times, and counts as launched when that makes it end as late as they would
 * one by one. So a step of many thousand kernels has a few tasks for each collective. */
#include "kineto_profile.h"

#include "numbers.h"

#include <stdlib.h>

/* The usual gap between two kernels that are queued on a stream. */
static const double kernel_gap_us = 1;

/* The time from the end of one of the host's waits to the start of the next. */
typedef struct host_period {
    int start;         /* the task at whose end it begins, or NO_TASK */
    int thread;        /* that waited */
    double start_us;   /* as recorded */
    double blocked_us; /* by a full queue so far, which is not the host's own time */
} host_period;

typedef struct stream_tail {
    const profile_event *event; /* or NULL */
    int task;
    int launch, period; /* of a task that more kernels may join; otherwise NO_TASK */
} stream_tail;

typedef struct task_writer {
    const struct profile *profile;
    rank_trace *trace;
    int *tasks; /* by event: the task that ends with it */
    host_period period, period_before;
    stream_tail streams[MAX_STREAMS];
} task_writer;

/* Another thread may launch work while one waits. */
static const host_period *period_at(const task_writer *writer, const profile_event *event)
{
    return event->thread != writer->period.thread && event->call_us < writer->period.start_us
               ? &writer->period_before
               : &writer->period;
}

static double host_time_us(const host_period *period, double time_us)
{
    return MAX(time_us - period->start_us - period->blocked_us, 0);
}

static bool add_delay(rank_trace *trace, double length_us, int *index, status *status)
{
    return rank_trace_add_task(trace, (task){TASK_DELAY, .length_us = MAX(length_us, 0)}, index,
                               status);
}

/* Adds a task that ends when the host reaches a recorded time. */
static bool add_host_task(const task_writer *writer, const host_period *period, double time_us,
                          int *index, status *status)
{
    return rank_trace_depend_on(writer->trace, period->start, status) &&
           add_delay(writer->trace, host_time_us(period, time_us), index, status);
}

/* The recorded end of the last of the events that this one waits for. */
static double awaited_end_us(const task_writer *writer, const profile_event *event)
{
    const profile *profile = writer->profile;
    double end_us = 0;
    for (int i = 0; i < event->waits; i++)
        end_us =
            MAX(end_us, profile->events.items[profile->waits.items[event->first_wait + i]].end_us);
    return end_us;
}

static bool depend_on_awaited(const task_writer *writer, const profile_event *event, status *status)
{
    const int *waits = writer->profile->waits.items;
    for (int i = 0; i < event->waits; i++)
        if (!rank_trace_depend_on(writer->trace, writer->tasks[waits[event->first_wait + i]],
                                  status))
            return false;
    return true;
}

static bool add_host_wait(task_writer *writer, const profile_event *call, status *status)
{
    const double woken_us = MAX(call->call_us, awaited_end_us(writer, call));
    host_period next = {NO_TASK, call->thread, .start_us = call->return_us};
    int called = NO_TASK;
    if (!add_host_task(writer, &writer->period, call->call_us, &called, status) ||
        !rank_trace_depend_on(writer->trace, called, status) ||
        !depend_on_awaited(writer, call, status) ||
        !add_delay(writer->trace, call->return_us - woken_us, &next.start, status))
        return false;
    writer->period_before = writer->period;
    writer->period = next;
    return true;
}

/* The dependencies have been given. A gap before the kernel is not part of the collective. */
static bool add_nccl_kernel(const task_writer *writer, const profile_event *kernel, double ready_us,
                            int *index, status *status)
{
    const task calls = {TASK_CALLS,       kernel->stream,     kernel->end_us - kernel->start_us,
                        kernel->start_us, kernel->first_call, .calls = kernel->calls};
    return add_delay(writer->trace, kernel->start_us - ready_us, index, status) &&
           rank_trace_depend_on(writer->trace, *index, status) &&
           rank_trace_add_task(writer->trace, calls, index, status);
}

/* A gap before the work belongs to its launch if the GPU was idle until then, and to the work
 * itself if it was queued. */
static bool add_work(task_writer *writer, const profile_event *work, status *status)
{
    rank_trace *trace = writer->trace;
    stream_tail *tail = &writer->streams[work->stream];
    const double free_us = MAX(awaited_end_us(writer, work), tail->event ? tail->event->end_us : 0);
    const bool follows_work = tail->event || work->waits,
               was_queued = follows_work && (!work->is_launched || free_us >= work->return_us);
    const double arrival_us = !was_queued         ? MAX(work->start_us - kernel_gap_us, free_us)
                              : work->is_launched ? work->return_us
                                                  : 0,
                 ready_us = MAX(arrival_us, free_us), length_us = MAX(work->end_us - ready_us, 0);
    const host_period *period = period_at(writer, work);

    if (work->kind != EVENT_NCCL && tail->launch != NO_TASK && !work->waits &&
        !tail->event->is_awaited && tail->period == period->start) {
        task *launch = &trace->tasks.items[tail->launch],
             *kernels = &trace->tasks.items[tail->task];
        launch->length_us =
            MAX(launch->length_us, host_time_us(period, arrival_us) - kernels->length_us);
        kernels->length_us += length_us;
        return true;
    }
    int launch = NO_TASK;
    if (!add_host_task(writer, period, arrival_us, &launch, status) ||
        !rank_trace_depend_on(trace, launch, status) ||
        !rank_trace_depend_on(trace, tail->task, status) ||
        !depend_on_awaited(writer, work, status))
        return false;
    tail->launch = work->kind == EVENT_NCCL ? NO_TASK : launch;
    tail->period = period->start;
    return work->kind == EVENT_NCCL
               ? add_nccl_kernel(writer, work, ready_us, &tail->task, status)
               : rank_trace_add_task(
                     trace, (task){TASK_COMPUTE, work->stream, length_us, .start_us = ready_us},
                     &tail->task, status);
}

static bool add_stream_wait(task_writer *writer, const profile_event *wait, status *status)
{
    stream_tail *tail = &writer->streams[wait->stream];
    tail->launch = NO_TASK;
    return rank_trace_depend_on(writer->trace, tail->task, status) &&
           depend_on_awaited(writer, wait, status) &&
           add_delay(writer->trace, 0, &tail->task, status);
}

static bool add_event(task_writer *writer, int index, status *status)
{
    const profile_event *event = &writer->profile->events.items[index];
    if (is_gpu_work(event) || (event->kind == EVENT_STREAM_WAIT && event->waits)) {
        if (!(is_gpu_work(event) ? add_work : add_stream_wait)(writer, event, status))
            return false;
        writer->streams[event->stream].event = event;
        writer->tasks[index] = writer->streams[event->stream].task;
        return true;
    }
    if (period_at(writer, event) != &writer->period)
        return true;
    if (event->waits)
        return add_host_wait(writer, event, status);
    writer->period.blocked_us += event->has_full_queue ? event->return_us - event->call_us : 0;
    return true;
}

/* The steps last until the host has left them. If the trace does not show the host, that is taken
 * to wait for the GPU. */
static bool add_end(const task_writer *writer, status *status)
{
    rank_trace *trace = writer->trace;
    int last = NO_TASK;
    if (!(trace->assumptions & ASSUMES_NO_HOST))
        return add_host_task(writer, &writer->period, writer->profile->last_us, &last, status);
    double end_us = 0;
    for (const stream_tail *tail = writer->streams; tail < writer->streams + MAX_STREAMS; tail++) {
        end_us = MAX(end_us, tail->event ? tail->event->end_us : 0);
        if (!rank_trace_depend_on(trace, tail->task, status))
            return false;
    }
    return add_delay(trace, writer->profile->last_us - end_us, &last, status);
}

bool profile_write_tasks(const profile *profile, status *status)
{
    task_writer writer = {profile, profile->trace,
                          calloc((size_t)profile->events.count + 1, sizeof(int)),
                          .period.start = NO_TASK, .period_before.start = NO_TASK};
    for (int i = 0; i < MAX_STREAMS; i++)
        writer.streams[i] = (stream_tail){NULL, NO_TASK, NO_TASK, NO_TASK};
    bool written = writer.tasks || out_of_memory(status);
    for (int i = 0; written && i < profile->events.count; i++)
        written = add_event(&writer, i, status);
    /* The last delay keeps the steps from ending before they begin. */
    written = written && add_end(&writer, status) &&
              add_delay(profile->trace, profile->trace->begin_us, &(int){NO_TASK}, status);
    free(writer.tasks);
    return written;
}
