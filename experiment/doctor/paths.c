/* Choosing the probes of each path, and which of them can run at the same time.
 *
 * Between hosts, each NIC and each GPU is tried against its like on the next host of a ring. So
 * every one has two neighbours, which shows whose fault a bad link is, and the ring takes two or
 * three batches however many hosts there are. A lone host is its own neighbour. */
#include "paths.h"

#include "index_map.h"
#include "numbers.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct planner {
    const host_survey *hosts;
    int host_count;
    path_list *paths;
    path path;        /* that is being planned */
    index_map in_use; /* of a machine's NIC or GPU, in a batch */
    bool is_short;    /* of memory */
} planner;

link_end probe_end(const path *path, const probe *probe, int rank)
{
    link_end end = probe->ends[path->kind == PROBE_NETWORK ? rank : 0];
    /* Within a node the two ends have the first GPU and the last. */
    if (path->kind != PROBE_NETWORK && end.gpu != NO_GPU)
        end.gpu = MIN(rank, probe->ends[1].gpu);
    return end;
}

static uint64_t resource_of(const planner *planner, link_end end, int batch)
{
    const uint64_t device = end.nic ? hash_text(end.nic) : (uint64_t)end.gpu;
    return hash_in(hash_in(planner->hosts[end.host].machine, device), (uint64_t)batch);
}

/* The first batch in which both ends have their devices to themselves. */
static int take_batch(planner *planner, const link_end ends[2])
{
    int batch = 0;
    while (index_map_find(&planner->in_use, resource_of(planner, ends[0], batch)) >= 0 ||
           index_map_find(&planner->in_use, resource_of(planner, ends[1], batch)) >= 0)
        batch++;
    for (int i = 0; i < 2; i++)
        planner->is_short |=
            index_map_get(&planner->in_use, resource_of(planner, ends[i], batch)) < 0;
    return batch;
}

static void add_probe(planner *planner, link_end first, link_end second, int ranks)
{
    path *path = &planner->path;
    probe probe = {{first, second}, ranks, .first_link = path->links.count};
    probe.batch = take_batch(planner, probe.ends);
    path->batches = MAX(path->batches, probe.batch + 1);
    const int linked = path->kind == PROBE_MULTICAST ? 1 : ranks;
    for (int from = 0; from < linked; from++)
        for (int to = 0; to < linked; to++)
            if (from != to || linked == 1)
                planner->is_short |=
                    !array_append(&path->links, (path_link){.probe = path->probes.count, from, to});
    planner->is_short |= !array_append(&path->probes, probe);
}

static void free_path(path *path)
{
    free(path->probes.items);
    free(path->links.items);
    free(path->routes.items);
}

static void begin_path(planner *planner, const char *name, probe_kind kind, tutti_net net)
{
    planner->path = (path){.kind = kind, .net = net};
    snprintf(planner->path.name, sizeof planner->path.name, "%s", name);
}

static void end_path(planner *planner)
{
    const bool is_kept = planner->path.probes.count && array_append(planner->paths, planner->path);
    planner->is_short |= planner->path.probes.count && !is_kept;
    if (!is_kept)
        free_path(&planner->path);
    index_map_free(&planner->in_use);
    planner->in_use = (index_map){0};
}

/* ---- Within a host ---- */

static void plan_shared_memory(planner *planner)
{
    begin_path(planner, "shared memory", PROBE_NODE, TUTTI_TCP);
    for (int host = 0; host < planner->host_count; host++)
        add_probe(planner, (link_end){host, NO_GPU, NULL}, (link_end){host, NO_GPU, NULL}, 2);
    end_path(planner);
}

