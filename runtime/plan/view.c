#include "view.h"

#include "numbers.h"

#include <stdlib.h>
#include <string.h>

enum { TABLES_BY_RANK = 3, TABLES_BY_NODE = 7 };

/* A view and all that it points to, in one allocation. The tables of ints follow the groups. */
typedef struct storage {
    tutti_view view;
    tutti_order by_number, by_rack;
    tutti_group ranks_of[];
} storage;

static int *take(int **pool, int count)
{
    *pool += count;
    return *pool - count;
}

static int compare_racks(const void *a, const void *b, void *rack_of)
{
    const int first = *(const int *)a, second = *(const int *)b, *racks = rack_of;
    return racks[first] != racks[second] ? racks[first] - racks[second] : first - second;
}

/* Orders the nodes by `rack_of`, or by number if that is NULL. */
static tutti_order order_nodes(const tutti_view *view, int *rack_of, int **pool)
{
    int *node_at = take(pool, view->nodes), *position_of = take(pool, view->nodes);
    int *ranks_before = take(pool, view->nodes);

    for (int node = 0; node < view->nodes; node++)
        node_at[node] = node;
    if (rack_of)
        qsort_r(node_at, (size_t)view->nodes, sizeof *node_at, compare_racks, rack_of);
    for (int position = 0, ranks = 0; position < view->nodes; position++) {
        const int node = node_at[position];
        position_of[node] = position;
        ranks_before[node] = ranks;
        ranks += view->ranks_of[node].size;
    }
    return (tutti_order){node_at, position_of, ranks_before};
}

static void fill(storage *storage, const int *node_ranks, const int *node_racks)
{
    tutti_view *view = &storage->view;
    int *pool = (int *)&storage->ranks_of[view->nodes];
    int *everyone = take(&pool, view->ranks), *node_of = take(&pool, view->ranks);
    int *place_of = take(&pool, view->ranks), *rack_of = take(&pool, view->nodes);

    view->equal_nodes = true;
    for (int node = 0, rank = 0; node < view->nodes; node++) {
        storage->ranks_of[node] = (tutti_group){&everyone[rank], node_ranks[node]};
        rack_of[node] = node_racks[node];
        view->racks = MAX(view->racks, node_racks[node] + 1);
        view->equal_nodes &= node_ranks[node] == node_ranks[0];
        for (int place = 0; place < node_ranks[node]; place++, rank++) {
            everyone[rank] = rank;
            node_of[rank] = node;
            place_of[rank] = place;
        }
    }
    view->everyone = (tutti_group){everyone, view->ranks};
    view->node_of = node_of;
    view->place_of = place_of;
    view->rack_of = rack_of;
    view->ranks_of = storage->ranks_of;
    storage->by_number = order_nodes(view, NULL, &pool);
    storage->by_rack = order_nodes(view, rack_of, &pool);
    view->by_number = &storage->by_number;
    view->by_rack = &storage->by_rack;
}

tutti_view *view_create(int nodes, const int *node_ranks, const int *node_racks,
                        bool switch_reduces, status *status)
{
    int64_t ranks = 0;
    for (int node = 0; node < nodes; node++)
        ranks += node_ranks[node];
    if (ranks > MOST_RANKS) {
        status_set(status, STATUS_UNSUPPORTED, "%lld ranks are past the limit of %d",
                   (long long)ranks, MOST_RANKS);
        return NULL;
    }
    const size_t ints = (size_t)(TABLES_BY_RANK * ranks + TABLES_BY_NODE * (int64_t)nodes);
    storage *storage =
        calloc(1, sizeof *storage + (size_t)nodes * sizeof(tutti_group) + ints * sizeof(int));
    if (!storage) {
        (void)out_of_memory(status);
        return NULL;
    }
    storage->view =
        (tutti_view){.ranks = (int)ranks, .nodes = nodes, .switch_reduces = switch_reduces};
    fill(storage, node_ranks, node_racks);
    return &storage->view;
}
