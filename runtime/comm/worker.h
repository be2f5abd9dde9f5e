/* What a rank needs to reach its peers: threads, sockets, a device, connections and a queue of
 * operations. Each communicator has a worker of its own, or shares its parent's.
 *
 * One lock guards a worker and its communicators. Functions that take either, or a part of either,
 * expect it to be held unless they say otherwise. */
#pragma once

#include "net/recv_streams.h"
#include "queue.h"
#include "transport_choice.h"

/* How long a stopping worker waits for its last frames to be received. */
#define LINGER_S 0.25

/* A frame that has arrived, and is kept until its recipient is ready for it. */
typedef struct pending_frame {
    struct frame frame;
    void *payload;
} pending_frame;

typedef struct worker {
    worker_sync sync;
    struct config config;
    ARRAY(tutti_comm *) comms;

    struct address address;
    struct recv_streams recv_streams;
    struct send_streams send_streams;
    ARRAY(pending_frame) pending_frames;

    struct device *_Atomic device; /* NULL until the progress thread has opened it */
    transport_states transports;
    rank_nic nic;
    int place_on_host;
    struct connections connections;
    struct queue queue;

    pthread_t progress;
    double stop_by_s;
} worker;

/* Listens on the interface that leads to `near`. The worker is not locked. NULL on failure. */
worker *worker_open(const config *config, const address *near, token token, status *status);
bool worker_start(worker *worker, status *status);

/* Joins the threads, after up to `linger_s` for the last messages to be received. Releases the lock
 * meanwhile. */
void worker_stop(worker *worker, double linger_s);

/* Frees a worker that is not locked, and is unstarted or stopped. */
void worker_free(worker *worker);

static inline void worker_lock(worker *worker)
{
    sync_lock(&worker->sync);
}

static inline void worker_unlock(worker *worker)
{
    sync_unlock(&worker->sync);
}

/* The progress thread. */
void *worker_progress(void *context);

/* The `on_local_error` of a worker's sync. */
void worker_on_local_error(void *context, const status *status, double delay_s);
