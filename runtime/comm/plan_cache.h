/* A plan that has been loaded into the backend's memory, and knows its connections. */
#pragma once

#include "connections.h"
#include "plan/transfers.h"

#include <tutti/tutti.h>

typedef struct prepared {
    int references;

    /* The cache's key. The call also holds its proof. */
    struct call call;
    transfer *transfers;
    int transfer_count, tag;

    struct task task; /* without the fields that change from run to run */
    int64_t scratch_bytes;
    bool uses_network;

    /* The nearest peers' connections come first, so that both ends open them in the same round. */
    connection **connections;
    int connection_count, peer_count;
    int open, offered, offered_peers; /* counted from the start of `connections` */
} prepared;

/* The most recently used come first. */
typedef ARRAY(prepared *) plan_cache;

static inline bool prepared_is_connected(const prepared *prepared)
{
    return prepared->open == prepared->connection_count;
}

/* ---- selection.c ---- */

/* Chooses what the call leaves open, alike on every rank. */
bool comm_settle(tutti_comm *comm, call *call, status *status);

transfer_config comm_transfer_terms(const tutti_comm *comm, int tag);

/* The thread blocks that one of its kernels should keep to, or 0 on the host. */
int comm_max_blocks(const tutti_comm *comm);

/* Declines a plan whose lanes could not all run at once. */
bool comm_check_lanes(const tutti_comm *comm, int lanes, status *status);

/* ---- plan_cache.c ---- */

/* Each returns a reference, or NULL on failure. Proving a plugin's call releases the lock. */
prepared *prepare_call(tutti_comm *comm, const call *call, status *status);

/* Transfers with different tags never meet. Their addresses are changed to count from an input and
 * an output, which are left in `buffers`, so that the plan serves other buffers too. */
prepared *prepare_transfers(tutti_comm *comm, transfer *transfers, int count, int tag,
                            void *buffers[BUFFER_SCRATCH], status *status);

void prepared_release(device *device, prepared *prepared);
void plan_cache_free(device *device, plan_cache *cache);
