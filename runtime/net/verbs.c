/* The verbs transport. Each stripe of a message is an RDMA write into the slot that its credit has
 * freed, and then a notification on the same queue pair, which cannot overtake it. */
#include "numbers.h"
#include "queue_pair.h"
#include "rdma_network.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

/* A request's id is its link's index times this, plus its queue pair's index or, for a flush,
 * MAX_QUEUE_PAIRS plus the slot. */
enum { IDS_PER_LINK = MAX_QUEUE_PAIRS + MAX_SLOTS };

typedef struct link_address {
    port_address port;
    uint32_t key;
    uint32_t pair_numbers[MAX_QUEUE_PAIRS];
} link_address;

typedef struct verbs_connection_address {
    uint64_t slots;
    uint32_t rail_count, pair_count;
    link_address links[MAX_RAILS];
} verbs_connection_address;
static_assert(sizeof(verbs_connection_address) <= sizeof(net_endpoint_address),
              "an address must fit");

/* The part of a connection that is on one rail. Its stripes take its queue pairs in turn. */
typedef struct verbs_link {
    struct verbs_connection *connection;
    struct nic *nic;
    const struct ibv_mr *key; /* of the slots, or NULL if there are none */
    uint32_t far_key;
    uint64_t posted;
    int unfinished; /* notifications that the other end has yet to acknowledge */
    queue_pair pairs[MAX_QUEUE_PAIRS];
    queue_pair loopback; /* reads the slots back, where they must be flushed */
} verbs_link;

typedef struct verbs_connection {
    rdma_connection rdma;
    uint64_t far_slots;
    uint32_t pair_count;
    verbs_link links[]; /* by rail */
} verbs_connection;

typedef struct verbs {
    struct network network;
    verbs_settings settings;
    nic nics[MAX_RAILS];
    int nic_count;
    ARRAY(verbs_connection *) connections;
    ARRAY(verbs_link *) links;
} verbs;

/* ---- Opening ---- */

static void verbs_close(network *network)
{
    verbs *verbs = (struct verbs *)network;
    for (int i = 0; i < verbs->links.count; i++) {
        for (int j = 0; j < MAX_QUEUE_PAIRS; j++)
            queue_pair_close(&verbs->links.items[i]->pairs[j]);
        queue_pair_close(&verbs->links.items[i]->loopback);
    }
    for (int i = 0; i < verbs->connections.count; i++)
        free(verbs->connections.items[i]);
    for (int i = 0; i < verbs->nic_count; i++)
        nic_close(&verbs->nics[i]);
    free(verbs->links.items);
    free(verbs->connections.items);
    free(verbs);
}

static network *open_rails(const network *settled, const port_list *rails, status *status)
{
    verbs *verbs = calloc(1, sizeof *verbs);
    if (!verbs) {
        (void)out_of_memory(status);
        return NULL;
    }
    verbs->network = *settled;
    bool opened = verbs_settings_read(&verbs->settings, status);
    while (opened && verbs->nic_count < rails->count) {
        verbs->nics[verbs->nic_count].port = rails->items[verbs->nic_count];
        opened = nic_open(&verbs->nics[verbs->nic_count++], status);
    }
    if (opened)
        return &verbs->network;
    verbs_close(&verbs->network);
    return NULL;
}

static network *verbs_open(const network_config *config, status *status)
{
    return rdma_network_open(&verbs_transport, open_rails, config, status);
}

/* ---- Connections ---- */

static bool verbs_register_region(network *network, region region, status *status)
{
    verbs *verbs = (struct verbs *)network;
    if (!network->reaches_device)
        keep_from_children(region.start, region.bytes);
    for (nic *nic = verbs->nics; nic < verbs->nics + verbs->nic_count; nic++)
        if (!nic_register(nic, region, status))
            return network->reaches_device &&
                   add_context(status, "neither dma-buf nor nvidia-peermem works");
    network->registration = verbs->nics[0].uses_dma_buf ? ", by dma-buf" : ", by peer memory";
    return true;
}

