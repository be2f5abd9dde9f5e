#include "call.h"

#include <stddef.h>

#define AS_ROW(constant, name, type, ...) [constant] = {#name, sizeof(type)},
static const struct {
    const char *name;
    int bytes;
} types[TYPE_COUNT + 1] = {FOR_EACH_TYPE(AS_ROW)};

const char *collective_name(int collective)
{
    static const char *const names[] = {[ALL_REDUCE] = "all_reduce", NULL};
    return names[collective];
}

const char *type_name(int type)
{
    return types[type].name;
}

const char *op_name(int op)
{
    static const char *const names[OP_COUNT + 1] = {"sum", "prod", "min", "max"};
    return names[op];
}

int type_bytes(data_type type)
{
    return types[type].bytes;
}

double bus_factor(collective collective, int64_t ranks)
{
    switch (collective) {
    case ALL_REDUCE:
        return 2.0 * (double)(ranks - 1) / (double)ranks;
    }
    return 1;
}
