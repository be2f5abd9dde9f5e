/* How a thread waits for a peer, and tells it to go on. The peer may be another GPU, so everything
 * here is at system scope. */
#pragma once

#include "kernel.h"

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

/* Tells the host who holds the thread up. Returns since when it has waited, or 0 to give up. */
static __device__ __noinline__ uint64_t keep_waiting(const kernel_arguments &launch, int peer,
                                                     bool is_contradicted, uint64_t since_ns)
{
    volatile control *control = launch.control;
    const task &task = launch.task;
    if (is_contradicted)
        control->contradicted = hold_up(task.ticket, peer);
    if (peer != task.self)
        control->awaited = hold_up(task.ticket, peer);
    if (control->halted)
        return 0;
    if (!since_ns)
        return now_ns();
    const uint64_t patience_ns =
        task.replay_timeout_ns ? task.replay_timeout_ns : control->patience_ns;
    if (now_ns() - since_ns <= patience_ns)
        return since_ns;
    control->abandoned = hold_up(task.ticket, peer);
    return 0;
}

inline __device__ bool await(const kernel_arguments &launch, const endpoint &end,
                             uint64_t signature)
{
    const uint64_t *watched = endpoint_watched(&end);
    const bool acquires = end.access != ACCESS_FLAGGED || !end.sends;
    uint64_t since_ns = 0;
    for (unsigned polls = 1;; polls++) {
        const uint64_t seen = load_count(watched, acquires);
        if (endpoint_is_ready(&end, seen, signature))
            return true;
        if (polls % POLLS_BETWEEN_CHECKS == 0 &&
            !(since_ns =
                  keep_waiting(launch, end.peer, endpoint_is_contradicted(&end, seen), since_ns)))
            return false;
    }
}

/* Packets need no release. Those sent have their flags, and those received have all been seen. */
inline __device__ void announce(announcement announcement, uint8_t access)
{
    store_count(announcement.where, announcement.what, access != ACCESS_FLAGGED);
}
