/* MSCCL's XML schedules, as algorithms. A thread block becomes a lane, its channel a tag, and a
 * dependency a signal. */
#pragma once

#include "array.h"
#include "plugin_loader.h"

#include <limits.h>

enum { MSCCL_NONE = -1 };

/* The most that a count may be if it is above nchunksperloop. MSCCL itself takes none of 72 or
 * more. */
enum { MSCCL_MAX_SCRATCH_COUNT = 4096 };

/* What a type of step reads and writes. */
typedef struct msccl_verb {
    const char *name;
    bool receives, reads_source, reads_target, writes_target, sends;
} msccl_verb;

typedef struct msccl_chunks {
    enum buffer buffer;
    int first;
} msccl_chunks;

typedef struct msccl_step {
    const msccl_verb *verb;
    msccl_chunks source, target;
    int count, line;
    int awaited_block, awaited_step; /* of the same GPU */
    int first_waiter, next_waiter;   /* a list of the steps that await one */
    int tag;                         /* of the signal that it awaits */
} msccl_step;

typedef struct msccl_block {
    int id, sends_to, receives_from, channel;
    int first_step, end_step;
    bool sends_apart;          /* its sends have a lane of their own: see msccl.c */
    int start_tag, finish_tag; /* of the signals to and from that lane */
} msccl_block;

typedef struct msccl_gpu {
    bool described;
    int scratch_chunks;
    int first_block, end_block;
} msccl_gpu;

typedef struct schedule {
    tutti_algorithm algorithm;
    char name[NAME_MAX + 1];
    struct required_shape required_shape;
    int chunks; /* in the longer buffer */
    int64_t least_bytes;
    int blocks_per_chunk; /* of its plans: see choose_packing() */
    msccl_gpu *gpus;
    ARRAY(msccl_block) blocks;
    ARRAY(msccl_step) steps;
    struct schedule *earlier; /* all that were loaded form a list */
} schedule;

/* Reads and checks a schedule. `schedule` must be all zeros. */
bool msccl_read(const char *path, schedule *schedule, status *status);

/* Reads a schedule and makes it an algorithm. It needs msccl_close() even after a failure. */
bool msccl_open(schedule *schedule, const char *path, status *status);
void msccl_close(schedule *schedule);

/* Opens a schedule that lasts as long as the process, and chooses how its steps are packed into
 * messages. NULL on failure. */
const tutti_algorithm *msccl_load(const char *path, required_shape *required_shape, status *status);
