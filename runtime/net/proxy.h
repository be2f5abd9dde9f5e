/* The proxy: a thread that relays messages between a rank's executor and the network.
 *
 * A kernel that waits for a message can block any CUDA call of its process. So the proxy makes no
 * such call, and shares no lock with a thread that does. */
#pragma once

#include "transport.h"

typedef struct proxy proxy;

/* Opens the transport and starts the thread. NULL on failure. */
proxy *proxy_open(const transport *transport, network_config config, status *status);

/* Stops the thread and releases every endpoint. The proxy may be NULL. */
void proxy_close(proxy *proxy);

/* For reading what does not change: the transport, its NICs and where it wants the slots. */
const network *proxy_network(const proxy *proxy);

/* What a host executor rings when it has announced something. */
atomic_uint *proxy_doorbell(proxy *proxy);

/* As the transport's, for one thread at a time. Once an endpoint is joined, the proxy relays what
 * appears in its outbox. */
bool proxy_offer(proxy *proxy, net_endpoint *endpoint, net_endpoint_address *own, status *status);
bool proxy_join(proxy *proxy, net_endpoint *endpoint, const net_endpoint_address *other,
                status *status);

/* A kernel cannot wake the proxy. These make it poll: until the task with the ticket has finished,
 * and for as long as a graph that uses the network can be replayed. */
void proxy_poll_until(proxy *proxy, uint64_t ticket);
void proxy_poll_for_replays(proxy *proxy, bool polls);

/* The proxy wakes the progress thread when either of the next two has become true. */

/* Takes the latest error, if there is one. `peer` is the rank that cannot be reached, or
 * TUTTI_NOBODY if the fault is this rank's. */
bool proxy_take_error(proxy *proxy, int *peer, status *error);

/* Whether every message has left this process. The executor must have finished. */
bool proxy_drain(proxy *proxy);
