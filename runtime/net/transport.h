/* How messages cross the network. The proxy drives a transport, and calls one function at a time.
 */
#pragma once

#include "exec/backend.h"
#include "frame.h"
#include "plan/nics.h"
#include "poll_set.h"
#include "ports.h"

#include <tutti/tutti.h>

/* One allocation, which holds the slots of some endpoints. */
typedef struct region {
    char *start;
    size_t bytes;
    int dma_buf; /* of MEMORY_EXPOSED, while its endpoints are being offered; else NO_DESCRIPTOR */
} region;

/* This rank's end of a connection to another node. */
typedef struct net_endpoint {
    bool sends;
    int peer, channel;
    struct address address; /* the peer's */
    struct region region;
    char *slots;
    int64_t slot_bytes;
    int slot_count;
    mailbox *inbox, *outbox; /* the executor reads the first and writes the second */
    uint64_t relayed;        /* messages or credits that the proxy has passed on */
    void *state;             /* the transport's */
} net_endpoint;

/* Where a message lies among the endpoint's slots. */
static inline uint64_t net_slot_offset(const net_endpoint *endpoint, uint64_t count)
{
    return count % (uint64_t)endpoint->slot_count * (uint64_t)endpoint->slot_bytes;
}

/* What the other end needs to reach an endpoint. */
typedef struct net_endpoint_address {
    uint64_t words[72];
} net_endpoint_address;

typedef struct transport transport;

/* The ports that are nearest to one rank. All zeros if they are not known. */
typedef struct rank_nic {
    uint64_t identity;   /* the same for the ranks of a host that share them */
    double bytes_per_us; /* of each */
    int ports;
    nic_kind kind;
    tutti_net net;
} rank_nic;

typedef struct network_config {
    struct device *device;
    struct token token;
    struct address address;
    int rank, place; /* in the job, and among its host's ranks */
    int cores;       /* that it has to itself */
} network_config;

/* A transport as one rank has opened it. The transport keeps its own state after this struct. */
typedef struct network {
    const struct transport *transport;
    network_config config;
    char nics[128];
    char path[256];           /* where an RDMA transport has the slots, and why, in words */
    bool reaches_device;      /* slots must be MEMORY_EXPOSED */
    bool has_failed_check;    /* GPUDirect could be set up, but gave wrong data or none */
    const char *registration; /* how a GPU's memory was last registered, as an end for `path` */

    uint64_t rail_bytes[MAX_RAILS]; /* that an RDMA transport has sent */

    /* Each is cleared by whoever acts on it. */
    atomic_bool has_arrivals; /* an inbox has been written */
    struct status error; /* an error in reaching `lost`'s peer or, if that is NULL, in this rank */
    const net_endpoint *lost;
} network;

struct transport {
    const char *name;
    tutti_net net;

    /* Whether this host can use it. Unless it can, `status` says why not. */
    transport_state (*availability)(status *status);

    /* The same for `auto`, where that asks for more. Otherwise NULL. */
    transport_state (*availability_for_auto)(status *status);

    /* NULL for TCP. Lists every NIC, used or not. The list needs freeing whatever the state. */
    transport_state (*list_ports)(port_list *ports, status *status);

    /* NULL for TCP. Finds the ports that `open` would use for the GPU with this PCI address. */
    rank_nic (*find_nic)(const transport *transport, const char *bus_id);

    /* Returns NULL on failure. Closing releases every endpoint. */
    network *(*open)(const network_config *config, status *status);
    void (*close)(network *network);

    /* NULL for TCP. Registers the region of an endpoint that is about to be offered, unless it has.
     * That may call CUDA, so it alone is called while the proxy goes on with the others. */
    bool (*register_region)(network *network, region region, status *status);

    /* An endpoint is offered, and then joined to the offer of the other end. It must not move. */
    bool (*offer)(network *network, net_endpoint *endpoint, net_endpoint_address *own,
                  status *status);
    bool (*join)(network *network, net_endpoint *endpoint, const net_endpoint_address *other,
                 status *status);

    /* Carries the next message, whose number is `count`, and then its stamp. A credit
     * tells the sender that `count` messages have been consumed. False means "not now". */
    bool (*send)(network *network, net_endpoint *endpoint, uint64_t count, uint64_t stamp,
                 size_t bytes);
    bool (*credit)(network *network, net_endpoint *endpoint, uint64_t count);

    /* Whether all messages have left this process. */
    bool (*is_flushed)(network *network);

    /* Adds its descriptors to the list. If the proxy will sleep, returns for how many seconds it
     * may if nothing wakes the list: 0 if something has happened already. */
    double (*watch)(network *network, poll_set *list, bool will_sleep);

    /* Handles what has arrived or can be sent, after the list has been polled. */
    void (*serve)(network *network, const poll_set *list);
};

static inline void net_endpoint_notify(network *network, const net_endpoint *endpoint,
                                       uint64_t word, uint64_t value)
{
    __atomic_store_n(&endpoint->inbox->words[word], value, __ATOMIC_SEQ_CST);
    network->has_arrivals = true;
}

extern const transport tcp_transport, verbs_transport, ofi_transport;

/* In the order in which `auto` tries them, and NULL after the last. */
extern const transport *const transports[];

transport_state transport_state_for_auto(const transport *transport, status *status);

/* What `auto` would choose if all hosts were like this one. */
const transport *transport_default(void);
