/* A launcher's hosts as the nodes and racks of a point. */
#include "fabric/topology.h"
#include "launcher_job.h"
#include "numbers.h"
#include "plan/view.h"

#include <stdlib.h>

/* The layout's sizes and racks, from the flags alone. */
static bool plan_nodes(const tutti_view *hosts, const shape *shape, layout *layout, status *status)
{
    if (shape->text)
        return layout_create(layout, shape, status) &&
               (layout->ranks == hosts->ranks ||
                reject(status, "--layout has %lld ranks, but the launcher started %d",
                       (long long)layout->ranks, hosts->ranks));
    const int most = shape->gpus_per_node ? shape->gpus_per_node
                                          : (int)divide_up(hosts->ranks, MAX(shape->nodes, 1));
    struct shape cut = {.gpus_per_node = 1, .placement = shape->placement, .seed = shape->seed};
    for (int host = 0; host < hosts->nodes; host++)
        cut.nodes += (int)divide_up(hosts->ranks_of[host].size, most);
    if (shape->nodes &&
        (shape->nodes != cut.nodes || (shape->gpus_per_node && cut.nodes * most != hosts->ranks)))
        return reject(status,
                      "--nodes: the launcher's %d ranks on %d host%s cannot be cut into %d nodes "
                      "of %d",
                      hosts->ranks, hosts->nodes, hosts->nodes == 1 ? "" : "s", shape->nodes, most);
    cut.nodes_per_rack = shape->nodes_per_rack ? shape->nodes_per_rack : cut.nodes;
    if (!layout_create(layout, &cut, status))
        return false;
    for (int host = 0, node = 0; host < hosts->nodes; host++)
        for (int left = hosts->ranks_of[host].size; left > 0; left -= most)
            layout->node_ranks[node++] = MIN(left, most);
    return true;
}

static bool place_host(const launcher_job *job, const shape *shape, int host, layout *layout,
                       int *node, int *rank_nodes, status *status)
{
    const tutti_view *hosts = comm_info_of(job->world).view;
    const tutti_group ranks = hosts->ranks_of[host];
    const char *name = job->hosts[ranks.members[0]].text;
    const bool has_racks = shape->text ? strchr(shape->text, '/') != NULL : shape->nodes_per_rack;
    const int named = shape->topology ? topology_find_host(shape->topology, name) : 0;
    if (named < 0)
        return reject(status, "--topology: it has no node '%s'", name);
    const int rack =
        shape->topology ? shape->topology->nodes.items[named].rack : hosts->rack_of[host];
    for (int place = 0; place < ranks.size; ++*node) {
        const int end = place + layout->node_ranks[*node];
        if (end > ranks.size)
            return reject(status, "--layout: node %d would not fit on %s, which has %d ranks",
                          *node, name, ranks.size);
        for (; place < end; place++)
            rank_nodes[ranks.members[place]] = *node;
        layout->node_racks[*node] = has_racks ? layout->node_racks[*node] : rack;
    }
    return true;
}

/* A topology may have racks that the job is not in, which leave gaps among the racks' numbers. */
static bool renumber_racks(layout *layout, status *status)
{
    index_map racks = {0};
    bool numbered = true;
    for (int node = 0; numbered && node < layout->nodes; node++) {
        layout->node_racks[node] = index_map_get(&racks, (uint64_t)layout->node_racks[node]);
        numbered = layout->node_racks[node] >= 0;
    }
    index_map_free(&racks);
    return numbered || out_of_memory(status);
}

bool launcher_job_layout(const launcher_job *job, const shape *shape, layout *layout,
                         tutti_view **view, status *status)
{
    const tutti_view *hosts = comm_info_of(job->world).view;
    int *rank_nodes = calloc((size_t)job->ranks, sizeof *rank_nodes);
    bool laid = (rank_nodes || out_of_memory(status)) && plan_nodes(hosts, shape, layout, status);
    for (int host = 0, node = 0; laid && host < hosts->nodes; host++)
        laid = place_host(job, shape, host, layout, &node, rank_nodes, status);
    laid = laid && (!shape->topology || renumber_racks(layout, status)) &&
           (*view = view_of_ranks(job->ranks, rank_nodes, layout->node_racks, status));
    free(rank_nodes);
    if (laid) {
        layout->ranks = job->ranks;
        layout->racks = (*view)->racks;
        layout->largest_node = (*view)->largest_node;
    }
    return laid;
}
