/* Writing plans, loading them into the backend, and caching them. */
#include "comm.h"
#include "exec/average.h"
#include "numbers.h"
#include "planning.h"
#include "system/log.h"

#include <stdlib.h>

/* More sizes than a training step has buckets, and still quick to search. */
enum { MAX_CACHED_PLANS = 256 };

/* On a GPU, a ring of a thousand ranks takes 10 MB. */
static const int64_t max_cached_bytes = 256 * MIB;

/* ---- Loading ---- */

static bool shares_memory_with_a_peer(const tutti_comm *comm)
{
    const tutti_group node = comm->view->ranks_of[comm->view->node_of[comm->rank]];
    for (const int *rank = node.members; rank < node.members + node.size; rank++)
        if (*rank != comm->rank &&
            comm->worker->connections.peers[comm->control.members[*rank].peer].shares_memory)
            return true;
    return false;
}

/* Legs that share slots must count their messages alike, so they must always be the same ranks'. A
 * child that shares a worker may have only some of those. */
static bool shares_slots(const tutti_comm *comm, const tutti_plan *plan, const port *port, int peer)
{
    const connections *connections = &comm->worker->connections;
    const multicast_buffer *multicast_buffer = &comm->worker->device->multicast_buffer;
    if (!plan->call || plan->geometry.is_sliced || !connections->peers[peer].shares_memory)
        return false;
    if (!multicast_buffer->all)
        return port->kind == CONNECTION_MULTICAST && comm->ranks == connections->peer_count &&
               shares_memory_with_a_peer(comm);
    return port_is_of_switch(port) && port->tag == 0 && port->channel < MULTICAST_CHANNELS &&
           comm->view->ranks_of[comm->view->node_of[comm->rank]].size == multicast_buffer->ranks &&
           port_message_bytes(plan, port) <= MULTICAST_SLOT_BYTES &&
           (port->kind == CONNECTION_MULTICAST ||
            multicast_reduces(call_plan_type(plan->call), plan->call->op));
}

typedef struct port_connection {
    int64_t order;
    struct connection *connection;
    int index;
} port_connection;

static int compare_orders(const void *a, const void *b)
{
    const int64_t first = ((const port_connection *)a)->order,
                  second = ((const port_connection *)b)->order;
    return (first > second) - (first < second);
}

/* Finds each port's connection, and has the plan's operands name those. */
static bool list_connections(const tutti_comm *comm, tutti_plan *plan, port_connection *list,
                             prepared *prepared, status *status)
{
    worker *worker = comm->worker;
    for (int i = 0; i < plan->ports.count; i++) {
        const port *port = &plan->ports.items[i];
        const int ahead = tutti_wrap(port_peer(port) - comm->rank, comm->ranks);
        const int peer = comm->control.members[port_peer(port)].peer;
        connection_traits traits = connection_traits_for(&worker->connections, plan, port, peer);
        traits.shares_slots = shares_slots(comm, plan, port, peer);
        if (traits.shares_slots && worker->device->multicast_buffer.all)
            traits.slot_bytes = MULTICAST_SLOT_BYTES;
        if (traits.is_flagged)
            prepared->task.mirror_bytes = traits.slot_bytes / 2;
        list[i] = (port_connection){
            (int64_t)MIN(ahead, comm->ranks - ahead) * comm->ranks + ahead,
            connection_for(&worker->connections, peer, port->tag, traits, status), 0};
        if (!list[i].connection)
            return false;
        list[i].index = list[i].connection->index;
        prepared->uses_network |= !worker->connections.peers[peer].shares_memory;
    }
    for (int *operand = plan->operands.items;
         plan->ports.count > 0 && operand < plan->operands.items + plan->operands.count; operand++)
        *operand = *operand < 0 ? *operand : list[*operand].index;

    qsort(list, (size_t)plan->ports.count, sizeof *list, compare_orders);
    bool are_open = true;
    for (int i = 0; i < plan->ports.count; i++) {
        prepared->connections[prepared->connection_count++] = list[i].connection;
        prepared->peer_count += list[i].order != (i ? list[i - 1].order : 0);
        are_open &= connection_is_open(list[i].connection);
    }
    prepared->open = prepared->offered = are_open ? prepared->connection_count : 0;
    return true;
}

static prepared *load(tutti_comm *comm, tutti_plan *plan, const call *call, status *status)
{
    worker *worker = comm->worker;
    prepared *prepared = malloc(sizeof *prepared);
    if (!prepared) {
        (void)out_of_memory(status);
        return NULL;
    }
    *prepared = (struct prepared){
        .references = 1,
        .call = *call,
        .task = {.endpoints = worker->connections.endpoints,
                 .lanes_share_blocks = plan_lanes_share_channels(plan),
                 .arithmetic = {.type = call->type},
                 .self = worker->connections.self,
                 .max_blocks = comm_max_blocks(comm)},
        .connections = calloc((size_t)plan->ports.count + 1, sizeof(connection *)),
    };
    if (plan->call)
        prepared->scratch_bytes = average_prepare(&prepared->task, plan);
    port_connection *list = calloc((size_t)plan->ports.count + 1, sizeof *list);
    const bool loaded =
        ((list && prepared->connections) || out_of_memory(status)) &&
        comm_check_lanes(comm, plan->lanes.count, status) &&
        list_connections(comm, plan, list, prepared, status) &&
        worker->device->backend->load(worker->device, plan, &prepared->task, status);
    free(list);
    if (loaded)
        return prepared;
    prepared_release(worker->device, prepared);
    return NULL;
}

