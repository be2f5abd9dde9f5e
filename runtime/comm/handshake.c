/* The handshake that opens some connections to one peer. */
#include "connections.h"

#include "numbers.h"
#include "system/log.h"

#include <stdlib.h>

typedef struct end_info {
    uint32_t name;
    int64_t mailbox, slots;        /* where they are in the arena */
    memory_handle multicast_arena; /* which has the slots instead, if it multicasts from them */
    net_endpoint_address net_endpoint;
} end_info;

typedef struct connect_offer {
    memory_handle arena, doorbell;
    end_info ends[];
} connect_offer;

typedef struct handshake {
    struct send_stream *send_stream;
    void *arena;
    int unopened;
} handshake;

int handshake_error(const handshake *handshake)
{
    return send_stream_error(handshake->send_stream);
}

static void end_handshake(connections *connections, int index)
{
    handshake *handshake = connections->handshakes.items[index];
    send_stream_drop(&handshake->send_stream);
    free(handshake);
    connections->handshakes.items[index] =
        connections->handshakes.items[--connections->handshakes.count];
}

void handshakes_free(connections *connections)
{
    for (int i = 0; connections->handshakes.count && i < connections->all.count; i++)
        connections->all.items[i]->handshake = NULL;
    while (connections->handshakes.count)
        end_handshake(connections, 0);
}

static void finish_if_open(connections *connections, connection *connection)
{
    handshake *handshake = connection->handshake;
    if (!handshake || !connection_is_open(connection))
        return;
    connection->handshake = NULL;
    if (--handshake->unopened)
        return;
    connections->device->backend->seal(connections->device, handshake->arena);
    int index = 0;
    while (connections->handshakes.items[index] != handshake)
        index++;
    end_handshake(connections, index);
}

/* ---- Joining the other end ---- */

/* Where the peer's parts are in this process. */
typedef struct peer_mapping {
    char *arena;
    void *doorbell;
    char *multicast_arena; /* the last that was attached */
} peer_mapping;

static void use_multicast_buffer(const connections *connections, connection_traits traits,
                                 endpoint *endpoint)
{
    const multicast_buffer *multicast_buffer = &connections->device->multicast_buffer;
    const bool multicasts = traits.kind == CONNECTION_MULTICAST,
               is_head = traits.sends == multicasts;
    const int head = is_head ? multicast_buffer->place : connections->peers[endpoint->peer].place;
    endpoint->slots = (is_head ? multicast_buffer->all : multicast_buffer->own) +
                      multicast_offset(head, multicasts, traits.channel);
    endpoint->access = !is_head                              ? ACCESS_PLAIN
                       : endpoint->peer == connections->self ? ACCESS_ALL_LEGS
                                                             : ACCESS_NONE;
}

static void use_multicast_slots(const connections *connections, const connection *connection,
                                const end_info *other, peer_mapping mapping, endpoint *endpoint)
{
    const bool is_own = endpoint->peer == connections->self;
    const uint32_t sender =
        endpoint->sends ? connection->name : connection_far_name(connection->name);
    const multicast_slots *own = multicast_slots_of(connections, sender);
    endpoint->slots = endpoint->sends || is_own ? own->arena + own->offset
                                                : mapping.multicast_arena + other->slots;
    endpoint->access = endpoint->sends && !is_own ? ACCESS_NONE : ACCESS_PLAIN;
}

static bool join(connections *connections, connection *connection, const end_info *other,
                 peer_mapping mapping, status *status)
{
    net_endpoint *net_endpoint = &connection->net_endpoint;
    const connection_traits traits = connection_traits_of(connection->name);
    endpoint endpoint = {.inbox = net_endpoint->inbox,
                         .outbox = net_endpoint->outbox,
                         .slots = net_endpoint->slots,
                         .slot_bytes = net_endpoint->slot_bytes,
                         .peer = connection->peer,
                         .sends = net_endpoint->sends,
                         .proxied = net_endpoint->outbox,
                         .access = traits.is_flagged ? ACCESS_FLAGGED : ACCESS_PLAIN,
                         .slot_count = (uint8_t)net_endpoint->slot_count};
    if (endpoint.proxied) {
        endpoint.peer_doorbell = proxy_doorbell(connections->proxy);
        if (!proxy_join(connections->proxy, net_endpoint, &other->net_endpoint, status))
            return false;
    } else {
        endpoint.outbox = (mailbox *)(mapping.arena + other->mailbox);
        endpoint.peer_doorbell = mapping.doorbell;
        if (!connection_own_slots_bytes(connections, connection->peer, traits))
            endpoint.slots = mapping.arena + other->slots;
        if (traits.shares_slots && connections->device->multicast_buffer.all)
            use_multicast_buffer(connections, traits, &endpoint);
        else if (traits.shares_slots)
            use_multicast_slots(connections, connection, other, mapping, &endpoint);
    }
    device *device = connections->device;
    connection->is_joined = device->backend->copy(
        device, &connections->endpoints[connection->index], &endpoint, sizeof endpoint, status);
    return connection->is_joined;
}

