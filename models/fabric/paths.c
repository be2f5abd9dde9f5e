/* Finds the links between two ranks: NVLink, PCI, PXN and the NICs, with failover round faults. */
#include "fabric.h"
#include "numbers.h"

#include <math.h>

static void start_path(path *path, double latency_us)
{
    path->link_count = 0;
    path->latency_us = latency_us;
    path->inflation = 1;
    path->nic_link = NO_LINK;
    path->hops = 0;
    path->streams = true;
    path->is_remote = path->is_through_switch = path->varies = false;
}

/* Returns false if the link is down. */
static bool add_link(const fabric *fabric, path *path, int link)
{
    if (isfinite(fabric->bytes_per_us[link]))
        path->links[path->link_count++] = link;
    path->latency_us += fabric->late_us ? fabric->late_us[link] : 0;
    return fabric->bytes_per_us[link] > 0;
}

static void add_bus(const fabric *fabric, gpu_address from, gpu_address to, path *path)
{
    if (from.node == to.node)
        add_link(fabric, path, fabric_node_link(fabric, from.node, node_bus(&fabric->node)));
}

/* Returns false, and leaves the path as it was, if one of the links is down. */
static bool add_node_route(const fabric *fabric, int node, const node_route *route, path *path)
{
    for (int i = 0; i < route->count; i++)
        if (fabric->bytes_per_us[fabric_node_link(fabric, node, route->links[i])] == 0)
            return false;
    for (int i = 0; i < route->count; i++)
        add_link(fabric, path, fabric_node_link(fabric, node, route->links[i]));
    path->latency_us += route->is_relayed ? fabric->machine->nvlink_latency_us : 0;
    return true;
}

/* Adds the links between two GPUs of an NVLink domain: NVLink where possible, and otherwise PCI.
 * The first `relays` GPUs of the node may pass a message on. */
static bool add_relayed_links(const fabric *fabric, gpu_address from, gpu_address to, int relays,
                              path *path)
{
    if (from.node != to.node)
        return add_link(fabric, path, fabric_nvlink(fabric, from, LINK_OUT)) &&
               add_link(fabric, path, fabric_nvlink(fabric, to, LINK_IN));
    if (from.local_rank == to.local_rank)
        return true;
    add_bus(fabric, from, to, path);
    node_route route;
    return (node_route_nvlink(&fabric->node, from.local_rank, to.local_rank, relays, &route) &&
            add_node_route(fabric, from.node, &route, path)) ||
           (node_route_pci(&fabric->node, from.local_rank, to.local_rank, &route) &&
            add_node_route(fabric, from.node, &route, path));
}

static bool add_domain_links(const fabric *fabric, gpu_address from, gpu_address to, path *path)
{
    return add_relayed_links(fabric, from, to, fabric->layout->node_ranks[from.node], path);
}

static int nic_of(const fabric *fabric, gpu_address gpu)
{
    const int first = gpu.node * machine_nics(fabric->machine);
    const int own = first + machine_nic_of(fabric->machine, gpu.local_rank);
    return first + fabric->switch_graph.nics[own].serving_nic;
}

int fabric_rail_of(const fabric *fabric, int rank)
{
    return nic_of(fabric, fabric->gpus[rank]) % machine_nics(fabric->machine);
}

static bool is_rail_only(const fabric *fabric)
{
    const fabric_config *fabric_config = &fabric->switch_graph.fabric_config;
    return !fabric_config->topology && fabric_config->kind == RAIL_ONLY;
}

/* Adds the PCI links between a GPU and its NIC. */
static bool add_pci_links(const fabric *fabric, gpu_address gpu, int direction, path *path)
{
    node_route route;
    node_route_nic(&fabric->node, gpu.local_rank,
                   nic_of(fabric, gpu) % machine_nics(fabric->machine), direction, &route);
    return add_node_route(fabric, gpu.node, &route, path);
}

