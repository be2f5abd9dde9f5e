/* How a lane combines a work item's sources and writes its sinks, when all are plain memory. */
#pragma once

#include "kernel_arithmetic.cuh"
#include "kernel_page.cuh"

/* An element as bits, which can be loaded whatever its type. */
template <typename T>
using element_word = std::conditional_t<std::is_arithmetic_v<T>, T,
                                        std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>>;

/* Plain accesses are faster than every hint to the caches that was tried. */
template <typename Word> __device__ Word load(const Word *address)
{
    __builtin_assume(__isGlobal(address));
    return *address;
}

template <typename Word> __device__ void store(Word *address, Word word)
{
    __builtin_assume(__isGlobal(address));
    *address = word;
}

/* The bytes of a work item that one thread moves: a word at `at`, and one in every row after it, up
 * to `end`. A row is a word for each thread of a warp. */
struct column {
    int at, end;
};

/* The warps of workers get equal runs of rows. The first row starts at `start`, and if that is
 * negative, some of its threads have nothing to do in it. */
template <typename Word> __device__ column column_of_thread(int start, int end)
{
    constexpr unsigned ROW_BYTES = WARP_THREADS * sizeof(Word);
    const unsigned rows = (end - start + ROW_BYTES - 1) / ROW_BYTES,
                   warps = lane_workers() / WARP_THREADS;
    const int run_bytes = (rows <= warps ? 1 : (rows + warps - 1) / warps) * ROW_BYTES;
    const int first = start + threadIdx.x / WARP_THREADS * run_bytes;
    return {first + int(threadIdx.x % WARP_THREADS * sizeof(Word)), min(first + run_bytes, end)};
}

/* Loads and stores for DEPTH rows of a column. Their offsets are constants, so an operand costs
 * only one address. */
template <typename Word, int DEPTH> struct rows {
    static constexpr int BYTES = DEPTH * WARP_THREADS * sizeof(Word);
    int at, left;

    __device__ bool has(int row) const
    {
        return row == 0 ? at >= 0 : row * (BYTES / DEPTH) < left;
    }

    __device__ void load_from(const operand source, Word *words) const
    {
#pragma unroll
        for (int row = 0; row < DEPTH; row++)
            if (has(row))
                words[row] =
                    load(reinterpret_cast<Word *>(source.address + at) + row * WARP_THREADS);
    }

    /* To the sinks that get the mean, or to those that do not. */
    __device__ void store_to(const operand *operands, work_item_shape shape, bool are_means,
                             const Word *words) const
    {
#pragma unroll 1
        for (int i = shape.sources; i < shape.sources + shape.sinks; i++) {
            const operand sink = operands[i];
            if (sink.access == ACCESS_NONE || sink.gets_mean != are_means)
                continue;
#pragma unroll
            for (int row = 0; row < DEPTH; row++)
                if (has(row))
                    store(reinterpret_cast<Word *>(sink.address + at) + row * WARP_THREADS,
                          words[row]);
        }
    }
};

/* For any words and any values. */
template <typename T, reduction OP, typename Word, int DEPTH>
__device__ __noinline__ void reduce_words(const operand *operands, const work_item &work_item,
                                          const arithmetic &arithmetic, column column)
{
#pragma unroll 1
    for (int at = column.at; at < column.end; at += rows<Word, DEPTH>::BYTES) {
        const rows<Word, DEPTH> rows = {at, column.end - at};
        Word result[DEPTH] = {};
#pragma unroll 1
        for (int i = 0; i < work_item.shape.sources; i++) {
            Word next[DEPTH] = {};
            rows.load_from(operands[i], next);
#pragma unroll
            for (int row = 0; row < DEPTH; row++) {
                const Word word =
                    take_source<T, OP>(next[row], operands[i].needs_encoding, arithmetic.scale);
                result[row] = i ? combine_words<T, OP>(result[row], word, arithmetic.scale) : word;
            }
        }
        rows.store_to(operands, work_item.shape, false, result);
        if constexpr (OP == OP_AVG)
            if (work_item.traits & DIVIDES) {
#pragma unroll
                for (int row = 0; row < DEPTH; row++)
                    result[row] = divide<T>(result[row], arithmetic.ranks, arithmetic.scale);
                rows.store_to(operands, work_item.shape, true, result);
            }
    }
}

/* Combines some rows of the sources. To cover the memory's latency, those of the first source and
 * of the next WIDTH are in flight together. Returns false if an average has met a value that is not
 * ordinary. */
