/* A link is timed in steps. Each step has fresh data, moves it a few times, and checks it. The size
 * grows from step to step for as long as that is quick, so slow and fast links take like times.
 *
 * Only the best time counts, since noise can only add to it. So that no time can be too short, the
 * sender takes it, from before its send until the receiver has answered. */
#include "link_timer.h"

#include "bench/buffers.h"
#include "numbers.h"

#include <math.h>

/* The first run of a step touches new memory, and may open connections. */
enum { RUNS_A_STEP = 4 };

/* The first step is for the latency. The last fills NVLink for some ten times that, and takes the
 * host some milliseconds. */
enum { SHORT_BYTES = 256, FIRST_LONG_BYTES = 64 * KIB, GROWTH = 8 };
static const int64_t most_gpu_bytes = 64 * MIB, most_host_bytes = 16 * MIB;

/* The size stops growing once it takes this much longer than a short message. */
static const double long_enough_us = 5000;

typedef struct link_timer {
    tutti_comm *comm;
    comm_info info;
    struct call call; /* an all-reduce, or a broadcast that stands for the transfer from its root */
    int to;
    struct buffers buffers;
    void *answer; /* a grain of the backend's memory */
} link_timer;

typedef struct step_result {
    double best_us, elapsed_s;
    int64_t wrong;
} step_result;

static bool transfer(const link_timer *timer, status *status)
{
    tutti_comm *comm = timer->comm;
    const size_t count = (size_t)timer->call.count;
    const int from = timer->call.root, to = timer->to;
    void *stream = timer->info.device->own_stream;
    if (timer->info.rank == from)
        return succeeded(
                   tutti_send(comm, timer->buffers.input, count, TUTTI_FLOAT32, to, stream, NULL),
                   status) &&
               succeeded(tutti_recv(comm, timer->answer, 1, TUTTI_UINT8, to, stream, NULL), status);
    return succeeded(
               tutti_recv(comm, timer->buffers.output, count, TUTTI_FLOAT32, from, stream, NULL),
               status) &&
           succeeded(tutti_send(comm, timer->buffers.output, 1, TUTTI_UINT8, from, stream, NULL),
                     status);
}

static bool is_transfer(const link_timer *timer)
{
    return timer->call.collective == BROADCAST;
}

static bool run_once(const link_timer *timer, double *best_us, status *status)
{
    const double start_s = env->now_s();
    const bool ran =
        (is_transfer(timer)
             ? transfer(timer, status)
             : succeeded(comm_run_beside(timer->comm, &timer->call, timer->buffers.input,
                                         timer->buffers.output, &(tutti_request){0}),
                         status)) &&
        succeeded(comm_drain(timer->comm), status);
    *best_us = MIN(*best_us, 1e6 * (env->now_s() - start_s));
    return ran;
}

static bool take_part(link_timer *timer, step_result *own, status *status)
{
    const int rank = timer->info.rank;
    const bool receives = !is_transfer(timer) || rank == timer->to;
    const bool is_idle = !receives && rank != timer->call.root;
    const uint64_t seed =
        hash_in(pair_key(timer->call.root, timer->to), (uint64_t)++timer->call.seed);
    bool ran = (is_idle || (buffers_create(&timer->buffers, timer->info.device, &timer->call, rank,
                                           0, status) &&
                            buffers_fill(&timer->buffers, seed, status))) &&
               succeeded(comm_exchange(timer->comm, NULL, NULL, 0), status);
    for (int run = 0; ran && !is_idle && run < RUNS_A_STEP; run++)
        ran = run_once(timer, &own->best_us, status);
    ran = ran && (!receives || buffers_count_wrong(&timer->buffers, &own->wrong, status));
    if (!is_idle)
        buffers_free(&timer->buffers);
    return ran;
}

/* Gives the root's times, and the wrong elements of all. */
static bool take_step(link_timer *timer, int64_t bytes, double start_s, step_result *result,
                      status *status)
{
    step_result own = {.best_us = INFINITY}, all[MAX_GPUS];
    timer->call.count = bytes / type_bytes(timer->call.type);
    if (!take_part(timer, &own, status))
        return false;
    own.elapsed_s = env->now_s() - start_s;
    if (!succeeded(comm_exchange(timer->comm, &own, all, sizeof own), status))
        return false;
    *result = all[timer->call.root];
    for (int rank = 0; rank < timer->info.ranks; rank++)
        result->wrong += rank != timer->call.root ? all[rank].wrong : 0;
    return true;
}

static bool time_steps(link_timer *timer, double seconds, link_result *result, status *status)
{
    const int64_t most_bytes =
        timer->info.device->backend->has_streams ? most_gpu_bytes : most_host_bytes;
    const double start_s = env->now_s();
    step_result step;
    if (!take_step(timer, SHORT_BYTES, start_s, &step, status))
        return false;
    *result = (link_result){.least_us = step.best_us, .wrong = step.wrong};
    for (int64_t bytes = FIRST_LONG_BYTES; !result->wrong;) {
        if (!take_step(timer, bytes, start_s, &step, status))
            return false;
        result->bytes_per_us = MAX(result->bytes_per_us, (double)bytes / step.best_us);
        result->wrong = step.wrong;
        if (bytes < most_bytes && step.best_us < result->least_us + long_enough_us)
            bytes = MIN(bytes * GROWTH, most_bytes);
        else if (step.elapsed_s >= seconds)
            break;
    }
    return true;
}

static link_timer timer_for(tutti_comm *comm, collective collective)
{
    const comm_info info = comm_info_of(comm);
    return (link_timer){
        .comm = comm, info, {collective, info.ranks, .type = TYPE_FLOAT32, .op = OP_SUM}};
}

bool time_transfers(tutti_comm *comm, int from, int to, double seconds, link_result *result,
                    status *status)
{
    link_timer timer = timer_for(comm, BROADCAST);
    device *device = timer.info.device;
    timer.call.root = from;
    timer.to = to;
    if (!device->backend->allocate(device, GRAIN_BYTES, &timer.answer, status))
        return false;
    const bool timed = time_steps(&timer, seconds, result, status);
    device->backend->release(device, timer.answer);
    return timed;
}

bool time_all_reduces(tutti_comm *comm, const tutti_algorithm *algorithm, double seconds,
                      link_result *result, status *status)
{
    link_timer timer = timer_for(comm, ALL_REDUCE);
    timer.call.algorithm = algorithm;
    timer.call.protocol = PROTOCOL_SIMPLE;
    const bool timed = time_steps(&timer, seconds, result, status);
    result->bytes_per_us *= call_bus_factor(&timer.call);
    return timed;
}

bool check_all_reduce(tutti_comm *comm, protocol protocol, int64_t *wrong, status *status)
{
    link_timer timer = timer_for(comm, ALL_REDUCE);
    step_result step = {0};
    timer.call.protocol = protocol;
    const bool ran = take_step(&timer, FIRST_LONG_BYTES, 0, &step, status);
    *wrong = step.wrong;
    return ran;
}
