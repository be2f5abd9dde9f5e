/* A work item in which some operand is not plain memory, but packets or the multicast buffer. A
 * thread takes one grain at a time from all the sources to all the sinks, without waiting for the
 * other threads. */
#pragma once

#include "kernel_multicast.cuh"

/* A slot holds whole grains, but a buffer may end, or start, anywhere. */
inline __device__ bool is_whole_grain(const char *address, int left)
{
    return left >= GRAIN_BYTES && reinterpret_cast<uintptr_t>(address) % GRAIN_BYTES == 0;
}

/* Each half is one access, as a packet needs. */
inline __device__ uint4 load_halves(const char *address)
{
    uint64_t first, second;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(first), "=l"(second)
                 : "l"(address)
                 : "memory");
    return {uint32_t(first), uint32_t(first >> 32), uint32_t(second), uint32_t(second >> 32)};
}

inline __device__ void store_packets(char *address, uint32_t first, uint32_t second, uint32_t flag)
{
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(address), "l"(packet_of(first, flag)), "l"(packet_of(second, flag))
                 : "memory");
}

static __device__ __noinline__ void clear_slots(const page &page, work_item_shape shape,
                                                int mirror_bytes)
{
    for (int work_operand = shape.first; work_operand < shape.first + shape.operands;
         work_operand++)
        for (int at = GRAIN_BYTES * threadIdx.x; page.clears[work_operand] && at < 2 * mirror_bytes;
             at += GRAIN_BYTES * lane_workers())
            store_packets(page.operands[work_operand].address + at, 0, 0, 0);
}

/* ---- Operands that are not packets. With ANY_KIND false, they are whole grains or nothing. ----
 */

template <typename T, reduction OP, bool ANY_KIND>
__device__ uint4 load_grain(const operand &operand, int at, int left)
{
    const char *address = operand.address + unsigned(at);
    if (!ANY_KIND)
        return left > 0 ? load_halves(address) : uint4{};
    if (operand.access == ACCESS_ALL_LEGS)
        return load_reduced<T, OP>(address);
    if (operand.access == ACCESS_PLAIN && is_whole_grain(address, left))
        return load_halves(address);
    elements_of<char, uint4> grain = {};
#pragma unroll
    for (int i = 0; i < GRAIN_BYTES; i++)
        if (operand.access == ACCESS_PLAIN && i < left)
            grain.elements[i] = __ldcg(address + i);
    return grain.word;
}

template <bool ANY_KIND>
__device__ void store_grain(const operand &operand, int at, int left, uint4 word)
{
    char *address = operand.address + unsigned(at);
    const elements_of<char, uint4> grain = {word};
    if (ANY_KIND ? operand.access == ACCESS_PLAIN && is_whole_grain(address, left) : left > 0)
        store(reinterpret_cast<uint4 *>(address), word);
    else if (ANY_KIND && operand.access == ACCESS_ALL_LEGS)
        store_to_all(address, word);
    else if (ANY_KIND && operand.access == ACCESS_PLAIN)
#pragma unroll
        for (int i = 0; i < GRAIN_BYTES; i++)
            if (i < left)
                address[i] = grain.elements[i];
}

/* ---- A grain's way through a work item ---- */

/* As keep_waiting(), for the first of some work operands whose packets have yet to come. */
static __device__ __noinline__ uint64_t keep_watching(const kernel_arguments &launch,
                                                      const page &page, int work_operand, int end,
                                                      int at, uint64_t since_ns)
{
    for (; work_operand < end; work_operand++) {
        const operand operand = page.operands[work_operand];
        const uint32_t seen = operand.flag ? load_halves(operand.address + at).y : 0;
        if (seen != operand.flag || work_operand == end - 1)
            return keep_waiting(
                launch, operand.flag ? page.wait_conditions[work_operand].peer : launch.self,
                flag_contradicts(seen, operand.flag), since_ns);
    }
    return since_ns;
}

