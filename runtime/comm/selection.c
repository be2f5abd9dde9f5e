/* Choosing what a call leaves open, so that its lanes fit the device and the communicator's limit
 * on thread blocks. Every rank comes to the same choice. */
#include "comm.h"
#include "load/plugin_proof.h"
#include "numbers.h"
#include "plan/lane_fit.h"
#include "plan/summary.h"

/* NCCL's channels for each NIC, and the default of the machine parameter nic.channels. */
enum { CHANNELS_PER_NIC = 2 };

/* NCCL's chunk for sends between nodes. Every peer has slots of its own. */
static const int64_t largest_transfer_chunk_bytes = 128 * KIB;

int comm_max_blocks(const tutti_comm *comm)
{
    const int limit = comm->config.max_blocks, usual = comm->worker->device->usual_blocks;
    return limit ? MIN(limit, usual) : usual;
}

/* The number of lanes that the choice of channels aims at. */
static int usual_lanes(const tutti_comm *comm)
{
    const device *device = comm->worker->device;
    return device->usual_blocks
               ? MIN(comm_max_blocks(comm) * device->lanes_per_block, device->max_lanes)
               : device->max_lanes;
}

bool comm_check_lanes(const tutti_comm *comm, int lanes, status *status)
{
    const device *device = comm->worker->device;
    const int max_blocks = device->usual_blocks ? comm->config.max_blocks : 0;
    if (max_blocks && lanes > max_blocks * device->lanes_per_block)
        return decline(status,
                       "the plan has %d lanes, which take %d thread blocks, but the limit is %d; "
                       "use fewer channels, or allow more blocks",
                       lanes, (int)divide_up(lanes, device->lanes_per_block), max_blocks);
    return lanes <= device->max_lanes ||
           decline(status,
                   "the plan has %d lanes, but each rank can run only %d at once; use fewer "
                   "channels or ranks",
                   lanes, device->max_lanes);
}

/* Lowers the preferences to what the multicast buffer holds, and returns whether they changed. */
static bool fit_to_multicast(preferences *preferences)
{
    const struct preferences before = *preferences;
    preferences->channels = MIN(before.channels, MULTICAST_CHANNELS);
    preferences->chunk_bytes = MIN(before.chunk_bytes, MULTICAST_SLOT_BYTES);
    return preferences->channels < before.channels || preferences->chunk_bytes < before.chunk_bytes;
}

/* Every rank must come to the same answer. A child that has only some of its worker's ranks might
 * fill the multicast buffer on one node and not on another. Multicast has never run on its
 * hardware, so `auto` waits to be asked.*/
static bool has_whole_multicast(const tutti_comm *comm)
{
    const worker *worker = comm->worker;
    return comm->config.may_choose_switch && worker->device->multicast_buffer.all &&
           comm->ranks == worker->connections.peer_count &&
           comm->view->smallest_node == comm->view->largest_node;
}

/* Returns whether the parameter could be made smaller. */
static bool halve_parameter(call *call, int index)
{
    const int before = call_parameter(call, index);
    call->has_parameter[index] = true;
    call->parameters[index] = MAX(before / 2, call->algorithm->parameters[index].least);
    return call->parameters[index] < before;
}

/* Ranks that share a GPU have small chunks, so that all their lanes' messages stay in its cache.
 * A kernel that is held to fewer lanes gains more by larger ones, which have fewer fences. */
static int64_t largest_chunk_bytes(const tutti_comm *comm, const call *call)
{
    const device *device = comm->worker->device;
    const int most = device->usual_blocks * device->lanes_per_block;
    const int lanes = MIN(usual_lanes(comm), call->channels ? call->channels : most);
    int64_t bytes = device->preferences.chunk_bytes;
    for (int more = 2 * lanes; device->preferences.lanes_pair_up && more <= most && bytes < MIB;
         more *= 2)
        bytes *= 2;
    return bytes;
}

