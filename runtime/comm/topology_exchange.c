/* The topology exchange, after the bootstrap. Ranks tell each other where they are, and all derive
 * the same view. */
#include "comm/comm.h"
#include "found_nics.h"
#include "numbers.h"
#include "plan/link_source.h"
#include "plan/view.h"
#include "system/host.h"
#include "system/log.h"

#include <stdlib.h>

typedef struct peer_info {
    uint64_t config;     /* a digest of the options that all must share */
    uint64_t host, node; /* a host may be cut into nodes */
    struct capacity capacity;
    struct address shrink_address;
    rank_location location;
    int32_t peer, max_blocks;
    rank_nic nic;
    transport_states transports;
    uint8_t is_on_mesh;
    char bus_id[sizeof((device){0}.bus_id)];
    char rack[NAME_BYTES];
    uint16_t voter_port;
} peer_info;

static uint64_t hash_in_text(uint64_t so_far, const char *text)
{
    return hash_in(so_far, hash_text(text));
}

static uint64_t digest_options(const config *config)
{
    uint64_t digest =
        hash_in_text(pair_key(config->share, config->may_choose_switch), config->backend->name);
    digest = hash_in_text(digest, config->transport ? config->transport->name : "");
    digest = hash_in_text(digest, config->algorithm ? config->algorithm->name : "");
    digest =
        hash_in(hash_in(digest, config->protocol), config->tuning ? config->tuning->digest : 0);
    digest = hash_in(digest, config->cluster ? config->cluster->digest : 0);
    return hash_in(hash_in(digest, (uint64_t)config->channels), (uint64_t)config->chunk_bytes);
}

static bool check_well_formed(tutti_comm *comm, const peer_info *infos)
{
    const int peers = comm->config.share ? comm->worker->connections.peer_count : comm->ranks;
    for (int rank = 0; rank < comm->ranks && !comm->worker->sync.failed; rank++) {
        const peer_info *peer_info = &infos[rank];
        if (peer_info->peer < 0 || peer_info->peer >= peers ||
            (unsigned)peer_info->nic.kind >= NIC_KINDS ||
            !memchr(peer_info->bus_id, 0, sizeof peer_info->bus_id) ||
            !memchr(peer_info->rack, 0, sizeof peer_info->rack))
            control_fail(&comm->control, TUTTI_MISMATCH, &(rank_list){&rank, 1, 1},
                         "what rank %d said of itself is malformed", rank);
    }
    return !comm->worker->sync.failed;
}

static bool check_options_agree(tutti_comm *comm, const peer_info *infos)
{
    rank_list others = {0};
    for (int rank = 1; rank < comm->ranks; rank++)
        if (infos[rank].config != infos[0].config && !array_append(&others, rank))
            control_out_of_memory(&comm->control);
    if (others.count)
        control_fail(&comm->control, TUTTI_MISMATCH, &others,
                     "the options of %s differ from rank 0's; the backend, net, share, algorithm, "
                     "protocol, channels, chunk, tuning table, description of the cluster and "
                     "TUTTI_MULTICAST must be the same",
                     ranks_describe(&others).text);
    free(others.items);
    return !comm->worker->sync.failed;
}

/* ---- The view ---- */

typedef struct node_rack {
    const char *rack;
    int node;
} node_rack;

static int compare_racks(const void *a, const void *b)
{
    return strverscmp(((const node_rack *)a)->rack, ((const node_rack *)b)->rack);
}

/* Nodes are numbered by their lowest ranks, which also say their racks. Racks are numbered in the
 * order of their names, in which 9 comes before 10. */
static bool place_ranks(const peer_info *infos, int ranks, int *rank_nodes, int *node_racks)
{
    index_map nodes = {0};
    node_rack *racks = calloc((size_t)ranks, sizeof *racks);
    bool placed = racks;
    for (int rank = 0; placed && rank < ranks; rank++) {
        const int node = rank_nodes[rank] = index_map_get(&nodes, infos[rank].node);
        placed = node >= 0;
        if (placed && !racks[node].rack)
            racks[node] = (node_rack){infos[rank].rack, node};
    }
    if (placed)
        qsort(racks, (size_t)nodes.count, sizeof *racks, compare_racks);
    for (int i = 0, rack = 0; placed && i < nodes.count; i++) {
        rack += i > 0 && compare_racks(&racks[i - 1], &racks[i]) != 0;
        node_racks[racks[i].node] = rack;
    }
    index_map_free(&nodes);
    free(racks);
    return placed;
}

static bool is_mesh(const tutti_comm *comm, const peer_info *infos)
{
    const cluster_description *cluster = comm->config.cluster;
    bool all_are_on_mesh = true;
    for (int rank = 0; rank < comm->ranks; rank++)
        all_are_on_mesh &= infos[rank].is_on_mesh != 0;
    return all_are_on_mesh || (cluster && cluster->is_full_mesh);
}

