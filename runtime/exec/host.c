/* The host backend: shared memory, and one thread that interleaves a rank's lanes. */
#include "backend.h"
#include "host_memory.h"
#include "numbers.h"
#include "reduce.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How often a rank with a core of its own looks for work before it sleeps: for about as long as
 * sleeping and being woken would take. */
enum { POLLS_BEFORE_SLEEP = 4000 };

/* A busy rank looks at the clock this often. */
enum { PASSES_BETWEEN_CHECKS = 64 };

enum { AWAKE, ASLEEP };

typedef struct runner {
    const environment *environment;
    const task *task;
    cursor *cursors; /* by lane */
    int unfinished;
    const endpoint *awaited; /* the last one that held a lane back */
} runner;

static bool is_ready(runner *runner, const int *operands, int count)
{
    for (int i = 0; i < count; i++) {
        if (operands[i] < 0)
            continue;
        const endpoint *endpoint = &runner->task->endpoints[operands[i]];
        if (!endpoint_is_ready(endpoint, __atomic_load_n(endpoint->peer_count, __ATOMIC_ACQUIRE))) {
            runner->awaited = endpoint;
            return false;
        }
    }
    return true;
}

static void move_data(const task *task, const lane *lane, const step *step, const cursor *at)
{
    const program *program = &task->program;
    const int *operands = cursor_operands(program, step, at);
    char *addresses[MOST_OPERANDS];

    for (int index = 0; index < cursor_pieces(program, step, at); index++) {
        const piece piece = cursor_piece(program, lane, step, at, index);
        for (int i = 0; i < step->sources + step->sinks; i++) {
            char *slot = operands[i] < 0 ? NULL : endpoint_slot(&task->endpoints[operands[i]]);
            addresses[i] = task_address(task, &piece, index, operands[i], slot);
        }
        if (step->divides)
            divide(task->type, task_address(task, &piece, index, operands[0], NULL), task->ranks,
                   (size_t)piece.bytes);
        else
            reduce(task->type, task->op, addresses, step->sources, &addresses[step->sources],
                   step->sinks, (size_t)piece.bytes);
    }
}

static void announce(const environment *environment, endpoint *endpoint)
{
    /* A peer sets its bell and then reads the count; this writes the count and then reads the
     * bell. So at least one of the two sees the other. */
    atomic_uint *bell = endpoint->peer_bell;
    __atomic_store_n(endpoint->own_count, ++endpoint->count, __ATOMIC_SEQ_CST);
    if (atomic_load(bell) == ASLEEP && atomic_exchange(bell, AWAKE) == ASLEEP)
        environment->wake(environment, bell);
}

/* Runs one step of the lane if it can. */
static bool try_step(runner *runner, const lane *lane, cursor *at)
{
    const program *program = &runner->task->program;
    if (cursor_is_done(program, at))
        return false;
    const step *step = &program->steps[at->step];
    const int *operands = cursor_operands(program, step, at);
    if (!is_ready(runner, operands, operand_count(step)))
        return false;

    if (step->sources)
        move_data(runner->task, lane, step, at);
    for (int i = 0; i < operand_count(step); i++)
        if (operands[i] >= 0)
            announce(runner->environment, &runner->task->endpoints[operands[i]]);
    cursor_advance(program, lane, step, at);
    runner->unfinished -= cursor_is_done(program, at);
    return true;
}

static bool try_each_lane(runner *runner)
{
    const program *program = &runner->task->program;
    bool progressed = false;
    for (int i = 0; i < program->lane_count; i++)
        progressed |= try_step(runner, &program->lanes[i], &runner->cursors[i]);
    return progressed;
}

static void sleep_until_announced(runner *runner)
{
    atomic_uint *bell = runner->task->bell;
    atomic_store(bell, ASLEEP);
    atomic_thread_fence(memory_order_seq_cst);
    if (!try_each_lane(runner))
        runner->environment->sleep(runner->environment, bell, ASLEEP);
    atomic_store(bell, AWAKE);
}

static bool run_lanes(runner *runner, status *status)
{
    const environment *environment = runner->environment;
    const double deadline_s = environment->now_s(environment) + runner->task->timeout_s;
    const int patience = environment->crowded ? 0 : POLLS_BEFORE_SLEEP;

    for (int polls = 0, passes = 1; runner->unfinished;
         passes = (passes + 1) % PASSES_BETWEEN_CHECKS) {
        const bool progressed = try_each_lane(runner);
        polls = progressed ? 0 : MIN(polls, patience) + 1;
        const bool sleeps = polls > patience;
        if (!sleeps && passes)
            continue;
        if (environment->aborted(environment))
            return fail(status, "another rank failed");
        if (environment->now_s(environment) > deadline_s)
            return task_timed_out(runner->task->timeout_s,
                                  progressed ? TUTTI_NOBODY : runner->awaited->peer, status);
        if (sleeps)
            sleep_until_announced(runner);
    }
    return true;
}

static bool host_start(device *device, const task *task, status *status)
{
    const int lanes = task->program.lane_count;
    runner runner = {device->environment, task, calloc((size_t)lanes + 1, sizeof(cursor)), lanes,
                     task->endpoints};
    if (!runner.cursors)
        return out_of_memory(status);
    for (int i = 0; i < lanes; i++)
        runner.cursors[i] = cursor_start(&task->program.lanes[i]);
    const bool finished = run_lanes(&runner, status);
    free(runner.cursors);
    return finished;
}

/* A task is over when host_start() returns. */
static bool host_wait(device *device, status *status)
{
    (void)device, (void)status;
    return true;
}

static bool host_copy(device *device, void *to, const void *from, size_t bytes, status *status)
{
    (void)device, (void)status;
    memcpy(to, from, bytes);
    return true;
}

static device *host_open(const environment *environment, status *status)
{
    device *device = malloc(sizeof *device);
    if (!device) {
        (void)out_of_memory(status);
        return NULL;
    }
    *device = (struct device){
        .backend = &host_backend,
        .environment = environment,
        .caveat = environment->crowded ? "more ranks than cores" : NULL,
        .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / environment->ranks,
        .most_lanes = INT_MAX,
        /* One thread gains nothing from more channels, and a connection's slots then fit in a
         * second-level cache of 512 KiB. */
        .preferences = {.channels = 1, .chunk_bytes = 64 * KIB},
    };
    snprintf(device->hardware, sizeof device->hardware, "CPU, %ld cores",
             sysconf(_SC_NPROCESSORS_ONLN));
    return device;
}

static void host_close(device *device)
{
    free(device);
}

const backend host_backend = {
    .name = "host",
    .open = host_open,
    .close = host_close,
    .allocate = host_allocate,
    .release = host_release,
    .attach = host_attach,
    .detach = host_detach,
    .copy = host_copy,
    .start = host_start,
    .wait = host_wait,
};