void prepared_release(device *device, prepared *prepared)
{
    if (--prepared->references)
        return;
    device->backend->unload(device, prepared->task.loaded);
    free(prepared->connections);
    free(prepared->transfers);
    free(prepared);
}

/* ---- The cache ---- */

/* What a plan is written from. */
typedef struct plan_key {
    struct call call;
    const transfer *transfers;
    int transfer_count, tag;
} plan_key;

static bool is_same_call(const call *a, const call *b)
{
    return a->count == b->count && a->collective == b->collective && a->type == b->type &&
           a->op == b->op && a->root == b->root && a->in_place == b->in_place &&
           a->registered == b->registered && a->protocol == b->protocol &&
           a->algorithm == b->algorithm && a->channels == b->channels &&
           a->chunk_bytes == b->chunk_bytes && a->seed == b->seed &&
           a->layout_digest == b->layout_digest && (a->layout_digest || a->counts == b->counts) &&
           memcmp(a->has_parameter, b->has_parameter, sizeof a->has_parameter) == 0 &&
           memcmp(a->parameters, b->parameters, sizeof a->parameters) == 0;
}

static bool matches(const prepared *prepared, const plan_key *plan_key)
{
    bool is_same = prepared->transfer_count == plan_key->transfer_count &&
                   prepared->tag == plan_key->tag && is_same_call(&prepared->call, &plan_key->call);
    for (int i = 0; is_same && i < plan_key->transfer_count; i++) {
        const transfer *a = &prepared->transfers[i], *b = &plan_key->transfers[i];
        is_same = a->address == b->address && a->bytes == b->bytes && a->peer == b->peer &&
                  a->sends == b->sends && a->type == b->type;
    }
    return is_same;
}

static prepared *write_call(tutti_comm *comm, const call *asked, status *status)
{
    call call = *asked;
    tutti_plan plan = {0};
    prepared *prepared =
        comm_plan(comm, &call, &plan, status) ? load(comm, &plan, asked, status) : NULL;
    if (prepared) {
        prepared->call.proof = call.proof;
        log_line(LOG_INFO, comm->rank,
                 "%s of %lld %sbytes: %s, %s, %d channels, chunks of %lld bytes",
                 collective_name((int)call.collective), (long long)call_bytes(&call),
                 call.registered ? "registered " : "", call.algorithm->name,
                 protocol_name((int)call.protocol), call.channels, (long long)call.chunk_bytes);
    }
    plan_free(&plan);
    return prepared;
}

static prepared *write_transfers(tutti_comm *comm, const plan_key *plan_key, status *status)
{
    const transfer_config config = comm_transfer_terms(comm, plan_key->tag);
    const size_t bytes = (size_t)plan_key->transfer_count * sizeof(transfer);
    transfer *copy = malloc(bytes);
    tutti_plan plan = {0};
    prepared *prepared = NULL;
    if ((copy || out_of_memory(status)) &&
        plan_transfers(&plan, plan_key->transfers, plan_key->transfer_count, comm->view, comm->rank,
                       config, status))
        prepared = load(comm, &plan, &plan_key->call, status);
    plan_free(&plan);
    if (!prepared) {
        free(copy);
        return NULL;
    }
    prepared->transfers = memcpy(copy, plan_key->transfers, bytes);
    prepared->transfer_count = plan_key->transfer_count;
    prepared->tag = plan_key->tag;
    return prepared;
}

/* Returns how many are left. */
static int make_room(tutti_comm *comm)
{
    plan_cache *cache = &comm->plans;
    int kept = 0;
    for (int64_t bytes = 0; kept < MIN(cache->count, MAX_CACHED_PLANS - 1); kept++)
        if ((bytes += cache->items[kept]->task.loaded_bytes) > max_cached_bytes)
            break;
    while (cache->count > kept)
        prepared_release(comm->worker->device, cache->items[--cache->count]);
    return kept;
}

static prepared *prepare(tutti_comm *comm, const plan_key *plan_key, status *status)
{
    plan_cache *cache = &comm->plans;
    int index = 0;
    while (index < cache->count && !matches(cache->items[index], plan_key))
        index++;
    if (index == cache->count) {
        prepared *fresh = plan_key->transfer_count ? write_transfers(comm, plan_key, status)
                                                   : write_call(comm, &plan_key->call, status);
        if (fresh)
            index = make_room(comm);
        if (!fresh || !array_append(cache, fresh))
            return fresh;
    }
    prepared *found = cache->items[index];
    memmove(&cache->items[1], &cache->items[0], (size_t)index * sizeof(prepared *));
    cache->items[0] = found;
    found->references++;
    return found;
}

prepared *prepare_call(tutti_comm *comm, const call *call, status *status)
{
    return prepare(comm, &(plan_key){.call = *call}, status);
}

prepared *prepare_transfers(tutti_comm *comm, transfer *transfers, int count, int tag,
                            void *buffers[BUFFER_SCRATCH], status *status)
{
    uintptr_t starts[BUFFER_SCRATCH] = {0};
    for (transfer *transfer = transfers; transfer < transfers + count; transfer++) {
        uintptr_t *start = &starts[transfer->sends ? BUFFER_INPUT : BUFFER_OUTPUT];
        if (transfer->bytes && !*start)
            *start = transfer->address;
        transfer->address = transfer->bytes ? transfer->address - *start : 0;
    }
    memcpy(buffers, starts, sizeof starts);
    return prepare(comm,
                   &(plan_key){{.collective = SENDRECV, .type = TYPE_UINT8}, transfers, count, tag},
                   status);
}

void plan_cache_free(device *device, plan_cache *cache)
{
    for (int i = 0; i < cache->count; i++)
        prepared_release(device, cache->items[i]);
    free(cache->items);
}
