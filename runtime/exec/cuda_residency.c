/* Keeping room on a GPU for every kernel that another one waits for.
 *
 * A block that waits for a peer never gives up its multiprocessor. A job deadlocks if such blocks
 * keep out a kernel that the peer needs first: a collective of another communicator or, where ranks
 * share a GPU, the matrix product that comes before the peer's collective. So:
 *
 * - A block counts as a whole multiprocessor, since a matrix product needs empty ones. It runs up
 *   to KERNEL_MAX_LANES lanes.
 * - A rank has a budget of blocks, and all budgets together leave some multiprocessors free.
 * - A kernel that would take a rank's communicators past its budget waits for older collectives.
 *   Ranks start collectives in one order, so the oldest always fits on every GPU, and ends.
 * - Ranks post sends and receives in different orders, so no kernel waits for those, and they may
 *   use the multiprocessors that are left free. */
#include "cuda_gpu.h"
#include "numbers.h"
#include "system/variables.h"
#include "thread_blocks.h"

#include <limits.h>
#include <stdlib.h>

/* That collectives leave for a kernel of transfers, or for matrix products. */
enum { FREE_MULTIPROCESSORS = 32 };

/* This process's communicators on one GPU. */
typedef struct residency {
    struct residency *next;
    int index;
    pthread_mutex_t lock; /* guards `users` and their use of blocks */
    gpu *users;           /* the latest to launch comes first */
} residency;

static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static residency *all;

static residency *residency_of(int index)
{
    pthread_mutex_lock(&all_lock);
    residency *found = all;
    while (found && found->index != index)
        found = found->next;
    if (!found && (found = malloc(sizeof *found))) {
        *found = (residency){all, index, PTHREAD_MUTEX_INITIALIZER, NULL};
        all = found;
    }
    pthread_mutex_unlock(&all_lock);
    return found;
}

/* A communicator sees only its own ranks. Under MPS the launcher's other ranks may be on its GPU
 * too, and those of the process's other communicators are. */
