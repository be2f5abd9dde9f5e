/* The TCP transport. All connections to a peer share the stream to it. A message has a slot waiting
 * for it, so none ever blocks those behind. */
#include "transport.h"

#include <stdlib.h>

typedef struct line {
    const struct wire *wire;
    struct outlet *outlet; /* once joined */
    uint64_t far_number;
    uint64_t arrived; /* messages */
} line;

typedef struct tcp {
    struct network network;
    ARRAY(line *) lines;
} tcp;

static void *place(void *context, const frame *frame)
{
    const tcp *tcp = context;
    if (frame->subject >= (uint64_t)tcp->lines.count)
        return NULL;
    const line *line = tcp->lines.items[frame->subject];
    const wire *wire = line->wire;
    const bool fits = frame->kind == FRAME_CREDIT
                          ? wire->sends && frame->bytes == 0
                          : !wire->sends && frame->bytes <= (uint64_t)wire->slot_bytes;
    return fits ? wire->slots + (int64_t)(line->arrived % SLOTS) * wire->slot_bytes : NULL;
}

static void deliver(void *context, const frame *frame, void *payload)
{
    (void)payload;
    tcp *tcp = context;
    line *line = tcp->lines.items[frame->subject];
    wire_announce(&tcp->network, line->wire, line->wire->sends ? 0 : line->arrived++ % SLOTS,
                  frame->detail);
}

static network *tcp_open(const network_terms *terms, status *status)
{
    tcp *tcp = calloc(1, sizeof *tcp);
    if (!tcp) {
        (void)out_of_memory(status);
        return NULL;
    }
    tcp->network = (network){.transport = &tcp_transport,
                             .terms = *terms,
                             .path = *terms->device->bus_id ? "pinned host memory" : "host memory"};
    address_interface(&terms->address, tcp->network.nics, sizeof tcp->network.nics);
    terms->inlets->bulk = (recipient){tcp, place, deliver};
    return &tcp->network;
}

static void tcp_close(network *network)
{
    tcp *tcp = (struct tcp *)network;
    for (int i = 0; i < tcp->lines.count; i++) {
        outlet_drop(&tcp->lines.items[i]->outlet);
        free(tcp->lines.items[i]);
    }
    network->terms.inlets->bulk = (recipient){0};
    free(tcp->lines.items);
    free(tcp);
}

static bool tcp_offer(network *network, wire *wire, wire_address *own, status *status)
{
    tcp *tcp = (struct tcp *)network;
    own->words[0] = (uint64_t)tcp->lines.count;
    line *line = calloc(1, sizeof *line);
    if (!line || !array_append(&tcp->lines, line)) {
        free(line);
        return out_of_memory(status);
    }
    line->wire = wire;
    wire->state = line;
    return true;
}

static bool tcp_join(network *network, wire *wire, const wire_address *other, status *status)
{
    line *line = wire->state;
    line->far_number = other->words[0];
    line->outlet = outlet_hold(network->terms.outlets, &wire->address);
    return line->outlet || out_of_memory(status);
}

static bool tcp_send(network *network, wire *wire, uint64_t count, uint64_t stamp, size_t bytes)
{
    (void)network;
    const line *line = wire->state;
    outlet_lend(line->outlet, (frame){FRAME_DATA, TUTTI_NOBODY, line->far_number, stamp, bytes},
                wire->slots + (int64_t)(count % SLOTS) * wire->slot_bytes);
    return true;
}

static bool tcp_credit(network *network, wire *wire, uint64_t count)
{
    (void)network;
    const line *line = wire->state;
    outlet_post(line->outlet, (frame){FRAME_CREDIT, TUTTI_NOBODY, line->far_number, count, 0},
                NULL);
    return true;
}

static bool tcp_is_flushed(const network *network)
{
    const tcp *tcp = (const struct tcp *)network;
    for (int i = 0; i < tcp->lines.count; i++)
        if (!outlet_is_flushed(tcp->lines.items[i]->outlet))
            return false;
    return true;
}

const transport tcp_transport = {
    .name = "tcp",
    .open = tcp_open,
    .close = tcp_close,
    .offer = tcp_offer,
    .join = tcp_join,
    .send = tcp_send,
    .credit = tcp_credit,
    .is_flushed = tcp_is_flushed,
};