static bool join_all(connections *connections, int peer, const connect_offer *connect_offer,
                     int count, peer_mapping mapping, status *status)
{
    device *device = connections->device;
    memory_handle attached = {0};
    for (int i = 0; i < count; i++) {
        const end_info *other = &connect_offer->ends[i];
        const connection_traits traits = connection_traits_of(other->name);
        if (traits.shares_slots && traits.sends && peer != connections->self &&
            !device->multicast_buffer.all &&
            memcmp(&attached, &other->multicast_arena, sizeof attached) != 0) {
            attached = other->multicast_arena;
            if (!device->backend->attach(device, &attached, (void **)&mapping.multicast_arena,
                                         status))
                return false;
        }
        connection *connection =
            connection_named(connections, peer, connection_far_name(other->name), status);
        if (!connection || !join(connections, connection, other, mapping, status))
            return false;
        connection->is_confirmed |= peer == connections->self;
        finish_if_open(connections, connection);
    }
    return true;
}

/* ---- Making this end ---- */

/* A connection to another node has a second mailbox, for the proxy. */
static bool make_end(connections *connections, connection *connection, char *arena, region region,
                     end_info *end_info, status *status)
{
    const connection_traits traits = connection_traits_of(connection->name);
    const worker_peer *peer = &connections->peers[connection->peer];
    mailbox *mailboxes = (mailbox *)(arena + end_info->mailbox);
    end_info->name = connection->name;
    const multicast_slots *multicast = multicast_slots_of(connections, connection->name);
    if (multicast) {
        end_info->multicast_arena = multicast->arena_handle;
        end_info->slots = multicast->offset;
    }
    connection->is_made = true;
    connection->net_endpoint = (net_endpoint){.sends = traits.sends,
                                              .peer = connection->peer,
                                              .channel = traits.channel,
                                              .address = peer->address,
                                              .region = region,
                                              .slots = region.start + end_info->slots,
                                              .slot_bytes = traits.slot_bytes,
                                              .slot_count = connection_slots(traits),
                                              .inbox = &mailboxes[0],
                                              .outbox = peer->shares_memory ? NULL : &mailboxes[1]};
    return peer->shares_memory || proxy_offer(connections->proxy, &connection->net_endpoint,
                                              &end_info->net_endpoint, status);
}

/* Shared memory holds the slots in the arena, after the mailboxes. For the network they have a
 * region to themselves, since the proxy must reach the mailboxes and a NIC only the slots. */
static bool reserve(connections *connections, int peer, size_t mailbox_bytes,
                    connect_offer *connect_offer, void **arena, region *slots, status *status)
{
    device *device = connections->device;
    const backend *backend = device->backend;
    connections->bytes += (int64_t)slots->bytes;
    if (connections->peers[peer].shares_memory) {
        connect_offer->doorbell = device->doorbell_handle;
        const bool reserved =
            backend->reserve(device, peer == connections->self ? MEMORY_OWN : MEMORY_SHARED,
                             slots->bytes, arena, &connect_offer->arena, status);
        slots->start = *arena;
        return reserved;
    }
    slots->bytes = (size_t)round_up(MAX((int64_t)slots->bytes, 1), EXPOSED_MULTIPLE);
    const bool is_exposed = proxy_network(connections->proxy)->reaches_device;
    if (!backend->reserve(device, MEMORY_PROXIED, mailbox_bytes, arena, NULL, status) ||
        !backend->reserve(device, is_exposed ? MEMORY_EXPOSED : MEMORY_PROXIED, slots->bytes,
                          (void **)&slots->start, NULL, status))
        return false;
    if (is_exposed)
        slots->dma_buf = backend->export_dma_buf(device, slots->start, slots->bytes);
    return true;
}

static bool make_ends(connections *connections, connection *const *unmade, int count,
                      connect_offer *connect_offer, void **arena, status *status)
{
    const int peer = unmade[0]->peer;
    const bool shares_memory = connections->peers[peer].shares_memory;
    const size_t each_bytes = (shares_memory ? 1 : 2) * sizeof(mailbox);
    const size_t mailbox_bytes = (size_t)count * each_bytes;
    region slots = {.bytes = shares_memory ? mailbox_bytes : 0, .dma_buf = NO_DESCRIPTOR};
    for (int i = 0; i < count; i++) {
        connect_offer->ends[i].mailbox = i * (int64_t)each_bytes;
        connect_offer->ends[i].slots = (int64_t)slots.bytes;
        slots.bytes += (size_t)connection_own_slots_bytes(connections, peer,
                                                          connection_traits_of(unmade[i]->name));
    }
    log_line(LOG_DEBUG, connections->self, "opening %d connections to rank %d, over %s", count,
             peer,
             shares_memory ? "shared memory" : proxy_network(connections->proxy)->transport->name);
    bool made = multicast_slots_reserve(connections, unmade, count, status) &&
                reserve(connections, peer, mailbox_bytes, connect_offer, arena, &slots, status);
    for (int i = 0; made && i < count; i++)
        made = make_end(connections, unmade[i], *arena, slots, &connect_offer->ends[i], status);
    descriptor_close(&slots.dma_buf);
    return made;
}

