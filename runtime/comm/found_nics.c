/* Dividing each node's ports among its ranks. */
#include "found_nics.h"

#include "numbers.h"

#include <math.h>

/* It is less than 1 if the rank shares a port. */
static double ports_of_rank(const tutti_view *view, const rank_nic *by_rank, int rank)
{
    const tutti_group node = view->ranks_of[view->node_of[rank]];
    int sharers = 0;
    for (int place = 0; place < node.size; place++)
        sharers += by_rank[node.members[place]].identity == by_rank[rank].identity;
    return MIN((double)by_rank[rank].ports / sharers, MAX_RAILS);
}

static int count_nics(const tutti_view *view, const rank_nic *by_rank)
{
    const tutti_group *largest = view->ranks_of;
    while (largest->size < view->largest_node)
        largest++;
    double count = 0;
    for (int place = 0; place < largest->size; place++)
        count += fmin(ports_of_rank(view, by_rank, largest->members[place]), 1);
    return (int)lround(count);
}

node_nics nics_from_ports(const tutti_view *view, const rank_nic *by_rank)
{
    node_nics slowest = {.count = count_nics(view, by_rank), .bytes_per_us = INFINITY};
    for (int rank = 0; rank < view->ranks; rank++) {
        const double bytes_per_us =
            by_rank[rank].bytes_per_us * fmax(ports_of_rank(view, by_rank, rank), 1);
        if (bytes_per_us < slowest.bytes_per_us)
            slowest = (node_nics){by_rank[rank].kind, slowest.count, bytes_per_us};
    }
    return slowest;
}
