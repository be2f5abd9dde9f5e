/* libtutti: collectives for applications. docs/api.md is the manual.
 *
 * Any thread may call anything at any time, except that a communicator must not be in use when it
 * is destroyed, and that all its ranks must issue their collectives and splits in one order. */
#pragma once

#include "plan.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tutti_result {
    TUTTI_OK,
    TUTTI_IN_PROGRESS,

    /* The call did nothing, and the communicator is as it was. */
    TUTTI_INVALID,     /* a wrong argument, option or order of calls */
    TUTTI_TOO_EARLY,   /* the communicator is still being set up or finalized */
    TUTTI_UNSUPPORTED, /* by this build, this machine or the chosen algorithm */

    /* The communicator has failed on every rank. Shrink it or destroy it. */
    TUTTI_TIMED_OUT,
    TUTTI_RANK_LOST, /* a rank died, left early or cannot be reached */
    TUTTI_MISMATCH,  /* ranks made different calls */
    TUTTI_ABORTED,
    TUTTI_SYSTEM_ERROR, /* memory, a socket or the GPU failed */
    TUTTI_NO_QUORUM,    /* a shrink left out too many ranks that may still be running */
} tutti_result;

/* Why this thread's last failing call failed. It lasts until the thread's next such call. */
TUTTI_API const char *tutti_error(void);

/* ---- Options ---- */

typedef enum tutti_backend { TUTTI_BACKEND_DEFAULT, TUTTI_HOST, TUTTI_CUDA } tutti_backend;

/* Between nodes. The default is libfabric (OFI) if every rank has an EFA or Slingshot NIC, else
 * verbs if every rank has an InfiniBand or RoCE port, and else TCP. */
typedef enum tutti_net { TUTTI_NET_DEFAULT, TUTTI_VERBS, TUTTI_TCP, TUTTI_OFI } tutti_net;

/* A field left at zero takes the parent's value, else the environment's, else the default. But
 * `blocking` and `share` are as given. */
typedef struct tutti_options {
    size_t size;           /* of this struct, which lets it grow */
    tutti_backend backend; /* where buffers live: the host, or the calling thread's current GPU */
    tutti_net net;
    bool blocking;       /* calls on the communicator itself return only when they are done */
    bool share;          /* a split's child uses its parent's connections, buffers and threads */
    bool print_progress; /* rank 0 reports each round of connections on standard error */
    int connect_peers;   /* in one round */
    double timeout_s;
    const char *node; /* ranks of one host that give different names use the network */
    const char *rack;
    const char *algorithm; /* a name or a file, for the collectives that it has */
    int channels;
    int64_t chunk_bytes;
    const char *protocol; /* "simple", "ll" or "auto" */
    const char *tuning;   /* a table's file, for the collectives that `algorithm` leaves open */
    int max_blocks; /* the most thread blocks that one of its kernels may use; 0 leaves it to Tutti
                     */
    /* A shrink goes on however few it keeps. For applications that have their own arbiter. */
    bool skip_quorum;
} tutti_options;

/* In C: tutti_comm_join(&comm, TUTTI_OPTIONS(.timeout_s = 30)). NULL options are all defaults, or
 * all the parent's but `share`. */
#define TUTTI_OPTIONS(...) (&(const tutti_options){.size = sizeof(tutti_options), __VA_ARGS__})

/* For a wait that has no timeout of its own. */
#define TUTTI_DEFAULT_TIMEOUT 0.0

/* ---- Communicators ---- */

typedef struct tutti_comm tutti_comm;

/* Where a new communicator's ranks meet, and the secret that admits them. It is a C string. */
typedef struct tutti_id {
    char text[128];
} tutti_id;

/* Any process makes an id and passes it to the ranks. It need not be a rank, but must keep running
 * until they are set up. An id serves for one communicator. */
TUTTI_API tutti_result tutti_id_create(tutti_id *id);

/* These four give a communicator at once, with TUTTI_IN_PROGRESS. Poll it or wait on it. Whenever
 * they leave one that is not NULL, it needs tutti_comm_destroy(). */
TUTTI_API tutti_result tutti_comm_create(tutti_comm **comm, const tutti_id *id, int rank, int ranks,
                                         const tutti_options *options);