/* Where a node's NICs are on different switches, a message first crosses NVLink to the GPU on its
 * receiver's rail, as with NCCL's PXN. That needs NVLink between all the node's GPUs, unless there
 * is no other way to the rail. */
static gpu_address choose_pxn_gpu(const fabric *fabric, gpu_address from, gpu_address to)
{
    const int rail = machine_nic_of(fabric->machine, to.local_rank);
    gpu_address on_rail = {from.node, to.local_rank};
    while (on_rail.local_rank > 0 &&
           machine_nic_of(fabric->machine, on_rail.local_rank - 1) == rail)
        on_rail.local_rank--;
    const nic_port *nics = fabric->switch_graph.nics;
    return (!fabric->node.is_irregular || is_rail_only(fabric)) &&
                   on_rail.local_rank < fabric->layout->node_ranks[from.node] &&
                   nics[nic_of(fabric, on_rail)].network_switch !=
                       nics[nic_of(fabric, from)].network_switch
               ? on_rail
               : from;
}

/* A message leaves by the NIC of the GPU `egress`, and arrives by the NIC of `ingress`. */
typedef struct network_transfer {
    gpu_address from, egress, ingress, to;
    flow_label flow;
    trunk_usage *usage;
} network_transfer;

static bool route_over_network(const fabric *fabric, const network_transfer *transfer, path *path,
                               status *status)
{
    const machine *machine = fabric->machine;
    const int sender = nic_of(fabric, transfer->egress),
              receiver = nic_of(fabric, transfer->ingress);
    const int out = fabric->first_nic_link + 2 * sender + LINK_OUT;
    const int in = fabric->first_nic_link + 2 * receiver + LINK_IN;
    const nic_port *nics = fabric->switch_graph.nics;
    switch_route route;
    start_path(path, 0);
    if (fabric->bytes_per_us[in] == 0 ||
        !add_domain_links(fabric, transfer->from, transfer->egress, path) ||
        !add_pci_links(fabric, transfer->egress, LINK_OUT, path) || !add_link(fabric, path, out) ||
        !switch_graph_route(&fabric->switch_graph, transfer->usage, nics[sender].network_switch,
                            nics[receiver].network_switch, transfer->flow, &route, status))
        return false;

    path->latency_us += machine->nic_latency_us + nics[sender].latency_us + route.latency_us +
                        nics[receiver].latency_us;
    path->first_switch = nics[sender].network_switch;
    path->last_switch = nics[receiver].network_switch;
    path->hops = route.hops;
    path->is_remote = true;
    path->streams = false;
    path->varies = route.varies;
    for (int hop = 0; hop < route.hops; hop++)
        add_link(fabric, path, fabric->first_trunk_link + route.links[hop]);
    add_link(fabric, path, in);
    path->nic_link = isfinite(fabric->bytes_per_us[out]) ? out : NO_LINK;
    return add_pci_links(fabric, transfer->ingress, LINK_IN, path) &&
           add_domain_links(fabric, transfer->ingress, transfer->to, path);
}

static gpu_address next_gpu(const fabric *fabric, gpu_address gpu, int further)
{
    return (gpu_address){gpu.node, .local_rank = (gpu.local_rank + further) %
                                                 fabric->layout->node_ranks[gpu.node]};
}

bool fabric_nic_path(const fabric *fabric, int rank, int further, int direction, path *path)
{
    const gpu_address own = fabric->gpus[rank], at_nic = next_gpu(fabric, own, further);
    const int nic = nic_of(fabric, at_nic), link = fabric->first_nic_link + 2 * nic + direction;
    start_path(path, fabric->switch_graph.nics[nic].latency_us);
    path->first_switch = fabric->switch_graph.nics[nic].network_switch;
    path->nic_link = isfinite(fabric->bytes_per_us[link]) ? link : NO_LINK;
    return (direction == LINK_OUT ? add_domain_links(fabric, own, at_nic, path)
                                  : add_domain_links(fabric, at_nic, own, path)) &&
           add_pci_links(fabric, at_nic, direction, path) && add_link(fabric, path, link);
}

