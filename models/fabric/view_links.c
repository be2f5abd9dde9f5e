/* Describes a fabric's links, positions and routes for the view. */
#include "view_links.h"

#include "numbers.h"
#include "topology.h"
#include "trunk_shares.h"

#include <stdlib.h>

_Static_assert((int)MAX_DIMENSIONS == (int)TUTTI_MAX_DIMENSIONS, "algorithms must see any torus");

/* ---- Digests ---- */

static uint64_t mix_in_real(uint64_t digest, double number)
{
    return mix_in(digest, hash_bytes(&number, sizeof number));
}

static uint64_t mix_in_faults(uint64_t digest, const faults *faults)
{
    for (int i = 0; faults && i < faults->count; i++) {
        const fault *fault = &faults->items[i];
        digest = mix_in_real(mix_in(digest, hash_text(fault->target)), fault->from_us);
        digest = mix_in_real(mix_in_real(digest, fault->effect.slowdown), fault->effect.late_us);
    }
    return digest;
}

uint64_t fabric_config_digest(const fabric_config *config)
{
    uint64_t digest = pair_key((int)config->kind, (int)config->routing);
    digest = mix_in(digest, hash_bytes(&config->machine->torus, sizeof config->machine->torus));
    digest = mix_in(digest, config->topology ? config->topology->digest : 0);
    digest = mix_in(digest, config->routing == ECMP ? (uint64_t)config->seed : 0);
    digest = mix_in_real(mix_in_real(digest, config->oversubscription), config->at_us);
    for (int i = 0; i < MACHINE_PARAMETERS; i++)
        digest =
            mix_in(digest, config->machine->values[i] ? hash_text(config->machine->values[i]) : 0);
    return mix_in_faults(digest, config->faults);
}

static uint64_t digest(const void *cluster)
{
    const fabric *fabric = cluster;
    const layout *layout = fabric->layout;
    uint64_t digest = fabric_config_digest(&fabric->switch_graph.fabric_config);
    for (int node = 0; node < layout->nodes; node++) {
        const int rack = layout->node_racks[node];
        digest = mix_in(digest, pair_key(layout->node_ranks[node], layout->topology_nodes[node]));
        digest = mix_in(digest, pair_key(rack, layout->rack_nodes[rack]));
        digest = mix_in(digest, (uint64_t)layout->rack_positions[node]);
    }
    return digest;
}

/* ---- Links and positions ---- */

static tutti_costs costs(const void *cluster)
{
    const machine *machine = ((const fabric *)cluster)->machine;
    return (tutti_costs){machine->simple.step_us,     machine->simple.bytes_per_us,
                         machine->store_bytes_per_us, machine->message_us,
                         machine->flush_us,           machine->gap_us};
}

static int trunk_link(const fabric *fabric, int trunk, bool is_back)
{
    return fabric->first_trunk_link + 2 * trunk + is_back;
}

static int count_links(const void *cluster)
{
    const fabric *fabric = cluster;
    return trunk_link(fabric, fabric->switch_graph.trunks.count, false);
}

/* The two directions of a trunk have the same rate, also under faults. */
static double trunk_rate(const fabric *fabric, int number)
{
    const trunk *trunk = &fabric->switch_graph.trunks.items[number];
    return trunk_health(trunk) > 0 ? trunk->bytes_per_us * trunk_health(trunk) : 0;
}

static tutti_link link_at(const void *cluster, int link)
{
    const fabric *fabric = cluster;
    if (link >= fabric->first_trunk_link)
        return (tutti_link){TUTTI_LINK_TRUNK,
                            trunk_rate(fabric, (link - fabric->first_trunk_link) / 2)};
    return (tutti_link){link < fabric->first_nic_link ? TUTTI_LINK_IN_NODE : TUTTI_LINK_NIC,
                        fabric->bytes_per_us[link]};
}

static rank_position locate(const void *cluster, int rank)
{
    const fabric *fabric = cluster;
    const switch_graph *graph = &fabric->switch_graph;
    rank_position position = {.rail = fabric_rail_of(fabric, rank),
                              .dimensions = graph->torus.dimensions};
    for (int dimension = 0; dimension < position.dimensions; dimension++) {
        position.sides[dimension] = graph->torus.sides[dimension];
        position.coordinates[dimension] =
            switch_graph_coordinate(graph, fabric->gpus[rank].node, dimension);
    }
    return position;
}

