/* Setting up peer access and multicast in stages. All ranks gather their results after each stage,
 * so that they go on or fall back together. */
#include "comm.h"
#include "system/log.h"

#include <stdlib.h>

typedef struct stage_result {
    bool has_peer_access, wants_multicast, has_failed;
    memory_handle note;
} stage_result;

/* ---- The stages. Each gets the notes of the stage before, by place in the node. ---- */

static bool offer_memory(peer_access *access, const memory_handle *notes, status *status)
{
    (void)notes;
    access_check *check = &access->check;
    return check->device->backend->reserve(check->device, MEMORY_SHARED,
                                           access_check_bytes(check->node.size),
                                           (void **)&check->memory, &access->note, status) &&
           access_check_fill(check, status);
}

/* The peers' memory stays attached, since detaching may wait for running kernels. */
static bool copy_in_peers(peer_access *access, const memory_handle *notes, status *status)
{
    const access_check *check = &access->check;
    for (int place = 0; place < check->node.size; place++) {
        void *reached;
        if (place != check->place &&
            !(check->device->backend->attach(check->device, &notes[place], &reached, status) &&
              access_check_copy(check, reached, status)))
            return false;
    }
    return true;
}

static bool verify(peer_access *access, const memory_handle *notes, status *status)
{
    (void)notes;
    return access_check_verify(&access->check, status);
}

static bool build(peer_access *access, multicast_stage stage, const memory_handle *notes,
                  status *status)
{
    device *device = access->check.device;
    return device->backend->build_multicast(device, stage, notes, &access->note, status);
}

static bool create_multicast(peer_access *access, const memory_handle *notes, status *status)
{
    return build(access, MULTICAST_CREATE, notes, status);
}

static bool enter_multicast(peer_access *access, const memory_handle *notes, status *status)
{
    return build(access, MULTICAST_ENTER, notes, status);
}

static bool bind_multicast(peer_access *access, const memory_handle *notes, status *status)
{
    access_check *check = &access->check;
    if (!build(access, MULTICAST_BIND, notes, status))
        return false;
    check->memory = check->device->multicast_buffer.own;
    check->by_multicast = true;
    return access_check_fill(check, status);
}

static bool copy_by_multicast(peer_access *access, const memory_handle *notes, status *status)
{
    (void)notes;
    return access_check_copy(&access->check, access->check.device->multicast_buffer.all, status);
}

enum { PEER_STAGES = 3, STAGES = PEER_STAGES + 5 };

static bool (*const stages[STAGES])(peer_access *, const memory_handle *, status *) = {
    offer_memory,   copy_in_peers,     verify, create_multicast, enter_multicast,
    bind_multicast, copy_by_multicast, verify};

/* ---- Taking them together ---- */

static void on_gathered(tutti_comm *comm, gather *gather, const void *items);

/* A buffer that no call could use would only take memory. */
static bool wants_multicast(const tutti_comm *comm)
{
    const config *config = &comm->config;
    return config->multicasts && comm->worker->device->can_multicast && config->on_device == 1 &&
           (config->may_choose_switch || config->algorithm || config->tuning ||
            comm->calls_name_algorithms);
}

static void take_stage(tutti_comm *comm, unsigned stage, bool has_peer_access,
                       const memory_handle *notes)
{
    peer_access *access = &comm->peer_access;
    const bool has_failed = has_peer_access && access->check.node.size > 1 &&
                            !stages[stage](access, notes, &access->fault);
    const stage_result own = {has_peer_access, wants_multicast(comm), has_failed, access->note};
    gather_start(comm,
                 &(gather){.call_signature = {.kind = CALL_SIGNATURE_SET_UP},
                           sizeof own,
                           on_gathered,
                           .round = 1 + stage},
                 &own);
}

void peer_access_begin(tutti_comm *comm, bool reaches_all)
{
    device *device = comm->worker->device;
    const tutti_group node = comm->view->ranks_of[comm->view->node_of[comm->rank]];
    const int place = comm->view->place_of[comm->rank];
    comm->peer_access.check = (access_check){device, node, place, .seed = comm->control.id};
    device->multicast_buffer = (multicast_buffer){.ranks = node.size, .place = place};
    take_stage(comm, 0, reaches_all && comm->config.peer_access, NULL);
}

static void take_next_stage(tutti_comm *comm, unsigned stage, const stage_result *results)
{
    const tutti_group node = comm->peer_access.check.node;
    memory_handle *notes = calloc((size_t)node.size, sizeof *notes);
    for (int place = 0; notes && place < node.size; place++)
        notes[place] = results[node.members[place]].note;
    if (notes)
        take_stage(comm, stage, true, notes);
    else
        control_out_of_memory(&comm->control);
    free(notes);
}

static void warn_of_fallback(const tutti_comm *comm, bool has_peer_access)
{
    log_line(LOG_NONE, comm->rank,
             has_peer_access ? "multicast does not work, so switch steps use peer access: %s. "
                               "TUTTI_MULTICAST=off silences this"
                             : "peer access between GPUs does not work, so every node's data goes "
                               "by the network, which is much slower: %s. TUTTI_PEER_ACCESS=off "
                               "silences this",
             comm->peer_access.fault.message);
}

static void finish(tutti_comm *comm, unsigned stages_passed, int first_failed)
{
    device *device = comm->worker->device;
    const bool has_peer_access = stages_passed >= PEER_STAGES;
    if (stages_passed < STAGES)
        device->backend->drop_multicast(device);
    if (first_failed == comm->rank)
        warn_of_fallback(comm, has_peer_access);
    log_line(has_peer_access || !comm->config.peer_access ? LOG_INFO : LOG_WARN, comm->rank,
             "within a node, data travels by %s",
             stages_passed == STAGES ? "peer access, and multicast for switch steps"
             : has_peer_access       ? "peer access"
                                     : "the network, for want of peer access");
    topology_exchange_end(comm, has_peer_access);
}

static void on_gathered(tutti_comm *comm, gather *gather, const void *items)
{
    const stage_result *results = items;
    bool all_have_access = true, all_want_multicast = true;
    int first_failed = TUTTI_NOBODY;
    for (int rank = comm->ranks - 1; rank >= 0; rank--) {
        all_have_access &= results[rank].has_peer_access;
        all_want_multicast &= results[rank].wants_multicast;
        first_failed = results[rank].has_failed ? rank : first_failed;
    }
    const unsigned stage = gather->round - 1;
    const bool has_passed = all_have_access && first_failed == TUTTI_NOBODY;
    const access_check *check = &comm->peer_access.check;
    /* Peers attach in the second stage, if they come to it. */
    if (check->memory && (stage == 1 || (stage == 0 && !has_passed)))
        check->device->backend->seal(check->device, check->memory);
    if (has_passed && stage + 1 < (all_want_multicast ? STAGES : PEER_STAGES))
        take_next_stage(comm, stage + 1, results);
    else
        finish(comm, stage + has_passed, first_failed);
}
