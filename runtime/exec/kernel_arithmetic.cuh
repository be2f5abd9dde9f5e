/* The kernel's arithmetic on a word of elements: the operators, and what an average adds to them.
 */
#pragma once

#include "kernel.h"
#include "partial_sums.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <type_traits>

/* The narrow floats are widened for each operation, as on the host. */
template <typename T> using wide = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

/* What a thread moves with one access: a grain, or less where grains do not line up. Loops over
 * the elements count them, since nvcc 13.0 puts an array on the stack for a range-based loop. */
template <typename T, typename Word> union elements_of {
    Word word;
    T elements[sizeof(Word) / sizeof(T)];
};

/* Applies `function` to each pair of elements. */
template <typename T, typename Word, typename Function>
__device__ Word map_elements(Word a, Word b, Function function)
{
    elements_of<T, Word> result = {a};
    const elements_of<T, Word> next = {b};
#pragma unroll
    for (unsigned e = 0; e < sizeof(Word) / sizeof(T); e++)
        result.elements[e] = function(result.elements[e], next.elements[e]);
    return result.word;
}

/* ---- Averages: see average.h ---- */

template <typename T, reduction OP>
constexpr bool HAS_PARTIAL_SUMS = OP == OP_AVG &&std::is_floating_point_v<T>;

#define DEFINE_OVERLOADS(name, real)                                 \
    inline __device__ bool is_ordinary(real value)                   \
    {                                                                \
        return name##_is_ordinary(value);                            \
    }                                                                \
    inline __device__ real encode(real input, float scale)           \
    {                                                                \
        return name##_encode(input, scale);                          \
    }                                                                \
    inline __device__ real add_encoded(real a, real b, float scale)  \
    {                                                                \
        return name##_add_encoded(a, b, scale);                      \
    }                                                                \
    inline __device__ real mean_of(real sum, int ranks, float scale) \
    {                                                                \
        return name##_mean(sum, ranks, scale);                       \
    }
DEFINE_OVERLOADS(float32, float)
DEFINE_OVERLOADS(float64, double)

template <typename T> __device__ T mean_of(T sum, int ranks, float)
{
    return T(sum / ranks);
}

template <typename T, typename Word> __device__ bool are_ordinary(Word word)
{
    const elements_of<T, Word> all = {word};
    bool result = true;
#pragma unroll
    for (unsigned e = 0; e < sizeof(Word) / sizeof(T); e++)
        result &= is_ordinary(all.elements[e]);
    return result;
}

/* These are seldom needed, or only once for each element, so they stay out of the inner loops. */

template <typename T, typename Word>
__device__ __noinline__ Word encode_word(Word word, float scale)
{
    return map_elements<T>(word, word, [=](T input, T) { return encode(input, scale); });
}

template <typename T, typename Word>
__device__ __noinline__ Word add_encoded_words(Word a, Word b, float scale)
{
    return map_elements<T>(a, b,
                           [=](T first, T second) { return add_encoded(first, second, scale); });
}

template <typename T, typename Word>
__device__ __noinline__ Word divide(Word word, int ranks, float scale)
{
    return map_elements<T>(word, word, [=](T sum, T) { return mean_of(sum, ranks, scale); });
}

/* As divide(), for ordinary sums of float32, but with no call to the routine that divides. One
 * correction makes a product with the reciprocal the rounded quotient (Markstein), and a quotient
 * in float64 has digits enough to be rounded again. */
inline __device__ uint4 divide_ordinary(uint4 grain, double ranks, double reciprocal)
{
    return map_elements<float>(grain, grain, [=](float sum, float) {
        const double near = sum * reciprocal;
        return copysignf(float(fma(fma(-near, ranks, double(sum)), reciprocal, near)), sum);
    });
}

/* The larger of `largest` and the magnitudes in a grain. A NaN stays one in any sum, so it does not
 * count. */
template <typename T> __device__ T largest_of(T largest, uint4 grain)
{
    const elements_of<T, uint4> all = {grain};
#pragma unroll
    for (unsigned e = 0; e < sizeof grain / sizeof(T); e++)
        largest = fmax(largest, fabs(all.elements[e]));
    return largest;
}

/* What has been loaded from a source, ready to be combined. */
template <typename T, reduction OP, typename Word>
__device__ Word take_source(Word word, bool needs_encoding, float scale)
{
    if constexpr (HAS_PARTIAL_SUMS<T, OP>)
        if (needs_encoding && !are_ordinary<T>(word))
            return encode_word<T>(word, scale);
    return word;
}

/* What is stored in a sink. */
template <typename T, reduction OP, typename Word>
__device__ Word for_sink(Word word, bool gets_mean, arithmetic arithmetic)
{
    if constexpr (OP == OP_AVG)
        if (gets_mean)
            return divide<T>(word, arithmetic.ranks, arithmetic.scale);
    return word;
}

/* ---- The operators ---- */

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

/* The 16-bit floats add in pairs, which rounds just as widening would. */
template <typename T>
using pair_of = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;

template <typename T, reduction OP, typename Word>
__device__ Word combine_words(Word a, Word b, float scale)
{
    if constexpr (HAS_PARTIAL_SUMS<T, OP>)
        if (!(are_ordinary<T>(a) & are_ordinary<T>(b)))
            return add_encoded_words<T>(a, b, scale);
    if constexpr (sizeof(T) == 2 && sizeof(Word) > 2 && OP == OP_SUM) {
        auto *pairs = reinterpret_cast<pair_of<T> *>(&a);
#pragma unroll
        for (unsigned p = 0; p < sizeof(Word) / sizeof *pairs; p++)
            pairs[p] = __hadd2(pairs[p], reinterpret_cast<pair_of<T> *>(&b)[p]);
        return a;
    } else {
        return map_elements<T>(a, b, [](T first, T second) { return combine<OP>(first, second); });
    }
}
