#include "reduce.h"

#include "numbers.h"

#include <stdalign.h>
#include <string.h>

/* Small enough to stay in the first-level cache while it is combined and copied to each sink. */
enum { TILE_BYTES = 8192 };

/* The loader picks the version that suits the processor. */
#if defined(__x86_64__) && !defined(__clang__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

typedef void combiner(void *result, const void *first, const void *second, size_t bytes);

#define DEFINE_COMBINER(function, type, expression)                                          \
    WIDEST_VECTORS static void function(void *result, const void *first, const void *second, \
                                        size_t bytes)                                        \
    {                                                                                        \
        _Pragma("omp simd") for (size_t i = 0; i < bytes / sizeof(type); i++)                \
        {                                                                                    \
            const type a = ((const type *)first)[i], b = ((const type *)second)[i];          \
            ((type *)result)[i] = (type)(expression);                                        \
        }                                                                                    \
    }

#define DEFINE_COMBINERS(constant, name, type, arithmetic) \
    DEFINE_COMBINER(sum_##name, arithmetic, (a + b))       \
    DEFINE_COMBINER(prod_##name, arithmetic, (a * b))      \
    DEFINE_COMBINER(min_##name, type, b < a ? b : a)       \
    DEFINE_COMBINER(max_##name, type, b > a ? b : a)
FOR_EACH_TYPE(DEFINE_COMBINERS)

#define AS_ROW(constant, name, ...) [constant] = {sum_##name, prod_##name, min_##name, max_##name},
static combiner *const combiners[TYPE_COUNT][OP_COUNT] = {FOR_EACH_TYPE(AS_ROW)};

void reduce(data_type type, reduction op, char *const *sources, int source_count,
            char *const *sinks, int sink_count, size_t bytes)
{
    combiner *combine = combiners[type][op];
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
