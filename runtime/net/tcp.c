/* The TCP transport. A helper's connections to a peer's helper share one stream. A message
 * has a slot waiting for it, so none ever blocks those behind. */
#include "numbers.h"
#include "system/variables.h"
#include "tcp_helper.h"

#include <math.h>
#include <stdlib.h>

/* A helper moves about 1.5 GB/s each way. */
enum { USUAL_TCP_HELPERS = 4, MAX_TCP_HELPERS = 16 };

/* For less, waking another thread takes longer than the copy. */
static const int64_t least_offloaded_bytes = 64 * KIB;

/* The words of an endpoint's address. */
enum { NUMBER, PORT };

typedef struct tcp {
    struct network network;
    int helper_count;
    bool is_watched; /* the first helper was open when the proxy last made its list */
    tcp_helper helpers[MAX_TCP_HELPERS]; /* each opens when it is first needed */
} tcp;

static transport_state tcp_availability(status *status)
{
    (void)status;
    return TRANSPORT_USABLE;
}

static network *tcp_open(const network_config *config, status *status)
{
    int helpers = env->is_virtual ? 1 : MAX(MIN(config->cores - 1, USUAL_TCP_HELPERS), 1);
    if (!variable_count("TUTTI_TCP_THREADS", 1, MAX_TCP_HELPERS, &helpers, status))
        return NULL;
    tcp *tcp = calloc(1, sizeof *tcp);
    if (!tcp) {
        (void)out_of_memory(status);
        return NULL;
    }
    tcp->network.transport = &tcp_transport;
    tcp->network.config = *config;
    tcp->helper_count = helpers;
    address_interface(&config->address, tcp->network.nics, sizeof tcp->network.nics);
    return &tcp->network;
}

static void tcp_close(network *network)
{
    tcp *tcp = (struct tcp *)network;
    for (int i = 0; i < tcp->helper_count; i++)
        tcp_helper_close(&tcp->helpers[i]);
    free(tcp);
}

static bool tcp_offer(network *network, net_endpoint *endpoint, net_endpoint_address *own,
                      status *status)
{
    tcp *tcp = (struct tcp *)network;
    tcp_helper *helper = &tcp->helpers[endpoint->slot_bytes < least_offloaded_bytes
                                           ? 0
                                           : endpoint->channel % tcp->helper_count];
    if (!helper->network && !tcp_helper_open(helper, network, helper != tcp->helpers, status))
        return false;
    tcp_connection *connection = endpoint->state = calloc(1, sizeof *connection);
    if (connection) {
        connection->endpoint = endpoint;
        connection->helper = helper;
    }
    own->words[PORT] = helper->address.port;
    if (connection && tcp_helper_add(helper, connection, &own->words[NUMBER]))
        return true;
    free(connection);
    return out_of_memory(status);
}

static bool tcp_join(network *network, net_endpoint *endpoint, const net_endpoint_address *other,
                     status *status)
{
    (void)network, (void)status;
    tcp_connection *connection = endpoint->state;
    connection->far = (address){endpoint->address.host, (uint16_t)other->words[PORT]};
    connection->far_number = other->words[NUMBER];
    return true;
}

static bool tcp_send(network *network, net_endpoint *endpoint, uint64_t count, uint64_t stamp,
                     size_t bytes)
{
    (void)network;
    tcp_connection *connection = endpoint->state;
    connection->stamps[count % MAX_SLOTS] = stamp;
    connection->bytes[count % MAX_SLOTS] = bytes;
    tcp_helper_ask(connection, count + 1);
    return true;
}

static bool tcp_credit(network *network, net_endpoint *endpoint, uint64_t count)
{
    (void)network;
    tcp_helper_ask(endpoint->state, count);
    return true;
}

static bool tcp_is_flushed(network *network)
{
    tcp *tcp = (struct tcp *)network;
    for (int i = 0; i < tcp->helper_count; i++)
        if (!tcp_helper_is_flushed(&tcp->helpers[i]))
            return false;
    return true;
}

static double tcp_watch(network *network, poll_set *list, bool will_sleep)
{
    (void)will_sleep;
    tcp *tcp = (struct tcp *)network;
    tcp->is_watched = tcp->helpers[0].network;
    if (tcp->is_watched)
        tcp_helper_watch(&tcp->helpers[0], list);
    return INFINITY;
}

static void tcp_serve(network *network, const poll_set *list)
{
    tcp *tcp = (struct tcp *)network;
    if (tcp->is_watched)
        tcp_helper_serve(&tcp->helpers[0], list);
    for (int i = 0; i < tcp->helper_count; i++)
        if (tcp->helpers[i].has_failed)
            network->error = tcp->helpers[i].failure;
}

const transport tcp_transport = {
    .name = "tcp",
    .net = TUTTI_TCP,
    .availability = tcp_availability,
    .open = tcp_open,
    .close = tcp_close,
    .offer = tcp_offer,
    .join = tcp_join,
    .send = tcp_send,
    .credit = tcp_credit,
    .is_flushed = tcp_is_flushed,
    .watch = tcp_watch,
    .serve = tcp_serve,
};
