/* The proxy thread's loop, and the calls that other threads make to it. */
#include "proxy.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* When nothing has moved for `spin_s`, a peer is late, and the proxy naps between polls. */
static const double spin_s = 0.01, nap_s = 100e-6;

/* A transport's other threads do not say when they have sent everything, so draining looks again.
 */
static const double drain_poll_s = 0.01;

struct proxy {
    struct network *network;
    pthread_t thread;
    int wakeup_fd;
    atomic_uint doorbell;
    atomic_bool runs, polls_for_replays, is_draining, is_drained, has_error;
    _Atomic uint64_t last_ticket; /* of the tasks that need polling */

    pthread_mutex_t lock;    /* guards the network and the endpoints */
    atomic_int lock_waiters; /* other threads, which the proxy lets go first */
    ARRAY(net_endpoint *) endpoints;
};

static void lock(proxy *proxy)
{
    proxy->lock_waiters++;
    pthread_mutex_lock(&proxy->lock);
    proxy->lock_waiters--;
}

static void wake(proxy *proxy)
{
    if (doorbell_needs_ringing(&proxy->doorbell))
        env->notify(proxy->wakeup_fd);
}

static void unlock_and_wake(proxy *proxy)
{
    pthread_mutex_unlock(&proxy->lock);
    wake(proxy);
}

/* ---- The thread ---- */

static void relay_credit(network *network, net_endpoint *endpoint)
{
    const uint64_t consumed = control_read(&endpoint->outbox->words[0]);
    if (consumed != endpoint->relayed && network->transport->credit(network, endpoint, consumed))
        endpoint->relayed = consumed;
}

static void relay_messages(network *network, net_endpoint *endpoint)
{
    for (;; endpoint->relayed++) {
        const uint64_t count = endpoint->relayed;
        const uint64_t stamp = control_read(&endpoint->outbox->words[count % MAX_SLOTS]);
        if (!stamp_is_of_message(stamp, count) ||
            !network->transport->send(network, endpoint, count, stamp,
                                      endpoint->outbox->bytes[count % MAX_SLOTS]))
            return;
    }
}

/* Passes on what the executor has announced. Returns whether there was anything. */
static bool relay(const proxy *proxy)
{
    bool moved = false;
    for (int i = 0; i < proxy->endpoints.count; i++) {
        net_endpoint *endpoint = proxy->endpoints.items[i];
        const uint64_t before = endpoint->relayed;
        (endpoint->sends ? relay_messages : relay_credit)(proxy->network, endpoint);
        moved |= endpoint->relayed != before;
    }
    return moved;
}

/* Wakes the executor if something has arrived for it, and returns whether anything has. */
static bool pass_on_arrivals(network *network)
{
    const bool arrived = atomic_exchange(&network->has_arrivals, false);
    if (arrived)
        device_wake(network->config.device);
    return arrived;
}

static void notify_progress_thread(proxy *proxy, bool drains)
{
    network *network = proxy->network;
    const bool has_new_error = network->error.code && !atomic_exchange(&proxy->has_error, true);
    const bool has_drained = drains && network->transport->is_flushed(network);
    if (has_drained)
        proxy->is_drained = true;
    if (has_new_error || has_drained)
        env->notify(network->config.device->wakeup_fd);
}

static void sleep_until(proxy *proxy, poll_set *list, double until_s)
{
    pthread_mutex_unlock(&proxy->lock);
    env->poll(list->items, list->count, until_s);
    proxy->doorbell = AWAKE;
    while (proxy->lock_waiters)
        env->yield();
    pthread_mutex_lock(&proxy->lock);
}