/* ---- Routes ---- */

/* The shares between the last two switches that were asked for, which the next route often has too.
 */
typedef struct recent_shares {
    trunk_shares shares;
    int from, to;
    bool is_valid;
} recent_shares;

static void free_recent(void *workspace)
{
    trunk_shares_free(&((recent_shares *)workspace)->shares);
    free(workspace);
}

static bool add_share(const fabric *fabric, found_route *route, int link, double share)
{
    return isinf(link_at(fabric, link).bytes_per_us) ||
           array_append(&route->shares, (tutti_link_share){link, share});
}

/* A path may cross a node's bus more than once. */
static bool add_own_links(const fabric *fabric, const path *path, found_route *route)
{
    for (int i = 0; i < path->link_count; i++) {
        int found = 0;
        while (found < route->shares.count && route->shares.items[found].link != path->links[i])
            found++;
        if (found < route->shares.count)
            route->shares.items[found].share++;
        else if (path->links[i] < fabric->first_trunk_link &&
                 !add_share(fabric, route, path->links[i], 1))
            return false;
    }
    return true;
}

static bool add_trunks(const fabric *fabric, const path *path, found_route *route, status *status)
{
    if (!route->workspace && !(route->workspace = calloc(1, sizeof(recent_shares))))
        return out_of_memory(status);
    route->free_workspace = free_recent;
    recent_shares *recent = route->workspace;
    if (!recent->is_valid || recent->from != path->first_switch ||
        recent->to != path->last_switch) {
        recent->from = path->first_switch;
        recent->to = path->last_switch;
        recent->is_valid = trunk_shares_between(&recent->shares, &fabric->switch_graph,
                                                recent->from, recent->to, status);
    }
    for (int i = 0; recent->is_valid && i < recent->shares.list.count; i++) {
        const trunk_share *share = &recent->shares.list.items[i];
        if (!add_share(fabric, route, trunk_link(fabric, share->trunk, share->is_back),
                       share->share))
            return out_of_memory(status);
    }
    return recent->is_valid;
}

static bool route(const void *cluster, int from, int to, found_route *route, status *status)
{
    const fabric *fabric = cluster;
    path path;
    struct status refusal = {0};
    if (!fabric_route(fabric, NULL, (path_request){.from = from, .to = to}, &path, &refusal)) {
        const bool has_no_way = refusal.code != STATUS_FAILED || is_timeout(&refusal);
        *status = has_no_way ? *status : refusal;
        return has_no_way;
    }
    if (!add_own_links(fabric, &path, route))
        return out_of_memory(status);
    if (path.is_remote && path.hops && !add_trunks(fabric, &path, route, status))
        return false;
    route->latency_us = path.latency_us;
    route->distance = path.is_remote ? 1 + path.hops : 0;
    route->varies = path.varies;
    route->bytes_per_us = INFINITY;
    for (int i = 0; i < route->shares.count; i++) {
        const tutti_link_share *share = &route->shares.items[i];
        route->bytes_per_us =
            fmin(route->bytes_per_us, link_at(fabric, share->link).bytes_per_us / share->share);
    }
    return true;
}

static const link_model fabric_links = {digest, costs, count_links, link_at, locate, route};

/* The NICs that the ranks of the largest NVLink domain have between them. */
static int count_nics(const tutti_view *view, const fabric *fabric)
{
    const int per_node = fabric->layout->largest_node;
    const int nics = (int)divide_up(view->largest_node, per_node) *
                     (machine_nic_of(fabric->machine, per_node - 1) + 1);
    return MIN(nics, view->largest_node);
}

void view_set_fabric(tutti_view *view, const fabric *fabric, const int *members)
{
    const machine *machine = fabric->machine;
    view_set_links(view, &fabric_links, fabric, members);
    view->link_source->nics = (node_nics){(nic_kind)machine->nic_kind, count_nics(view, fabric),
                                          machine->nic_bytes_per_us};
}