static bool open_link(verbs *verbs, verbs_link *link, link_address *own, status *status)
{
    const rdma_connection *rdma = &link->connection->rdma;
    const uint64_t first_id = (uint64_t)verbs->links.count * IDS_PER_LINK;
    if (!array_append(&verbs->links, link))
        return out_of_memory(status);
    link->key = nic_key(link->nic, rdma->endpoint->region);
    own->port = nic_address(link->nic);
    own->key = link->key && !rdma->endpoint->sends ? link->key->rkey : 0;
    for (int i = 0; i < verbs->settings.queue_pairs; i++) {
        link->pairs[i].id = first_id + (uint64_t)i;
        if (!queue_pair_open(&link->pairs[i], link->nic, &verbs->settings, status))
            return false;
        own->pair_numbers[i] = link->pairs[i].qp->qp_num;
    }
    link->loopback.id = first_id + MAX_QUEUE_PAIRS;
    return !rdma_connection_needs_flush(rdma) ||
           queue_pair_open_loopback(&link->loopback, link->nic, &verbs->settings, status);
}

static bool verbs_offer(network *network, net_endpoint *endpoint, net_endpoint_address *own,
                        status *status)
{
    verbs *verbs = (struct verbs *)network;
    const rdma_connection rdma = rdma_connection_of(network, endpoint, verbs->nic_count);
    verbs_connection *connection = endpoint->state =
        calloc(1, sizeof *connection + (size_t)rdma.rail_count * sizeof(verbs_link));
    if (!connection || !array_append(&verbs->connections, connection)) {
        free(connection);
        return out_of_memory(status);
    }
    connection->rdma = rdma;
    verbs_connection_address address = {(uintptr_t)endpoint->slots, (uint32_t)rdma.rail_count,
                                        .pair_count = (uint32_t)verbs->settings.queue_pairs};
    for (int rail = 0; rail < rdma.rail_count; rail++) {
        connection->links[rail] = (verbs_link){connection, .nic = &verbs->nics[rail]};
        if (!open_link(verbs, &connection->links[rail], &address.links[rail], status))
            return false;
    }
    memcpy(own, &address, sizeof address);
    return true;
}

static bool verbs_join(network *network, net_endpoint *endpoint, const net_endpoint_address *other,
                       status *status)
{
    const verbs_settings *settings = &((verbs *)network)->settings;
    verbs_connection *connection = endpoint->state;
    verbs_connection_address far;
    memcpy(&far, other, sizeof far);
    connection->far_slots = far.slots;
    connection->pair_count = MAX(MIN(far.pair_count, (uint32_t)settings->queue_pairs), 1);
    rdma_connection_join(&connection->rdma, far.rail_count);
    for (int rail = 0; rail < connection->rdma.rail_count; rail++) {
        verbs_link *link = &connection->links[rail];
        link->far_key = far.links[rail].key;
        for (uint32_t i = 0; i < connection->pair_count; i++)
            if (!queue_pair_connect(&link->pairs[i], link->nic, settings, &far.links[rail].port,
                                    far.links[rail].pair_numbers[i], status))
                return false;
    }
    return true;
}

/* ---- Sending ---- */

static void lose(const verbs_link *link, bool was_flush, const char *cause)
{
    rdma_connection *rdma = &link->connection->rdma;
    rdma_connection_lose(rdma, !rdma->endpoint->sends && !was_flush, link->nic->port.name, cause);
}

static int most_unfinished(const verbs_connection *connection)
{
    int most = 0;
    for (int rail = 0; rail < connection->rdma.rail_count; rail++)
        most = MAX(most, connection->links[rail].unfinished);
    return most;
}

static void post(verbs_link *link, queue_pair *pair, payload payload, notification notification)
{
    link->unfinished++;
    const int error = queue_pair_send(pair, payload, notification);
    if (error)
        lose(link, false, strerror(error));
}

static bool verbs_send(network *network, net_endpoint *endpoint, uint64_t count, uint64_t stamp,
                       size_t bytes)
{
    (void)network;
    verbs_connection *connection = endpoint->state;
    if (connection->rdma.is_broken || most_unfinished(connection) == MAX_SLOTS)
        return connection->rdma.is_broken;
    const striping striping = rdma_connection_stripe(&connection->rdma, count, bytes);
    const notification notification = {stamp, count % MAX_SLOTS, (uint8_t)striping.count,
                                       striping.rails};
    for (int i = 0; i < striping.count; i++) {
        const stripe *stripe = &striping.stripes[i];
        verbs_link *link = &connection->links[stripe->rail];
        const payload payload = {{(uintptr_t)endpoint->slots + stripe->offset,
                                  (uint32_t)stripe->bytes, link->key ? link->key->lkey : 0},
                                 connection->far_slots + stripe->offset,
                                 link->far_key};
        post(link, &link->pairs[link->posted++ % connection->pair_count], payload, notification);
    }
    return true;
}

