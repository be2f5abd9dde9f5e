/* What the parts of the NCCL layer share. It uses nothing of libtutti but its public header. */
#pragma once

#include "abi.h"
#include "array.h"
#include "gpu.h"

#include <pthread.h>
#include <stdatomic.h>

/* One of a communicator's own operators. */
typedef struct scaled_sum {
    bool exists;
    ncclDataType_t type;
    struct factor factor;
} scaled_sum;

/* The child of a split or shrink, and where its handle goes once it is ready. */
typedef struct pending_child {
    ncclComm_t comm, *slot;
} pending_child;

struct ncclWindow {
    void *buffer;
    bool is_symmetric; /* and so registered with libtutti */
    struct ncclWindow *next;
};

struct ncclComm {
    tutti_comm *comm;
    int device;
    int max_ctas; /* or 0 */
    tutti_net net;
    bool blocking, shares_with_children; /* the second is NCCL's splitShare */
    atomic_bool is_ready, is_finalized, is_revoked;
    atomic_bool has_pending_call, has_graphs; /* so work may be under way that is not the latest */
    atomic_int users;                         /* calls in progress, which an abort must outlast */

    pthread_mutex_t lock; /* for what follows */
    tutti_request latest;
    ARRAY(pending_child) children;
    atomic_bool reports_children; /* their state stands for its own, until its next call */
    ncclResult_t children_error;
    ARRAY(scaled_sum) operators;
    ncclWindow_t windows;
};

/* ---- errors.c. Each notes the message of an error, and returns it. ---- */

__attribute__((format(printf, 1, 2))) void note_error(const char *format, ...);
#define report_error(result, ...) (note_error(__VA_ARGS__), (ncclResult_t)(result))
#define refuse_null(name) report_error(ncclInvalidArgument, "%s was given NULL", name)

ncclResult_t translate(tutti_result result);
ncclResult_t check_gpu(const char *cause);

static inline bool is_error(ncclResult_t result)
{
    return result != ncclSuccess && result != ncclInProgress;
}

/* ---- comm.c ---- */

/* Whether the communicator can take a new call. */
ncclResult_t comm_admit(ncclComm_t comm, const char *name);

/* Frees a communicator that was never handed to the application. */
void comm_discard(ncclComm_t comm);

/* Where its set-up, split, registration or finalize has got to. */
ncclResult_t comm_state(ncclComm_t comm, bool waits);

/* ---- operations.c ---- */

typedef enum call_kind {
    ALL_REDUCE,
    REDUCE_SCATTER,
    REDUCE,
    ALL_GATHER,
    ALLTOALL,
    BROADCAST,
    GATHER,
    SCATTER,
    SEND,
    RECV,
    AWAIT_COMM, /* nothing to issue, but a set-up, split, registration or finalize is in progress */
} call_kind;

typedef struct api_call {
    ncclComm_t comm;
    enum call_kind call_kind;
    size_t count;
    ncclDataType_t type;
    void *stream;
    const void *input;
    void *output;
    int peer; /* or root */
    ncclRedOp_t op;
    struct scaled_sum scaled;
    void *copy;               /* of the input, scaled */
    bool is_first, is_issued; /* the first call of its communicator in the group says whether they
                                 were issued */
} api_call;

static inline bool is_of_transfers(const api_call *api_call)
{
    return api_call->call_kind >= GATHER && api_call->call_kind <= RECV;
}

ncclResult_t api_call_scale(api_call *api_call);

/* Issues the call into a group that is open on its communicator. */
tutti_result api_call_issue(const api_call *api_call, void *transfer_stream);

/* ---- group.c ---- */

/* Adds the call to the thread's group, or runs it at once if none is open. An error fails the whole
 * group. */
ncclResult_t group_add(api_call api_call, ncclResult_t so_far);

/* Takes a communicator that is ending out of the thread's group. */
void group_forget(ncclComm_t comm);
