/* A communicator: one rank's part in a group of ranks. Its worker's lock guards it. */
#pragma once

#include "bootstrap/bootstrap.h"
#include "control_gather.h"
#include "health/final_check.h"
#include "health/liveness.h"
#include "health/watchdog.h"
#include "peer_access.h"
#include "windows.h"
#include "worker.h"

/* The calls made between tutti_group_start() and tutti_group_end(). */
typedef struct call_group {
    int depth;
    pthread_t owner;
    ARRAY(operation) collectives;
    ARRAY(transfer) transfers;
    void *stream;  /* of the transfers */
    status status; /* of the first call that failed */
} call_group;

struct tutti_comm {
    struct worker *worker;
    struct config config;
    int rank, ranks; /* once the roster has come */
    tutti_view *view;
    void *links; /* the view's, if the config describes a cluster */

    control_plane control;
    struct bootstrap bootstrap;
    ARRAY(gather) gathers;
    struct peer_access peer_access;
    bool is_failure_reported;   /* to the application */
    bool calls_name_algorithms; /* as those of `tutti run` do, whatever the options say */

    /* The root of a shrink or a grow listens here, so it outlasts the worker's threads. */
    struct address shrink_address;
    int shrink_listener;
    uint64_t grows; /* that have begun */

    struct signature_check signature_check;
    struct final_check final_check;
    struct watchdog watchdog;
    struct diagnosis diagnosis;
    struct liveness liveness;
    struct voter_record *voter_record;
    struct quorum *quorum; /* of a shrink's child */

    bool is_planning; /* a thread is, without the lock: see planning.h */
    plan_cache plans;
    choice_cache choices;
    windows windows;
    call_group group;
    uint64_t last_ticket;
};

/* Adds a communicator to the worker. For a child, `rank` and `ranks` are its parent's. NULL on
 * failure. */
tutti_comm *comm_open(worker *worker, const config *config, uint64_t id, int rank, int ranks,
                      status *status);

/* Gives it its parent's voter or, with no parent, a new one. */
bool comm_join_voter(tutti_comm *comm, const tutti_comm *parent, bool is_shrunk, status *status);

/* Tells the other ranks that this one leaves, and drops every stream to them. */
void comm_leave(tutti_comm *comm);

/* Takes it off its worker, and frees it. None of its operations may be queued. */
void comm_close(tutti_comm *comm);

/* For the progress thread. `on_frame` returns false to defer the frame. `poll` returns its next
 * deadline. */
bool comm_on_frame(tutti_comm *comm, const frame *frame, const void *payload);
double comm_poll(tutti_comm *comm, double now_s);

void group_clear(tutti_comm *comm);

/* Fails the communicator, and all that share its worker. */
void comm_fail_worker(tutti_comm *origin, const failure *failure, bool is_found_here);

/* ---- The stages of set-up after the bootstrap ---- */

void topology_exchange_begin(tutti_comm *comm);
void topology_exchange_end(tutti_comm *comm, bool shares_memory);

/* ---- Splitting ---- */

/* `child` is NULL on a rank without a colour. */
void split_begin(tutti_comm *parent, const tutti_comm *child, int color, int key);
void split_on_overdue(tutti_comm *parent, const frame *frame, const void *payload);