template <typename T, reduction OP, int DEPTH, int WIDTH>
__device__ bool combine_rows(const operand *operands, int sources, rows<uint4, DEPTH> rows,
                             uint4 *result)
{
    constexpr reduction PLAIN_OP = HAS_PARTIAL_SUMS<T, OP> ? OP_SUM : OP;
    wide<T> largest = 0;
    const auto checked = [&](uint4 grain) {
        if constexpr (HAS_PARTIAL_SUMS<T, OP>)
            largest = largest_of(largest, grain);
        return grain;
    };
    rows.load_from(operands[0], result);
    /* Without these braces, nvcc 13.0 also discards the loop that follows. */
    if constexpr (WIDTH > 0) {
#pragma unroll 1
        for (int first = 1; first < sources; first += WIDTH) {
            const auto is_source = [&](int w) { return w == 0 || first + w < sources; };
            uint4 next[WIDTH][DEPTH] = {};
#pragma unroll
            for (int w = 0; w < WIDTH; w++)
                if (is_source(w))
                    rows.load_from(operands[first + w], next[w]);
#pragma unroll
            for (int w = 0; w < WIDTH; w++)
#pragma unroll
                for (int row = 0; row < DEPTH; row++)
                    if (is_source(w))
                        result[row] = combine_words<T, PLAIN_OP>(checked(result[row]),
                                                                 checked(next[w][row]), 0);
        }
    }
#pragma unroll
    for (int row = 0; row < DEPTH; row++)
        checked(result[row]);
    if constexpr (HAS_PARTIAL_SUMS<T, OP>)
        return is_ordinary(largest);
    return true;
}

/* The inner loop of every large collective. What is rare is left to reduce_words(),
 * which would cost it registers. */
template <typename T, reduction OP, int DEPTH, int WIDTH>
__device__ void reduce_grains(const operand *operands, const work_item &work_item,
                              const arithmetic &arithmetic, column column)
{
#pragma unroll 1
    for (int at = column.at; at < column.end; at += rows<uint4, DEPTH>::BYTES) {
        const rows<uint4, DEPTH> rows = {at, column.end - at};
        uint4 result[DEPTH] = {};
        if (!combine_rows<T, OP, DEPTH, WIDTH>(operands, work_item.shape.sources, rows, result)) {
            reduce_words<T, OP, uint4, 2>(operands, work_item, arithmetic,
                                          {at, min(at + rows.BYTES, column.end)});
            continue;
        }
        rows.store_to(operands, work_item.shape, false, result);
        if constexpr (OP == OP_AVG && std::is_same_v<T, float>)
            if (work_item.traits & DIVIDES) {
#pragma unroll
                for (int row = 0; row < DEPTH; row++)
                    result[row] =
                        divide_ordinary(result[row], arithmetic.ranks, arithmetic.reciprocal);
                rows.store_to(operands, work_item.shape, true, result);
            }
    }
}

/* For what whole grains leave. */
template <typename T, reduction OP>
__device__ void reduce_rest(const operand *operands, const work_item &work_item,
                            const arithmetic &arithmetic)
{
    constexpr int DEPTH = sizeof(T) < sizeof(uint64_t) ? 8 : 4;
    int done = work_item.traits & NOT_GRAINS ? 0 : work_item.bytes & -GRAIN_BYTES;
    if constexpr (sizeof(T) < sizeof(uint32_t))
        if (!(work_item.traits & NOT_WORDS)) {
            const int end = work_item.bytes & -int(sizeof(uint32_t));
            reduce_words<T, OP, uint32_t, DEPTH>(operands, work_item, arithmetic,
                                                 column_of_thread<uint32_t>(done, end));
            done = end;
        }
    reduce_words<T, OP, element_word<T>, DEPTH>(
        operands, work_item, arithmetic, column_of_thread<element_word<T>>(done, work_item.bytes));
}

template <typename T, reduction OP>
__device__ void reduce(const operand *operands, const work_item &work_item,
                       const arithmetic &arithmetic)
{
    constexpr int IN_FLIGHT = 10; /* grains, which leave a thread enough of its 64 registers */
    const work_item_shape shape = work_item.shape;
    const int bytes = work_item.traits & NOT_GRAINS ? 0 : work_item.bytes & -GRAIN_BYTES;
    /* Warps that straddle lines are a third slower. */
    const column column = column_of_thread<uint4>(-work_item.skew, bytes);
    if (OP == OP_AVG && !std::is_same_v<T, float> && work_item.traits & DIVIDES)
        reduce_words<T, OP, uint4, 2>(operands, work_item, arithmetic, column);
    else if (shape.sources == 1)
        reduce_grains<T, OP, IN_FLIGHT, 0>(operands, work_item, arithmetic, column);
    else if (shape.sources == 2)
        reduce_grains<T, OP, IN_FLIGHT / 2, 1>(operands, work_item, arithmetic, column);
    else if (shape.sources <= IN_FLIGHT / 2)
        reduce_grains<T, OP, 2, IN_FLIGHT / 2 - 1>(operands, work_item, arithmetic, column);
    else
        reduce_grains<T, OP, 1, 7>(operands, work_item, arithmetic, column);
    if (work_item.traits & (NOT_GRAINS | ENDS_SHORT))
        reduce_rest<T, OP>(operands, work_item, arithmetic);
}