static bool make_view(tutti_comm *comm, const peer_info *infos, status *status)
{
    int *rank_nodes = calloc(2 * (size_t)comm->ranks, sizeof *rank_nodes);
    int *node_racks = rank_nodes ? rank_nodes + comm->ranks : NULL;
    const bool made =
        ((rank_nodes && place_ranks(infos, comm->ranks, rank_nodes, node_racks)) ||
         out_of_memory(status)) &&
        (comm->view = view_of_hardware(comm->ranks, rank_nodes, node_racks,
                                       is_mesh(comm, infos) ? MESH : PLAIN_SWITCH, status));
    if (made)
        comm->view->switch_reduces = true; /* every executor can do a switch's work */
    free(rank_nodes);
    return made;
}

/* The communicator's children inherit the location that this settles on. */
static bool attach_links(tutti_comm *comm, const peer_info *infos, status *status)
{
    const cluster_description *cluster = comm->config.cluster;
    rank_location *locations = calloc((size_t)comm->ranks, sizeof *locations);
    for (int rank = 0; locations && rank < comm->ranks; rank++)
        locations[rank] = infos[rank].location;
    if ((locations && locations_settle(locations, comm->view)) || out_of_memory(status)) {
        comm->config.location = locations[comm->rank];
        comm->links = cluster->attach(cluster, comm->view, locations, status);
    }
    free(locations);
    return comm->links;
}

/* The NICs that the ranks have found take the place of those that were described. Over TCP there
 * are none. */
static bool note_nics(tutti_comm *comm, const peer_info *infos, status *status)
{
    rank_nic *by_rank = calloc((size_t)comm->ranks, sizeof *by_rank);
    if (!by_rank)
        return out_of_memory(status);
    bool are_found = true;
    for (int rank = 0; rank < comm->ranks; rank++) {
        by_rank[rank] = infos[rank].nic;
        are_found &= by_rank[rank].net == comm->config.transport->net;
    }
    if (are_found)
        comm->view->link_source->nics = nics_from_ports(comm->view, by_rank);
    free(by_rank);
    return true;
}

/* ---- The worker ---- */

/* Raises `most` to the most ranks on one host or, if `by_device`, on one device. */
static bool count_sharers(const peer_info *infos, int ranks, bool by_device, int *most)
{
    index_map places = {0};
    int *counts = calloc((size_t)ranks, sizeof *counts);
    bool counted = counts;
    for (int rank = 0; counted && rank < ranks; rank++) {
        const peer_info *peer_info = &infos[rank];
        const int place = index_map_get(
            &places, hash_in(peer_info->host, by_device ? peer_info->capacity.identity : 0));
        counted = place >= 0;
        if (counted && ++counts[place] > *most)
            *most = counts[place];
    }
    index_map_free(&places);
    free(counts);
    return counted;
}

static bool divide_resources(tutti_comm *comm, const peer_info *infos, status *status)
{
    config *config = &comm->config;
    if (!count_sharers(infos, comm->ranks, true, &config->on_device) ||
        !count_sharers(infos, comm->ranks, false, &config->on_host))
        return out_of_memory(status);
    sharing sharing = {infos[0].capacity, comm->control.id, config->on_device, config->on_host,
                       comm->view->nodes > 1};
    for (int rank = 1; rank < comm->ranks; rank++) {
        const capacity *other = &infos[rank].capacity;
        capacity *least = &sharing.capacity;
        least->processors = MIN(least->processors, other->processors);
        least->cache_bytes = MIN(least->cache_bytes, other->cache_bytes);
        least->memory_bytes = MIN(least->memory_bytes, other->memory_bytes);
        least->known_sharers = MAX(least->known_sharers, other->known_sharers);
    }
    config->backend->divide_resources(comm->worker->device, &sharing);
    return true;
}

/* Channels follow from the blocks, and must be the same on every rank. The lowest limit counts. */
static void agree_on_blocks(tutti_comm *comm, const peer_info *infos)
{
    int *lowest = &comm->config.max_blocks;
    for (int rank = 0; rank < comm->ranks; rank++)
        if (infos[rank].max_blocks > 0 && (!*lowest || infos[rank].max_blocks < *lowest))
            *lowest = infos[rank].max_blocks;
}

