/* Building a view: the ranks of each node, the nodes of each rack, and the ring orders. */
#include "view.h"

#include "link_source.h"
#include "numbers.h"

#include <stdlib.h>

enum {
    MAX_TOURS = 32, /* as many as there are usually channels to take them */
    ORDERS = 2,
    TABLES_BY_RANK = 5,
    TABLES_BY_NODE = 4,
};

/* A view and all that it points to, in one allocation. The tables of ints follow the groups. */
typedef struct storage {
    tutti_view view;
    tutti_order orders[ORDERS];
    tutti_link_source link_source;
    bool is_mesh;
    int tour_count;
    tutti_group tours[ORDERS][MAX_TOURS];
    const int *positions[ORDERS][MAX_TOURS];
    tutti_group groups[]; /* of each node, and then of each rack */
} storage;

static int *take(int **pool, int count)
{
    *pool += count;
    return *pool - count;
}

/* A lone mesh needs tours that share its links evenly as rings. They start at place 0, and zigzag
 * over the others. With an odd number of those, that takes both directions. */
static int count_tours(const tutti_view *view, bool is_mesh)
{
    const int others = view->ranks - 1;
    return MIN(is_mesh && view->nodes == 1 && others > 1 ? others * (1 + others % 2)
                                                         : view->largest_node,
               MAX_TOURS);
}

/* 0, 1, -1, 2, -2 and so on. Its steps all differ, so its rotations share no link. */
static int zigzag(int turn)
{
    return turn % 2 ? (turn + 1) / 2 : -turn / 2;
}

/* A path through a node from place 0. On a mesh, its rotations share no link. */
static int place_on_path(const storage *storage, int size, int turn)
{
    return storage->is_mesh && size > 2 ? zigzag(turn) : turn;
}

/* A tour leaves each node and enters the next at the same place, so that it stays on one rail. So
 * nodes take the path forwards and backwards in turn. With an odd number of nodes, the last two
 * come back by way of a third place, which nodes of two ranks do not have. */
static int place_between_nodes(const storage *storage, int position, int size, int turn)
{
    const int nodes = storage->view.nodes, last = size - 1;
    if (nodes % 2 == 0 || position < nodes - 2 || size < 3)
        return place_on_path(storage, size, position % 2 ? last - turn : turn);
    if (position == nodes - 2) /* from the path's end to its second place */
        return place_on_path(storage, size, turn == last ? 1 : turn == last - 1 ? 0 : last - turn);
    return place_on_path(storage, size, (turn + 1) % size);
}

static int place_on_tour(const storage *storage, int position, int size, int tour, int turn)
{
    if (storage->view.nodes > 1)
        return tour + place_between_nodes(storage, position, size, turn);
    if (!storage->is_mesh || size < 3)
        return tour + turn;
    return turn ? 1 + tutti_wrap(tour + zigzag(turn - 1) * (tour < size - 1 ? 1 : -1), size - 1)
                : 0;
}

/* Fills in the nodes' groups. */
static void group_ranks(storage *storage, const int *rank_nodes, int **pool)
{
    tutti_view *view = &storage->view;
    tutti_group *nodes = storage->groups;
    int *node_of = take(pool, view->ranks), *place_of = take(pool, view->ranks);
    int *everyone = take(pool, view->ranks), *sorted = take(pool, view->ranks);

    for (int rank = 0; rank < view->ranks; rank++) {
        everyone[rank] = rank;
        node_of[rank] = rank_nodes[rank];
        place_of[rank] = nodes[node_of[rank]].size++;
    }
    for (int node = 0, first = 0; node < view->nodes; first += nodes[node++].size)
        nodes[node].members = &sorted[first];
    for (int rank = 0; rank < view->ranks; rank++)
        sorted[nodes[node_of[rank]].members - sorted + place_of[rank]] = rank;
    view->everyone = (tutti_group){everyone, view->ranks};
    view->ranks_of = nodes;
    view->node_of = node_of;
    view->place_of = place_of;
}

/* Fills in the racks' groups, and returns the nodes sorted by rack. */
static const int *group_nodes(storage *storage, const int *node_racks, int **pool)
{
    tutti_view *view = &storage->view;
    tutti_group *racks = &storage->groups[view->nodes];
    int *rack_of = take(pool, view->nodes), *shelf_of = take(pool, view->nodes);
    int *sorted = take(pool, view->nodes);

    for (int node = 0; node < view->nodes; node++) {
        rack_of[node] = node_racks[node];
        shelf_of[node] = racks[node_racks[node]].size++;
    }
    view->smallest_rack = view->nodes;
    for (int rack = 0, first = 0; rack < view->racks; first += racks[rack++].size) {
        racks[rack].members = &sorted[first];
        view->smallest_rack = MIN(view->smallest_rack, racks[rack].size);
        view->largest_rack = MAX(view->largest_rack, racks[rack].size);
    }
    for (int node = 0; node < view->nodes; node++)
        sorted[racks[rack_of[node]].members - sorted + shelf_of[node]] = node;
    view->nodes_of = racks;
    view->rack_of = rack_of;
    view->shelf_of = shelf_of;
    return sorted;
}

