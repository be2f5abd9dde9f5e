/* Builds an algorithm's view of a simulated cluster, and settles calls on it. */
#include "choices.h"

#include "exec/kernel.h"
#include "exec/multicast.h"
#include "fabric/reduction_tree.h"
#include "fabric/view_links.h"
#include "lane_limit.h"
#include "numbers.h"
#include "plan/algorithms.h"
#include "plan/network.h"
#include "plan/view.h"
#include "text.h"

#include <stdlib.h>

/* The payload of one of NCCL's slots. */
static const int64_t slot_bytes[] = {[PROTOCOL_AUTO] = 512 * KIB,
                                     [PROTOCOL_SIMPLE] = 512 * KIB,
                                     [PROTOCOL_LL] = 32 * KIB,
                                     [PROTOCOL_LL128] = 512 * KIB};

static int compare_numbers(const void *first, const void *second)
{
    return *(const int *)first - *(const int *)second;
}

/* Renumbers from 0 without gaps, keeping the order. `room` is scratch space for `count` numbers. */
static void close_gaps(int *numbers, int count, int *room)
{
    memcpy(room, numbers, (size_t)count * sizeof(int));
    qsort(room, (size_t)count, sizeof(int), compare_numbers);
    size_t distinct = 0;
    for (int i = 0; i < count; i++)
        if (!distinct || room[i] != room[distinct - 1])
            room[distinct++] = room[i];
    for (int i = 0; i < count; i++)
        numbers[i] =
            (int)((int *)bsearch(&numbers[i], room, distinct, sizeof(int), compare_numbers) - room);
}

static bool is_float8(data_type type)
{
    return type_is_float(type) && type_bytes(type) == 1;
}

/* What NCCL's plugin for SHARP accepts. */
static bool network_serves(const call *call)
{
    return !collective_reduces(call->collective) ||
           (call->op != OP_PROD && !is_float8(call_plan_type(call)));
}

tutti_view *view_of_group(const fabric *fabric, const int *members, const call *call,
                          status *status)
{
    const machine *machine = fabric->machine;
    const int ranks = call->ranks;
    int *rank_domains = calloc(3 * (size_t)ranks, sizeof(int));
    if (!rank_domains) {
        (void)out_of_memory(status);
        return NULL;
    }
    int *rank_racks = rank_domains + ranks, *domain_racks = rank_racks + ranks;
    for (int rank = 0; rank < ranks; rank++) {
        const int node = fabric->gpus[members[rank]].node;
        rank_domains[rank] = fabric->node_domains[node];
        rank_racks[rank] = fabric->layout->node_racks[node];
    }
    close_gaps(rank_domains, ranks, domain_racks);
    close_gaps(rank_racks, ranks, domain_racks);
    for (int rank = 0; rank < ranks; rank++)
        domain_racks[rank_domains[rank]] = rank_racks[rank];
    const bool switch_serves =
        machine->switch_reduces && (!collective_reduces(call->collective) ||
                                    multicast_reduces(call_plan_type(call), call->op));
    tutti_view *view = view_of_hardware(ranks, rank_domains, domain_racks,
                                        machine_is_full_mesh(machine) ? MESH
                                        : switch_serves               ? REDUCING_SWITCH
                                                                      : PLAIN_SWITCH,
                                        status);
    if (view) {
        view_set_fabric(view, fabric, members);
        view->network_reduces = fabric_reduces(fabric) && network_serves(call);
    }
    free(rank_domains);
    return view;
}

int *ranks_in_order(int ranks, status *status)
{
    int *numbers = calloc((size_t)ranks, sizeof(int));
    if (!numbers)
        (void)out_of_memory(status);
    for (int rank = 0; numbers && rank < ranks; rank++)
        numbers[rank] = rank;
    return numbers;
}

tutti_view *view_of_fabric(const fabric *fabric, const call *call, status *status)
{
    int *members = ranks_in_order(call->ranks, status);
    tutti_view *view = members ? view_of_group(fabric, members, call, status) : NULL;
    free(members);
    return view;
}

static nccl_pattern pattern_of(collective collective)
{
    return collective == ALL_REDUCE || collective == BARRIER ? NCCL_ALL_REDUCE
           : collective == ALL_GATHER                        ? NCCL_ALL_GATHER
           : collective == REDUCE_SCATTER                    ? NCCL_REDUCE_SCATTER
           : collective_has_root(collective)                 ? NCCL_ROOTED
                                                             : NCCL_POINT_TO_POINT;
}

/* The protocols, as NCCL numbers them. */
static const protocol protocols[] = {PROTOCOL_LL, PROTOCOL_LL128, PROTOCOL_SIMPLE, PROTOCOL_AUTO};

