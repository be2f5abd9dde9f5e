/* How messages cross the network. The progress thread stands in for the far end of a connection:
 * it passes on what the executor announces, and announces what arrives. */
#pragma once

#include "exec/task.h"
#include "inlets.h"
#include "outlets.h"

/* This rank's end of a connection to another node. */
typedef struct wire {
    bool sends;
    struct address peer;
    char *slots;
    int64_t slot_bytes;
    mailbox *inbox; /* the executor reads it */
    void *state;    /* the transport's */
} wire;

/* What the other end needs to reach a wire. */
typedef struct wire_address {
    uint64_t words[12];
} wire_address;

typedef struct transport transport;

/* A rank's hold on a transport, which keeps its own state behind this. */
typedef struct network {
    const struct transport *transport;
    struct inlets *inlets;
    struct outlets *outlets;
    bool has_news; /* an inbox has been written since this was cleared */
} network;

struct transport {
    const char *name;

    /* Returns NULL on failure. Closing releases every wire. */
    network *(*open)(inlets *inlets, outlets *outlets, status *status);
    void (*close)(network *network);

    /* A wire is offered, and then joined to the offer of the other end. It must not move. */
    bool (*offer)(network *network, wire *wire, wire_address *own, status *status);
    bool (*join)(network *network, wire *wire, const wire_address *other, status *status);

    /* Carries the next message, which is in slot `count` modulo SLOTS, and then its stamp. */
    void (*send)(network *network, wire *wire, uint64_t count, uint64_t stamp, size_t bytes);
    /* Tells the sender that `count` messages have been consumed. */
    void (*credit)(network *network, wire *wire, uint64_t count);

    /* Whether all that was sent has left this process. */
    bool (*is_flushed)(const network *network);
};

static inline void wire_announce(network *network, const wire *wire, uint64_t word, uint64_t value)
{
    __atomic_store_n(&wire->inbox->words[word], value, __ATOMIC_SEQ_CST);
    network->has_news = true;
}

extern const transport tcp_transport;