static bool set_up_worker(tutti_comm *comm, bool shares_memory, status *status)
{
    worker *worker = comm->worker;
    const tutti_view *view = comm->view;
    worker->connections.self = comm->rank;
    worker->connections.peer_count = comm->ranks;
    if (!(worker->connections.peers = calloc((size_t)comm->ranks, sizeof(worker_peer))))
        return out_of_memory(status);
    bool has_remote = false;
    for (int rank = 0; rank < comm->ranks; rank++) {
        const bool is_local = rank == comm->rank ||
                              (shares_memory && view->node_of[rank] == view->node_of[comm->rank]);
        worker->connections.peers[rank] =
            (worker_peer){comm->control.members[rank].address, view->place_of[rank], is_local};
        has_remote |= !is_local;
    }
    const network_config config = {worker->device,        worker->recv_streams.token,
                                   worker->address,       comm->rank,
                                   worker->place_on_host, own_cores(comm->config.on_host)};
    return comm->config.backend->allocate(worker->device, MAX_CONNECTIONS * sizeof(endpoint),
                                          (void **)&worker->connections.endpoints, status) &&
           (!has_remote ||
            (worker->connections.proxy = proxy_open(comm->config.transport, config, status)));
}

void topology_exchange_end(tutti_comm *comm, bool shares_memory)
{
    status status;
    if (!comm->config.share && !set_up_worker(comm, shares_memory, &status)) {
        sync_fail_locally(&comm->worker->sync, &status, 0);
        return;
    }
    comm->control.phase = READY;
    voter_note_ready(comm->voter_record, &comm->control);
    quorum_announce(comm->quorum);
    liveness_begin(&comm->liveness, &comm->control, comm->voter_record);
    const int node = comm->view->node_of[comm->rank];
    log_line(LOG_INFO, comm->rank,
             "one of %d ranks, on node %d of %d in rack %d of %d ('%s'), with %s", comm->ranks,
             node, comm->view->nodes, comm->view->rack_of[node], comm->view->racks,
             comm->config.rack, comm->worker->device->hardware);
}

static bool reaches_node(const tutti_comm *comm, const peer_info *infos)
{
    device *device = comm->worker->device;
    const tutti_group node = comm->view->ranks_of[comm->view->node_of[comm->rank]];
    for (int place = 0; place < node.size; place++)
        if (!device->backend->reaches(device, infos[node.members[place]].bus_id))
            return false;
    return true;
}

static void on_gathered(tutti_comm *comm, gather *gather, const void *items)
{
    (void)gather;
    const peer_info *infos = items;
    const bool owns_worker = !comm->config.share;
    status status;
    if (!check_well_formed(comm, infos) || !check_options_agree(comm, infos))
        return;
    agree_on_blocks(comm, infos);
    if (!make_view(comm, infos, &status) ||
        (comm->config.cluster && !attach_links(comm, infos, &status)) ||
        (owns_worker && !divide_resources(comm, infos, &status))) {
        sync_fail_locally(&comm->worker->sync, &status, 0);
        return;
    }
    if (!comm->config.transport &&
        !(comm->config.transport = transport_choose(&comm->control, &infos->transports,
                                                    sizeof *infos, comm->view->nodes > 1)))
        return;
    if (!note_nics(comm, infos, &status)) {
        sync_fail_locally(&comm->worker->sync, &status, 0);
        return;
    }
    for (int rank = 0; rank < comm->ranks; rank++) {
        comm->control.members[rank].shrink_address = infos[rank].shrink_address;
        comm->control.members[rank].voter =
            (address){infos[rank].shrink_address.host, infos[rank].voter_port};
        comm->control.members[rank].peer = infos[rank].peer;
        comm->worker->place_on_host +=
            owns_worker && rank < comm->rank && infos[rank].host == infos[comm->rank].host;
    }
    if (owns_worker && comm->config.backend->reaches && comm->view->largest_node > 1)
        peer_access_begin(comm, reaches_node(comm, infos));
    else
        topology_exchange_end(comm, !env->is_virtual);
}

void topology_exchange_begin(tutti_comm *comm)
{
    const worker *worker = comm->worker;
    const host_identity host = identify_host();
    peer_info peer_info = {.config = digest_options(&comm->config),
                           .host = host.machine,
                           .node = hash_in_text(host.container, comm->config.node),
                           .capacity = worker->device->capacity,
                           .shrink_address = comm->shrink_address,
                           .voter_port = voter_port(comm->voter_record),
                           .nic = worker->nic,
                           .transports = worker->transports,
                           .is_on_mesh = worker->device->is_on_mesh,
                           .location = comm->config.location,
                           .max_blocks = comm->config.max_blocks,
                           .peer = comm->config.share ? worker->connections.self : comm->rank};
    memcpy(peer_info.bus_id, worker->device->bus_id, sizeof peer_info.bus_id);
    memcpy(peer_info.rack, comm->config.rack, strlen(comm->config.rack));
    gather_start(comm,
                 &(gather){.call_signature = {.kind = CALL_SIGNATURE_SET_UP},
                           sizeof peer_info,
                           .on_gathered = on_gathered},
                 &peer_info);
}
