/* A worker's connections. Each opens when an operation first needs it, and then stays.
 *
 * A rank that needs one makes its own end, and offers it. The peer's progress thread makes the
 * other end, whether or not its caller has come that far, and offers that. Each rank then joins the
 * two ends, and confirms. */
#pragma once

#include "net/proxy.h"
#include "net/send_streams.h"
#include "plan/plan.h"

/* The most connections that one rank can have. */
enum { MAX_CONNECTIONS = 1 << 16 };

/* A rank of the communicator that opened the worker. */
typedef struct worker_peer {
    struct address address;
    int place;          /* among its node's ranks */
    bool shares_memory; /* with this rank */
} worker_peer;

typedef struct connection {
    int index, peer;
    uint32_t name;               /* among those to the peer */
    struct handshake *handshake; /* while it is opening */
    bool is_made, is_joined, is_confirmed;
    struct net_endpoint net_endpoint; /* which has an outbox only if the peer is on another node */
} connection;

/* The slots that this rank multicasts from, on a node that has no multicast buffer. */
typedef struct multicast_slots {
    uint32_t name; /* of the legs that share them */
    char *arena;
    memory_handle arena_handle;
    int64_t offset;
} multicast_slots;

typedef struct connections {
    struct send_streams *send_streams;
    struct device *device;
    struct proxy *proxy; /* NULL if every peer shares memory */
    worker_peer *peers;  /* NULL until set-up is done */
    int peer_count, self;

    struct index_map index_map;
    ARRAY(connection *) all;
    ARRAY(struct handshake *) handshakes;
    ARRAY(multicast_slots) multicast_slots;
    endpoint *endpoints; /* in the backend's memory, by index */
    int64_t bytes;       /* of slots and mailboxes */
} connections;

static inline bool connection_is_open(const connection *connection)
{
    return connection->is_joined && connection->is_confirmed;
}

/* What a connection's name encodes. */
typedef struct connection_traits {
    connection_kind kind;
    int channel;

    /* At most one of these. The legs of a switch step share slots in the multicast buffer. On a
     * node without one, a multicast's legs share slots in the head's memory, which all of them
     * read. */
    bool shares_slots, is_flagged, is_sliced;
    bool sends;
    int64_t slot_bytes;
} connection_traits;

static inline int connection_slots(connection_traits traits)
{
    return traits.is_sliced ? MAX_SLOTS : SLOTS;
}

/* The traits of a port's connection, unless it shares its slots. */
connection_traits connection_traits_for(const connections *connections, const tutti_plan *plan,
                                        const port *port, int peer);

/* The memory that a connection takes at this end. */
int64_t connection_bytes(const connections *connections, int peer, connection_traits traits);

/* A port's connection, which need not be open. NULL on failure. */
connection *connection_for(connections *connections, int peer, int tag, connection_traits traits,
                           status *status);

/* Takes a peer's FRAME_OFFER or FRAME_JOINED, once `peers` is set. */
bool connections_on_frame(connections *connections, const frame *frame, const void *payload,
                          status *status);

/* Closes the network, and returns whether it has. With `drains`, it first sends what is left. */
bool connections_leave(connections *connections, bool drains);

void connections_free(connections *connections);

/* ---- Between connections.c, multicast_slots.c and handshake.c ---- */

connection_traits connection_traits_of(uint32_t name);

/* The name that the other end has for a connection. */
static inline uint32_t connection_far_name(uint32_t name)
{
    return name ^ 1;
}

connection *connection_named(connections *connections, int peer, uint32_t name, status *status);
int64_t connection_own_slots_bytes(const connections *connections, int peer,
                                   connection_traits traits);

/* Gives slots to those of the connections that multicast from this rank's memory and have none. */
bool multicast_slots_reserve(connections *connections, connection *const *unmade, int count,
                             status *status);

/* NULL for any other connection. */
const multicast_slots *multicast_slots_of(const connections *connections, uint32_t name);

/* Makes this rank's ends of some connections to one peer, and offers them. */
bool handshake_begin(connections *connections, connection *const *unmade, int count,
                     status *status);

/* The errno with which the stream to the peer was lost, or 0. */
int handshake_error(const struct handshake *handshake);
void handshakes_free(connections *connections);