/* Watches up to WIDTH sources at once, and combines them into `result`. */
template <typename T, reduction OP, int WIDTH, bool ANY_KIND>
__device__ bool gather(const kernel_arguments &launch, const page &page, int first, int end, int at,
                       int left, bool &has_result, uint4 &result)
{
    uint4 front[WIDTH] = {}, back[WIDTH] = {};
    uint32_t flags[WIDTH] = {};
    uint64_t since_ns = 0;
    for (unsigned polls = 1;; polls++) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            if (i > 0 && first + i >= end)
                break;
            const operand operand = page.operands[first + i];
            flags[i] = operand.flag;
            if (operand.flag) {
                front[i] = load_halves(operand.address + unsigned(at));
                back[i] = load_halves(operand.address + unsigned(at + launch.mirror_bytes));
            } else {
                front[i] = load_grain<T, OP, ANY_KIND>(operand, at, left);
            }
        }
        bool is_missing = false;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            is_missing |= flags[i] && ((front[i].y ^ flags[i]) | (front[i].w ^ flags[i]) |
                                       (back[i].y ^ flags[i]) | (back[i].w ^ flags[i]));
        if (!is_missing)
            break;
        if (polls % POLLS_BETWEEN_CHECKS == 0 &&
            !(since_ns = keep_watching(launch, page, first, min(first + WIDTH, end), at, since_ns)))
            return false;
    }
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        if ((i > 0 && first + i >= end) ||
            (ANY_KIND && page.operands[first + i].access == ACCESS_NONE))
            break;
        const uint4 grain =
            flags[i] ? uint4{front[i].x, front[i].z, back[i].x, back[i].z}
                     : take_source<T, OP>(front[i], page.operands[first + i].needs_encoding,
                                          launch.arithmetic.scale);
        result = i > 0 || has_result ? combine_words<T, OP>(result, grain, launch.arithmetic.scale)
                                     : grain;
        has_result = true;
    }
    return true;
}

template <typename T, reduction OP, bool ANY_KIND>
__device__ void scatter(const kernel_arguments &launch, const operand *sinks, int count, int at,
                        int left, uint4 grain, bool to_buffers, bool to_packets)
{
#pragma unroll 1
    for (const operand *next = sinks; next < sinks + count; next++) {
        const operand sink = *next;
        if (sink.flag && to_packets) {
            store_packets(sink.address + unsigned(at), grain.x, grain.y, sink.flag);
            store_packets(sink.address + unsigned(at + launch.mirror_bytes), grain.z, grain.w,
                          sink.flag);
        } else if (!sink.flag && to_buffers) {
            store_grain<ANY_KIND>(sink, at, left,
                                  for_sink<T, OP>(grain, sink.gets_mean, launch.arithmetic));
        }
    }
}

template <typename T, reduction OP, int WIDTH, bool ANY_KIND>
__device__ bool exchange_grains(const kernel_arguments &launch, const page &page,
                                const work_item &work_item)
{
    const int end = work_item.shape.first + work_item.shape.sources;
#pragma unroll 1
    for (int at = GRAIN_BYTES * threadIdx.x; at < max(work_item.bytes, 1);
         at += GRAIN_BYTES * lane_workers()) {
        const int left = work_item.bytes - at;
        uint4 grain = {};
        bool has_result = false;
#pragma unroll 1
        for (int first = work_item.shape.first; first < end; first += WIDTH)
            if (!gather<T, OP, WIDTH, ANY_KIND>(launch, page, first, end, at, left, has_result,
                                                grain))
                return false;
        /* Another lane may learn from the packets that the buffers have been written. */
        const bool fences = ANY_KIND && launch.lanes_share_blocks && work_item.traits & HAS_PACKETS;
        scatter<T, OP, ANY_KIND>(launch, &page.operands[end], work_item.shape.sinks, at, left,
                                 grain, true, !fences);
        if (fences) {
            __threadfence();
            scatter<T, OP, ANY_KIND>(launch, &page.operands[end], work_item.shape.sinks, at, left,
                                     grain, false, true);
        }
    }
    return true;
}

template <typename T, reduction OP>
__device__ __noinline__ bool exchange_any(const kernel_arguments &launch, const page &page,
                                          work_item work_item)
{
    if (work_item.traits & HAS_MULTICAST)
        order_aliases();
    const bool exchanged = exchange_grains<T, OP, 1, true>(launch, page, work_item);
    if (work_item.traits & HAS_MULTICAST)
        order_aliases();
    return exchanged;
}

template <typename T, reduction OP>
__device__ bool exchange(const kernel_arguments &launch, const page &page,
                         const work_item &work_item)
{
    if (work_item.traits & (HAS_MULTICAST | NOT_GRAINS | ENDS_SHORT) || launch.lanes_share_blocks)
        return exchange_any<T, OP>(launch, page, work_item);
    return work_item.shape.sources <= 2 ? exchange_grains<T, OP, 2, false>(launch, page, work_item)
                                        : exchange_grains<T, OP, 4, false>(launch, page, work_item);
}
