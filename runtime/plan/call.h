/* One collective as its caller asks for it. */
#pragma once

#include <tutti/plan.h>

typedef enum collective { ALL_REDUCE } collective;

/* X(constant, name, C type, the type in which its sums and products are taken). Signed integers
 * are added and multiplied as unsigned ones, so that overflow wraps round. */
#define FOR_EACH_TYPE(X)                       \
    X(TYPE_FLOAT32, float32, float, float)     \
    X(TYPE_FLOAT64, float64, double, double)   \
    X(TYPE_INT8, int8, int8_t, uint8_t)        \
    X(TYPE_UINT8, uint8, uint8_t, uint8_t)     \
    X(TYPE_INT32, int32, int32_t, uint32_t)    \
    X(TYPE_UINT32, uint32, uint32_t, uint32_t) \
    X(TYPE_INT64, int64, int64_t, uint64_t)    \
    X(TYPE_UINT64, uint64, uint64_t, uint64_t)

#define AS_CONSTANT(constant, ...) constant,
typedef enum data_type { FOR_EACH_TYPE(AS_CONSTANT) TYPE_COUNT } data_type;
#undef AS_CONSTANT

typedef enum reduction { OP_SUM, OP_PROD, OP_MIN, OP_MAX, OP_COUNT } reduction;

enum { MOST_CHANNELS = 128 };

typedef struct call {
    enum collective collective;
    data_type type;
    reduction op;
    int64_t count; /* elements */
    bool in_place;

    /* NULL or 0 leaves these to call_settle(). */
    const tutti_algorithm *algorithm;
    int channels;
    int64_t chunk_bytes;
} call;

/* Each is NULL past the last. */
const char *collective_name(int collective);
const char *type_name(int type);
const char *op_name(int op);

int type_bytes(data_type type);

static inline int64_t call_bytes(const call *call)
{
    return call->count * type_bytes(call->type);
}

/* nccl-tests' ratio of bus bandwidth to algorithm bandwidth. */
double bus_factor(collective collective, int64_t ranks);
