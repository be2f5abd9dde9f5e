/* What is kept of a PyTorch profiler trace on its way to a graph of tasks. kineto.c calls the
 * stages that are declared here, in their order. */
#pragma once

#include "kineto_json.h"
#include "rank_trace.h"

enum { NO_EVENT = -1 };

typedef enum event_kind {
    /* Work on the GPU. */
    EVENT_KERNEL,
    EVENT_COPY, /* or a memset */
    EVENT_NCCL,

    /* The host's calls to CUDA. */
    EVENT_LAUNCH, /* of any of those */
    EVENT_GRAPH_LAUNCH,
    EVENT_RECORD,
    EVENT_STREAM_WAIT,
    EVENT_STREAM_SYNC,
    EVENT_EVENT_SYNC,
    EVENT_DEVICE_SYNC,
} event_kind;

typedef struct profile_event {
    event_kind kind;
    int thread;
    int stream;          /* or UNKNOWN: a call to CUDA has one only from a `sync_record` */
    int sync_record;     /* or UNKNOWN */
    int64_t correlation; /* CUDA's number of the call, which rises with time; or UNKNOWN */

    double call_us, return_us; /* on the host; for work on the GPU, those of its launch */
    double start_us, end_us;   /* on the GPU */

    bool is_launched;      /* the trace shows when; otherwise the host's times are the GPU's */
    bool is_in_graph;      /* it was launched as part of a CUDA graph */
    bool may_block;        /* a copy whose launch returns only when it has ended */
    bool is_within_call;   /* a wait that belongs to the launch of a collective */
    bool is_awaited;       /* by the host or by another stream */
    bool has_full_queue;   /* the launch had to wait for room in CUDA's queue */
    int first_call, calls; /* of a kernel of NCCL; until they are attached, its own `comm_record` */
    int first_wait,
        waits; /* the events that it waits for, apart from the one before on its stream */
} profile_event;

static inline bool is_gpu_work(const profile_event *event)
{
    return event->kind <= EVENT_NCCL;
}

/* What CUDA says a wait was for. Traces have these only if the user asked for them. */
typedef struct sync_record {
    int64_t correlation;
    int stream, awaited_stream; /* either may be UNKNOWN */
    int64_t awaited_correlation;
} sync_record;

/* Where a collective is described, from the least to the most that is said there. */
typedef enum comm_source {
    FROM_OPERATOR,    /* "c10d::allreduce_": only when it was called */
    FROM_ANNOTATION,  /* "nccl:all_reduce": with record_shapes, its input's shape */
    FROM_KERNEL,      /* a copy of the next */
    FROM_PARAM_COMMS, /* "record_param_comms": in later versions, its sizes and its group */
} comm_source;

typedef struct comm_record {
    comm_source source;
    int thread;
    int64_t operator_id;
    double start_us, end_us;
    traced_call call; /* its kind is CALL_KINDS if it has none, and its bytes may be UNKNOWN */
} comm_record;

typedef struct step_mark {
    int number;
    double start_us, end_us;
} step_mark;

typedef struct profile {
    rank_trace *trace; /* which gets the streams, groups, calls and tasks */
    ARRAY(profile_event) events;
    ARRAY(sync_record) sync_records;
    ARRAY(comm_record) comm_records;
    ARRAY(step_mark) steps;
    ARRAY(int) waits;
    index_map threads;
    double first_us, last_us; /* of the host's work, and later of the steps that are kept */
} profile;

/* ---- The stages ---- */

/* A record_visitor that keeps what matters of each record (kineto_events.c). */
bool profile_add_record(void *profile, const kineto_record *record, status *status);

/* Gives work on the GPU the times of its launch, and sorts the events by those
 * (kineto_launches.c). */
bool profile_join_launches(profile *profile, status *status);

/* Keeps the whole steps among those wanted, and counts all times from their start
 * (kineto_steps.c). A trace with no marks is one step. */
bool profile_keep_steps(profile *profile, step_range wanted, status *status);

/* Gives each kernel of NCCL its calls, or says what the trace lacks (kineto_calls.c). */
bool profile_attach_calls(profile *profile, status *status);

/* Works out what each event waited for (kineto_waits.c). */
bool profile_find_waits(profile *profile, status *status);

/* Writes the rank's tasks (kineto_tasks.c). */
bool profile_write_tasks(const profile *profile, status *status);

/* ---- Collectives, for the first stage (kineto_comm_records.c) ---- */

/* `described` has its source, thread and times. */
bool profile_add_comm_record(profile *profile, const kineto_record *record, comm_record described,
                             status *status);
bool profile_add_group(profile *profile, const kineto_record *config, status *status);