/* Of all the ranks that a launcher started. A process can do this once. */
TUTTI_API tutti_result tutti_comm_join(tutti_comm **comm, const tutti_options *options);

/* Every rank of the parent calls this. Those of one colour form a child, ordered by key and then by
 * their rank in the parent. TUTTI_NO_COLOR gives NULL. */
#define TUTTI_NO_COLOR (-1)
TUTTI_API tutti_result tutti_comm_split(tutti_comm **child, tutti_comm *parent, int color, int key,
                                        const tutti_options *options);

/* The survivors call this, on a parent in any state but set-up. The child has them in the same
 * order, without the `excluded` ranks and without any that have died or destroyed the parent.
 * It fails with TUTTI_NO_QUORUM unless they outnumber the ranks left out that may still go on by
 * themselves: those that are silent, cannot be reached, or went unseen from another host. A tie
 * goes to the lowest rank's side. */
TUTTI_API tutti_result tutti_comm_shrink(tutti_comm **child, tutti_comm *parent,
                                         tutti_group excluded, const tutti_options *options);

/* Every rank of the parent calls this, and keeps its number in a child of `ranks`. The new ranks
 * call tutti_comm_create() with the id that any one rank of the parent got for them beforehand. */
TUTTI_API tutti_result tutti_comm_grow(tutti_comm **child, tutti_comm *parent, int ranks,
                                       const tutti_options *options);
TUTTI_API tutti_result tutti_comm_grow_id(tutti_comm *parent, tutti_id *id);

/* TUTTI_IN_PROGRESS during set-up, a split, a registration or finalize, or while an operation has
 * yet to reach its CUDA stream. Otherwise TUTTI_OK, or how the communicator has failed. */
TUTTI_API tutti_result tutti_comm_poll(tutti_comm *comm);

/* Returns when polling would no longer give TUTTI_IN_PROGRESS. */
TUTTI_API tutti_result tutti_comm_wait(tutti_comm *comm, double timeout_s);

/* Is done when every rank has called it and finished all its operations. */
TUTTI_API tutti_result tutti_comm_finalize(tutti_comm *comm);

/* Fails the communicator on every rank, stops its work and joins its threads. */
TUTTI_API tutti_result tutti_comm_abort(tutti_comm *comm);

/* Finishes this rank's operations, if it can, and frees the communicator. It does not wait for the
 * other ranks to call it, but does wait, up to the timeout, for them to finish the same calls. It
 * returns a disagreement between ranks that no call has yet reported, and fails if a send has not
 * been received. Only TUTTI_TOO_EARLY leaves the communicator as it was. */
TUTTI_API tutti_result tutti_comm_destroy(tutti_comm *comm);

/* Each is -1 or NULL until set-up is done. The view lasts as long as the communicator. */
TUTTI_API int tutti_comm_rank(tutti_comm *comm);
TUTTI_API int tutti_comm_size(tutti_comm *comm);
TUTTI_API const tutti_view *tutti_comm_view(tutti_comm *comm);

/* The bytes that it holds for messages and scratch, in the backend's memory or pinned for the
 * network. Communicators that share give the same number. It is -1 until set-up is done. */
TUTTI_API int64_t tutti_comm_memory(tutti_comm *comm);

/* The ranks that a failure is blamed on. They last as long as the communicator. */
TUTTI_API tutti_group tutti_comm_culprits(tutti_comm *comm);

/* ---- Registered buffers ---- */

/* Memory that can be registered: on the host, or on the calling thread's current GPU, where any
 * from cudaMalloc() serves too. */
TUTTI_API tutti_result tutti_buffer_allocate(void **buffer, size_t bytes, tutti_backend backend);
TUTTI_API tutti_result tutti_buffer_free(void *buffer, tutti_backend backend);

/* Every rank calls this with a buffer of its own, and then polls or waits as after a split. Peers
 * can then work in a collective's input and output directly, if both lie in registered buffers.
 * They must lie at the same offsets on every rank. Other memory is accepted, and gains nothing.
 * After a failure, do not use it again: a late peer may yet write into it. */
TUTTI_API tutti_result tutti_comm_register(tutti_comm *comm, void *buffer, size_t bytes);

