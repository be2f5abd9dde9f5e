/* Orders the nodes of a graph so that each comes after its dependencies. */
#pragma once

#include "array.h"
#include "status.h"

typedef struct graph_node {
    double priority; /* lower ones come first, as far as the dependencies allow */
    int first_edge, edges;
} graph_node;

/* All zeros is an empty one. */
typedef struct dependency_graph {
    ARRAY(graph_node) nodes;
    ARRAY(int) edges; /* the nodes that a node depends on, which may be added after it */
    int *order;       /* left by dependency_graph_sort() */
} dependency_graph;

/* These return false when there is no memory. An edge belongs to the node that was added last. */
bool dependency_graph_add_node(dependency_graph *graph, double priority);
bool dependency_graph_add_edge(dependency_graph *graph, int dependency);

/* If there is a cycle, `in_cycle` gets the highest of its nodes. Otherwise it gets -1. */
bool dependency_graph_sort(dependency_graph *graph, int *in_cycle, status *status);

void dependency_graph_free(dependency_graph *graph);
