#include "trial.h"

#include "exec/operation.h"
#include "numbers.h"
#include "pattern.h"

#include <stdlib.h>
#include <string.h>

/* Below this size a run may leave slots untouched, and their first use would be timed. */
static const int64_t self_warming_bytes = 8 * MIB;

/* Elements past the end of the output, which must stay as they are. */
enum { GUARD_ELEMENTS = 16 };

typedef struct trial {
    const trial_order *order;
    device *device;
    operation operation;
    void *input, *output; /* the backend's memory */
    size_t element_bytes;

    /* One period of each, or the whole buffer if that is shorter. */
    int period;
    char *given, *expected, *poison, *seen;
} trial;

static bool allocate(trial *trial, status *status)
{
    device *device = trial->device;
    const call *call = &trial->order->call;
    const int64_t bytes = call_bytes(call), buffers = call->in_place ? 1 : 2;
    if (buffers * bytes > device->memory_bytes)
        return decline(status, "each rank needs %.1f GiB for its buffers, and has %.1f GiB",
                       (double)(buffers * bytes) / GIB, (double)device->memory_bytes / GIB);

    trial->element_bytes = (size_t)type_bytes(call->type);
    trial->period = (int)MIN(call->count + GUARD_ELEMENTS, PATTERN_PERIOD);
    const size_t period_bytes = (size_t)trial->period * trial->element_bytes;
    trial->given = calloc(4, period_bytes);
    if (!trial->given)
        return out_of_memory(status);
    trial->expected = trial->given + period_bytes;
    trial->poison = trial->expected + period_bytes;
    trial->seen = trial->poison + period_bytes;

    const size_t guarded = (size_t)bytes + GUARD_ELEMENTS * trial->element_bytes;
    if (!device->backend->allocate(device, guarded, &trial->output, NULL, status))
        return false;
    trial->input = call->in_place ? trial->output : NULL;
    return call->in_place ||
           device->backend->allocate(device, guarded, &trial->input, NULL, status);
}

static bool fill(const trial *trial, char *buffer, int64_t count, const char *period,
                 status *status)
{
    for (int64_t at = 0; at < count; at += trial->period)
        if (!trial->device->backend->copy(
                trial->device, buffer + (size_t)at * trial->element_bytes, period,
                (size_t)MIN(count - at, trial->period) * trial->element_bytes, status))
            return false;
    return true;
}

/* Adds the number of elements that differ from the period to `wrong`. */
static bool compare(const trial *trial, const char *buffer, int64_t count, const char *period,
                    int64_t *wrong, status *status)
{
    const size_t element = trial->element_bytes;
    for (int64_t at = 0; at < count; at += trial->period) {
        const size_t bytes = (size_t)MIN(count - at, trial->period) * element;
        if (!trial->device->backend->copy(trial->device, trial->seen, buffer + (size_t)at * element,
                                          bytes, status))
            return false;
        if (memcmp(trial->seen, period, bytes) != 0)
            for (size_t i = 0; i < bytes; i += element)
                *wrong += memcmp(trial->seen + i, period + i, element) != 0;
    }
    return true;
}

static char *guard_of(const trial *trial)
{
    return (char *)trial->output + call_bytes(&trial->order->call);
}

/* Gives the input fresh data, and the output a wrong value in every element. */
static bool refill(trial *trial, uint64_t salt, status *status)
{
    const call *call = &trial->order->call;
    const environment *environment = trial->device->environment;
    const pattern pattern = {call->type, call->op, environment->ranks,
                             scramble(scramble((uint64_t)trial->order->seed) + salt)};
    pattern_input(&pattern, environment->rank, trial->given, trial->period);
    pattern_result(&pattern, trial->expected, trial->period);
    for (size_t i = 0; i < (size_t)trial->period * trial->element_bytes; i++)
        trial->poison[i] = (char)~trial->expected[i];

    return fill(trial, trial->input, call->count, trial->given, status) &&
           (call->in_place || fill(trial, trial->output, call->count, trial->poison, status)) &&
           fill(trial, guard_of(trial), GUARD_ELEMENTS, trial->poison, status);
}

static bool check(const trial *trial, int64_t *wrong, status *status)
{
    int64_t now_wrong = 0;
    const bool compared =
        compare(trial, trial->output, trial->order->call.count, trial->expected, &now_wrong,
                status) &&
        compare(trial, guard_of(trial), GUARD_ELEMENTS, trial->poison, &now_wrong, status);
    *wrong = MAX(*wrong, now_wrong);
    return compared;
}

/* All ranks start together, and run back to back. */
static bool run(trial *trial, int times, double *mean_us, status *status)
{
    const environment *environment = trial->device->environment;
    if (!environment->all_gather(environment, NULL, NULL, 0, trial->order->timeout_s, status))
        return false;
    const double start_s = environment->now_s(environment);
    for (int i = 0; i < times; i++)
        if (!operation_start(&trial->operation, trial->input, trial->output, status))
            return false;
    const bool ran = operation_wait(&trial->operation, status);
    *mean_us = 1e6 * (environment->now_s(environment) - start_s) / times;
    return ran;
}

/* The first call is checked, and so is the last, on other data. In place, the timed calls feed on
 * their own results, so the last is one more after them. */
static bool measure(trial *trial, trial_report *report, status *status)
{
    const trial_order *order = trial->order;
    double unused_us;
    if (!refill(trial, 0, status) || !run(trial, 1, &unused_us, status) ||
        !check(trial, &report->wrong, status))
        return false;
    if (call_bytes(&order->call) < self_warming_bytes && !run(trial, SLOTS - 1, &unused_us, status))
        return false;
    if (!refill(trial, 1, status) || !run(trial, order->iterations, &report->time_us, status))
        return false;
    if (order->call.in_place && !(refill(trial, 2, status) && run(trial, 1, &unused_us, status)))
        return false;
    return check(trial, &report->wrong, status);
}

bool trial_run(device *device, const void *order, void *report, status *status)
{
    trial trial = {.order = order, .device = device};
    trial_report *mine = report;
    *mine = (trial_report){.caveat = device->caveat};
    memcpy(mine->hardware, device->hardware, sizeof mine->hardware);

    operation *operation = &trial.operation;
    operation->call = trial.order->call;
    const bool ran = allocate(&trial, status) &&
                     operation_prepare(operation, device, &trial.order->call, trial.order->view,
                                       trial.order->timeout_s, status) &&
                     measure(&trial, mine, status) && operation_disconnect(operation, status);
    mine->call = operation->call;
    mine->cross_rack_bytes = operation->cross_rack_bytes;

    operation_free(operation);
    if (trial.input && trial.input != trial.output)
        device->backend->release(device, trial.input);
    if (trial.output)
        device->backend->release(device, trial.output);
    free(trial.given);
    return ran;
}