/* A lone GPU gets two ranks, which tries the kernels and the sharing of memory. */
static void plan_gpus(planner *planner, const char *name, probe_kind kind)
{
    begin_path(planner, name, kind, TUTTI_TCP);
    for (int host = 0; host < planner->host_count; host++) {
        const host_survey *survey = &planner->hosts[host];
        const bool has_path = kind == PROBE_MULTICAST ? survey->gpus > 1 && survey->can_multicast &&
                                                            survey->allows_multicast
                                                      : survey->gpus > 0;
        if (has_path && survey->allows_peer_access)
            add_probe(planner, (link_end){host, 0, NULL}, (link_end){host, survey->gpus - 1, NULL},
                      MAX(survey->gpus, 2));
    }
    end_path(planner);
}

/* ---- Between hosts ---- */

/* How many devices a host has on the path. TCP has one interface. */
static int count_devices(const host_survey *survey, tutti_net net, bool of_gpus)
{
    int count = of_gpus ? survey->gpus : net == TUTTI_TCP;
    for (int i = 0; !of_gpus && i < survey->nic_count; i++)
        count += nic_is_used(&survey->nics[i], net);
    return count;
}

static const nic_survey *nth_nic(const host_survey *survey, tutti_net net, int n)
{
    for (int i = 0; i < survey->nic_count; i++)
        if (nic_is_used(&survey->nics[i], net) && n-- == 0)
            return &survey->nics[i];
    return NULL;
}

/* A NIC's like has its name, and so is on its rail. If there is none, it has its number. */
static void link_hosts(planner *planner, int host, int next, bool of_gpus)
{
    const host_survey *own = &planner->hosts[host], *other = &planner->hosts[next];
    const tutti_net net = planner->path.net;
    const int counts[2] = {count_devices(own, net, of_gpus), count_devices(other, net, of_gpus)};
    /* The first host has the more, so that none of either's is left out. */
    const bool is_swapped = counts[1] > counts[0];
    const int hosts[2] = {is_swapped ? next : host, is_swapped ? host : next};
    for (int i = 0; i < counts[is_swapped]; i++) {
        const int like = i % counts[!is_swapped];
        link_end ends[2] = {{hosts[0], of_gpus ? i : NO_GPU, NULL},
                            {hosts[1], of_gpus ? like : NO_GPU, NULL}};
        const nic_survey *nic = of_gpus ? NULL : nth_nic(&planner->hosts[hosts[0]], net, i);
        if (nic) {
            const nic_survey *namesake = survey_find(&planner->hosts[hosts[1]], nic);
            if (namesake && *namesake->why_unused)
                continue;
            ends[0].nic = nic->name;
            ends[1].nic =
                (namesake ? namesake : nth_nic(&planner->hosts[hosts[1]], net, like))->name;
        }
        add_probe(planner, ends[0], ends[1], 2);
    }
}

/* The ring is of the hosts that have the path. Two hosts need only one probe. */
static void plan_network(planner *planner, const char *name, tutti_net net, bool of_gpus)
{
    int first = -1, last = -1, count = 0;
    begin_path(planner, name, PROBE_NETWORK, net);
    for (int host = 0; host < planner->host_count; host++) {
        if (!count_devices(&planner->hosts[host], net, of_gpus))
            continue;
        if (count++)
            link_hosts(planner, last, host, of_gpus);
        else
            first = host;
        last = host;
    }
    if (count == 1 || count > 2)
        link_hosts(planner, last, first, of_gpus);
    end_path(planner);
}

bool paths_plan(path_list *paths, const host_survey *hosts, int host_count, status *status)
{
    planner planner = {.hosts = hosts, host_count, paths};
    plan_shared_memory(&planner);
    plan_gpus(&planner, "GPU to GPU", PROBE_NODE);
    plan_gpus(&planner, "multicast", PROBE_MULTICAST);
    for (const transport *const *entry = transports; *entry; entry++)
        plan_network(&planner, (*entry)->name, (*entry)->net, false);
    plan_network(&planner, "GPU to network", TUTTI_NET_DEFAULT, true);
    return !planner.is_short || out_of_memory(status);
}

void paths_free(path_list *paths)
{
    for (int i = 0; i < paths->count; i++)
        free_path(&paths->items[i]);
    free(paths->items);
}
