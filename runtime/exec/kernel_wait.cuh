/* How a thread waits for a peer, and tells it to go on. The peer may be another GPU, so everything
 * here is at system scope. */
#pragma once

#include "kernel.h"

/* A lane's last warp writes the doorbells, and its other threads are workers. A doorbell follows a
 * fence of a microsecond or two, during which the workers go on to the next work item. */
inline __device__ unsigned lane_workers()
{
    return blockDim.x - WARP_THREADS;
}

/* As __syncthreads_or(), for some of a block's threads. The warp is made to converge first: with
 * unaligned barriers, a kernel from CUDA 13.0 hung on an H100. */
inline __device__ bool barrier_or(unsigned barrier, unsigned threads, bool own)
{
    unsigned any;
    __syncwarp();
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.aligned.pred p, %2, %3, p;"
                 "selp.u32 %0, 1, 0, p; }"
                 : "=r"(any)
                 : "r"(unsigned(own)), "r"(barrier), "r"(threads)
                 : "memory");
    return any;
}

/* Each returns whether any of the threads gave true. */
inline __device__ bool sync_lane(bool own = false)
{
    return barrier_or(threadIdx.y, blockDim.x, own);
}

inline __device__ bool sync_workers(bool own = false)
{
    return barrier_or(KERNEL_MAX_LANES + threadIdx.y, lane_workers(), own);
}

inline __device__ uint64_t load_count(const uint64_t *count, bool acquires)
{
    uint64_t value;
    if (acquires)
        asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(count) : "memory");
    else
        asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(count) : "memory");
    return value;
}

inline __device__ void store_count(uint64_t *count, uint64_t value, bool releases)
{
    if (releases)
        asm volatile("st.release.sys.global.u64 [%0], %1;" : : "l"(count), "l"(value) : "memory");
    else
        asm volatile("st.relaxed.sys.global.u64 [%0], %1;" : : "l"(count), "l"(value) : "memory");
}

inline __device__ uint64_t now_ns()
{
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

/* The clock and the control block are slow to read, so a waiting thread looks at them only this
 * often: every few hundred microseconds. */
constexpr unsigned POLLS_BETWEEN_CHECKS = 1024;

/* Tells the host which peer the thread waits for. Returns when the wait began, or 0 if the thread
 * must give up. */
static __device__ __noinline__ uint64_t keep_waiting(const kernel_arguments &launch, int peer,
                                                     bool is_contradicted, uint64_t since_ns)
{
    volatile control *control = launch.control;
    if (is_contradicted)
        control->contradicted = stall_report(launch.ticket, peer);
    if (peer != launch.self)
        control->awaited = stall_report(launch.ticket, peer);
    const uint64_t timeout_ns =
        launch.replay_timeout_ns ? launch.replay_timeout_ns : control->timeout_ns;
    if (!control->halted && (!since_ns || now_ns() - since_ns <= timeout_ns))
        return since_ns ? since_ns : now_ns();
    control->abandoned = stall_report(launch.ticket, peer);
    return 0;
}

/* What one end of a connection must see before it uses its slot. */
struct wait_condition {
    const uint64_t *watched; /* or NULL */
    uint64_t value; /* the credits that a sender needs, or the stamp that a receiver expects */
    int peer;
    bool sends;
};

/* What one end of a connection writes for its peer after it has used its slot. */
struct doorbell {
    uint64_t *where; /* or NULL */
    uint64_t what;
    bool releases;
};

inline __device__ bool await(const kernel_arguments &launch, const wait_condition wait_condition)
{
    uint64_t since_ns = 0;
    for (unsigned polls = 1;; polls++) {
        const uint64_t seen = load_count(wait_condition.watched, !wait_condition.sends);
        if (wait_condition.sends ? seen >= wait_condition.value : seen == wait_condition.value)
            return true;
        if (polls % POLLS_BETWEEN_CHECKS)
            continue;
        const bool is_contradicted =
            !wait_condition.sends && uint8_t(seen) == uint8_t(wait_condition.value);
        if (!(since_ns = keep_waiting(launch, wait_condition.peer, is_contradicted, since_ns)))
            return false;
    }
}
