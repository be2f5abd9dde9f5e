/* Counts a run's nodes from its list of devices. Containers often give all nodes one name. NCCL
 * lets no two ranks share a GPU, so a device that is listed again under one name is on another
 * node. */
#include "nccl_nodes.h"

#include "formats/hostlist.h"
#include "numbers.h"

#include <stdlib.h>
#include <string.h>

static int compare_devices(const void *a, const void *b)
{
    const nccl_device *first = *(const nccl_device *const *)a,
                      *second = *(const nccl_device *const *)b;
    const int hosts = strverscmp(first->host, second->host);
    const int indices = (first->index > second->index) - (first->index < second->index);
    return hosts ? hosts : indices ? indices : strcmp(first->bus, second->bus);
}

/* Counts the nodes of one name, whose devices are sorted. Returns false, having counted one node,
 * if the list cannot tell. */
static bool count_nodes_of_hostname(const nccl_run *run, const nccl_device **devices, int count,
                                    nccl_nodes *nodes)
{
    /* A process with one GPU takes the device of its rank on the node, unless each is shown only
     * its own. Then all are device 0, and only the bus tells them apart. */
    const bool indices_differ = devices[0]->index != devices[count - 1]->index;
    const bool goes_by_index = indices_differ && run->gpus_per_process == 1;
    /* Older logs have only a bus's number, which GPUs in different PCI domains share. */
    const bool can_tell =
        devices[0]->index >= 0 && (indices_differ || strchr(devices[0]->bus, ':'));
    const int sharing = MAX(run->ranks_per_gpu, 1);
    int max_repeats = 1, largest_node = 0;
    for (int i = 0, repeats = 0; i < count; i++) {
        const bool is_repeat = i > 0 && devices[i]->index == devices[i - 1]->index &&
                               (goes_by_index || strcmp(devices[i]->bus, devices[i - 1]->bus) == 0);
        repeats = is_repeat ? repeats + 1 : 1;
        max_repeats = MAX(max_repeats, repeats);
        largest_node += repeats <= sharing;
    }
    nodes->nodes += can_tell ? (int)divide_up(max_repeats, sharing) : 1;
    nodes->largest_node = MAX(nodes->largest_node, can_tell ? largest_node : count);
    return can_tell || max_repeats <= sharing || devices[0]->index < 0;
}

static const char *find_gap(const nccl_run *run, const bool *is_listed)
{
    const int count = run->devices.count;
    if (!count)
        return "it lists no devices";
    for (int rank = 0; rank < count; rank++)
        if (!is_listed[rank])
            return "its list of devices has gaps";
    return count % MAX(run->gpus_per_process, 1) ? "its list of devices is cut short" : NULL;
}

static void count_listed(const nccl_run *run, const nccl_device **devices, const char **names,
                         nccl_nodes *nodes)
{
    const int count = run->devices.count;
    qsort(devices, (size_t)count, sizeof(const nccl_device *), compare_devices);
    int named = 0;
    bool is_clear = true;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(devices[end]->host, devices[first]->host) == 0)
            end++;
        names[named++] = devices[first]->host;
        is_clear &= count_nodes_of_hostname(run, devices + first, end - first, nodes);
    }
    hostlist_fold(names, named, nodes->hosts, sizeof nodes->hosts);
    /* Where names differ at all, they are believed. */
    if (!is_clear && named == 1) {
        nodes->largest_node = 1;
        if (!nodes->ambiguity)
            nodes->ambiguity =
                "its devices repeat under one host name, which may be one node or several";
    }
}

bool nccl_count_nodes(const nccl_run *run, nccl_nodes *nodes, status *status)
{
    const int count = run->devices.count;
    const nccl_device **devices = calloc((size_t)count + 1, sizeof(const nccl_device *));
    const char **names = calloc((size_t)count + 1, sizeof *names);
    bool *is_listed = calloc((size_t)count + 1, sizeof *is_listed);
    const bool has_room = devices && names && is_listed;
    for (int i = 0; has_room && i < count; i++) {
        devices[i] = &run->devices.items[i];
        is_listed[MIN(MAX(devices[i]->rank, 0), count)] = true;
    }
    if (has_room) {
        *nodes = (nccl_nodes){.ranks = count, .ambiguity = find_gap(run, is_listed)};
        count_listed(run, devices, names, nodes);
    }
    free(devices);
    free(names);
    free(is_listed);
    return has_room || out_of_memory(status);
}

bool nccl_only_last_node_is_smaller(const nccl_run *run, const nccl_nodes *listed)
{
    const int64_t in_full_nodes = (int64_t)(listed->nodes - 1) * listed->largest_node;
    const int64_t in_last_node = run->devices.count - in_full_nodes;
    if (in_full_nodes <= 0 || in_last_node <= 0 || in_last_node >= listed->largest_node)
        return false;
    const nccl_device *first = &run->devices.items[in_full_nodes], *before = first - 1;
    return strcmp(first->host, before->host) != 0 || first->index < before->index;
}

/* Ranks that fill one node after another change host only where a node is full. */
static bool check_boundaries(const nccl_run *run, int gpus_per_node, status *status)
{
    const nccl_device *devices = run->devices.items;
    const bool fills_nodes = run->devices.count > 1 && devices[1].rank == devices[0].rank + 1LL &&
                             strcmp(devices[0].host, devices[1].host) == 0 &&
                             run->gpus_per_process <= 1;
    for (int i = 1; fills_nodes && i < run->devices.count; i++)
        if (devices[i].rank == devices[i - 1].rank + 1LL && devices[i].rank % gpus_per_node &&
            strcmp(devices[i].host, devices[i - 1].host) != 0)
            return reject(status, "rank %d is the first of a node", devices[i].rank);
    return true;
}

bool nccl_check_nodes(const nccl_run *run, const nccl_nodes *listed, int nodes, int gpus_per_node,
                      status *status)
{
    if (listed->nodes > nodes)
        return reject(status, "it lists %d nodes", listed->nodes);
    if (listed->largest_node > gpus_per_node)
        return reject(status, "it lists %d GPUs on one node", listed->largest_node);
    if (gpus_per_node % MAX(run->gpus_per_process, 1))
        return reject(status, "each of its processes has %d GPUs", run->gpus_per_process);
    for (int i = 0; i < run->devices.count; i++)
        if (run->devices.items[i].rank >= (int64_t)nodes * gpus_per_node)
            return reject(status, "it lists rank %d", run->devices.items[i].rank);
    return check_boundaries(run, gpus_per_node, status);
}
