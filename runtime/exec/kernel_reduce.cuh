/* How a thread block combines a step's sources and writes its sinks. */
#pragma once

#include "task.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <type_traits>

/* A thread has this many loads from each source in flight, to cover the memory's latency. */
constexpr int GRAINS_IN_FLIGHT = 4;

/* The narrow floats are widened for each operation, as on the host. */
template <typename T> using wide = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

template <reduction OP, typename T> __device__ T combine(T first, T second)
{
    const wide<T> a = wide<T>(first), b = wide<T>(second);
    if constexpr (OP == OP_MIN)
        return b < a ? second : first;
    else if constexpr (OP == OP_MAX)
        return b > a ? second : first;
    else if constexpr (OP == OP_PROD)
        return T(a * b);
    else if constexpr (std::is_integral_v<T>)
        return T(std::make_unsigned_t<T>(a) + std::make_unsigned_t<T>(b));
    else
        return T(a + b);
}

template <typename T> __device__ void divide(char *address, int divisor, int64_t bytes)
{
    T *elements = reinterpret_cast<T *>(address);
    for (size_t i = threadIdx.x; i < bytes / sizeof(T); i += blockDim.x)
        elements[i] = T(wide<T>(elements[i]) / divisor);
}

/* What a thread moves with one access: a grain, or one element where grains do not line up. */
template <typename T, typename Word> union unit {
    Word word;
    T elements[sizeof(Word) / sizeof(T)];
};

template <reduction OP, typename T, typename Word>
__device__ void combine_units(unit<T, Word> &result, const unit<T, Word> &next)
{
#pragma unroll
    for (unsigned e = 0; e < sizeof(Word) / sizeof(T); e++)
        result.elements[e] = combine<OP>(result.elements[e], next.elements[e]);
}

/* An element as bits, which can be loaded whatever its type. */
template <typename T>
using element_word = std::conditional_t<std::is_arithmetic_v<T>, T,
                                        std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>>;

/* The thread's UNROLL units are a block's width apart, so that a warp's accesses coalesce. Loads
 * bypass the first-level cache, since nothing is read twice. */
template <typename T, reduction OP, typename Word, int UNROLL>
__device__ void reduce_units(char *const *addresses, int sources, int sinks, int64_t offset)
{
    const auto word = [&](int operand, int u) {
        return reinterpret_cast<Word *>(addresses[operand] + offset) + u * blockDim.x;
    };
    unit<T, Word> result[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
        result[u].word = __ldcg(word(0, u));

#pragma unroll 1
    for (int source = 1; source < sources; source++) {
        unit<T, Word> next[UNROLL];
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            next[u].word = __ldcg(word(source, u));
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            combine_units<OP>(result[u], next[u]);
    }

#pragma unroll 1
    for (int sink = sources; sink < sources + sinks; sink++)
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            __stcg(word(sink, u), result[u].word);
}

/* Works from `start` in whole strides of the block, or to the last whole unit if UNROLL is 1, and
 * returns where it stopped. */
template <typename T, reduction OP, typename Word, int UNROLL>
__device__ int64_t reduce_from(int64_t start, char *const *addresses, int sources, int sinks,
                               int64_t bytes)
{
    const int64_t stride = sizeof(Word) * UNROLL * blockDim.x; /* a power of two */
    const int64_t multiple = UNROLL == 1 ? sizeof(Word) : stride;
    const int64_t end = start + ((bytes - start) & -multiple);
    for (int64_t offset = start + sizeof(Word) * threadIdx.x; offset < end; offset += stride)
        reduce_units<T, OP, Word, UNROLL>(addresses, sources, sinks, offset);
    return end;
}

/* `addresses` holds the sources, then the sinks. */
template <typename T, reduction OP>
__device__ void reduce(char *const *addresses, int sources, int sinks, int64_t bytes)
{
    if (sources == 0)
        return;
    uintptr_t all_bits = 0;
    for (int i = 0; i < sources + sinks; i++)
        all_bits |= reinterpret_cast<uintptr_t>(addresses[i]);

    int64_t done = 0;
    if (all_bits % GRAIN_BYTES == 0) {
        done = reduce_from<T, OP, uint4, GRAINS_IN_FLIGHT>(done, addresses, sources, sinks, bytes);
        done = reduce_from<T, OP, uint4, 1>(done, addresses, sources, sinks, bytes);
    }
    reduce_from<T, OP, element_word<T>, 1>(done, addresses, sources, sinks, bytes);
}