/* Waits for this rank's operations, but not for other ranks. Destroy does it for what is left. */
TUTTI_API tutti_result tutti_comm_deregister(tutti_comm *comm, void *buffer);

/* ---- Operations ---- */

typedef enum tutti_type {
    TUTTI_FLOAT32,
    TUTTI_FLOAT64,
    TUTTI_INT8,
    TUTTI_UINT8,
    TUTTI_INT32,
    TUTTI_UINT32,
    TUTTI_INT64,
    TUTTI_UINT64,
    TUTTI_FLOAT16,
    TUTTI_BFLOAT16,
    TUTTI_FLOAT8_E4M3,
    TUTTI_FLOAT8_E5M2,
} tutti_type;

typedef enum tutti_op { TUTTI_SUM, TUTTI_PROD, TUTTI_MIN, TUTTI_MAX, TUTTI_AVG } tutti_op;

/* An operation that has been issued. It needs no freeing, may be copied, and can be tested and
 * waited on any number of times until its communicator is destroyed. */
typedef struct tutti_request {
    tutti_comm *comm;
    uint64_t ticket;
} tutti_request;

/* TUTTI_IN_PROGRESS until it is over. After any other result, the host no longer uses its buffers.
 */
TUTTI_API tutti_result tutti_test(tutti_request request);

/* A timeout counts from when an operation was issued or, if later, when the one before it ended. */
TUTTI_API tutti_result tutti_wait(tutti_request request, double timeout_s);

/* Each of these ends with a cudaStream_t, which the host ignores, and a request to fill in. With a
 * request they return at once. With NULL they return when the operation is over on the host, or is
 * on its stream on a GPU. `count` is the elements in one rank's block. In place, the shorter buffer
 * is this rank's block of the longer. */
TUTTI_API tutti_result tutti_all_reduce(tutti_comm *comm, const void *input, void *output,
                                        size_t count, tutti_type type, tutti_op op, void *stream,
                                        tutti_request *request);
TUTTI_API tutti_result tutti_all_gather(tutti_comm *comm, const void *input, void *output,
                                        size_t count, tutti_type type, void *stream,
                                        tutti_request *request);
TUTTI_API tutti_result tutti_reduce_scatter(tutti_comm *comm, const void *input, void *output,
                                            size_t count, tutti_type type, tutti_op op,
                                            void *stream, tutti_request *request);
TUTTI_API tutti_result tutti_broadcast(tutti_comm *comm, const void *input, void *output,
                                       size_t count, tutti_type type, int root, void *stream,
                                       tutti_request *request);
TUTTI_API tutti_result tutti_reduce(tutti_comm *comm, const void *input, void *output, size_t count,
                                    tutti_type type, tutti_op op, int root, void *stream,
                                    tutti_request *request);
TUTTI_API tutti_result tutti_alltoall(tutti_comm *comm, const void *input, void *output,
                                      size_t count, tutti_type type, void *stream,
                                      tutti_request *request);
TUTTI_API tutti_result tutti_barrier(tutti_comm *comm, void *stream, tutti_request *request);

/* Each array has an entry for each rank, in elements. It cannot work in place. */
TUTTI_API tutti_result tutti_alltoallv(tutti_comm *comm, const void *input,
                                       const size_t *input_counts, const size_t *input_offsets,
                                       void *output, const size_t *output_counts,
                                       const size_t *output_offsets, tutti_type type, void *stream,
                                       tutti_request *request);

/* Sends to a peer and its receives are matched in order. */
TUTTI_API tutti_result tutti_send(tutti_comm *comm, const void *input, size_t count,
                                  tutti_type type, int peer, void *stream, tutti_request *request);
TUTTI_API tutti_result tutti_recv(tutti_comm *comm, void *output, size_t count, tutti_type type,
                                  int peer, void *stream, tutti_request *request);

/* Between these, operations on the communicator are only noted, and take no request. The outermost
 * end issues the collectives in order, and then all the sends and receives together, so nothing
 * that is received may overlap what is sent. Meanwhile other threads' operations are refused. */
TUTTI_API tutti_result tutti_group_start(tutti_comm *comm);
TUTTI_API tutti_result tutti_group_end(tutti_comm *comm, tutti_request *request);

#ifdef __cplusplus
}
#endif