static bool post_offer(connections *connections, connection *const *unmade, int count,
                       const connect_offer *connect_offer, void *arena, status *status)
{
    handshake *handshake = malloc(sizeof *handshake);
    if (!handshake || !array_append(&connections->handshakes, handshake)) {
        free(handshake);
        return out_of_memory(status);
    }
    *handshake = (struct handshake){
        send_stream_hold(connections->send_streams, &connections->peers[unmade[0]->peer].address),
        arena, count};
    for (int i = 0; i < count; i++)
        unmade[i]->handshake = handshake;
    send_stream_post(handshake->send_stream,
                     (frame){.kind = FRAME_OFFER,
                             .from = connections->self,
                             .bytes = sizeof *connect_offer + (size_t)count * sizeof(end_info)},
                     connect_offer);
    return true;
}

bool handshake_begin(connections *connections, connection *const *unmade, int count, status *status)
{
    const int peer = unmade[0]->peer;
    connect_offer *connect_offer =
        calloc(1, sizeof *connect_offer + (size_t)count * sizeof(end_info));
    void *arena = NULL;
    const bool begun = (connect_offer || out_of_memory(status)) &&
                       make_ends(connections, unmade, count, connect_offer, &arena, status) &&
                       (peer == connections->self
                            ? join_all(connections, peer, connect_offer, count,
                                       (peer_mapping){.arena = arena}, status)
                            : post_offer(connections, unmade, count, connect_offer, arena, status));
    free(connect_offer);
    return begun;
}

/* ---- Frames from the peer ---- */

/* A connection that shares slots has none of its own, so its peer must share memory. */
static bool check_name(const connections *connections, int peer, uint32_t name, status *status)
{
    const connection_traits traits = connection_traits_of(name);
    const bool can_share_slots = connections->peers[peer].shares_memory &&
                                 (connections->device->multicast_buffer.all
                                      ? traits.channel < MULTICAST_CHANNELS
                                      : traits.kind == CONNECTION_MULTICAST && traits.slot_bytes);
    return (traits.kind <= CONNECTION_TRANSFERS && (!traits.shares_slots || can_share_slots)) ||
           fail(status, "rank %d offered a connection that cannot exist", peer);
}

static bool offer_missing_ends(connections *connections, int peer,
                               const connect_offer *connect_offer, int count, status *status)
{
    ARRAY(connection *) unmade = {0};
    bool answered = true;
    for (int i = 0; answered && i < count; i++) {
        const uint32_t name = connection_far_name(connect_offer->ends[i].name);
        connection *connection = check_name(connections, peer, name, status)
                                     ? connection_named(connections, peer, name, status)
                                     : NULL;
        answered = connection && (connection->is_made || array_append(&unmade, connection) ||
                                  out_of_memory(status));
    }
    answered = answered &&
               (!unmade.count || handshake_begin(connections, unmade.items, unmade.count, status));
    free(unmade.items);
    return answered;
}

static bool take_offer(connections *connections, int peer, const connect_offer *connect_offer,
                       int count, status *status)
{
    device *device = connections->device;
    peer_mapping mapping = {0};
    if (!offer_missing_ends(connections, peer, connect_offer, count, status) ||
        (connections->peers[peer].shares_memory &&
         (!device->backend->attach(device, &connect_offer->arena, (void **)&mapping.arena,
                                   status) ||
          (device->doorbell && !device->backend->attach(device, &connect_offer->doorbell,
                                                        &mapping.doorbell, status)))) ||
        !join_all(connections, peer, connect_offer, count, mapping, status))
        return false;

    /* The offer goes back to say which ends were joined. */
    send_streams_post(connections->send_streams, &connections->peers[peer].address,
                      (frame){.kind = FRAME_JOINED,
                              .from = connections->self,
                              .bytes = sizeof *connect_offer + (size_t)count * sizeof(end_info)},
                      connect_offer);
    return true;
}

static bool take_confirmation(connections *connections, int peer, const connect_offer *own,
                              int count, status *status)
{
    for (int i = 0; i < count; i++) {
        connection *connection = connection_named(connections, peer, own->ends[i].name, status);
        if (!connection)
            return false;
        connection->is_confirmed = true;
        finish_if_open(connections, connection);
    }
    return true;
}

bool connections_on_frame(connections *connections, const frame *frame, const void *payload,
                          status *status)
{
    if (frame->bytes < sizeof(connect_offer) || frame->from < 0 ||
        frame->from >= connections->peer_count || frame->from == connections->self)
        return true;
    const int count = (int)((frame->bytes - sizeof(connect_offer)) / sizeof(end_info));
    return (frame->kind == FRAME_OFFER ? take_offer : take_confirmation)(connections, frame->from,
                                                                         payload, count, status);
}