static nccl_request describe_call(const call *call, const tutti_view *view, const fabric *fabric)
{
    nccl_request query = {
        .pattern = pattern_of(call->collective),
        .bytes = call_bytes(call),
        .ranks = view->ranks,
        .nodes = view->nodes,
        .smallest_node = view->smallest_node,
        .largest_node = view->largest_node,
        .nics = view_nics(view),
        .is_mesh = fabric->node.is_mesh || fabric->node.is_irregular,
        .is_irregular = fabric->node.is_irregular,
        .can_use_switch = view->switch_reduces && view->smallest_node > 1,
        .can_use_network = view->network_reduces &&
                           !(collective_reduces(call->collective) && is_float8(call->type)),
        .averages = call_averages(call),
        .is_float8 = is_float8(call->type),
        .peer_bytes = call_largest_count(call) * type_bytes(call->type),
        .peers = collective_is_all_to_all(call->collective) ? call_max_peers(call) + 1 : 1,
        .channels = call->channels};
    const double pci_bytes_per_us =
        view->largest_node > 1 ? node_pci_limit(&fabric->node) : INFINITY;
    query.pci_gbs = isfinite(pci_bytes_per_us) ? pci_bytes_per_us / 1e3 : 0;
    while (protocols[query.protocol] != call->protocol)
        query.protocol++;
    return query;
}

static nccl_choice choice_of(const call *call, const nccl_request *query)
{
    return (nccl_choice){call->algorithm->name, (nccl_protocol)query->protocol, call->channels,
                         call->chunk_bytes};
}

bool nccl_could_run(const call *call, const tutti_view *view, const fabric *fabric)
{
    const nccl_request query = describe_call(call, view, fabric);
    const nccl_choice choice = choice_of(call, &query);
    return collective_moves_data(call->collective) && nccl_allows(fabric->machine, &query, &choice);
}

int64_t nccl_own_chunk(const call *call, const tutti_view *view, const fabric *fabric)
{
    const nccl_request query = describe_call(call, view, fabric);
    const nccl_choice choice = choice_of(call, &query);
    return nccl_chunk_for(fabric->machine, &query, &choice);
}

nccl_kernel kernel_of_nccl(const call *call, const tutti_view *view, const fabric *fabric)
{
    const nccl_request query = describe_call(call, view, fabric);
    return nccl_kernel_for(fabric->machine, &query, call);
}

bool choose_as_nccl(call *call, nccl_settings settings, const tutti_view *view,
                    const fabric *fabric, status *status)
{
    nccl_request query = describe_call(call, view, fabric);
    query.settings = settings;
    const nccl_choice choice = nccl_choose(fabric->machine, &query);
    if (!choice.algorithm && !view->network_reduces && nccl_needs_network(&query))
        return decline(status, "NCCL's CollNet: %s", network_requirement);
    if (!choice.algorithm)
        return decline(status,
                       "with that algorithm, protocol, type and operator, the model of NCCL has no "
                       "%s on %d node%s of this machine",
                       collective_name((int)call->collective), view->nodes,
                       view->nodes == 1 ? "" : "s");
    call->algorithm = built_in_algorithms[name_index(choice.algorithm, algorithm_name)];
    call->protocol = protocols[choice.protocol];
    call->channels = choice.channels;
    call->chunk_bytes = call->chunk_bytes ? call->chunk_bytes : choice.chunk_bytes;
    return true;
}

static nccl_settings pin_of(const tutti_algorithm *algorithm)
{
    const int index = algorithm ? name_index(algorithm->name, nccl_algorithm_name) : -1;
    return (nccl_settings){.excluded_algorithms = index < 0 ? 0 : ~(1U << index)};
}

preferences simulated_preferences(const call *call, const tutti_view *view, const machine *machine)
{
    const int blocks = count_blocks(machine, view->largest_node);
    return (preferences){.channels = machine->channels,
                         .chunk_bytes = slot_bytes[call->protocol],
                         .is_gpu = true,
                         .blocks = blocks,
                         .lanes = blocks * KERNEL_MAX_LANES,
                         .channels_per_nic = machine->channels_per_nic,
                         .shares_device = machine->is_gpu_shared,
                         .has_multicast = machine->switch_reduces && !machine->is_gpu_shared,
                         .has_network_reduction = view->network_reduces};
}

bool settle_for_fabric(call *call, bool follows_nccl, const tutti_view *view, const fabric *fabric,
                       status *status)
{
    return (!follows_nccl || choose_as_nccl(call, pin_of(call->algorithm), view, fabric, status)) &&
           call_settle(call, view, simulated_preferences(call, view, fabric->machine), status);
}
