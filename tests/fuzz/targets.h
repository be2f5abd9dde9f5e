/* Each parser behind one kind of function, for libFuzzer and for the suite that replays inputs. */
#pragma once

#include "status.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(promise) \
    ((promise) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #promise), abort()))

typedef struct input {
    const char *data; /* with a NUL after it */
    size_t bytes;
} input;

typedef struct fuzz_target {
    const char *name;
    /* Returns whether the input was accepted, and aborts if the result breaks a promise. */
    bool (*read)(input input, status *status);
} fuzz_target;

/* NULL if there is none. */
const fuzz_target *target_named(const char *name);

/* NULL past the last. */
const char *target_name(int index);

/* The input is also the one file that can be opened, under the name ./input. */
bool target_try(const fuzz_target *target, const void *data, size_t bytes, status *status);

/* A stream to rank 0 of 3, or to rank 1 of 2, as it sets up. Accepted if the rank ends up ready. */
bool read_as_host(input input, status *status);
bool read_as_guest(input input, status *status);

/* The traces of a job's ranks, with RANK_BREAK between them. */
#define RANK_BREAK "\n----\n"
bool read_kineto(input input, status *status);
bool read_chakra(input input, status *status);

/* A seed for the fuzzer, and a test. */
typedef struct kept_input {
    const char *target;
    struct input input;
    const char *refusal; /* a part of the message, or NULL if it is accepted */
} kept_input;

/* They end with a null target. */
extern const kept_input kept_inputs[];
