#include "connect.h"

#include "numbers.h"
#include "plan/geometry.h"

#include <stdlib.h>

/* An arena holds a bell, a count for each port, and slots. Nothing that two ranks write shares a
 * cache line, which is 128 bytes on a GPU. */
enum { LINE_BYTES = 128 };

/* Where one port's parts lie in its rank's arena. */
typedef struct offer {
    uint64_t key;
    int64_t count_offset, slots_offset, slot_bytes; /* no slot bytes: the slots are elsewhere */
    int64_t messages_per_round;
} offer;

typedef struct directory {
    memory_handle arena;
    int count;
    offer offers[]; /* sorted by key */
} directory;

static uint64_t key_of_end(const port *port, bool sends)
{
    return 2 * port_connection_key(port) + sends;
}

static int compare_offers(const void *a, const void *b)
{
    const uint64_t first = ((const offer *)a)->key, second = ((const offer *)b)->key;
    return (first > second) - (first < second);
}

static const offer *find_offer(const directory *directory, uint64_t key)
{
    return bsearch(&(offer){.key = key}, directory->offers, (size_t)directory->count, sizeof(offer),
                   compare_offers);
}

/* Messages are stored into their receiver's memory. A switch reduction is the exception: its
 * sources stay with their senders, and the head loads them from there. */
static int64_t slot_bytes_at(const tutti_plan *plan, const port *port)
{
    const bool holds_slots =
        port->kind != CONNECTION_SIGNALS && port->sends == (port->kind == CONNECTION_REDUCTION);
    return holds_slots ? round_up(largest_message_bytes(&plan->geometry), LINE_BYTES) : 0;
}

int64_t arena_bytes(const tutti_plan *plan)
{
    int64_t bytes = LINE_BYTES;
    for (int i = 0; i < plan->ports.count; i++)
        bytes += LINE_BYTES + SLOTS * slot_bytes_at(plan, &plan->ports.items[i]);
    return bytes;
}

static bool make_arena(operation *operation, const tutti_plan *plan, directory *mine,
                       status *status)
{
    traffic *by_port = calloc((size_t)plan->ports.count + 1, sizeof *by_port);
    if (!by_port)
        return out_of_memory(status);
    plan_traffic(plan, by_port);

    int64_t bytes = LINE_BYTES * (1 + (int64_t)plan->ports.count);
    mine->count = plan->ports.count;
    for (int i = 0; i < plan->ports.count; i++) {
        const port *port = &plan->ports.items[i];
        mine->offers[i] = (offer){.key = key_of_end(port, port->sends),
                                  .count_offset = LINE_BYTES * (1 + (int64_t)i),
                                  .slots_offset = bytes,
                                  .slot_bytes = slot_bytes_at(plan, port),
                                  .messages_per_round = by_port[i].messages_per_round};
        bytes += SLOTS * mine->offers[i].slot_bytes;
    }
    free(by_port);
    qsort(mine->offers, (size_t)mine->count, sizeof(offer), compare_offers);

    device *device = operation->device;
    return device->backend->allocate(device, (size_t)bytes, &operation->arena, &mine->arena,
                                     status);
}

static bool join(operation *operation, const port *port, const directory *mine,
                 const directory *theirs, endpoint *endpoint, status *status)
{
    const offer *near = find_offer(mine, key_of_end(port, port->sends));
    const offer *far = find_offer(theirs, key_of_end(port, !port->sends));
    const int64_t here = near->messages_per_round, there = far ? far->messages_per_round : 0;
    if (!check_pairing(port, port->sends ? here : there, port->sends ? there : here, status) ||
        !far)
        return false;

    device *device = operation->device;
    const int peer = port_peer(port);
    void **attached = &operation->peer_arenas[peer];
    const bool is_self = peer == device->environment->rank;
    if (!is_self && !*attached &&
        !device->backend->attach(device, &theirs->arena, attached, status))
        return false;

    char *arena = operation->arena, *peer_arena = is_self ? arena : *attached;
    *endpoint = (struct endpoint){
        .peer_count = (void *)(arena + near->count_offset),
        .own_count = (void *)(peer_arena + far->count_offset),
        .peer_bell = peer_arena,
        .slots = near->slot_bytes ? arena + near->slots_offset : peer_arena + far->slots_offset,
        .slot_bytes = near->slot_bytes ? near->slot_bytes : far->slot_bytes,
        .lead = port->sends ? SLOTS : 0,
        .peer = peer,
    };
    return true;
}

bool connect_ports(operation *operation, const tutti_plan *plan, int most_ports,
                   endpoint **endpoints, status *status)
{
    const environment *environment = operation->device->environment;
    const size_t bytes = sizeof(directory) + (size_t)most_ports * sizeof(offer);
    directory *mine = calloc(1, bytes);
    char *all = calloc((size_t)environment->ranks, bytes);
    operation->peer_arenas = calloc((size_t)environment->ranks, sizeof(void *));
    *endpoints = calloc((size_t)plan->ports.count + 1, sizeof(endpoint));

    bool connected =
        ((mine && all && operation->peer_arenas && *endpoints) || out_of_memory(status)) &&
        make_arena(operation, plan, mine, status) &&
        environment->all_gather(environment, mine, all, bytes, operation->task.timeout_s, status);
    for (int i = 0; connected && i < plan->ports.count; i++) {
        const port *port = &plan->ports.items[i];
        const directory *theirs = (void *)(all + (size_t)port_peer(port) * bytes);
        connected = join(operation, port, mine, theirs, &(*endpoints)[i], status);
    }
    operation->task.bell = operation->arena;
    free(mine);
    free(all);
    return connected;
}
