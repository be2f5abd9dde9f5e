/* What moves the TCP transport's frames. One thread cannot copy as fast as a network, so besides
 * the progress thread, which is the first pump, there may be others with streams of their own. */
#pragma once

#include "transport.h"

typedef struct line {
    const struct wire *wire;
    struct pump *pump;
    struct address far;
    uint64_t far_number;

    /* Messages or credits. The progress thread asks, and the pump posts. */
    _Atomic uint64_t asked;
    uint64_t stamps[SLOTS], bytes[SLOTS];
    uint64_t posted, arrived;
    struct outlet *outlet; /* once it is needed */
} line;

typedef struct pump {
    struct network *network;
    struct address address;
    struct inlets *inlets;
    struct outlets *outlets;
    ARRAY(line *) lines;

    pthread_mutex_t lock;       /* guards the above */
    struct pump_thread *thread; /* NULL for the first */
    atomic_bool has_failed;
    struct status failure;
} pump;

/* `pump` starts as zeros. With a thread, it needs stopping even after a failure. */
void pump_adopt(pump *pump, network *network);
bool pump_start(pump *pump, network *network, status *status);
void pump_stop(pump *pump);

/* Takes the line over, and gives its number. */
bool pump_add(pump *pump, line *line, uint64_t *number);

/* Has the line's pump post up to this count. */
void pump_ask(line *line, uint64_t count);

bool pump_is_flushed(pump *pump);
