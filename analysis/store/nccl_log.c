#include "nccl_log.h"

#include "numbers.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void nccl_runs_free(nccl_runs *runs)
{
    for (int i = 0; i < runs->count; i++) {
        free(runs->items[i].devices.items);
        free(runs->items[i].timings.items);
    }
    free(runs->items);
}

int nccl_read_int(const char *text)
{
    const long number = strtol(text, NULL, 10);
    return (int)MAX(MIN(number, INT_MAX), INT_MIN);
}

bool nccl_find_program(const char *text, char program[NCCL_NAME_BYTES])
{
    const char *end = strstr(text, "_perf"), *start = end;
    if (!end || islower((unsigned char)end[strlen("_perf")]))
        return false;
    while (start > text && (islower((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    snprintf(program, NCCL_NAME_BYTES, "%.*s", (int)(end - start), start);
    return start < end;
}

const nccl_type *nccl_type_named(const char *name)
{
    static const nccl_type types[] = {
        {"int8", "int8", 0},          {"uint8", "uint8", 0},          {"int32", "int32", 0},
        {"uint32", "uint32", 0},      {"int64", "int64", 0},          {"uint64", "uint64", 0},
        {"half", "float16", 1e-2},    {"bfloat16", "bfloat16", 1e-2}, {"float", "float32", 1e-5},
        {"double", "float64", 1e-12}, {"f8e4m3", "float8_e4m3", 0},   {"f8e5m2", "float8_e5m2", 0},
    };
    for (int i = 0; i < COUNT_OF(types); i++)
        if (strcmp(name, types[i].name) == 0)
            return &types[i];
    return NULL;
}
