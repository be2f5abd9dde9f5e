#include "pattern.h"

#include "numbers.h"

#define AS_SIGNEDNESS(constant, name, type, ...) [constant] = (double)(type)-1 < 0,
static const bool is_signed[TYPE_COUNT] = {FOR_EACH_TYPE(AS_SIGNEDNESS)};

static int64_t input_value(const pattern *pattern, int rank, int index)
{
    const uint64_t bits = scramble(pattern->seed ^ ((uint64_t)rank << 32 | (uint64_t)index));
    if (pattern->op != OP_PROD)
        return (int64_t)(bits % 256) - (is_signed[pattern->type] ? 128 : 0);
    /* About one rank has a factor of 3, which keeps a product exact in every type. */
    const int64_t magnitude = (bits >> 8) % (uint64_t)pattern->ranks == 0 ? 3 : 1;
    return bits & 1 ? magnitude : -magnitude;
}

static int64_t combine(reduction op, int64_t a, int64_t b)
{
    return op == OP_SUM ? a + b : op == OP_PROD ? a * b : op == OP_MIN ? MIN(a, b) : MAX(a, b);
}

static void put(data_type type, void *elements, int index, int64_t value)
{
#define AS_CASE(constant, name, type, ...)       \
    case constant:                               \
        ((type *)elements)[index] = (type)value; \
        break;
    switch (type) {
        FOR_EACH_TYPE(AS_CASE)
    default:
        break;
    }
}

void pattern_input(const pattern *pattern, int rank, void *elements, int count)
{
    for (int i = 0; i < count; i++)
        put(pattern->type, elements, i, input_value(pattern, rank, i));
}

void pattern_result(const pattern *pattern, void *elements, int count)
{
    for (int i = 0; i < count; i++) {
        int64_t result = input_value(pattern, 0, i);
        for (int rank = 1; rank < pattern->ranks; rank++)
            result = combine(pattern->op, result, input_value(pattern, rank, i));
        put(pattern->type, elements, i, result);
    }
}
