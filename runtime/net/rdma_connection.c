/* Striping messages over a rank's rails, and putting them together again. */
#include "rdma_connection.h"

#include "numbers.h"
#include "system/log.h"

#include <assert.h>

/* Below this, one more write costs more than a second NIC saves. It is aws-ofi-nccl's default. */
static const int64_t least_stripe_bytes = 128 * KIB;

/* Stripes start on pages of the slot, so that no two NICs write to one cache line. */
static const int64_t stripe_multiple_bytes = 4 * KIB;

static_assert(MAX_RAILS <= 8, "a notification has a bit for each rail");

rdma_connection rdma_connection_of(network *network, const net_endpoint *endpoint, int rail_count)
{
    /* Signals carry no data, and would only cost a queue pair on each rail. */
    return (rdma_connection){network, endpoint,
                             .rail_count = endpoint->slot_bytes ? rail_count : 1};
}

void rdma_connection_join(rdma_connection *connection, uint32_t far_rail_count)
{
    connection->rail_count = (int)MAX(MIN(far_rail_count, (uint32_t)connection->rail_count), 1);
}

/* The rank's bytes keep its own rails even, and the connection's those of the receiver. */
static uint64_t load_on(const rdma_connection *connection, int rail)
{
    return connection->network->rail_bytes[rail] + connection->sent_bytes[rail];
}

/* Ranks that share their NICs start on different ones. */
static int least_used_rail(const rdma_connection *connection, unsigned taken)
{
    int best = 0;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < connection->rail_count; i++) {
        const int rail = (connection->network->config.place + i) % connection->rail_count;
        if (!(taken >> rail & 1) && load_on(connection, rail) < least) {
            best = rail;
            least = load_on(connection, rail);
        }
    }
    return best;
}

striping rdma_connection_stripe(rdma_connection *connection, uint64_t count, size_t bytes)
{
    striping striping = {
        .count = (int)MAX(MIN((int64_t)bytes / least_stripe_bytes, connection->rail_count), 1)};
    const size_t each_bytes =
        (size_t)round_up(divide_up((int64_t)bytes, striping.count), stripe_multiple_bytes);
    const uint64_t slot_offset = net_slot_offset(connection->endpoint, count);
    for (int i = 0; i < striping.count; i++) {
        const int rail = least_used_rail(connection, striping.rails);
        const size_t start = (size_t)i * each_bytes;
        striping.stripes[i] = (stripe){rail, slot_offset + start, MIN(each_bytes, bytes - start)};
        connection->sent_bytes[rail] += striping.stripes[i].bytes;
        connection->network->rail_bytes[rail] += striping.stripes[i].bytes;
        striping.rails |= (uint8_t)(bytes ? 1U << rail : 0);
    }
    return striping;
}

bool rdma_connection_needs_flush(const rdma_connection *connection)
{
    const network *network = connection->network;
    return !connection->endpoint->sends && connection->endpoint->slot_bytes &&
           network->reaches_device && network->config.device->needs_flush;
}

static void deliver(rdma_connection *connection, int slot)
{
    arrival *arrival = &connection->arrivals[slot];
    net_endpoint_notify(connection->network, connection->endpoint, (uint64_t)slot,
                        arrival->notification.value);
    *arrival = (struct arrival){0};
}

unsigned rdma_connection_on_part(rdma_connection *connection, int slot,
                                 const notification *notification)
{
    arrival *arrival = &connection->arrivals[slot];
    if (notification)
        arrival->notification = *notification;
    if (++arrival->parts != arrival->notification.parts)
        return 0;
    const unsigned all_rails = (1U << connection->rail_count) - 1;
    const unsigned rails =
        rdma_connection_needs_flush(connection) ? arrival->notification.rails & all_rails : 0;
    arrival->unflushed = __builtin_popcount(rails);
    if (!rails)
        deliver(connection, slot);
    return rails;
}

void rdma_connection_on_flush(rdma_connection *connection, int slot)
{
    if (--connection->arrivals[slot].unflushed == 0)
        deliver(connection, slot);
}

void rdma_connection_lose(rdma_connection *connection, bool was_credit, const char *nic,
                          const char *cause)
{
    network *network = connection->network;
    if (connection->is_broken)
        return;
    connection->is_broken = true;
    if (was_credit) {
        log_line(LOG_INFO, network->config.rank, "a credit was lost; %s says: %s", nic, cause);
    } else if (!network->error.code) {
        /* All that a receiver does besides is to read its own slots back. */
        network->lost = connection->endpoint->sends ? connection->endpoint : NULL;
        status_set(&network->error, STATUS_FAILED, "%s says: %s", nic, cause);
    }
}
