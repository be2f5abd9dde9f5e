/* Where a view gets its links from. The runtime knows nothing of fabrics, so whoever makes a view
 * gives it a cluster, and a table of functions that describe that cluster. */
#pragma once

#include "array.h"
#include "nics.h"
#include "status.h"

#include <stdlib.h>
#include <tutti/links.h>

typedef struct rank_position {
    int rail;
    int dimensions; /* of the torus that its node is in, or 0 */
    int sides[TUTTI_MAX_DIMENSIONS], coordinates[TUTTI_MAX_DIMENSIONS];
} rank_position;

/* A tutti_route that owns its shares. */
typedef struct found_route {
    ARRAY(tutti_link_share) shares;
    double bytes_per_us, latency_us;
    int distance;
    bool varies;

    /* The model may keep something here from one route of a plan to the next. */
    void *workspace;
    void (*free_workspace)(void *workspace);
} found_route;

static inline void found_route_free(found_route *route)
{
    free(route->shares.items);
    if (route->workspace)
        route->free_workspace(route->workspace);
}

/* Ranks here are the cluster's. */
typedef struct link_model {
    /* Clusters with the same digest give the same answers to all the other functions. */
    uint64_t (*digest)(const void *cluster);
    tutti_costs (*costs)(const void *cluster);
    int (*count_links)(const void *cluster);
    tutti_link (*link_at)(const void *cluster, int link);
    rank_position (*locate)(const void *cluster, int rank);

    /* `route` starts empty, and stays so if faults leave no route. */
    bool (*route)(const void *cluster, int from, int to, found_route *route, status *status);
} link_model;

typedef struct tutti_link_source {
    const link_model *model;
    const void *cluster;
    int *members;            /* by the view's rank: its rank in the cluster */
    node_nics nics;          /* as libtutti finds them, with or without a description */
    const status *problem;   /* if not NULL, the cluster could not be described, for this reason */
    uint64_t digest;         /* of the view and its links, or 0 until that is first needed */
    uint64_t cluster_digest; /* of the links alone; it is set with `digest` */
    bool was_read;           /* by an algorithm */
} tutti_link_source;

/* The links that a view starts with. Its cluster is the view itself. */
extern const link_model default_links;

/* `members` has the cluster's rank for each of the view's. The cluster must outlast the view. */
void view_set_links(tutti_view *view, const link_model *model, const void *cluster,
                    const int *members);
