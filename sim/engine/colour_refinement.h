/* Colour refinement: splits the colours of a graph's vertices until all the vertices of a colour
 * have, for each colour and label, equally many such neighbours by such edges. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct coloured_graph coloured_graph;

typedef struct graph_description {
    const void *context;
    int vertices;

    /* Calls add_vertex() once for each vertex, in order. */
    void (*list_vertices)(const void *context, coloured_graph *graph);

    /* Calls add_edge() once for each edge, in the same order every time. */
    void (*list_edges)(const void *context, coloured_graph *graph);
} graph_description;

/* Any number can stand for the vertex's first colour. Neighbours must differ in it. */
void add_vertex(coloured_graph *graph, uint64_t first_colour);

/* Edges have no direction. A label is a hash of the edge's meaning. */
void add_edge(coloured_graph *graph, int one, int other, uint32_t label);

/* Returns each vertex's colour, for free() to release. Colours are numbered in the order of their
 * first vertices. It returns NULL as soon as there are more than `max_colours`, or when there is no
 * memory. */
int *refine_colours(const graph_description *description, int max_colours);