/* Where a fault or a missing cable leaves no route, this tries the NICs of the next GPUs: at each
 * end, and then at both. */
static bool route_with_failover(const fabric *fabric, network_transfer transfer, path *path,
                                status *status)
{
    const gpu_address usual_egress = transfer.egress;
    const bool may_lack_links =
        fabric->link_faults || fabric->switch_graph.fabric_config.topology || is_rail_only(fabric);
    const int tries = may_lack_links ? fabric->layout->largest_node : 1;
    for (int far = 0; far < tries; far++) {
        for (int near = 0; near <= 2 * far; near++) {
            transfer.egress = next_gpu(fabric, usual_egress, MIN(near, far));
            transfer.ingress = next_gpu(fabric, transfer.to, near <= far ? far : near - far - 1);
            if (route_over_network(fabric, &transfer, path, status))
                return true;
        }
    }
    return false;
}

bool fabric_time_out(const fabric *fabric, int from, int to, const char *via, status *status)
{
    const fabric_config *fabric_config = &fabric->switch_graph.fabric_config;
    if (!fabric_config->faults ||
        !is_down(faults_effect(fabric_config->faults, fabric->link_faults, fabric_config->at_us)))
        return false;
    status_set(status, STATUS_FAILED, TIMED_OUT "rank %d has no way to rank %d%s", from, to, via);
    faults_append_causes(fabric_config->faults, fabric->link_faults, fabric_config->at_us, status);
    return false;
}

bool fabric_route(const fabric *fabric, trunk_usage *usage, path_request request, path *path,
                  status *status)
{
    const int from = request.from, to = request.to;
    const gpu_address sender = fabric->gpus[from], receiver = fabric->gpus[to];
    start_path(path, from == to ? 0 : fabric->machine->nvlink_latency_us);
    const int relays =
        request.follows_nccl || !fabric->node.has_pci ? fabric->layout->node_ranks[sender.node] : 0;
    if (fabric->node_domains[sender.node] == fabric->node_domains[receiver.node] &&
        add_relayed_links(fabric, sender, receiver, relays, path))
        return true;
    const gpu_address egress = request.follows_nccl || is_rail_only(fabric)
                                   ? choose_pxn_gpu(fabric, sender, receiver)
                                   : sender;
    const flow_label flow = {hash_in(pair_key(from, to), request.flow),
                             (unsigned)request.flow + (unsigned)sender.local_rank};
    const network_transfer transfer = {sender, egress, receiver, receiver, flow, usage};
    return route_with_failover(fabric, transfer, path, status) ||
           fabric_time_out(fabric, from, to, "", status);
}

bool fabric_switch_path(const fabric *fabric, int head, const int *ranks, int count,
                        bool multicasts, path *path, status *status)
{
    const machine *machine = fabric->machine;
    start_path(path, count == 1 ? 0 : machine->nvlink_latency_us + machine->switch_step_us);
    path->is_through_switch = true;
    if (count == 1)
        return true;
    /* The head's own part goes through the switch too. */
    path->streams = multicasts;
    path->inflation = 1 / machine->switch_efficiency;
    add_link(fabric, path,
             fabric_nvlink(fabric, fabric->gpus[head], multicasts ? LINK_OUT : LINK_IN));
    const double before_legs_us = path->latency_us;
    double latest_us = 0;
    for (int i = 0; i < count; i++) {
        path->latency_us = before_legs_us;
        add_bus(fabric, fabric->gpus[head], fabric->gpus[ranks[i]], path);
        if (!add_link(
                fabric, path,
                fabric_nvlink(fabric, fabric->gpus[ranks[i]], multicasts ? LINK_IN : LINK_OUT)))
            return fabric_time_out(fabric, ranks[i], ranks[!i], " through the NVSwitch", status);
        latest_us = fmax(latest_us, path->latency_us);
    }
    path->latency_us = latest_us;
    return true;
}
