/* What `tutti run` and `tutti doctor` need from a communicator beyond the public functions. The
 * communicator stays opaque, and the functions here take its lock where they need it. */
#pragma once

#include "bootstrap/unique_id.h"
#include "comm/config.h"
#include "plan/plan.h"
#include "system/last_error.h"

/* ---- Creating ---- */

/* As tutti_comm_create(), from a config that the caller may have changed after config_read(). The
 * communicator is ready for calls that name any algorithm. */
tutti_result comm_create(tutti_comm **created, const unique_id *unique_id, int rank, int ranks,
                         const config *config);

/* Rank 0 makes a unique id for another communicator, and every rank gets it. */
bool comm_share_unique_id(tutti_comm *comm, unique_id *unique_id, status *status);

/* An id for any ranks, on the interface that this rank uses. */
bool comm_create_unique_id(const tutti_comm *comm, unique_id *unique_id, status *status);

/* ---- Facts about a communicator whose set-up is done ---- */

typedef struct comm_info {
    int rank, ranks;
    const tutti_view *view;
    struct device *device;
    const char *transport;         /* the name of what joins the nodes */
    const char *nics;              /* those that this rank uses, or "" */
    const struct network *network; /* or NULL, if every peer shares memory */
    const char *fallback;          /* why peer access or multicast failed on this rank, or "" */
    int connections, max_connections;
    int64_t connection_bytes; /* of their slots and mailboxes */
    double timeout_s;
    uint64_t last_ticket; /* of the latest operation */
} comm_info;

comm_info comm_info_of(const tutti_comm *comm);

/* Whether a buffer that starts there is registered, and peers can reach it. */
bool comm_is_registered(const tutti_comm *comm, const void *address);

/* Fills in what the call leaves open, as the communicator would before running it. */
bool comm_resolve_call(tutti_comm *comm, call *call, status *status);

/* The memory that the connection of one of a plan's ports takes on this rank. */
int64_t comm_port_bytes(const tutti_comm *comm, const tutti_plan *plan, const port *port);

/* ---- Running ---- */

/* Runs the call as it is, whatever the options say. It is registered if its buffers are. */
tutti_result comm_run(tutti_comm *comm, const call *call, const void *input, void *output,
                      tutti_request *request);

/* The same, beside other communicators' calls. On a GPU it is on its own stream on return. */
tutti_result comm_run_beside(tutti_comm *comm, const call *call, const void *input, void *output,
                             tutti_request *request);

/* Issues a call that does not start until comm_drain(). */
tutti_result comm_hold_back(tutti_comm *comm, const call *call, tutti_request *request);

/* Returns when this rank's operations are over. */
tutti_result comm_drain(tutti_comm *comm);

/* An all-gather of the process's own memory, over the bootstrap sockets. */
tutti_result comm_exchange(tutti_comm *comm, const void *mine, void *all, size_t bytes);

void comm_set_timeout(tutti_comm *comm, double timeout_s);

/* ---- Timing each operation by the executor's clock. None may be in progress. ---- */

/* Has each later operation note its end in `ends_ns`, at its ticket modulo MAX_RECORDED_ENDS. The
 * array is in the device's memory, and stays the caller's. NULL ends the recording. */
void comm_record_ends(tutti_comm *comm, uint64_t *ends_ns);