static void *run(void *context)
{
    proxy *proxy = context;
    network *network = proxy->network;
    const control *control = network->config.device->control;
    poll_set list = {0};
    double moved_s = 0;
    pthread_mutex_lock(&proxy->lock);
    for (proxy->doorbell = ASLEEP; proxy->runs; proxy->doorbell = ASLEEP) {
        /* These are read before relaying, so that a task seen to have ended has said everything. */
        const bool is_halted = control_read(&control->halted);
        const bool polls = !is_halted && (proxy->polls_for_replays ||
                                          proxy->last_ticket > control_read(&control->finished));
        const bool drains = proxy->is_draining && !proxy->is_drained;

        const double now_s = env->now_s();
        if (!is_halted && relay(proxy))
            moved_s = now_s;
        notify_progress_thread(proxy, drains);
        const bool spins = polls && now_s < moved_s + spin_s;
        const double pause_s = polls ? nap_s : drains ? drain_poll_s : INFINITY;

        list.count = 0;
        const int wakeup = poll_set_add(&list, proxy->wakeup_fd, POLLIN);
        const double allowed_s = network->transport->watch(network, &list, !spins);
        sleep_until(proxy, &list, spins ? now_s : now_s + fmin(pause_s, allowed_s));

        if (poll_set_saw(&list, wakeup, POLLIN))
            env->receive(proxy->wakeup_fd, &(uint64_t){0}, sizeof(uint64_t));
        network->transport->serve(network, &list);
        if (pass_on_arrivals(network) || !polls)
            moved_s = env->now_s();
    }
    pthread_mutex_unlock(&proxy->lock);
    free(list.items);
    return NULL;
}

/* ---- What other threads call ---- */

static bool start(proxy *proxy, const transport *transport, network_config config, status *status)
{
    if (proxy->wakeup_fd == NO_DESCRIPTOR)
        return fail(status, "cannot open a descriptor: %s", strerror(errno));
    config.device->proxy_wakeup_fd = proxy->wakeup_fd;
    if (!(proxy->network = transport->open(&config, status)))
        return false;
    proxy->runs = true;
    if (env->spawn(&proxy->thread, run, proxy))
        return true;
    proxy->runs = false;
    return fail(status, "cannot start the proxy thread: %s", strerror(errno));
}

proxy *proxy_open(const transport *transport, network_config config, status *status)
{
    proxy *proxy = malloc(sizeof *proxy);
    if (!proxy) {
        (void)out_of_memory(status);
        return NULL;
    }
    *proxy = (struct proxy){.wakeup_fd = env->wakeup_fd(), .lock = PTHREAD_MUTEX_INITIALIZER};
    if (start(proxy, transport, config, status))
        return proxy;
    proxy_close(proxy);
    return NULL;
}

void proxy_close(proxy *proxy)
{
    if (!proxy)
        return;
    if (atomic_exchange(&proxy->runs, false)) {
        env->notify(proxy->wakeup_fd);
        env->join(proxy->thread);
    }
    if (proxy->network)
        proxy->network->transport->close(proxy->network);
    descriptor_close(&proxy->wakeup_fd);
    pthread_mutex_destroy(&proxy->lock);
    free(proxy->endpoints.items);
    free(proxy);
}

const network *proxy_network(const proxy *proxy)
{
    return proxy->network;
}

atomic_uint *proxy_doorbell(proxy *proxy)
{
    return &proxy->doorbell;
}

bool proxy_offer(proxy *proxy, net_endpoint *endpoint, net_endpoint_address *own, status *status)
{
    network *network = proxy->network;
    const transport *transport = network->transport;
    if (transport->register_region && endpoint->slot_bytes &&
        !transport->register_region(network, endpoint->region, status))
        return false;
    lock(proxy);
    const bool offered = transport->offer(network, endpoint, own, status);
    unlock_and_wake(proxy);
    return offered;
}

bool proxy_join(proxy *proxy, net_endpoint *endpoint, const net_endpoint_address *other,
                status *status)
{
    lock(proxy);
    const bool joined = proxy->network->transport->join(proxy->network, endpoint, other, status) &&
                        (array_append(&proxy->endpoints, endpoint) || out_of_memory(status));
    unlock_and_wake(proxy);
    return joined;
}

void proxy_poll_until(proxy *proxy, uint64_t ticket)
{
    proxy->last_ticket = ticket;
    wake(proxy);
}

void proxy_poll_for_replays(proxy *proxy, bool polls)
{
    if (atomic_exchange(&proxy->polls_for_replays, polls) != polls)
        wake(proxy);
}

bool proxy_take_error(proxy *proxy, int *peer, status *error)
{
    if (!proxy->has_error)
        return false;
    network *network = proxy->network;
    lock(proxy);
    *peer = network->lost ? network->lost->peer : TUTTI_NOBODY;
    *error = network->error;
    network->lost = NULL;
    network->error.code = STATUS_OK;
    proxy->has_error = false;
    pthread_mutex_unlock(&proxy->lock);
    return true;
}

bool proxy_drain(proxy *proxy)
{
    if (!atomic_exchange(&proxy->is_draining, true))
        wake(proxy);
    return proxy->is_drained;
}
