#include "host_run.h"

#include "reduce.h"

#include <math.h>

/* How often a rank with a core of its own looks for work before it sleeps: for about as long as
 * sleeping and being woken would take. */
enum { POLLS_BEFORE_SLEEP = 4000 };

typedef struct runner {
    const struct device *device;
    const struct task *task;
    cursor *cursors; /* by lane */
    int unfinished;
    const endpoint *awaited, *contradicted; /* the last of each that held a lane back */
} runner;

static bool is_ready(runner *runner, const int *operands, int count, uint64_t signature)
{
    for (int i = 0; i < count; i++) {
        if (operands[i] < 0)
            continue;
        const endpoint *endpoint = &runner->task->endpoints[operands[i]];
        const uint64_t seen = control_read(endpoint_watched(endpoint));
        if (endpoint_is_ready(endpoint, seen, signature))
            continue;
        if (endpoint_is_contradicted(endpoint, seen))
            runner->contradicted = endpoint;
        if (endpoint->peer != runner->task->self)
            runner->awaited = endpoint;
        return false;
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

static void announce(const device *device, endpoint *endpoint, uint64_t signature)
{
    const announcement next = endpoint_announcement(endpoint, signature);
    endpoint->count++;
    control_write(next.where, next.what);
    if (!bell_needs_ringing(endpoint->peer_bell))
        return;
    if (endpoint->proxied)
        env->buzz(device->buzzer);
    else
        env->wake(endpoint->peer_bell);
}

/* Runs one step of the lane if it can. */
static bool try_step(runner *runner, const lane *lane, cursor *at)
{
    const task *task = runner->task;
    const program *program = &task->program;
    if (cursor_is_done(program, at))
        return false;
    const step *step = &program->steps[at->step];
    const int *operands = cursor_operands(program, step, at);
    const uint64_t signature = task_signature(task, step);
    if (!is_ready(runner, operands, operand_count(step), signature))
        return false;

    if (step->sources)
        move_data(task, lane, step, at);
    for (int i = 0; i < operand_count(step); i++) {
        endpoint *endpoint = operands[i] < 0 ? NULL : &task->endpoints[operands[i]];
        if (endpoint && endpoint->proxied && endpoint->sends)
            endpoint_measure(endpoint, program, lane, step, at);
        if (endpoint)
            announce(runner->device, endpoint, signature);
    }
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

static void report_hold_ups(const runner *runner)
{
    control *control = runner->device->control;
    const uint64_t ticket = runner->task->ticket;
    if (runner->awaited)
        control_write(&control->awaited, hold_up(ticket, runner->awaited->peer));
    if (runner->contradicted && !control_read(&control->contradicted)) {
        control_write(&control->contradicted, hold_up(ticket, runner->contradicted->peer));
        env->buzz(runner->device->buzzer);
    }
}

static void sleep_until_announced(runner *runner)
{
    const device *device = runner->device;
    *device->bell = ASLEEP;
    if (!try_each_lane(runner) && !control_read(&device->control->halted)) {
        report_hold_ups(runner);
        env->sleep(device->bell, ASLEEP, INFINITY);
    }
    *device->bell = AWAKE;
}

void host_run(const device *device, const task *task, cursor *cursors)
{
    runner runner = {device, task, cursors, task->program.lane_count, NULL, NULL};
    for (int i = 0; i < task->program.lane_count; i++)
        cursors[i] = cursor_start(&task->program.lanes[i]);

    for (int polls = 0; runner.unfinished;) {
        if (control_read(&device->control->halted))
            return;
        if (try_each_lane(&runner))
            polls = 0;
        else if (device->spins && polls < POLLS_BEFORE_SLEEP)
            polls++;
        else
            sleep_until_announced(&runner);
    }
    if (task->ended_ns)
        *task->ended_ns = (uint64_t)(1e9 * env->now_s());
    __atomic_store_n(&device->control->finished, task->ticket, __ATOMIC_RELEASE);
}
