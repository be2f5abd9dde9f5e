/* An RDMA port that a rank has opened: its registered memory, and its completions. */
#pragma once

#include "rdma_connection.h"

#include <infiniband/verbs.h>

/* Queue pairs that share a completion queue, and registered room for the notifications that they
 * await. */
enum { CQ_GROUP_QUEUE_PAIRS = 256 };
typedef struct cq_group {
    struct ibv_cq *completions;
    struct ibv_mr *key;
    int taken;
    bool is_armed;
    notification notifications[CQ_GROUP_QUEUE_PAIRS][MAX_SLOTS];
} cq_group;

typedef struct registration {
    const char *start;
    struct ibv_mr *key;
} registration;

typedef struct nic {
    rdma_port port;
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_comp_channel *events;
    bool uses_dma_buf; /* for the region that it registered last */
    ARRAY(cq_group *) cq_groups;
    ARRAY(registration) registrations;
} nic;

/* `nic` starts as zeros but for its port, and needs closing even after a failure. Its queue pairs
 * must have been destroyed by then. */
bool nic_open(nic *nic, status *status);
void nic_close(nic *nic);

/* Registers the region, unless it has been. */
bool nic_register(nic *nic, region region, status *status);

/* NULL if the region is not registered. */
const struct ibv_mr *nic_key(const nic *nic, region region);

/* Finds room for one more queue pair, which gets the cq group's last notifications. NULL on
 * failure. */
cq_group *nic_make_room(nic *nic, status *status);

/* Has the next completion wake whoever watches the list. */
void nic_watch(nic *nic, poll_set *list);

typedef void completion_handler(network *network, const struct ibv_wc *completion);

/* Returns whether there were any. */
bool nic_complete(nic *nic, completion_handler *handle, network *network);