/* Credits keep to one queue pair, and so to their order. */
static bool verbs_credit(network *network, net_endpoint *endpoint, uint64_t count)
{
    (void)network;
    verbs_connection *connection = endpoint->state;
    if (connection->rdma.is_broken || most_unfinished(connection) == MAX_SLOTS)
        return connection->rdma.is_broken;
    post(connection->links, connection->links->pairs, (payload){{0}, 0, 0},
         (notification){.value = count});
    return true;
}

static bool verbs_is_flushed(network *network)
{
    const verbs *verbs = (const struct verbs *)network;
    for (int i = 0; i < verbs->connections.count; i++) {
        const verbs_connection *connection = verbs->connections.items[i];
        if (connection->rdma.endpoint->sends && !connection->rdma.is_broken &&
            most_unfinished(connection))
            return false;
    }
    return true;
}

/* ---- Completions ---- */

static void flush(verbs_link *link, int slot)
{
    const net_endpoint *endpoint = link->connection->rdma.endpoint;
    const uint64_t address = (uintptr_t)endpoint->slots + net_slot_offset(endpoint, (uint64_t)slot);
    const int error =
        queue_pair_read_back(&link->loopback, (uint64_t)slot, address, link->key->rkey);
    if (error)
        lose(link, true, strerror(error));
}

static void receive(verbs_link *link, queue_pair *pair)
{
    verbs_connection *connection = link->connection;
    rdma_connection *rdma = &connection->rdma;
    notification notification;
    const int error = queue_pair_take(pair, &notification);
    if (error)
        lose(link, false, strerror(error));
    if (rdma->endpoint->sends) {
        net_endpoint_notify(rdma->network, rdma->endpoint, 0, notification.value);
        return;
    }
    const int slot = notification.slot % MAX_SLOTS;
    for (unsigned rails = rdma_connection_on_part(rdma, slot, &notification); rails;
         rails &= rails - 1)
        flush(&connection->links[__builtin_ctz(rails)], slot);
}

static void complete(network *network, const struct ibv_wc *completion)
{
    verbs_link *link = ((verbs *)network)->links.items[completion->wr_id / IDS_PER_LINK];
    const int index = (int)(completion->wr_id % IDS_PER_LINK);
    if (completion->status != IBV_WC_SUCCESS)
        lose(link, index >= MAX_QUEUE_PAIRS, ibv_wc_status_str(completion->status));
    else if (completion->opcode == IBV_WC_RECV)
        receive(link, &link->pairs[index]);
    else if (completion->opcode == IBV_WC_RDMA_READ)
        rdma_connection_on_flush(&link->connection->rdma, index - MAX_QUEUE_PAIRS);
    else
        link->unfinished--;
}

static bool poll_completions(verbs *verbs)
{
    bool found = false;
    for (int i = 0; i < verbs->nic_count; i++)
        found |= nic_complete(&verbs->nics[i], complete, &verbs->network);
    return found;
}

static double verbs_watch(network *network, poll_set *list, bool will_sleep)
{
    verbs *verbs = (struct verbs *)network;
    for (int i = 0; will_sleep && i < verbs->nic_count; i++)
        nic_watch(&verbs->nics[i], list);
    return will_sleep && poll_completions(verbs) ? 0 : INFINITY;
}

static void verbs_serve(network *network, const poll_set *list)
{
    (void)list;
    poll_completions((verbs *)network);
}

const transport verbs_transport = {
    .name = "verbs",
    .net = TUTTI_VERBS,
    .availability = verbs_availability,
    .list_ports = verbs_list_ports,
    .find_nic = rdma_find_nic,
    .open = verbs_open,
    .close = verbs_close,
    .register_region = verbs_register_region,
    .offer = verbs_offer,
    .join = verbs_join,
    .send = verbs_send,
    .credit = verbs_credit,
    .is_flushed = verbs_is_flushed,
    .watch = verbs_watch,
    .serve = verbs_serve,
};
