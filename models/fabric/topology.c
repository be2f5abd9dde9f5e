/* Builds a topology from the nodes, switches and cables that a reader finds, and groups its racks.
 */
#include "topology.h"

#include "machine/machine.h"
#include "numbers.h"

#include <stdlib.h>
#include <string.h>

static bool find_or_add(vertex_list *list, index_map *names, const char *name, int *index,
                        status *status)
{
    *index = index_map_get(names, hash_bytes(name, strlen(name)));
    if (*index >= MAX_NODES)
        return reject(status, "more than %d nodes or switches", MAX_NODES);
    if (*index >= 0 && *index < list->count)
        return true;
    const vertex added = {*index < 0 ? NULL : strdup(name), .rack = NO_RACK};
    if (added.name && array_append(list, added))
        return true;
    free(added.name);
    return out_of_memory(status);
}

bool topology_node(topology *topology, const char *name, int *node, status *status)
{
    return find_or_add(&topology->nodes, &topology->node_names, name, node, status);
}

bool topology_switch(topology *topology, const char *name, int *index, status *status)
{
    return find_or_add(&topology->switches, &topology->switch_names, name, index, status);
}

int topology_find_host(const topology *topology, const char *host)
{
    for (size_t length = strlen(host); length > 0; length--) {
        const int node = index_map_find(&topology->node_names, hash_bytes(host, length));
        if (node >= 0 && strchr(".", host[length]))
            return node;
    }
    return -1;
}

bool topology_expect(topology *topology, int64_t cables, status *status)
{
    return (topology->expected_cables += cables) <= MAX_CABLES ||
           reject(status, "more than %d cables", MAX_CABLES);
}

bool topology_connect(topology *topology, cable cable, status *status)
{
    return array_append(&topology->cables, cable) || out_of_memory(status);
}

/* ---- Racks ---- */

typedef struct node_leaves {
    int node, count;
    int first; /* in the array of all the nodes' leaves */
} node_leaves;

static int compare_fullest_first(const void *a, const void *b)
{
    const node_leaves *first = a, *second = b;
    return first->count != second->count ? second->count - first->count
                                         : first->node - second->node;
}

/* The rack that more than half of the leaves have, or else the first one's. It may be NO_RACK. So a
 * storage switch, or a cable in the wrong leaf, does not join two racks. */
static int majority_rack(const vertex *switches, const int *leaves, int count)
{
    int candidate = NO_RACK, lead = 0, votes = 0;
    for (int i = 0; i < count; i++) { /* Boyer and Moore's vote */
        candidate = lead ? candidate : switches[leaves[i]].rack;
        lead += switches[leaves[i]].rack == candidate ? 1 : -1;
    }
    for (int i = 0; i < count; i++)
        votes += switches[leaves[i]].rack == candidate;
    return 2 * votes > count ? candidate : switches[leaves[0]].rack;
}

/* Lists each node's leaves in `room`, in the order of the file. Without rails, only the first. */
static void list_leaves(const topology *topology, node_leaves *nodes, int *room)
{
    const cable *first = topology->cables.items, *end = first + topology->cables.count;
    for (const cable *cable = first; cable < end; cable++)
        if (cable->is_from_node && !cable->is_to_node)
            nodes[cable->lower].count++;
    for (int node = 0, next = 0; node < topology->nodes.count; node++) {
        const int count = nodes[node].count;
        nodes[node] = (node_leaves){node, 0, next};
        next += count;
    }
    for (const cable *cable = first; cable < end; cable++)
        if (cable->is_from_node && !cable->is_to_node &&
            (topology->has_rails || !nodes[cable->lower].count))
            room[nodes[cable->lower].first + nodes[cable->lower].count++] = cable->upper;
}

static bool find_racks(topology *topology, status *status)
{
    const int count = topology->nodes.count;
    vertex *switches = topology->switches.items;
    node_leaves *nodes = calloc((size_t)count, sizeof *nodes);
    int *room = calloc((size_t)topology->cables.count + 1, sizeof *room);
    index_map racks = {0};
    bool found = nodes && room;
    if (found) {
        list_leaves(topology, nodes, room);
        /* A node that has lost cables then finds its leaves already in a rack. */
        qsort(nodes, (size_t)count, sizeof *nodes, compare_fullest_first);
    }
    for (const node_leaves *node = nodes; found && node < nodes + count && node->count; node++) {
        const int *leaves = &room[node->first];
        const int known = majority_rack(switches, leaves, node->count);
        const int rack = topology->nodes.items[node->node].rack =
            known == NO_RACK ? node->node : known;
        for (int i = 0; i < node->count; i++)
            if (switches[leaves[i]].rack == NO_RACK)
                switches[leaves[i]].rack = rack;
    }
    for (vertex *node = topology->nodes.items; found && node < topology->nodes.items + count;
         node++)
        found = (node->rack = index_map_get(&racks, (uint64_t)node->rack)) >= 0;
    topology->racks = racks.count;
    index_map_free(&racks);
    free(nodes);
    free(room);
    return found || out_of_memory(status);
}

bool topology_finish(topology *topology, status *status)
{
    if (!topology_find_routers(topology, status) || !find_racks(topology, status))
        return false;
    topology_move_cables_to_routers(topology);
    return true;
}

/* ---- Freeing ---- */

static void free_vertices(vertex_list *list, index_map *names)
{
    for (int i = 0; i < list->count; i++)
        free(list->items[i].name);
    free(list->items);
    index_map_free(names);
}

void topology_free(topology *topology)
{
    if (!topology)
        return;
    free_vertices(&topology->nodes, &topology->node_names);
    free_vertices(&topology->switches, &topology->switch_names);
    free(topology->cables.items);
    free(topology);
}
