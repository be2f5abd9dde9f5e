/* The NICs of the ofi transport, and the requests that it posts to them. */
#pragma once

#include "ofi_nic.h"
#include "rdma_connection.h"

/* A notification as it travels. An endpoint takes those of all its connections. */
typedef struct ofi_message {
    uint64_t nonce;      /* the receiver's: a NIC may give a closed endpoint's name to a new one */
    uint32_t connection; /* as the receiver numbers them */
    struct notification notification;
} ofi_message;

typedef enum request_kind { RECEIVE, WRITE, NOTIFY, CREDIT, FLUSH } request_kind;

typedef struct ofi_request {
    struct fi_context2 context; /* the provider's, from when it is posted until it completes */
    struct ofi_request *next;
    request_kind kind;
    int slot;
    struct ofi_connection *connection; /* NULL for a receive */
    struct stripe stripe;              /* all have a rail, but only writes and flushes a place */
    ofi_message message;
} ofi_request;

typedef struct ofi_connection {
    rdma_connection rdma;
    uint32_t far_number;
    uint64_t far_nonce;
    struct ofi_link {
        fi_addr_t peer;
        ofi_memory slots, far_slots;
    } links[MAX_RAILS];
    uint64_t refused_in_round; /* when the provider last had no room for its requests */

    /* Of a sender, in messages. A message is finished when all its requests have completed. */
    uint64_t sent, finished, credited;
    int unfinished[MAX_SLOTS];    /* requests */
    ofi_request *held[MAX_SLOTS]; /* a notification that waits until the writes are delivered */

    /* Of a receiver. */
    bool is_crediting;
    ofi_request *flushes; /* by slot and rail, or NULL if it needs none */
} ofi_connection;

/* What a write's CQ data says. */
static inline uint32_t cq_data_of(uint32_t connection, int slot)
{
    return connection * MAX_SLOTS + (uint32_t)slot;
}

/* Enough to keep 8 rails busy with the writes of 32 channels. More receives would only save the
 * provider from keeping a burst of notifications itself. */
enum { OFI_SENDS = 1024, OFI_RECEIVES_PER_RAIL = 128 };

/* A rank's rails, and its requests. It lies in memory that is registered with each rail. */
typedef struct ofi_rails {
    int count;
    ofi_nic nics[MAX_RAILS];
    void *descriptors[MAX_RAILS]; /* of this struct */
    fi_addr_t selves[MAX_RAILS];

    ofi_request *spare;
    int spare_count;
    ofi_request *queued, **queue_end;
    uint64_t round; /* counts the calls of ofi_rails_post() */

    uint64_t flushed_word; /* where flushes land */
    ofi_request sends[OFI_SENDS], receives[MAX_RAILS][OFI_RECEIVES_PER_RAIL];
} ofi_rails;

/* Opens the NICs and queues their receives. NULL on failure. */
ofi_rails *ofi_rails_open(const network *network, const port_list *ports, status *status);
void ofi_rails_close(ofi_rails *rails);

/* There must be a spare one. */
ofi_request *ofi_request_take(ofi_rails *rails, ofi_request request);
void ofi_request_release(ofi_rails *rails, ofi_request *request);

/* Queues the request for the next ofi_rails_post(). */
void ofi_request_queue(ofi_rails *rails, ofi_request *request);

/* Posts the queued requests that the provider has room for. `handle` gets the error of any that it
 * rejects, as if it were a completion. */
void ofi_rails_post(ofi_rails *rails, ofi_completion_handler *handle, network *network);
