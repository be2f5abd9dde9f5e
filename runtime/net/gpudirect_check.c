/* Sending known data through a network, from a device's memory and back into it. */
#include "gpudirect_check.h"

#include "numbers.h"

#include <assert.h>
#include <stdlib.h>

/* Equal messages take the rails in turn, so a message in each slot reaches them all. */
enum { MESSAGE_BYTES = EXPOSED_MULTIPLE, ALL_BYTES = SLOTS * MESSAGE_BYTES };
static_assert((int)SLOTS >= (int)MAX_RAILS, "each rail needs a message");

enum { WORDS = ALL_BYTES / sizeof(uint64_t) };
enum { SENDER, RECEIVER, ENDS };

/* The messages take well under a millisecond, but a provider may first have to connect. */
static const double patience_s = 10, nap_s = 100e-6;

typedef struct loopback {
    net_endpoint endpoints[ENDS];
    mailbox inboxes[ENDS];
    uint64_t words[WORDS];
} loopback;

static bool connect_ends(network *network, loopback *loopback, status *why)
{
    const transport *transport = network->transport;
    device *device = network->config.device;
    region region = {.bytes = (size_t)ENDS * ALL_BYTES};
    if (!device->backend->reserve(device, MEMORY_EXPOSED, region.bytes, (void **)&region.start,
                                  NULL, why))
        return false;
    region.dma_buf = device->backend->export_dma_buf(device, region.start, region.bytes);
    net_endpoint_address addresses[ENDS] = {0};
    bool connected = transport->register_region(network, region, why);
    for (int end = 0; connected && end < ENDS; end++) {
        loopback->endpoints[end] = (net_endpoint){.sends = end == SENDER,
                                                  .region = region,
                                                  .slots = region.start + (size_t)end * ALL_BYTES,
                                                  .slot_bytes = MESSAGE_BYTES,
                                                  .slot_count = SLOTS,
                                                  .inbox = &loopback->inboxes[end]};
        connected = transport->offer(network, &loopback->endpoints[end], &addresses[end], why);
    }
    descriptor_close(&region.dma_buf);
    for (int end = 0; connected && end < ENDS; end++)
        connected = transport->join(network, &loopback->endpoints[end], &addresses[!end], why);
    return connected;
}

static bool send_all(network *network, loopback *loopback, status *why)
{
    const transport *transport = network->transport;
    const double until_s = env->now_s() + patience_s;
    for (uint64_t sent = 0, arrived = 0; arrived < SLOTS || !transport->is_flushed(network);) {
        if (env->now_s() > until_s)
            return fail(why, "its messages did not arrive in %g s", patience_s);
        while (sent < SLOTS && transport->send(network, &loopback->endpoints[SENDER], sent,
                                               stamp_of(0, sent), MESSAGE_BYTES))
            sent++;
        pause_until(env->now_s() + nap_s);
        transport->serve(network, &(poll_set){0});
        if (network->error.code)
            return fail(why, "%s", network->error.message);
        while (arrived < SLOTS && loopback->inboxes[RECEIVER].words[arrived])
            arrived++;
    }
    return true;
}

/* The data is put there and fetched by the device's own copies, which do not involve the NIC. */
static bool carries_data(network *network, loopback *loopback, status *why)
{
    device *device = network->config.device;
    for (int i = 0; i < WORDS; i++)
        loopback->words[i] = scramble((uint64_t)i);
    if (!device->backend->copy(device, loopback->endpoints[SENDER].slots, loopback->words,
                               ALL_BYTES, why) ||
        !send_all(network, loopback, why) ||
        !device->backend->copy(device, loopback->words, loopback->endpoints[RECEIVER].slots,
                               ALL_BYTES, why))
        return false;
    int wrong = 0;
    for (int i = 0; i < WORDS; i++)
        wrong += loopback->words[i] != scramble((uint64_t)i);
    return !wrong || fail(why, "%d of %d words were wrong", wrong, WORDS);
}

gpudirect_result gpudirect_check(network *network, status *why)
{
    loopback *loopback = calloc(1, sizeof *loopback);
    const gpudirect_result result =
        !(loopback || out_of_memory(why)) || !connect_ends(network, loopback, why)
            ? GPUDIRECT_UNAVAILABLE
        : carries_data(network, loopback, why) ? GPUDIRECT_WORKS
                                               : GPUDIRECT_FAULTY;
    free(loopback);
    return result;
}
