/* Writes the graphs of the entries that are followed, and folds them together. */
#include "followed_graphs.h"

#include "folding.h"
#include "numbers.h"

#include <limits.h>
#include <stdlib.h>

static bool add_entry(followed_graphs *followed, const operation_costs *costs,
                      const cost_entry *entry, status *status)
{
    const graph_request request = {entry->spec->follows_nccl, .kept_connections = INFINITY,
                                   .planned_for = costs->fabrics[0],
                                   .is_chunk_open = !entry->spec->call.chunk_bytes};
    for (int epoch = 0; epoch < costs->epochs; epoch++) {
        if (!array_append(&followed->graphs, (plan_graph){0}))
            return out_of_memory(status);
        plan_graph *graph = &followed->graphs.items[followed->graphs.count - 1];
        if (!entry->epochs[epoch].timeout.code &&
            !plan_graph_create(graph, &entry->call, entry->comms, costs->fabrics[epoch], request,
                               status))
            return false;
        free(graph->link_loads);
        graph->link_loads = NULL;
    }
    return true;
}

static void free_graphs(plan_graph *graphs, int count)
{
    for (int i = 0; i < count; i++)
        plan_graph_free(&graphs[i]);
    free(graphs);
}

/* The steps that the followed entries run in these graphs, in up to so many operations each. */
static double count_steps(const plan_graph *graphs, const operation_costs *costs,
                          const bool *is_followed, int most_operations)
{
    double steps = 0;
    for (int i = 0; i < costs->entries.count; i++) {
        if (!is_followed[i])
            continue;
        steps += MIN(costs->entries.items[i].operations, most_operations) * graph_steps(graphs);
        graphs += costs->epochs;
    }
    return steps;
}

/* Folding can lose the pieces' exact sizes, so it must save a good part of many steps. */
static void fold_together(followed_graphs *followed, const operation_costs *costs,
                          const bool *is_followed)
{
    enum { OPERATIONS_TO_STEADY_STATE = 16 };
    const double few_steps = 2e6, most_steps_left = 0.75;
    const int count = followed->graphs.count;
    plan_graph *whole = followed->graphs.items, *folded = calloc((size_t)count, sizeof *folded);
    const bool may_lose_sizes =
        count_steps(whole, costs, is_followed, OPERATIONS_TO_STEADY_STATE) > few_steps;
    if (!folded || !fold_graphs(whole, count, may_lose_sizes, folded)) {
        free(folded);
        return;
    }
    const bool pays = count_steps(folded, costs, is_followed, INT_MAX) <=
                      most_steps_left * count_steps(whole, costs, is_followed, INT_MAX);
    free_graphs(pays ? whole : folded, count);
    followed->graphs.items = pays ? folded : whole;
    followed->graphs.capacity = count;
}

bool followed_graphs_create(followed_graphs *followed, const operation_costs *costs,
                            const bool *is_followed, status *status)
{
    const cost_entry *entries = costs->entries.items;
    *followed =
        (followed_graphs){.by_entry = calloc((size_t)costs->entries.count, sizeof(plan_graph *))};
    if (!followed->by_entry)
        return out_of_memory(status);
    for (int i = 0; i < costs->entries.count; i++)
        if (is_followed[i] && !add_entry(followed, costs, &entries[i], status))
            return false;
    /* A collective that meets a fault goes on in another graph, which must have the same lanes. */
    if (costs->epochs == 1)
        fold_together(followed, costs, is_followed);
    for (int i = 0, next = 0; i < costs->entries.count; i++) {
        if (!is_followed[i])
            continue;
        followed->by_entry[i] = &followed->graphs.items[next];
        next += costs->epochs;
    }
    followed->steps = count_steps(followed->graphs.items, costs, is_followed, INT_MAX);
    return true;
}

void followed_graphs_free(followed_graphs *followed)
{
    free_graphs(followed->graphs.items, followed->graphs.count);
    free(followed->by_entry);
}
