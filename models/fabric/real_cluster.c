/* Builds the fabric of a real communicator, and finds each of its ranks there. */
#include "real_cluster.h"

#include "numbers.h"
#include "plan/hardware.h"
#include "plan/link_source.h"
#include "topology.h"
#include "view_links.h"

#include <stdlib.h>

/* What one communicator's view reads. Routing caches distances in the fabric, so communicators
 * cannot share one. */
typedef struct real_links {
    struct machine machine;
    struct layout layout;
    struct fabric fabric;
    status problem;
} real_links;

/* A node that is only numbered, as by `tutti launch`, is the one that has that number in a
 * simulation. */
static bool find_node(const cluster_description *description, const char *name,
                      rank_location *location, status *status)
{
    const topology *topology = ((const real_cluster *)description)->config.topology;
    const int node = topology ? topology_find_host(topology, name) : -1;
    if (node >= 0) {
        location->topology_node = node;
        return true;
    }
    return !topology || !name[strspn(name, "0123456789")] ||
           reject(status,
                  "the topology has no node '%s'; TUTTI_NODE can give this host's name there",
                  name);
}

/* ---- The layout ---- */

/* Nodes that the communicator is not on are taken to stand in the rack of the node before them.
 * A job may use only part of a rack, so all are taken to be as large as the fullest. */
static void follow_racks(layout *layout, const tutti_view *view, const rank_location *locations,
                         const int *nodes_of_ranks)
{
    memset(layout->rack_nodes, 0, (size_t)layout->nodes * sizeof(int));
    for (int node = 0; node < layout->nodes; node++)
        layout->node_racks[node] = NO_RACK;
    for (int rank = 0; rank < view->ranks; rank++)
        layout->node_racks[nodes_of_ranks[rank]] = locations[rank].rack;
    int fullest = 0;
    for (int node = 0, rack = 0; node < layout->nodes; node++) {
        rack = layout->node_racks[node] == NO_RACK ? rack : layout->node_racks[node];
        layout->node_racks[node] = rack;
        layout->rack_positions[node] = layout->rack_nodes[rack]++;
        fullest = MAX(fullest, layout->rack_nodes[rack]);
    }
    layout->racks = locations[0].racks;
    for (int rack = 0; rack < layout->racks; rack++)
        layout->rack_nodes[rack] = fullest;
}

/* Finds each rank's node in a layout of all the topology's nodes, or else of all the job's. */
static bool find_nodes(const layout *layout, const tutti_view *view, const rank_location *locations,
                       int *nodes_of_ranks, status *status)
{
    int *in_layout = calloc(2 * (size_t)layout->nodes, sizeof(int));
    if (!in_layout)
        return out_of_memory(status);
    int *users = in_layout + layout->nodes; /* 1 more than the view's node that is there */
    for (int node = 0; node < layout->nodes; node++)
        in_layout[layout->topology_nodes[node]] = node;
    bool found = true;
    for (int rank = 0; found && rank < view->ranks; rank++) {
        const int named = locations[rank].topology_node, user = view->node_of[rank] + 1;
        const int node =
            named >= 0 && named < layout->nodes ? in_layout[named] : locations[rank].node;
        found = (node < layout->nodes ||
                 reject(status, "rank %d is on node %d, but the topology has only %d", rank, node,
                        layout->nodes)) &&
                (!users[node] || users[node] == user ||
                 reject(status, "rank %d and one on another node are on one node of the topology",
                        rank));
        if (found)
            users[nodes_of_ranks[rank] = node] = user;
    }
    free(in_layout);
    return found;
}

static bool lay_out(layout *layout, const real_cluster *cluster, const tutti_view *view,
                    const rank_location *locations, int *nodes_of_ranks, status *status)
{
    const topology *topology = cluster->config.topology;
    const shape shape = {.nodes = topology ? topology->nodes.count : locations[0].nodes,
                         .gpus_per_node = locations[0].most_gpus,
                         .nodes_per_rack = cluster->machine.nodes_per_rack,
                         .topology = topology};
    if (!layout_create(layout, &shape, status) ||
        !find_nodes(layout, view, locations, nodes_of_ranks, status))
        return false;
    for (int rank = 0; rank < view->ranks; rank++) {
        int *node_ranks = &layout->node_ranks[nodes_of_ranks[rank]];
        layout->ranks += locations[rank].gpus - *node_ranks;
        *node_ranks = locations[rank].gpus;
    }
    if (!topology && locations[0].racks > 1)
        follow_racks(layout, view, locations, nodes_of_ranks);
    return true;
}

