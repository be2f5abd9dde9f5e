#include "fabric.h"

#include <math.h>

/* The GPUs' links are numbered first, and then the racks'. */
typedef enum gpu_link { NVLINK_OUT, NVLINK_IN, NIC_OUT, NIC_IN, LINKS_PER_GPU } gpu_link;
typedef enum rack_link { UPLINK_OUT, UPLINK_IN, LINKS_PER_RACK } rack_link;

static int link_of_gpu(const fabric *fabric, gpu_address gpu, gpu_link link)
{
    return (gpu.node * fabric->layout->largest_node + gpu.place) * LINKS_PER_GPU + (int)link;
}

static int link_of_rack(const fabric *fabric, int rack, rack_link link)
{
    const gpu_address past_last = {fabric->layout->nodes, 0};
    return link_of_gpu(fabric, past_last, NVLINK_OUT) + rack * LINKS_PER_RACK + (int)link;
}

bool fabric_check(const fabric *fabric, status *status)
{
    const int ranks = fabric->layout->largest_node;
    return ranks <= fabric->machine->gpus ||
           decline(
               status,
               "a node has %d ranks, but this machine has %d GPUs a node; try --set node.gpus=%d",
               ranks, fabric->machine->gpus, ranks);
}

int fabric_link_count(const fabric *fabric)
{
    return link_of_rack(fabric, fabric->layout->racks, UPLINK_OUT);
}

double fabric_link_bytes_per_us(const fabric *fabric, int link)
{
    const machine *machine = fabric->machine;
    const int among_racks = link - link_of_rack(fabric, 0, UPLINK_OUT);
    if (among_racks < 0)
        return link % LINKS_PER_GPU < NIC_OUT ? machine->nvlink_bytes_per_us
                                              : machine->nic_bytes_per_us;
    const int nodes = fabric->layout->rack_nodes[among_racks / LINKS_PER_RACK];
    return machine->nic_bytes_per_us * machine->gpus * nodes / fabric->oversubscription;
}

static void begin(path *path, double latency_us, bool streams)
{
    path->link_count = 0;
    path->latency_us = latency_us;
    path->inflation = 1;
    path->toll_link = NO_LINK;
    path->toll_bytes = 0;
    path->streams = streams;
}

static void cross(const fabric *fabric, path *path, int link)
{
    if (isfinite(fabric_link_bytes_per_us(fabric, link)))
        path->links[path->link_count++] = link;
}

static void network_path(const fabric *fabric, gpu_address from, gpu_address to, path *path)
{
    const machine *machine = fabric->machine;
    const int from_rack = fabric->layout->node_racks[from.node];
    const int to_rack = fabric->layout->node_racks[to.node];

    begin(path, machine->nic_latency_us, false);
    cross(fabric, path, link_of_gpu(fabric, from, NIC_OUT));
    if (from_rack != to_rack) {
        path->latency_us += machine->spine_latency_us;
        cross(fabric, path, link_of_rack(fabric, from_rack, UPLINK_OUT));
        cross(fabric, path, link_of_rack(fabric, to_rack, UPLINK_IN));
    }
    cross(fabric, path, link_of_gpu(fabric, to, NIC_IN));

    if (!isfinite(machine->nic_bytes_per_us)) {
        path->latency_us += machine->message_us;
    } else if (machine->message_us > 0) {
        path->toll_link = link_of_gpu(fabric, from, NIC_OUT);
        path->toll_bytes = ceil(machine->message_us * machine->nic_bytes_per_us);
    }
}

void fabric_path(const fabric *fabric, gpu_address from, gpu_address to, path *path)
{
    if (from.node != to.node) {
        network_path(fabric, from, to, path);
    } else if (from.place == to.place) {
        begin(path, 0, true);
    } else {
        begin(path, fabric->machine->nvlink_latency_us, true);
        cross(fabric, path, link_of_gpu(fabric, from, NVLINK_OUT));
        cross(fabric, path, link_of_gpu(fabric, to, NVLINK_IN));
    }
}

void fabric_switch_path(const fabric *fabric, gpu_address head, bool multicasts, path *path)
{
    const int gpus = fabric->layout->node_ranks[head.node];
    if (gpus == 1) {
        fabric_path(fabric, head, head, path);
        return;
    }
    /* The head's own part goes through the switch too. */
    begin(path, fabric->machine->nvlink_latency_us, multicasts);
    path->inflation = 1 / fabric->machine->switch_efficiency;
    cross(fabric, path, link_of_gpu(fabric, head, multicasts ? NVLINK_OUT : NVLINK_IN));
    for (int place = 0; place < gpus; place++) {
        const gpu_address gpu = {head.node, place};
        cross(fabric, path, link_of_gpu(fabric, gpu, multicasts ? NVLINK_IN : NVLINK_OUT));
    }
}
