/* One value of an option, as a tagged union. The table of kinds in value.c says how each kind is
 * parsed, hashed and freed. */
#pragma once

#include "fabric/fault.h"
#include "fabric/topology.h"
#include "load/plugin_loader.h"
#include "machine/machine.h"
#include "options.h"
#include "process_set.h"
#include "units.h"

typedef struct value {
    value_kind kind;
    char *text;      /* owned: as it was typed, but a choice has its proper spelling */
    uint64_t digest; /* of the file that gave the value, or 0 */
    union {
        int64_t number; /* a count, a size, a switch, the index of a choice, or a layout's ranks */
        double real;    /* a ratio, a percentage, or a time in microseconds */
        struct {
            int algorithm_choice;             /* its index among those of --algo; 0 for a file */
            const tutti_algorithm *algorithm; /* NULL for auto and nccl */
            struct required_shape required_shape;
        };
        struct {
            int fabric; /* its kind */
            torus_shape torus;
        };
        struct machine *machine;                  /* owned */
        struct counts *counts;                    /* owned */
        struct topology *topology;                /* owned */
        struct transformer *model;                /* owned */
        struct recording *recording;              /* owned */
        struct faults *faults;                    /* owned */
        struct scheduled_signal scheduled_signal; /* whose `signal` is not set */
    };
} value;

/* After either of these the value needs value_free(), even if they fail. The second makes a count,
 * a size, a switch, or the choice or algorithm that has that index. */
bool value_parse(const option *option, const char *text, value *value, status *status);
bool value_from_number(const option *option, int64_t number, value *value, status *status);
void value_free(value *value);

/* The text of a count, a size, a switch or a choice, which value_parse() reads back. */
size_text value_format_number(const option *option, int64_t number);

/* Two spellings of one number, such as 1K and 1024, have the same hash. That of a file covers its
 * path and its contents. */
uint64_t value_hash(const value *value);

/* Whether each value of the option takes kilobytes of memory, or more. */
bool value_is_large(const option *option);

/* Whether the text names a file, for an option that can take one. */
bool value_is_path(const option *option, const char *text);

/* True also for nccl:ring and the like, whose `algorithm` is the one that NCCL is pinned to. */
static inline bool value_is_nccl(const value *algorithm)
{
    return algorithm->algorithm_choice >= ALGO_NCCL && algorithm->algorithm_choice < FIRST_ALGO;
}

/* The index of the parameter that --set or --fit names. */
bool find_machine_parameter(const char *name, int *index, status *status);
