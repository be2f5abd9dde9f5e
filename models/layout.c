#include "layout.h"

#include "numbers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* A node of the cluster, before the job's nodes are assigned to them. */
typedef struct site {
    int ranks, rack;
    int shelf;     /* its position in the rack */
    uint64_t turn; /* the job takes sites in this order */
} site;

const char *placement_name(int placement)
{
    static const char *const names[] = {"block", "round-robin", "random", NULL};
    return names[placement];
}

static int count_nodes(const char *text)
{
    int nodes = 1;
    for (; *text && nodes <= MOST_NODES; text++)
        nodes += *text == '+' || *text == '/';
    return nodes;
}

static bool read_sites(const char *text, site *sites, status *status)
{
    site next = {0};
    for (const char *at = text;; at++) {
        at += strspn(at, " ");
        char *end;
        const long ranks = strtol(at, &end, 10);
        end += strspn(end, " ");
        if (!isdigit((unsigned char)*at) || !strchr("+/", *end))
            return reject(status,
                          "'%.64s' is not a layout: ranks per node, with + between nodes and / "
                          "between racks, such as 8+7/8/4+4",
                          text);
        if (ranks < 1 || ranks > MOST_GPUS_PER_NODE)
            return reject(status, "a node in '%.64s' has %ld ranks; it must have from 1 to %d",
                          text, ranks, MOST_GPUS_PER_NODE);
        next.ranks = (int)ranks;
        *sites++ = next;
        at = end;
        if (!*at)
            return true;
        next = *at == '/' ? (site){.rack = next.rack + 1} : (site){0, next.rack, next.shelf + 1, 0};
    }
}

static int compare_turns(const void *a, const void *b)
{
    const uint64_t first = ((const site *)a)->turn, second = ((const site *)b)->turn;
    return (first > second) - (first < second);
}

static uint64_t turn_of(const site *site, const shape *shape)
{
    const uint64_t by_rack = (uint64_t)site->rack * MOST_NODES + (uint64_t)site->shelf;
    switch (shape->placement) {
    case PLACEMENT_ROUND_ROBIN:
        return (uint64_t)site->shelf * MOST_NODES + (uint64_t)site->rack;
    case PLACEMENT_RANDOM:
        return scramble(scramble((uint64_t)shape->seed) + by_rack);
    default:
        return by_rack;
    }
}

static void place(layout *layout, site *sites, const shape *shape)
{
    for (int i = 0; i < layout->nodes; i++)
        sites[i].turn = turn_of(&sites[i], shape);
    qsort(sites, (size_t)layout->nodes, sizeof *sites, compare_turns);

    for (int node = 0; node < layout->nodes; node++) {
        const site *site = &sites[node];
        int *rack_nodes = &layout->rack_nodes[site->rack];
        layout->node_ranks[node] = site->ranks;
        layout->ranks += site->ranks;
        layout->node_racks[node] = site->rack;
        layout->racks = MAX(layout->racks, site->rack + 1);
        layout->largest_node = MAX(layout->largest_node, site->ranks);
        *rack_nodes = shape->text ? *rack_nodes + 1 : shape->nodes_per_rack;
    }
}

bool layout_create(layout *layout, const shape *shape, status *status)
{
    *layout = (struct layout){.nodes = shape->text ? count_nodes(shape->text) : shape->nodes};
    if (layout->nodes > MOST_NODES)
        return reject(status, "the layout has more than %d nodes", MOST_NODES);

    const size_t nodes = (size_t)layout->nodes;
    site *sites = calloc(nodes, sizeof *sites);
    layout->node_ranks = calloc(nodes, sizeof(int));
    layout->node_racks = calloc(nodes, sizeof(int));
    layout->rack_nodes = calloc(nodes, sizeof(int));
    bool created = (sites && layout->node_ranks && layout->node_racks && layout->rack_nodes) ||
                   out_of_memory(status);
    if (created && shape->text)
        created = read_sites(shape->text, sites, status);
    for (int i = 0; created && !shape->text && i < layout->nodes; i++)
        sites[i] =
            (site){shape->gpus_per_node, i / shape->nodes_per_rack, i % shape->nodes_per_rack, 0};
    if (created)
        place(layout, sites, shape);
    free(sites);
    return created;
}

void layout_free(layout *layout)
{
    free(layout->node_ranks);
    free(layout->node_racks);
    free(layout->rack_nodes);
    *layout = (struct layout){0};
}
