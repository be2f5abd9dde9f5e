#include "reduce.h"

#include "narrow.h"
#include "numbers.h"

#include <stdalign.h>
#include <string.h>

/* Small enough to stay in the first-level cache while it is combined and copied to each sink. */
enum { TILE_BYTES = 8192 };

/* The loader picks the version that suits the processor, too early for the thread sanitizer. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

typedef void combiner(void *result, const void *first, const void *second, size_t bytes);

typedef void divider(void *elements, int divisor, size_t bytes);

/* `widen` turns a stored element into a `wide` one, and `narrow` turns that back. */
#define DEFINE_COMBINER(function, stored, wide, widen, narrow, expression)                   \
    WIDEST_VECTORS static void function(void *result, const void *first, const void *second, \
                                        size_t bytes)                                        \
    {                                                                                        \
        _Pragma("omp simd") for (size_t i = 0; i < bytes / sizeof(stored); i++)              \
        {                                                                                    \
            const wide a = widen(((const stored *)first)[i]),                                \
                       b = widen(((const stored *)second)[i]);                               \
            ((stored *)result)[i] = (stored)narrow(expression);                              \
        }                                                                                    \
    }

#define DEFINE_DIVIDER(function, stored, wide, widen, narrow)                   \
    static void function(void *elements, int divisor, size_t bytes)             \
    {                                                                           \
        for (size_t i = 0; i < bytes / sizeof(stored); i++)                     \
            ((stored *)elements)[i] =                                           \
                (stored)narrow(widen(((stored *)elements)[i]) / (wide)divisor); \
    }

#define AS_IT_IS(element) (element)
#define DEFINE_PLAIN(constant, name, type, arithmetic)                                \
    DEFINE_COMBINER(sum_##name, arithmetic, arithmetic, AS_IT_IS, AS_IT_IS, (a + b))  \
    DEFINE_COMBINER(prod_##name, arithmetic, arithmetic, AS_IT_IS, AS_IT_IS, (a * b)) \
    DEFINE_COMBINER(min_##name, type, type, AS_IT_IS, AS_IT_IS, b < a ? b : a)        \
    DEFINE_COMBINER(max_##name, type, type, AS_IT_IS, AS_IT_IS, b > a ? b : a)        \
    DEFINE_DIVIDER(divide_##name, type, __typeof__((type)0 + 0), AS_IT_IS, AS_IT_IS)
FOR_EACH_PLAIN_TYPE(DEFINE_PLAIN)

#define DEFINE_NARROW(constant, name, bits, ...)                                         \
    DEFINE_COMBINER(sum_##name, bits, float, widen_##name, narrow_##name, (a + b))       \
    DEFINE_COMBINER(prod_##name, bits, float, widen_##name, narrow_##name, (a * b))      \
    DEFINE_COMBINER(min_##name, bits, float, widen_##name, narrow_##name, b < a ? b : a) \
    DEFINE_COMBINER(max_##name, bits, float, widen_##name, narrow_##name, b > a ? b : a) \
    DEFINE_DIVIDER(divide_##name, bits, float, widen_##name, narrow_##name)
FOR_EACH_NARROW_TYPE(DEFINE_NARROW)

#define AS_ROW(constant, name, ...) \
    [constant] = {{sum_##name, prod_##name, min_##name, max_##name, sum_##name}, divide_##name},
static const struct {
    combiner *combiners[OP_COUNT];
    divider *divide;
} types[TYPE_COUNT] = {FOR_EACH_TYPE(AS_ROW)};

void divide(data_type type, void *elements, int divisor, size_t bytes)
{
    types[type].divide(elements, divisor, bytes);
}

void reduce(data_type type, reduction op, char *const *sources, int source_count,
            char *const *sinks, int sink_count, size_t bytes)
{
    combiner *combine = types[type].combiners[op];
    alignas(64) char partial[TILE_BYTES];

    for (size_t at = 0; at < bytes; at += TILE_BYTES) {
        const size_t tile = MIN(bytes - at, (size_t)TILE_BYTES);
        const char *so_far = sources[0] + at;
        for (int i = 1; i < source_count; i++) {
            /* No sink is written until every source has been read. */
            char *result = i + 1 < source_count ? partial : sinks[0] + at;
            combine(result, so_far, sources[i] + at, tile);
            so_far = result;
        }
        for (int i = 0; i < sink_count; i++)
            if (sinks[i] + at != so_far)
                memcpy(sinks[i] + at, so_far, tile);
    }
}
