/* The ofi transport, over libfabric's reliable datagram endpoints. It assumes no order at all,
 * since EFA and Slingshot send each packet by any path.
 *
 * Each stripe of a message is an RDMA write into the slot that its credit has freed, and a
 * notification carries the stamp. If writes can bring CQ data, all these leave at once, and the
 * receiver counts them. If not, the notification leaves when the writes have been delivered. */
#include "index_map.h"
#include "numbers.h"
#include "ofi_ports.h"
#include "ofi_rails.h"
#include "rdma_network.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

/* How long the proxy may sleep. Nothing wakes it when a provider has room again, or when a NIC
 * without a descriptor has something. A GPU's rank waits for that only between its kernels, and so
 * can wait longer. Slingshot's manual warns that even a descriptor can miss an event. */
static const double busy_nap_s = 100e-6, idle_nap_s = 1e-3, descriptor_nap_s = 0.05;

typedef struct ofi_connection_address {
    uint64_t nonce, slots;
    uint32_t number, rail_count;
    struct {
        ofi_name name;
        uint64_t key;
    } links[MAX_RAILS];
} ofi_connection_address;
static_assert(sizeof(ofi_connection_address) <= sizeof(net_endpoint_address),
              "an address must fit");

/* Another rank's endpoints, as each of this rank's address vectors numbers them. */
typedef struct ofi_peer {
    int rail_count;
    fi_addr_t addresses[MAX_RAILS];
} ofi_peer;

typedef struct ofi {
    struct network network;
    uint64_t nonce; /* a random number that names this network */
    ofi_rails *rails;
    ARRAY(ofi_connection *) connections;
    index_map peer_numbers; /* by nonce */
    ARRAY(ofi_peer) peers;
} ofi;

/* ---- Opening ---- */

/* It is called after the endpoints that the connections point to may have gone. */
static void ofi_close(network *network)
{
    ofi *ofi = (struct ofi *)network;
    if (ofi->rails)
        ofi_rails_close(ofi->rails);
    for (int i = 0; i < ofi->connections.count; i++) {
        free(ofi->connections.items[i]->flushes);
        free(ofi->connections.items[i]);
    }
    free(ofi->connections.items);
    free(ofi->peers.items);
    index_map_free(&ofi->peer_numbers);
    free(ofi);
}

static network *open_rails(const network *settled, const port_list *ports, status *status)
{
    ofi *ofi = calloc(1, sizeof *ofi);
    if (!ofi) {
        (void)out_of_memory(status);
        return NULL;
    }
    ofi->network = *settled;
    if ((getrandom(&ofi->nonce, sizeof ofi->nonce, 0) == sizeof ofi->nonce ||
         fail(status, "cannot get random bytes: %s", strerror(errno))) &&
        (ofi->rails = ofi_rails_open(settled, ports, status)))
        return &ofi->network;
    ofi_close(&ofi->network);
    return NULL;
}

static network *ofi_open(const network_config *config, status *status)
{
    return rdma_network_open(&ofi_transport, open_rails, config, status);
}

/* ---- Connections ---- */

static bool ofi_register_region(network *network, region region, status *status)
{
    ofi_rails *rails = ((ofi *)network)->rails;
    if (!network->reaches_device)
        keep_from_children(region.start, region.bytes);
    for (int rail = 0; rail < rails->count; rail++)
        if (!ofi_nic_register(&rails->nics[rail], region, network->reaches_device, true, status))
            return false;
    return true;
}

static bool ofi_offer(network *network, net_endpoint *endpoint, net_endpoint_address *own,
                      status *status)
{
    ofi *ofi = (struct ofi *)network;
    const ofi_nic *nics = ofi->rails->nics;
    if ((size_t)endpoint->slot_bytes > nics->info->ep_attr->max_msg_size)
        return decline(status, "%s writes at most %zu bytes at a time; use a smaller chunk",
                       nics->name, nics->info->ep_attr->max_msg_size);
    const int number = ofi->connections.count;
    ofi_connection *connection = endpoint->state = calloc(1, sizeof *connection);
    if (!connection || !array_append(&ofi->connections, connection)) {
        free(connection);
        return out_of_memory(status);
    }
    connection->rdma = rdma_connection_of(network, endpoint, ofi->rails->count);
    const int rail_count = connection->rdma.rail_count;
    if (rdma_connection_needs_flush(&connection->rdma) &&
        !(connection->flushes = calloc((size_t)rail_count * MAX_SLOTS, sizeof(ofi_request))))
        return out_of_memory(status);

    ofi_connection_address address = {
        .nonce = ofi->nonce, .number = (uint32_t)number, .rail_count = (uint32_t)rail_count};
    for (int rail = 0; rail < rail_count; rail++) {
        const ofi_memory slots = ofi_nic_memory(&nics[rail], endpoint->region, endpoint->slots);
        connection->links[rail].slots = slots;
        address.slots = slots.address;
        address.links[rail].name = nics[rail].own_name;
        address.links[rail].key = endpoint->sends ? 0 : slots.key;
    }
    memcpy(own, &address, sizeof address);
    return true;
}

