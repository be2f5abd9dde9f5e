/* A beat in which some operand is not plain memory, but packets or the hub. A thread takes one
 * grain at a time from all the sources to all the sinks, without waiting for the other threads. */
#pragma once

#include "kernel_hub.cuh"
#include "kernel_score.cuh"
#include "kernel_wait.cuh"

/* A slot holds whole grains, but a buffer may end, or start, anywhere. */
inline __device__ bool is_whole_grain(const char *address, int64_t left)
{
    return left >= GRAIN_BYTES && reinterpret_cast<uintptr_t>(address) % GRAIN_BYTES == 0;
}

static __device__ __noinline__ uint4 load_bytes(const char *address, int64_t left)
{
    unit<char, uint4> grain = {};
#pragma unroll
    for (int i = 0; i < GRAIN_BYTES; i++)
        if (i < left)
            grain.elements[i] = __ldcg(address + i);
    return grain.word;
}

static __device__ __noinline__ void store_bytes(char *address, int64_t left, uint4 word)
{
    const unit<char, uint4> grain = {word};
#pragma unroll
    for (int i = 0; i < GRAIN_BYTES; i++)
        if (i < left)
            address[i] = grain.elements[i];
}

inline __device__ ulonglong2 load_packets(const char *address)
{
    ulonglong2 two;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(two.x), "=l"(two.y)
                 : "l"(address)
                 : "memory");
    return two;
}

inline __device__ void store_packets(char *address, uint32_t first, uint32_t second, uint32_t flag)
{
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(address), "l"(packet_of(first, flag)), "l"(packet_of(second, flag))
                 : "memory");
}

inline __device__ void wipe(const endpoint &end)
{
    for (int64_t at = GRAIN_BYTES * threadIdx.x; at < end.slot_bytes;
         at += GRAIN_BYTES * blockDim.x)
        store_packets(endpoint_slot(&end) + at, 0, 0, 0);
}

/* The sources that a thread watches at once. */
constexpr int WATCHED = 4;

/* Fills in the grains of those cues that are flagged, as the bits of `missing` say. */
inline __device__ bool await_packets(const kernel_arguments &launch, const score &score, int first,
                                     int64_t at, unsigned missing, uint4 (&grains)[WATCHED])
{
    uint64_t since_ns = 0;
    for (unsigned polls = 1; missing; polls++) {
        ulonglong2 front[WATCHED] = {}, back[WATCHED] = {};
#pragma unroll
        for (int i = 0; i < WATCHED; i++) {
            if (missing >> i & 1) {
                front[i] = load_packets(score.addresses[first + i] + at);
                back[i] = load_packets(score.addresses[first + i] + at + launch.task.mirror_bytes);
            }
        }
#pragma unroll
        for (int i = 0; i < WATCHED; i++) {
            if (!(missing >> i & 1))
                continue;
            const uint32_t flag = score.flags[first + i];
            grains[i] = {uint32_t(front[i].x), uint32_t(front[i].y), uint32_t(back[i].x),
                         uint32_t(back[i].y)};
            if (packet_flag(front[i].x) == flag && packet_flag(front[i].y) == flag &&
                packet_flag(back[i].x) == flag && packet_flag(back[i].y) == flag)
                missing &= ~(1U << i);
        }
        if (missing && polls % POLLS_BETWEEN_CHECKS == 0) {
            const int cue = first + __ffs(int(missing)) - 1;
            const uint64_t seen = load_packets(score.addresses[cue] + at).x;
            since_ns = keep_waiting(launch, score.ends[cue].peer,
                                    packet_contradicts(seen, score.flags[cue]), since_ns);
            if (!since_ns)
                return false;
        }
    }
    return true;
}

template <typename T, reduction OP>
__device__ bool gather_grain(const kernel_arguments &launch, const score &score, const beat &beat,
                             int64_t at, uint4 &result)
{
    const int end = beat.first_cue + beat.sources;
    bool has_result = false;
#pragma unroll 1
    for (int first = beat.first_cue; first < end; first += WATCHED) {
        uint4 grains[WATCHED] = {};
        unsigned flagged = 0, present = 0;
#pragma unroll
        for (int i = 0; i < WATCHED; i++) {
            const uint8_t access = first + i < end ? score.accesses[first + i] : ACCESS_NONE;
            if (access == ACCESS_NONE)
                continue;
            const char *address = score.addresses[first + i] + at;
            present |= 1U << i;
            if (access == ACCESS_FLAGGED)
                flagged |= 1U << i;
            else if (access == ACCESS_ALL_LEGS)
                grains[i] = load_reduced<T, OP>(address);
            else if (is_whole_grain(address, beat.bytes - at))
                grains[i] = __ldcg(reinterpret_cast<const uint4 *>(address));
            else
                grains[i] = load_bytes(address, beat.bytes - at);
        }
        if (!await_packets(launch, score, first, at, flagged, grains))
            return false;
#pragma unroll
        for (int i = 0; i < WATCHED; i++) {
            if (present >> i & 1) {
                result = has_result ? combine_words<T, OP>(result, grains[i]) : grains[i];
                has_result = true;
            }
        }
    }
    return true;
}

inline __device__ void scatter_grain(const task &task, const score &score, const beat &beat,
                                     int64_t at, uint4 grain)
{
    const int first = beat.first_cue + beat.sources, end = first + beat.sinks;
#pragma unroll 1
    for (int cue = first; cue < end; cue++) {
        char *address = score.addresses[cue] + at;
        if (score.accesses[cue] == ACCESS_ALL_LEGS)
            store_to_all(address, grain);
        else if (score.accesses[cue] != ACCESS_PLAIN)
            continue;
        else if (is_whole_grain(address, beat.bytes - at))
            __stcg(reinterpret_cast<uint4 *>(address), grain);
        else
            store_bytes(address, beat.bytes - at, grain);
    }
    /* Another lane may learn from these packets that the buffers have been written. */
    if (task.lanes_mingle && task.mirror_bytes)
        __threadfence();
#pragma unroll 1
    for (int cue = first; cue < end; cue++) {
        if (score.accesses[cue] == ACCESS_FLAGGED) {
            char *address = score.addresses[cue] + at;
            store_packets(address, grain.x, grain.y, score.flags[cue]);
            store_packets(address + task.mirror_bytes, grain.z, grain.w, score.flags[cue]);
        }
    }
}

template <typename T, reduction OP>
__device__ bool exchange(const kernel_arguments &launch, const score &score, const beat &beat)
{
    if (launch.task.uses_hub)
        order_aliases();
    for (int64_t at = GRAIN_BYTES * threadIdx.x; at < beat.bytes || at == 0;
         at += GRAIN_BYTES * blockDim.x) {
        uint4 grain = {};
        if (!gather_grain<T, OP>(launch, score, beat, at, grain))
            return false;
        scatter_grain(launch.task, score, beat, at, grain);
    }
    if (launch.task.uses_hub)
        order_aliases();
    return true;
}
