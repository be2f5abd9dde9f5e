/* What a connection does in both RDMA transports, verbs and ofi.
 *
 * A rank's NICs are its rails, and its rail i talks to the peer's rail i. Every connection spreads
 * its bytes over all the rails, so they share the load whatever the algorithm and the number of
 * channels. A message is cut into stripes, each of which is an RDMA write into the receiver's slot.
 * Its parts may arrive in any order, and the receiver's executor sees it once all are there. */
#pragma once

#include "transport.h"

/* The small message that announces a slot's data, or that carries a credit. */
typedef struct notification {
    uint64_t value; /* a stamp, or the count of a credit */
    uint8_t slot;   /* the message's number modulo MAX_SLOTS */
    uint8_t parts;  /* how many completions the receiver gets for the message */
    uint8_t rails;  /* a bit for each that carried a stripe */
} notification;

typedef struct stripe {
    int rail;
    uint64_t offset; /* among the endpoint's slots */
    size_t bytes;
} stripe;

/* An empty message has one empty stripe. */
typedef struct striping {
    int count;
    stripe stripes[MAX_RAILS];
    uint8_t rails; /* as in a notification */
} striping;

/* A message that has arrived in part. */
typedef struct arrival {
    struct notification notification; /* zeros until it has come */
    int parts, unflushed;
} arrival;

typedef struct rdma_connection {
    struct network *network;
    const struct net_endpoint *endpoint;
    int rail_count;
    bool is_broken;
    uint64_t sent_bytes[MAX_RAILS];
    arrival arrivals[MAX_SLOTS];
} rdma_connection;

rdma_connection rdma_connection_of(network *network, const net_endpoint *endpoint, int rail_count);

/* Keeps to the rails that both ends have. */
void rdma_connection_join(rdma_connection *connection, uint32_t far_rail_count);

/* Cuts a message for the rails that have carried the fewest bytes. */
striping rdma_connection_stripe(rdma_connection *connection, uint64_t count, size_t bytes);

/* Before Hopper, a kernel could see a stamp in host memory before the data that a NIC has written
 * to the GPU. A read over PCI cannot overtake those writes, so the stamp waits for one, as in NCCL.
 */
bool rdma_connection_needs_flush(const rdma_connection *connection);

/* Counts a part of a message, with its notification unless that is NULL. Returns a bit for each
 * rail on which the caller must now read the slot back, and then call rdma_connection_on_flush().
 */
unsigned rdma_connection_on_part(rdma_connection *connection, int slot,
                                 const notification *notification);
void rdma_connection_on_flush(rdma_connection *connection, int slot);

/* A credit can fail because its receiver has finished and left, which is no error. */
void rdma_connection_lose(rdma_connection *connection, bool was_credit, const char *nic,
                          const char *cause);