static const tutti_order *order_nodes(storage *storage, int index, const int *nodes, int **tours,
                                      int **pool)
{
    const tutti_view *view = &storage->view;
    const int count = storage->tour_count;
    for (int tour = 0; tour < count; tour++) {
        int *members = take(tours, view->ranks), *positions = take(pool, view->ranks), ranks = 0;
        storage->tours[index][tour] = (tutti_group){members, view->ranks};
        storage->positions[index][tour] = positions;
        for (int position = 0; position < view->nodes; position++) {
            const tutti_group node = view->ranks_of[nodes[position]];
            for (int turn = 0; turn < node.size; turn++, ranks++) {
                members[ranks] =
                    tutti_member(node, place_on_tour(storage, position, node.size, tour, turn));
                positions[members[ranks]] = ranks;
            }
        }
    }
    storage->orders[index] = (tutti_order){storage->tours[index], count, storage->positions[index]};
    return &storage->orders[index];
}

static void fill(storage *storage, const int *rank_nodes, const int *node_racks)
{
    tutti_view *view = &storage->view;
    int *pool = (int *)&storage->groups[view->nodes + view->racks];
    int *tours = take(&pool, ORDERS * storage->tour_count * view->ranks);
    int *numbered = take(&pool, view->nodes);
    for (int node = 0; node < view->nodes; node++)
        numbered[node] = node;

    group_ranks(storage, rank_nodes, &pool);
    const int *sorted = group_nodes(storage, node_racks, &pool);
    view->by_number = order_nodes(storage, 0, numbered, &tours, &pool);
    view->by_rack = order_nodes(storage, 1, sorted, &tours, &pool);

    storage->link_source.members = take(&pool, view->ranks);
    view->link_source = &storage->link_source;
    view_set_links(view, &default_links, view, view->everyone.members);
}

void view_set_links(tutti_view *view, const link_model *model, const void *cluster,
                    const int *members)
{
    tutti_link_source *source = view->link_source;
    *source = (tutti_link_source){model, cluster, .members = source->members, .nics = source->nics};
    memcpy(source->members, members, (size_t)view->ranks * sizeof *members);
}

static bool count_members(tutti_view *view, const int *rank_nodes, const int *node_racks)
{
    int *sizes = calloc((size_t)view->ranks, sizeof *sizes);
    if (!sizes)
        return false;
    for (int rank = 0; rank < view->ranks; rank++) {
        sizes[rank_nodes[rank]]++;
        view->nodes = MAX(view->nodes, rank_nodes[rank] + 1);
    }
    for (int node = 0; node < view->nodes; node++) {
        view->racks = MAX(view->racks, node_racks[node] + 1);
        view->smallest_node = MIN(view->smallest_node, sizes[node]);
        view->largest_node = MAX(view->largest_node, sizes[node]);
    }
    free(sizes);
    return true;
}

/* A `tour_count` of 0 is as many as suit the hardware. */
static tutti_view *create_view(int ranks, const int *rank_nodes, const int *node_racks,
                               interconnect interconnect, int tour_count, status *status)
{
    tutti_view view = {
        .ranks = ranks, .smallest_node = ranks, .switch_reduces = interconnect == REDUCING_SWITCH};
    storage *storage = NULL;
    if (count_members(&view, rank_nodes, node_racks)) {
        tour_count = tour_count ? tour_count : count_tours(&view, interconnect == MESH);
        const int64_t ints = (TABLES_BY_RANK + 2 * ORDERS * tour_count) * (int64_t)ranks +
                             TABLES_BY_NODE * (int64_t)view.nodes;
        storage =
            calloc(1, sizeof *storage + (size_t)(view.nodes + view.racks) * sizeof(tutti_group) +
                          (size_t)ints * sizeof(int));
    }
    if (!storage) {
        (void)out_of_memory(status);
        return NULL;
    }
    storage->view = view;
    storage->is_mesh = interconnect == MESH;
    storage->tour_count = tour_count;
    fill(storage, rank_nodes, node_racks);
    return &storage->view;
}

tutti_view *view_of_hardware(int ranks, const int *rank_nodes, const int *node_racks,
                             interconnect interconnect, status *status)
{
    return create_view(ranks, rank_nodes, node_racks, interconnect, 0, status);
}

bool view_check_ranks(int64_t ranks, status *status)
{
    return (ranks >= 1 && ranks <= MAX_RANKS) ||
           decline(status, "%lld ranks are past the limit of %d", (long long)ranks, MAX_RANKS);
}