/* ---- The fabric ---- */

/* Turns each rank's node into its rank in the layout. */
static bool number_ranks(const layout *layout, const tutti_view *view,
                         const rank_location *locations, int *members, status *status)
{
    int *first_ranks = calloc((size_t)layout->nodes, sizeof(int));
    if (!first_ranks)
        return out_of_memory(status);
    for (int node = 1; node < layout->nodes; node++)
        first_ranks[node] = first_ranks[node - 1] + layout->node_ranks[node - 1];
    for (int rank = 0; rank < view->ranks; rank++)
        members[rank] = first_ranks[members[rank]] + locations[rank].gpu;
    free(first_ranks);
    return true;
}

/* libtutti uses no NVLink between nodes, and may have more ranks on a node than it has GPUs. Its
 * lanes are never free, so a file that gives only links gets the step of a DGX H100. */
static bool fit_machine(machine *machine, const layout *layout, status *status)
{
    return machine_put(machine, status, "nvlink.nodes", "%d", 1) &&
           (machine->simple.step_us > 0 ||
            machine_put(machine, status, "gpu.step", "%gus", dgx_h100_gpu.step_us)) &&
           (layout->largest_node <= machine->gpus ||
            machine_put(machine, status, "node.gpus", "%d", layout->largest_node));
}

static bool build(real_links *links, const real_cluster *cluster, const tutti_view *view,
                  const rank_location *locations, int *members)
{
    status *status = &links->problem;
    fabric_config config = cluster->config;
    links->machine = cluster->machine;
    config.machine = &links->machine;
    config.allows_unknown_faults = view->nodes < locations[0].nodes;
    for (int rank = 0; config.layout && rank < view->ranks; rank++)
        members[rank] = locations[rank].node;
    if (!config.layout && !lay_out(&links->layout, cluster, view, locations, members, status))
        return false;
    config.layout = config.layout ? config.layout : &links->layout;
    return number_ranks(config.layout, view, locations, members, status) &&
           fit_machine(&links->machine, config.layout, status) &&
           fabric_create(&links->fabric, &config, status);
}

static void detach(void *attached)
{
    real_links *links = attached;
    fabric_free(&links->fabric);
    layout_free(&links->layout);
    free(links);
}

static void *attach(const cluster_description *description, tutti_view *view,
                    const rank_location *locations, status *status)
{
    const real_cluster *cluster = (const real_cluster *)description;
    real_links *links = calloc(1, sizeof *links);
    int *members = calloc((size_t)view->ranks, sizeof *members);
    if (!links || !members) {
        free(links);
        free(members);
        (void)out_of_memory(status);
        return NULL;
    }
    const bool is_built = build(links, cluster, view, locations, members);
    if (is_built)
        view_set_fabric(view, &links->fabric, members);
    free(members);
    if (!is_built && cluster->must_fit) {
        *status = links->problem;
        detach(links);
        return NULL;
    }
    view->network_reduces = cluster->machine.network_reduces;
    view->link_source->problem = is_built ? NULL : &links->problem;
    return links;
}

real_cluster real_cluster_of(const fabric_config *config)
{
    real_cluster cluster = {{fabric_config_digest(config), machine_is_full_mesh(config->machine),
                             find_node, attach, detach},
                            *config->machine,
                            *config,
                            .must_fit = config->faults && config->faults->count};
    cluster.config.machine = NULL;
    return cluster;
}

void *real_cluster_attach(const real_cluster *cluster, tutti_view *view, status *status)
{
    rank_location *locations = calloc((size_t)view->ranks, sizeof *locations);
    for (int rank = 0; locations && rank < view->ranks; rank++)
        locations[rank] = location_in_view(view, rank);
    void *links = locations || out_of_memory(status)
                      ? attach(&cluster->description, view, locations, status)
                      : NULL;
    free(locations);
    return links;
}

void real_cluster_detach(void *links, tutti_view *view)
{
    view->network_reduces = false;
    view->link_source->nics = (node_nics){0};
    view_set_links(view, &default_links, view, view->everyone.members);
    detach(links);
}