static preferences preferences_for(tutti_comm *comm, const call *call)
{
    preferences preferences = comm->worker->device->preferences;
    preferences.chunk_bytes = largest_chunk_bytes(comm, call);
    preferences.cache = &comm->choices;
    preferences.blocks = comm_max_blocks(comm);
    preferences.lanes = usual_lanes(comm);
    preferences.channels_per_nic = comm->config.transport != &tcp_transport ? CHANNELS_PER_NIC : 0;
    preferences.has_multicast = has_whole_multicast(comm);
    return preferences;
}

static bool fit_channels(tutti_comm *comm, call *call, kernel_needs *needs, status *status)
{
    const device *device = comm->worker->device;
    preferences preferences = preferences_for(comm, call);
    if (!device->usual_blocks)
        return call_settle(call, comm->view, preferences, status);
    /* A limit on blocks overrides a number of channels, as NCCL's does. */
    const bool keeps_channels = call->channels && !comm->config.max_blocks;
    const struct call asked = *call;
    do {
        *call = asked;
        if (!call_settle_to_fit(call, comm->view, preferences, keeps_channels, needs, status))
            return false;
    } while (needs->uses_switch && device->multicast_buffer.ranks &&
             fit_to_multicast(&preferences));
    return true;
}

static bool settle_within_device(tutti_comm *comm, call *call, status *status)
{
    kernel_needs needs = {.lanes = 1};
    const struct call asked = *call;
    if (!protocol_check_real(call->protocol, status) || !fit_channels(comm, call, &needs, status))
        return false;
    /* If there are still too many lanes, an algorithm's parameter `lanes` can lower them. */
    const int knob = algorithm_parameter_index(call->algorithm, "lanes");
    while (!comm_check_lanes(comm, needs.lanes, status))
        if (knob < 0 || asked.has_parameter[knob] || !halve_parameter(call, knob) ||
            !kernel_needs_find(call, comm->view, &needs, status))
            return false;
    status->code = STATUS_OK;
    return true;
}

/* Every rank must come to the same answer. So a plugin is asked for all the ranks' plans and, since
 * the other ranks cannot know whether a root is in place, for both modes of a call with a root. */
static bool check_served(const tutti_comm *comm, const call *call, status *status)
{
    struct call other = *call;
    other.in_place = !call->in_place;
    plan_summary summary;
    if (!needs_proof(call->algorithm))
        return kernel_needs_find(call, comm->view, &(kernel_needs){0}, status);
    return summarize_plans(call, (mixture){0}, comm->view, &summary, status) &&
           (!collective_has_root(call->collective) ||
            summarize_plans(&other, (mixture){0}, comm->view, &summary, status));
}

/* A row of the tuning table that declines the call leaves it to the next row, or to `auto`. */
bool comm_settle(tutti_comm *comm, call *call, status *status)
{
    const tuning *table = call->algorithm ? NULL : comm->config.tuning;
    const tuning_row *row = NULL;
    while (table && (row = tuning_find_after(table, row, call->collective, comm->view->nodes,
                                             comm->ranks, call_bytes(call)))) {
        struct call tuned = *call;
        tuning_apply(row, &tuned);
        const bool is_served =
            settle_within_device(comm, &tuned, status) && check_served(comm, &tuned, status);
        if (is_served || status->code != STATUS_UNSUPPORTED) {
            *call = tuned;
            return is_served;
        }
    }
    return settle_within_device(comm, call, status);
}

transfer_config comm_transfer_terms(const tutti_comm *comm, int tag)
{
    /* A channel of transfers has lanes that send, receive and copy. */
    const device *device = comm->worker->device;
    const int lanes = usual_lanes(comm);
    return (transfer_config){tag, MAX(MIN(lanes / 3, device->transfer_channels), 1),
                             MIN(device->preferences.chunk_bytes, largest_transfer_chunk_bytes),
                             lanes};
}