tutti_view *view_create(int nodes, const int *node_ranks, const int *node_racks, status *status)
{
    int64_t ranks = 0;
    for (int node = 0; node < nodes; node++)
        ranks += node_ranks[node];
    if (!view_check_ranks(ranks, status))
        return NULL;
    int *rank_nodes = calloc((size_t)ranks, sizeof *rank_nodes);
    if (!rank_nodes) {
        (void)out_of_memory(status);
        return NULL;
    }
    for (int node = 0, rank = 0; node < nodes; node++)
        for (int place = 0; place < node_ranks[node]; place++)
            rank_nodes[rank++] = node;
    tutti_view *view = view_of_ranks((int)ranks, rank_nodes, node_racks, status);
    free(rank_nodes);
    return view;
}

/* `new_ranks` has each rank's number in the part, or TUTTI_NOBODY. */
static void follow_tours(const tutti_order *part, const tutti_order *whole, const int *new_ranks)
{
    for (int tour = 0; tour < part->tour_count; tour++) {
        int *members = (int *)part->tours[tour].members, *positions = (int *)part->positions[tour];
        for (int i = 0, position = 0; i < whole->tours[tour].size; i++) {
            const int rank = new_ranks[whole->tours[tour].members[i]];
            if (rank == TUTTI_NOBODY)
                continue;
            members[position] = rank;
            positions[rank] = position++;
        }
    }
}

static void follow_links(tutti_view *part, const tutti_view *whole, const int *new_ranks)
{
    const tutti_link_source *of_whole = whole->link_source;
    tutti_link_source *source = part->link_source;
    source->problem = of_whole->problem;
    source->nics = of_whole->nics;
    if (of_whole->model == &default_links)
        return;
    source->model = of_whole->model;
    source->cluster = of_whole->cluster;
    for (int rank = 0; rank < whole->ranks; rank++)
        if (new_ranks[rank] != TUTTI_NOBODY)
            source->members[new_ranks[rank]] = of_whole->members[rank];
}

/* Fills in the new number of each node that is kept, and the new rack of each new node. */
static void renumber_nodes(const tutti_view *whole, const bool *has_node, int *new_nodes,
                           int *node_racks)
{
    for (int node = 0, nodes = 0; node < whole->nodes; nodes += has_node[node++])
        new_nodes[node] = nodes;
    for (int rack = 0, racks = 0; rack < whole->racks; rack++) {
        const tutti_group nodes = whole->nodes_of[rack];
        bool is_kept = false;
        for (const int *node = nodes.members; node < nodes.members + nodes.size; node++) {
            if (has_node[*node])
                node_racks[new_nodes[*node]] = racks;
            is_kept |= has_node[*node];
        }
        racks += is_kept;
    }
}

tutti_view *view_of_nodes(const tutti_view *whole, const bool *has_node, status *status)
{
    int *numbers = calloc(2 * ((size_t)whole->ranks + (size_t)whole->nodes), sizeof(int));
    if (!numbers) {
        (void)out_of_memory(status);
        return NULL;
    }
    int *pool = numbers, ranks = 0;
    int *new_ranks = take(&pool, whole->ranks), *rank_nodes = take(&pool, whole->ranks);
    int *new_nodes = take(&pool, whole->nodes), *node_racks = take(&pool, whole->nodes);
    renumber_nodes(whole, has_node, new_nodes, node_racks);
    for (int rank = 0; rank < whole->ranks; rank++) {
        const int node = whole->node_of[rank];
        new_ranks[rank] = has_node[node] ? ranks : TUTTI_NOBODY;
        if (has_node[node])
            rank_nodes[ranks++] = new_nodes[node];
    }
    const interconnect within_node = whole->switch_reduces ? REDUCING_SWITCH : PLAIN_SWITCH;
    const int tours = MIN(whole->by_number->tour_count, MAX_TOURS);
    tutti_view *view = ranks > 0 || reject(status, "a view needs at least one node")
                           ? create_view(ranks, rank_nodes, node_racks, within_node, tours, status)
                           : NULL;
    if (view) {
        follow_tours(view->by_number, whole->by_number, new_ranks);
        follow_tours(view->by_rack, whole->by_rack, new_ranks);
        view->network_reduces = whole->network_reduces;
        follow_links(view, whole, new_ranks);
    }
    free(numbers);
    return view;
}

int view_nics(const tutti_view *view)
{
    const int count = view->link_source->nics.count;
    return count ? MIN(count, view->largest_node) : view->largest_node;
}

tutti_group view_tours(const tutti_view *view)
{
    return (tutti_group){view->by_number->tours[0].members,
                         ORDERS * view->by_number->tour_count * view->ranks};
}
