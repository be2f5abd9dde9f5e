/* The functions of <tutti/links.h>, over the view's link source. */
#include "links.h"

#include "child_monitor.h"
#include "link_source.h"
#include "memo_cache.h"
#include "numbers.h"

#include <math.h>
#include <stdlib.h>

typedef struct link_session {
    ARRAY(memo_entry *) held;
    tutti_links links; /* once it has been asked for */
    found_route route; /* the latest */
} link_session;

/* NULL if the plan has failed. */
static link_session *session_of(tutti_plan *plan)
{
    if (plan->status.code)
        return NULL;
    plan->view->link_source->was_read = true;
    if (!plan->link_session && !(plan->link_session = calloc(1, sizeof(link_session))))
        (void)out_of_memory(&plan->status);
    return plan->link_session;
}

void link_session_end(tutti_plan *plan)
{
    link_session *session = plan->link_session;
    if (!session)
        return;
    for (int i = 0; i < session->held.count; i++)
        memo_entry_drop(session->held.items[i]);
    free(session->held.items);
    found_route_free(&session->route);
    free(session);
    plan->link_session = NULL;
}

static bool check_described(tutti_plan *plan)
{
    const status *problem = plan->view->link_source->problem;
    if (problem)
        plan->status = *problem;
    return !problem;
}

/* ---- Memos ---- */

/* A search may take minutes on thousands of ranks, where writing one plan is allowed seconds. */
static const double memo_limit_s = 600;

static uint64_t digest_links(const tutti_view *view)
{
    tutti_link_source *source = view->link_source;
    if (source->digest)
        return source->digest;
    source->cluster_digest = source->problem ? 0 : source->model->digest(source->cluster);
    uint64_t digest = source->cluster_digest;
    for (int rank = 0; rank < view->ranks; rank++) {
        const int node = view->node_of[rank];
        digest = mix_in(digest, pair_key(node, view->rack_of[node]));
        digest = mix_in(digest, (uint64_t)source->members[rank]);
    }
    return source->digest = digest | 1;
}

/* Copies of a view share its source, but may have other tours, and other switches that reduce. */
static uint64_t digest_view(const tutti_view *view)
{
    const tutti_order *order = view->by_number;
    uint64_t digest =
        hash_in(digest_links(view), pair_key(view->switch_reduces, view->network_reduces));
    for (int tour = 0; tour < order->tour_count; tour++)
        for (int position = 0; position < view->ranks_of[0].size; position++)
            digest = mix_in(digest, (uint64_t)order->tours[tour].members[position]);
    return digest;
}

static memo_entry *make_entry(tutti_plan *plan, const tutti_memo *memo, uint64_t digest,
                              const void *key)
{
    const double before_s = child_monitor_allow(memo_limit_s);
    void *result = memo->make(plan, plan->view, key);
    child_monitor_allow(before_s);
    if (result && plan->status.code && memo->release)
        memo->release(result);
    if (plan->status.code)
        return NULL;
    memo_entry *entry = result ? memo_cache_add(memo, digest, key, result) : NULL;
    if (!entry)
        (void)out_of_memory(&plan->status);
    return entry;
}

/* `digest` is of all that the result depends on, besides the key. */
static const void *memoize(tutti_plan *plan, const tutti_memo *memo, uint64_t digest,
                           const void *key)
{
    link_session *session = session_of(plan);
    if (!session)
        return NULL;
    memo_entry *entry = memo_cache_find(memo, digest, key);
    if (!entry && !(entry = make_entry(plan, memo, digest, key)))
        return NULL;
    if (array_append(&session->held, entry))
        return memo_entry_result(entry);
    memo_entry_drop(entry);
    (void)out_of_memory(&plan->status);
    return NULL;
}

const void *tutti_memoize(tutti_plan *plan, const tutti_memo *memo, const void *key)
{
    return memoize(plan, memo, digest_view(plan->view), key);
}

/* ---- The table of links ---- */

/* All the views of a cluster share this list, since a large job has many small communicators. */
static void *list_links(tutti_plan *plan, const tutti_view *view, const void *key)
{
    (void)plan;
    const tutti_link_source *source = view->link_source;
    const int count = *(const int *)key;
    tutti_link *links = calloc((size_t)count, sizeof *links);
    for (int link = 0; links && link < count; link++)
        links[link] = source->model->link_at(source->cluster, link);
    return links;
}

/* A tutti_links without that list, and the tables that it points to, in one allocation. */
typedef struct link_table {
    tutti_links described;
    int ints[];
} link_table;