/* Adds the peer's first rails to the address vectors, unless they are there. NULL on failure. */
static const ofi_peer *find_peer(ofi *ofi, const ofi_connection_address *far, int rail_count,
                                 status *status)
{
    const int number = index_map_get(&ofi->peer_numbers, far->nonce);
    if (number < 0 || (number >= ofi->peers.count && !array_append(&ofi->peers, (ofi_peer){0}))) {
        (void)out_of_memory(status);
        return NULL;
    }
    ofi_peer *peer = &ofi->peers.items[number];
    for (; peer->rail_count < rail_count; peer->rail_count++) {
        const int rail = peer->rail_count;
        if (far->nonce == ofi->nonce)
            peer->addresses[rail] = ofi->rails->selves[rail];
        else if (!ofi_nic_add_peer(&ofi->rails->nics[rail], &far->links[rail].name,
                                   &peer->addresses[rail], status))
            return NULL;
    }
    return peer;
}

static bool ofi_join(network *network, net_endpoint *endpoint, const net_endpoint_address *other,
                     status *status)
{
    ofi_connection *connection = endpoint->state;
    ofi_connection_address far;
    memcpy(&far, other, sizeof far);
    rdma_connection_join(&connection->rdma, far.rail_count);
    connection->far_nonce = far.nonce;
    connection->far_number = far.number;
    const ofi_peer *peer = find_peer((ofi *)network, &far, connection->rdma.rail_count, status);
    for (int rail = 0; peer && rail < connection->rdma.rail_count; rail++) {
        connection->links[rail].peer = peer->addresses[rail];
        connection->links[rail].far_slots =
            (ofi_memory){.key = far.links[rail].key, .address = far.slots};
    }
    return peer;
}

/* ---- Completions ---- */

/* A slot is free once the receiver has consumed it and the provider has finished reading it. */
static void pass_on_credit(const ofi_connection *connection)
{
    const rdma_connection *rdma = &connection->rdma;
    const uint64_t count = MIN(connection->credited, connection->finished);
    if (count > control_read(&rdma->endpoint->inbox->words[0]))
        net_endpoint_notify(rdma->network, rdma->endpoint, 0, count);
}

static void on_part(ofi *ofi, ofi_connection *connection, int slot,
                    const notification *notification)
{
    rdma_connection *rdma = &connection->rdma;
    for (unsigned rails = rdma_connection_on_part(rdma, slot, notification); rails;
         rails &= rails - 1) {
        const int rail = __builtin_ctz(rails);
        ofi_request *flush = &connection->flushes[rail * MAX_SLOTS + slot];
        *flush =
            (ofi_request){.kind = FLUSH,
                          .slot = slot,
                          .connection = connection,
                          .stripe = {rail, net_slot_offset(rdma->endpoint, (uint64_t)slot), 0}};
        ofi_request_queue(ofi->rails, flush);
    }
}

/* NULL if there is none. */
static ofi_connection *connection_numbered(const ofi *ofi, uint32_t number)
{
    return number < (uint32_t)ofi->connections.count ? ofi->connections.items[number] : NULL;
}

static void on_message(ofi *ofi, const ofi_message *message)
{
    ofi_connection *connection = connection_numbered(ofi, message->connection);
    const notification *notification = &message->notification;
    if (!connection || message->nonce != ofi->nonce)
        return;
    if (connection->rdma.endpoint->sends) {
        connection->credited = MAX(connection->credited, notification->value);
        pass_on_credit(connection);
    } else {
        on_part(ofi, connection, notification->slot % MAX_SLOTS, notification);
    }
}

static void on_peers_write(ofi *ofi, uint32_t data)
{
    ofi_connection *connection = connection_numbered(ofi, data / MAX_SLOTS);
    if (connection && !connection->rdma.endpoint->sends)
        on_part(ofi, connection, (int)(data % MAX_SLOTS), NULL);
}

static void on_sent(ofi *ofi, ofi_connection *connection, int slot)
{
    if (--connection->unfinished[slot] == 1 && connection->held[slot]) {
        ofi_request_queue(ofi->rails, connection->held[slot]);
        connection->held[slot] = NULL;
    }
    while (connection->finished < connection->sent &&
           !connection->unfinished[connection->finished % MAX_SLOTS])
        connection->finished++;
    pass_on_credit(connection);
}

