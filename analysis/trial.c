#include "trial.h"

#include "buffers.h"
#include "exec/operation.h"
#include "numbers.h"

#include <stdlib.h>
#include <string.h>

/* Below this size a run may leave slots untouched, and their first use would be timed. */
static const int64_t self_warming_bytes = 8 * MIB;

typedef struct trial {
    const trial_order *order;
    const struct environment *environment;
    struct operation operation;
    struct buffers buffers;
    trial_report *report;
} trial;

static bool gather(const trial *trial, const void *mine, void *all, size_t bytes, status *status)
{
    return trial->environment->all_gather(trial->environment, mine, all, bytes,
                                          trial->order->timeout_s, status);
}

typedef struct interval {
    double start_s, end_s;
} interval;

static bool run_at_once(trial *trial, int times, interval *interval, status *status)
{
    const environment *environment = trial->environment;
    interval->start_s = environment->now_s(environment);
    bool ran = true;
    for (int i = 0; ran && i < times; i++)
        ran =
            operation_start(&trial->operation, trial->buffers.input, trial->buffers.output, status);
    ran = ran && operation_wait(&trial->operation, status);
    interval->end_s = environment->now_s(environment);
    return ran;
}

/* All ranks start together, and run back to back. */
static bool run(trial *trial, int times, interval *interval, status *status)
{
    return gather(trial, NULL, NULL, 0, status) && run_at_once(trial, times, interval, status);
}

static bool run_fresh(trial *trial, uint64_t salt, int times, interval *interval, status *status)
{
    const uint64_t seed = scramble(scramble((uint64_t)trial->order->call.seed) + salt);
    return buffers_fill(&trial->buffers, seed, status) && run(trial, times, interval, status);
}

static bool check(const trial *trial, status *status)
{
    int64_t wrong = 0;
    const bool compared = buffers_count_wrong(&trial->buffers, &wrong, status);
    trial->report->wrong = MAX(trial->report->wrong, wrong);
    return compared;
}

/* A barrier has no data to check. So one rank comes late, and any that left before it came is
 * wrong. */
static bool check_barrier(trial *trial, status *status)
{
    const environment *environment = trial->environment;
    const int late =
        (int)(scramble((uint64_t)trial->order->call.seed) % (uint64_t)environment->ranks);
    interval mine = {0}, *all = calloc((size_t)environment->ranks, sizeof *all);
    bool checked = (all || out_of_memory(status)) && gather(trial, NULL, NULL, 0, status);
    atomic_uint never_woken = 0;
    if (environment->rank == late)
        environment->sleep(environment, &never_woken, 0);
    checked = checked && run_at_once(trial, 1, &mine, status) &&
              gather(trial, &mine, all, sizeof mine, status);
    trial->report->wrong += checked && mine.end_s < all[late].start_s;
    free(all);
    return checked;
}

/* The first call is checked, and so is the last, on other data. In place, the timed calls feed on
 * their own results, so the last is one more after them. */
static bool measure(trial *trial, status *status)
{
    const call *call = &trial->order->call;
    interval timed, untimed;
    if (!run_fresh(trial, 0, 1, &untimed, status) || !check(trial, status) ||
        (call_bytes(call) < self_warming_bytes && !run(trial, SLOTS - 1, &untimed, status)) ||
        !run_fresh(trial, 1, trial->order->iterations, &timed, status) ||
        (call->in_place && !run_fresh(trial, 2, 1, &untimed, status)))
        return false;
    trial->report->time_us = 1e6 * (timed.end_s - timed.start_s) / trial->order->iterations;
    return call->collective == BARRIER ? check_barrier(trial, status) : check(trial, status);
}

static bool prepare(trial *trial, device *device, status *status)
{
    const trial_order *order = trial->order;
    if (!buffers_create(&trial->buffers, device, &order->call, order->misalignment, status))
        return false;
    const bool prepared =
        operation_prepare(&trial->operation, device, &order->call, order->view,
                          device->memory_bytes - trial->buffers.bytes, order->timeout_s, status);
    trial->report->call = trial->operation.call;
    trial->report->cross_rack_bytes = trial->operation.cross_rack_bytes;
    return prepared;
}

bool trial_run(device *device, const void *order, void *report, status *status)
{
    trial trial = {.order = order, .environment = device->environment, .report = report};
    trial.report->caveat = device->caveat;
    memcpy(trial.report->hardware, device->hardware, sizeof device->hardware);

    const bool ran = prepare(&trial, device, status) && measure(&trial, status) &&
                     operation_disconnect(&trial.operation, status);
    operation_free(&trial.operation);
    buffers_free(&trial.buffers);
    return ran;
}