static rank_position position_of(const tutti_view *view, int rank)
{
    const tutti_link_source *source = view->link_source;
    return source->model->locate(source->cluster, source->members[rank]);
}

/* The nodes fill a torus if they fill the cluster's, or one of its rows or planes. Sides along
 * which they do not differ are left out. */
static bool find_torus(const tutti_view *view, tutti_links *described, int *tables)
{
    const rank_position first = position_of(view, 0);
    int64_t places = 1;
    for (int dimension = 0; dimension < first.dimensions; dimension++) {
        int *coordinates = &tables[(size_t)described->dimensions * (size_t)view->nodes];
        bool differ = false;
        for (int node = 0; node < view->nodes; node++) {
            coordinates[node] =
                position_of(view, view->ranks_of[node].members[0]).coordinates[dimension];
            differ |= coordinates[node] != coordinates[0];
        }
        if (!differ)
            continue;
        places *= described->sides[described->dimensions] = first.sides[dimension];
        described->coordinates_of[described->dimensions++] = coordinates;
    }
    return described->dimensions > 0 && places == view->nodes;
}

static void line_up_by_rack(const tutti_view *view, tutti_links *described, int *coordinates)
{
    for (int rack = 0, next = 0; rack < view->racks; rack++)
        for (int shelf = 0; shelf < view->nodes_of[rack].size; shelf++)
            coordinates[view->nodes_of[rack].members[shelf]] = next++;
    described->dimensions = 1;
    described->sides[0] = view->nodes;
    described->coordinates_of[0] = coordinates;
}

static void *make_table(tutti_plan *plan, const tutti_view *view, const void *key)
{
    (void)plan, (void)key;
    const tutti_link_source *source = view->link_source;
    const int count = source->model->count_links(source->cluster);
    const size_t ints = (size_t)view->ranks + TUTTI_MAX_DIMENSIONS * (size_t)view->nodes;
    link_table *table = calloc(1, sizeof *table + ints * sizeof(int));
    if (!table)
        return NULL;
    int *rail_of = table->ints, *coordinates = rail_of + view->ranks;
    tutti_links *described = &table->described;
    *described =
        (tutti_links){NULL, count, source->model->costs(source->cluster), .rail_of = rail_of};
    for (int rank = 0; rank < view->ranks; rank++) {
        rail_of[rank] = position_of(view, rank).rail;
        described->rails = MAX(described->rails, rail_of[rank] + 1);
    }
    tutti_links as_torus = *described;
    if ((as_torus.is_torus = find_torus(view, &as_torus, coordinates)))
        *described = as_torus;
    else
        line_up_by_rack(view, described, coordinates);
    return table;
}

const tutti_links *tutti_links_of(tutti_plan *plan)
{
    static const tutti_memo table_memo = {make_table, free, 0},
                            list_memo = {list_links, free, sizeof(int)};
    link_session *session = session_of(plan);
    if (!session || !check_described(plan))
        return NULL;
    tutti_links *links = &session->links;
    const tutti_links *described = links->links ? NULL : tutti_memoize(plan, &table_memo, NULL);
    if (described) {
        *links = *described;
        links->links =
            memoize(plan, &list_memo, plan->view->link_source->cluster_digest, &links->link_count);
    }
    return links->links ? links : NULL;
}

/* ---- Routes ---- */

static bool check_rank(tutti_plan *plan, int rank)
{
    return (rank >= 0 && rank < plan->view->ranks) ||
           fail(&plan->status, "invalid plan: rank %d: it asks for a route of rank %d, among %d",
                plan->job.rank, rank, plan->view->ranks);
}

tutti_route tutti_route_between(tutti_plan *plan, int from, int to)
{
    link_session *session = session_of(plan);
    if (!session || !check_described(plan) || !check_rank(plan, from) || !check_rank(plan, to))
        return (tutti_route){0};
    if (from == to)
        return (tutti_route){.bytes_per_us = INFINITY};
    const tutti_link_source *source = plan->view->link_source;
    found_route *route = &session->route;
    route->bytes_per_us = route->latency_us = route->distance = route->shares.count = 0;
    route->varies = false;
    if (!source->model->route(source->cluster, source->members[from], source->members[to], route,
                              &plan->status))
        return (tutti_route){0};
    return (tutti_route){route->shares.items, route->shares.count, route->bytes_per_us,
                         route->latency_us,   route->distance,     route->varies};
}
