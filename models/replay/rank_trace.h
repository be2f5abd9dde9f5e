/* What one rank did, in a form that is the same for every format: a graph of tasks. */
#pragma once

#include "array.h"
#include "plan/types.h"
#include "status.h"
#include "workload/workload.h"

enum { UNKNOWN = -1, NO_TASK = -1 };

/* The most events or nodes that are kept of one rank's file. So many events take about 1 GB. */
enum { MAX_TRACE_EVENTS = 1 << 23 };

/* The most that one rank may have. PyTorch's pools hold 32 streams for each priority. */
enum { MAX_STREAMS = 256, MAX_GROUPS = 1024 };

/* The longest time and the largest buffer that a trace may name: 116 days, and 1 TiB. */
#define MAX_TRACE_US 1e13
#define MAX_TRACE_BYTES (INT64_C(1) << 40)

typedef struct process_group {
    char name[LABEL_BYTES];    /* the same on all its ranks; empty if the trace names no groups */
    char purpose[LABEL_BYTES]; /* such as "mesh_tp", or empty */
    int size;                  /* or UNKNOWN */
    int *ranks;                /* of the job, or NULL if the trace does not list them */
} process_group;

typedef enum call_kind {
    CALL_REDUCE_SCATTER,
    CALL_ALL_REDUCE,
    CALL_ALL_GATHER,
    CALL_ALLTOALL,
    CALL_BROADCAST,
    CALL_GATHER,
    CALL_SCATTER,
    CALL_REDUCE,
    CALL_BARRIER,
    CALL_SEND,
    CALL_RECV,
    CALL_KINDS,
} call_kind;

/* NULL past the last. A name that is part of another comes after it. */
const char *call_kind_name(int kind);

/* One rank's part in a collective, a send or a receive. */
typedef struct traced_call {
    call_kind kind;
    data_type type;
    int group;                 /* among the rank's */
    int root;                  /* its place in the group */
    int peer, tag;             /* of a send or receive; the peer is a rank of the job */
    int64_t in_bytes;          /* of a receive, what it receives */
    int64_t out_bytes;         /* or UNKNOWN */
    int in_splits, out_splits; /* of an all-to-all: where they start in `splits`, or UNKNOWN */
} traced_call;

static inline bool is_point_to_point(call_kind kind)
{
    return kind == CALL_SEND || kind == CALL_RECV;
}

typedef enum task_kind {
    TASK_DELAY,   /* the host's time, or a gap before a kernel */
    TASK_COMPUTE, /* kernels and copies that follow each other on a stream */
    TASK_CALLS,   /* a kernel of NCCL, which ends when all its calls have */
} task_kind;

/* It starts when its dependencies have ended. */
typedef struct task {
    task_kind kind;
    int stream;
    double length_us; /* as recorded */
    double start_us;  /* as recorded, from the start of the rank's first step */
    int first_call, calls;
    int first_dependency, dependencies;
} task;

typedef struct stream_name {
    char text[LABEL_BYTES];
} stream_name;

/* What a reader had to assume, for the note on the results. */
typedef enum assumption {
    ASSUMES_ONE_STEP = 1 << 0,
    ASSUMES_ONE_GROUP = 1 << 1,
    ASSUMES_SPLITS = 1 << 2,
    ASSUMES_NO_HOST = 1 << 3,
    ASSUMES_ABSENT_NODES_ENDED = 1 << 4,
    ASSUMES_LAST_CYCLE = 1 << 5,
    ASSUMES_FIXED_KERNELS = 1 << 6,
} assumption;

/* The numbers of the profiler's steps, from the first to the last. */
typedef struct step_range {
    int first, last;
} step_range;

/* All zeros is an empty one. */
typedef struct rank_trace {
    int rank, world; /* either may be UNKNOWN */
    int steps;
    step_range step_numbers;
    unsigned assumptions;

    /* Without a timeline, tasks have no `start_us`. With one, the steps ran from `begin_us`, when
     * the GPU had finished what came before them, to `end_us`. */
    bool has_timeline;
    double begin_us, end_us;

    ARRAY(task) tasks; /* each comes after its dependencies, and calls are in the rank's order */
    ARRAY(int) dependencies;
    int dependencies_taken; /* by the tasks so far; the rest are the next one's */
    ARRAY(traced_call) calls;
    ARRAY(int64_t) splits; /* for each rank of a group, in proportion to its bytes */
    ARRAY(process_group) groups;
    ARRAY(stream_name) streams;
} rank_trace;

void rank_trace_free(rank_trace *trace);

/* Makes the task that is added next wait for an earlier one. NO_TASK is ignored. */
bool rank_trace_depend_on(rank_trace *trace, int earlier, status *status);
bool rank_trace_add_task(rank_trace *trace, task task, int *index, status *status);

/* These find the one that has the name, and add it if there is none. */
bool rank_trace_stream(rank_trace *trace, const char *name, int *index, status *status);
bool rank_trace_group(rank_trace *trace, const char *name, int *index, status *status);

/* Gives the group its ranks, unless it has some. Without `ranks`, they are `stride` apart. */
typedef struct rank_list {
    int64_t size, first, stride;
    const int64_t *ranks;
} rank_list;
bool process_group_set_ranks(process_group *group, rank_list list, status *status);

/* Likewise, from PyTorch's description of the group. */
void process_group_set_purpose(process_group *group, const char *description);

/* The rank's place in the group, or UNKNOWN. */
int process_group_find(const process_group *group, int rank);

/* Copies text from a trace, cut to fit and made printable. */
void copy_label(char label[LABEL_BYTES], const char *text);
