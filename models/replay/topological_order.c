/* A depth-first search with its own stack, since a trace's chains are millions of nodes long. */
#include "topological_order.h"

#include "numbers.h"

#include <stdlib.h>

bool dependency_graph_add_node(dependency_graph *graph, double priority)
{
    return array_append(&graph->nodes, (graph_node){priority, graph->edges.count, 0});
}

bool dependency_graph_add_edge(dependency_graph *graph, int dependency)
{
    graph->nodes.items[graph->nodes.count - 1].edges++;
    return array_append(&graph->edges, dependency);
}

enum { UNSEEN = 0, PLACED = -1 };

typedef struct search {
    dependency_graph *graph;
    int *progress; /* by node: UNSEEN, PLACED, or 1 more than the edges that have been followed */
    int *stack, placed;
} search;

static int highest_in_cycle(const search *search, int depth, int start)
{
    int highest = start;
    while (search->stack[--depth] != start)
        highest = MAX(highest, search->stack[depth]);
    return highest;
}

/* Places the node after all that it depends on. Returns a node of a cycle, or -1. */
static int place(search *search, int root)
{
    int depth = 0;
    search->stack[depth++] = root;
    search->progress[root] = 1;
    while (depth) {
        const int at = search->stack[depth - 1], followed = search->progress[at]++ - 1;
        const graph_node *node = &search->graph->nodes.items[at];
        if (followed == node->edges) {
            search->progress[at] = PLACED;
            search->graph->order[search->placed++] = search->stack[--depth];
            continue;
        }
        const int next = search->graph->edges.items[node->first_edge + followed];
        if (search->progress[next] == UNSEEN)
            search->progress[search->stack[depth++] = next] = 1;
        else if (search->progress[next] != PLACED)
            return highest_in_cycle(search, depth, next);
    }
    return -1;
}

static int compare_priorities(const void *a, const void *b, void *nodes)
{
    const int first = *(const int *)a, second = *(const int *)b;
    const double own = ((graph_node *)nodes)[first].priority,
                 other = ((graph_node *)nodes)[second].priority;
    return own < other ? -1 : own > other ? 1 : first - second;
}

bool dependency_graph_sort(dependency_graph *graph, int *in_cycle, status *status)
{
    const size_t count = (size_t)graph->nodes.count;
    int *roots = calloc(3 * count + 1, sizeof(int));
    graph->order = calloc(count + 1, sizeof(int));
    *in_cycle = -1;
    const bool has_memory = roots && graph->order;
    if (has_memory) {
        search search = {graph, roots + count, .stack = roots + 2 * count};
        for (size_t i = 0; i < count; i++)
            roots[i] = (int)i;
        qsort_r(roots, count, sizeof(int), compare_priorities, graph->nodes.items);
        for (size_t i = 0; *in_cycle < 0 && i < count; i++)
            if (search.progress[roots[i]] == UNSEEN)
                *in_cycle = place(&search, roots[i]);
    }
    free(roots);
    return has_memory || out_of_memory(status);
}

void dependency_graph_free(dependency_graph *graph)
{
    free(graph->nodes.items);
    free(graph->edges.items);
    free(graph->order);
}