static int count_sharers(const gpu *gpu)
{
    const char *const names[] = {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"};
    int on_host = 1, gpus = 1;
    for (int i = 0; gpu->device.is_shared_fairly && i < COUNT_OF(names); i++)
        variable_count(names[i], 1, INT_MAX, &on_host, &(status){0});
    cudaGetDeviceCount(&gpus);
    int sharers = (int)divide_up(on_host, gpus);
    for (const struct gpu *user = gpu->residency->users; user; user = user->next_user)
        sharers = MAX(sharers, user->sharers);
    return sharers;
}

bool residency_join(gpu *gpu, status *status)
{
    residency *residency = gpu->residency = residency_of(gpu->index);
    if (!residency)
        return out_of_memory(status);
    pthread_mutex_lock(&residency->lock);
    gpu->device.capacity.known_sharers = count_sharers(gpu);
    gpu->launch_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    gpu->next_user = residency->users;
    residency->users = gpu;
    pthread_mutex_unlock(&residency->lock);
    return true;
}

static void unlink_user(gpu *gpu)
{
    struct gpu **link = &gpu->residency->users;
    while (*link && *link != gpu)
        link = &(*link)->next_user;
    *link = gpu->next_user;
}

void residency_leave(gpu *gpu)
{
    if (!gpu->residency)
        return;
    pthread_mutex_lock(&gpu->residency->lock);
    unlink_user(gpu);
    pthread_mutex_unlock(&gpu->residency->lock);
}

/* With one communicator, a late rank's own share of the GPU is free for its matrix products. With
 * several, it may be taken by the rank's other kernels, so some multiprocessors are set aside. */
static int budget_for(int64_t multiprocessors, int sharers, bool has_several)
{
    const int64_t kept_free = has_several ? MIN(multiprocessors / 4, FREE_MULTIPROCESSORS) : 0;
    return (int)MAX((multiprocessors - kept_free) / sharers, 1);
}

void residency_divide_resources(gpu *gpu, const sharing *sharing)
{
    device *device = &gpu->device;
    const int sharers = MAX(sharing->on_device, (int)sharing->capacity.known_sharers);
    const int share = budget_for(sharing->capacity.processors, sharers, false);
    device->usual_blocks = usual_blocks(share, sharers);
    device->lanes_per_block = KERNEL_MAX_LANES;
    device->max_lanes = KERNEL_MAX_LANES * share;

    pthread_mutex_lock(&gpu->residency->lock);
    gpu->sharers = sharers;
    gpu->communicator = sharing->communicator;
    for (struct gpu *user = gpu->residency->users; user; user = user->next_user)
        if (user != gpu && user->sharers && user->communicator == gpu->communicator)
            user->has_peer_in_process = gpu->has_peer_in_process = true;
    pthread_mutex_unlock(&gpu->residency->lock);
}

/* ---- Launching ---- */

/* Ranks of one communicator must run together, and nothing says which of the process's other
 * communicators belong to which of them. So those are neither counted nor made to wait. */
static bool competes_with(const gpu *gpu, const struct gpu *other)
{
    return other != gpu && other->sharers && !gpu->has_peer_in_process &&
           !other->has_peer_in_process;
}

/* This asks nothing of CUDA, so it may be a little out of date. */
static int blocks_in_use(const gpu *gpu, const block_use *use)
{
    return control_read(&gpu->device.control->finished) < use->ticket ? use->blocks : 0;
}

/* A graph can be replayed at will, so its kernels never count as ended. */
static void count_kernel(const gpu *gpu, block_use *use, int blocks, uint64_t ticket,
                         bool is_captured)
{
    use->blocks = MAX(blocks_in_use(gpu, use), blocks);
    use->ticket = is_captured ? UINT64_MAX : MAX(use->ticket, ticket);
}

/* A graph's kernels share one event, so waiting for its collectives would wait for its transfers.
 */
static bool can_be_waited_for(const gpu *gpu)
{
    return gpu->transfers.ticket != UINT64_MAX;
}

static bool wait_for_collectives(gpu *other, cudaStream_t stream, uint64_t capture, status *status)
{
    pthread_mutex_lock(&other->launch_lock);
    const bool waits = gpu_follow(other, false, stream, capture, status);
    pthread_mutex_unlock(&other->launch_lock);
    return waits;
}

/* The newest collectives keep their blocks, up to the budget, and the stream waits for the older
 * ones. A communicator runs one kernel at a time, so only its largest counts. */
static bool make_room(const gpu *gpu, int budget, int blocks, cudaStream_t stream, uint64_t capture,
                      status *status)
{
    for (const struct gpu *user = gpu->residency->users; user; user = user->next_user)
        if (competes_with(gpu, user))
            blocks += blocks_in_use(user, &user->transfers);
    for (struct gpu *user = gpu->residency->users; user; user = user->next_user) {
        const int more = competes_with(gpu, user) ? blocks_in_use(user, &user->collectives) -
                                                        blocks_in_use(user, &user->transfers)
                                                  : 0;
        if (more <= 0 || blocks + more <= budget || !can_be_waited_for(user))
            blocks += MAX(more, 0);
        else if (!wait_for_collectives(user, stream, capture, status))
            return false;
    }
    return true;
}

bool residency_begin_launch(gpu *gpu, const task *task, cudaStream_t stream, uint64_t capture,
                            int *lanes_per_block, status *status)
{
    residency *residency = gpu->residency;
    pthread_mutex_lock(&residency->lock);
    int sharers = gpu->sharers;
    bool has_competitors = false;
    for (const struct gpu *user = residency->users; user; user = user->next_user) {
        sharers = MAX(sharers, user->sharers);
        has_competitors |= competes_with(gpu, user);
    }
    const int budget = budget_for(gpu->device.capacity.processors, sharers, has_competitors);
    /* A kernel with at most half the budget leaves room for another communicator's. */
    const int wanted = MAX(MIN(task->max_blocks, has_competitors ? budget / 2 : budget), 1);
    const int lanes = MAX(task->program.lane_count, 1);
    *lanes_per_block = (int)MIN(divide_up(lanes, wanted), KERNEL_MAX_LANES);
    const int blocks = (int)divide_up(lanes, *lanes_per_block);

    count_kernel(gpu, task->is_transfer ? &gpu->transfers : &gpu->collectives, blocks, task->ticket,
                 capture);
    unlink_user(gpu);
    gpu->next_user = residency->users;
    residency->users = gpu;
    const int limit =
        task->is_transfer ? budget_for(gpu->device.capacity.processors, sharers, false) : budget;
    const bool has_room = make_room(gpu, limit, blocks, stream, capture, status);
    /* A launch blocks when CUDA's queue is full, which must not hold up other
     * communicators. */
    pthread_mutex_lock(&gpu->launch_lock);
    pthread_mutex_unlock(&residency->lock);
    return has_room;
}

void residency_end_launch(gpu *gpu)
{
    pthread_mutex_unlock(&gpu->launch_lock);
}