static void complete(network *network, const ofi_completion *completion)
{
    ofi *ofi = (struct ofi *)network;
    ofi_request *request = completion->context;
    if (!request) {
        on_peers_write(ofi, completion->data);
        return;
    }
    ofi_connection *connection = request->connection;
    /* A receive fails when its sender is lost, which the ranks find out in other ways. */
    if (request->kind == RECEIVE) {
        if (!completion->error)
            on_message(ofi, &request->message);
        ofi_request_queue(ofi->rails, request);
        return;
    }
    if (completion->error)
        rdma_connection_lose(&connection->rdma, request->kind == CREDIT,
                             ofi->rails->nics[request->stripe.rail].name, completion->error);
    if (request->kind == FLUSH) {
        if (!completion->error)
            rdma_connection_on_flush(&connection->rdma, request->slot);
        return;
    }
    if (request->kind == CREDIT)
        connection->is_crediting = false;
    else
        on_sent(ofi, connection, request->slot);
    ofi_request_release(ofi->rails, request);
}

static void ofi_serve(network *network, const poll_set *list)
{
    (void)list;
    ofi_rails *rails = ((ofi *)network)->rails;
    for (int rail = 0; rail < rails->count; rail++)
        ofi_nic_complete(&rails->nics[rail], complete, network);
    ofi_rails_post(rails, complete, network);
}

static double ofi_watch(network *network, poll_set *list, bool will_sleep)
{
    ofi_rails *rails = ((ofi *)network)->rails;
    ofi_rails_post(rails, complete, network);
    bool is_quiet = will_sleep && !network->has_arrivals;
    for (int rail = 0; is_quiet && rail < rails->count; rail++)
        is_quiet = ofi_nic_watch(&rails->nics[rail], list, network);
    if (!is_quiet)
        return 0;
    if (rails->queued)
        return busy_nap_s;
    return rails->nics->wait_fd != NO_DESCRIPTOR ? descriptor_nap_s
           : *network->config.device->bus_id     ? idle_nap_s
                                                 : busy_nap_s;
}

/* ---- Sending ---- */

static ofi_request *take_message(ofi_rails *rails, ofi_connection *connection, request_kind kind,
                                 int rail, notification notification)
{
    return ofi_request_take(
        rails,
        (ofi_request){.kind = kind,
                      .slot = notification.slot,
                      .connection = connection,
                      .stripe.rail = rail,
                      .message = {connection->far_nonce, connection->far_number, notification}});
}

static bool ofi_send(network *network, net_endpoint *endpoint, uint64_t count, uint64_t stamp,
                     size_t bytes)
{
    ofi_rails *rails = ((ofi *)network)->rails;
    ofi_connection *connection = endpoint->state;
    if (connection->rdma.is_broken || rails->spare_count <= connection->rdma.rail_count)
        return connection->rdma.is_broken;
    const striping striping = rdma_connection_stripe(&connection->rdma, count, bytes);
    const int slot = (int)(count % MAX_SLOTS), writes = bytes ? striping.count : 0;
    for (int i = 0; i < writes; i++)
        ofi_request_queue(rails,
                          ofi_request_take(rails, (ofi_request){.kind = WRITE,
                                                                .slot = slot,
                                                                .connection = connection,
                                                                .stripe = striping.stripes[i]}));
    const int counted_writes = rails->nics->has_cq_data ? writes : 0;
    ofi_request *notify = take_message(
        rails, connection, NOTIFY, striping.stripes->rail,
        (notification){stamp, (uint8_t)slot, (uint8_t)(counted_writes + 1), striping.rails});
    if (counted_writes == writes)
        ofi_request_queue(rails, notify);
    else
        connection->held[slot] = notify;
    connection->unfinished[slot] = writes + 1;
    connection->sent++;
    return true;
}

/* One credit at a time is enough, since the next counts all that was consumed meanwhile. */
static bool ofi_credit(network *network, net_endpoint *endpoint, uint64_t count)
{
    ofi_rails *rails = ((ofi *)network)->rails;
    ofi_connection *connection = endpoint->state;
    if (connection->rdma.is_broken || connection->is_crediting || !rails->spare)
        return connection->rdma.is_broken;
    connection->is_crediting = true;
    ofi_request_queue(rails,
                      take_message(rails, connection, CREDIT, 0, (notification){.value = count}));
    return true;
}

static bool ofi_is_flushed(network *network)
{
    const ofi *ofi = (const struct ofi *)network;
    for (int i = 0; i < ofi->connections.count; i++) {
        const ofi_connection *connection = ofi->connections.items[i];
        if (!connection->rdma.is_broken &&
            MAX(connection->finished, connection->credited) < connection->sent)
            return false;
    }
    return true;
}

const transport ofi_transport = {
    .name = "ofi",
    .net = TUTTI_OFI,
    .availability = ofi_availability,
    .availability_for_auto = ofi_availability_for_auto,
    .list_ports = ofi_list_ports,
    .find_nic = rdma_find_nic,
    .open = ofi_open,
    .close = ofi_close,
    .register_region = ofi_register_region,
    .offer = ofi_offer,
    .join = ofi_join,
    .send = ofi_send,
    .credit = ofi_credit,
    .is_flushed = ofi_is_flushed,
    .watch = ofi_watch,
    .serve = ofi_serve,
};
