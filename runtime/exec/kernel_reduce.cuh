/* How a thread block combines a beat's sources and writes its sinks, when all are plain memory. */
#pragma once

#include "task.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <type_traits>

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

/* What a thread moves with one access: a grain, or less where grains do not line up. */
template <typename T, typename Word> union unit {
    Word word;
    T elements[sizeof(Word) / sizeof(T)];
};

/* The 16-bit floats add in pairs, which rounds just as widening would. */
template <typename T>
using pair_of = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;

template <typename T, reduction OP, typename Word> __device__ Word combine_words(Word a, Word b)
{
    if constexpr (sizeof(T) == 2 && sizeof(Word) > 2 && (OP == OP_SUM || OP == OP_AVG)) {
        auto *pairs = reinterpret_cast<pair_of<T> *>(&a);
#pragma unroll
        for (unsigned p = 0; p < sizeof(Word) / sizeof *pairs; p++)
            pairs[p] = __hadd2(pairs[p], reinterpret_cast<pair_of<T> *>(&b)[p]);
        return a;
    } else {
        unit<T, Word> result = {a};
        const unit<T, Word> next = {b};
#pragma unroll
        for (unsigned e = 0; e < sizeof(Word) / sizeof(T); e++)
            result.elements[e] = combine<OP>(result.elements[e], next.elements[e]);
        return result.word;
    }
}

template <typename T, typename Word> __device__ __noinline__ Word divide(Word word, int divisor)
{
    unit<T, Word> result = {word};
#pragma unroll
    for (unsigned e = 0; e < sizeof(Word) / sizeof(T); e++)
        result.elements[e] = T(wide<T>(result.elements[e]) / divisor);
    return result.word;
}

/* An element as bits, which can be loaded whatever its type. */
template <typename T>
using element_word = std::conditional_t<std::is_arithmetic_v<T>, T,
                                        std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>>;

struct operands {
    char *const *addresses; /* of the sources, then the sinks */
    int sources, sinks;
    int divisor; /* or 0 */
};

/* To cover the memory's latency, a thread has DEPTH words of each of WIDTH sources in flight. They
 * are a block apart, so that a warp's accesses coalesce. Loads bypass the first-level cache, since
 * nothing is read twice. Returns where the whole words end. */
template <typename T, reduction OP, typename Word, int DEPTH, int WIDTH>
__device__ int64_t reduce_words(const operands &operands, int64_t start, int64_t bytes)
{
    const int64_t end = bytes & -int64_t(sizeof(Word));
    const int stride = sizeof(Word) * blockDim.x;
    for (int64_t at = start + sizeof(Word) * threadIdx.x; at < end; at += DEPTH * stride) {
        const int left = int(lesser(end - at, DEPTH * stride));
        const auto word = [&](int operand, int d) {
            return reinterpret_cast<Word *>(operands.addresses[operand] + at + d * stride);
        };
        Word result[DEPTH] = {};
#pragma unroll
        for (int d = 0; d < DEPTH; d++)
            if (d * stride < left)
                result[d] = __ldcg(word(0, d));

#pragma unroll 1
        for (int first = 1; first < operands.sources; first += WIDTH) {
            Word next[WIDTH * DEPTH] = {};
#pragma unroll
            for (int i = 0; i < WIDTH * DEPTH; i++)
                if (first + i / DEPTH < operands.sources && i % DEPTH * stride < left)
                    next[i] = __ldcg(word(first + i / DEPTH, i % DEPTH));
#pragma unroll
            for (int i = 0; i < WIDTH * DEPTH; i++)
                if (first + i / DEPTH < operands.sources)
                    result[i % DEPTH] = combine_words<T, OP>(result[i % DEPTH], next[i]);
        }

        if constexpr (OP == OP_AVG)
#pragma unroll
            for (int d = 0; d < DEPTH; d++)
                if (operands.divisor)
                    result[d] = divide<T>(result[d], operands.divisor);

#pragma unroll 1
        for (int sink = operands.sources; sink < operands.sources + operands.sinks; sink++)
#pragma unroll
            for (int d = 0; d < DEPTH; d++)
                if (d * stride < left)
                    __stcg(word(sink, d), result[d]);
    }
    return end;
}

template <typename T, reduction OP>
__device__ void reduce(const operands &operands, int64_t bytes, int alignment)
{
    constexpr int DEEP = 4, WIDE = 7; /* what 64 registers hold */
    int64_t done = 0;
    if (alignment == GRAIN_BYTES && operands.sources > 2 && bytes <= 2 * GRAIN_BYTES * blockDim.x)
        done = reduce_words<T, OP, uint4, 1, WIDE>(operands, 0, bytes);
    else if (alignment == GRAIN_BYTES)
        done = reduce_words<T, OP, uint4, DEEP, 1>(operands, 0, bytes);
    else if constexpr (sizeof(T) < sizeof(uint32_t))
        done = alignment > 1 ? reduce_words<T, OP, uint32_t, 2 * DEEP, 1>(operands, 0, bytes) : 0;
    reduce_words<T, OP, element_word<T>, sizeof(T) == 4 ? 2 * DEEP : DEEP, 1>(operands, done,
                                                                              bytes);
}
