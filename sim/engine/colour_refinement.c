/* Hopcroft's way to refine a partition, in O(edges log vertices). Each colour in turn splits the
 * others by their edges to it. Of a colour's parts, the largest need not take another turn. */
#include "colour_refinement.h"

#include "array.h"
#include "index_map.h"
#include "numbers.h"

#include <stdlib.h>

/* A turn prefetches for the members that are multiples of AHEAD further on. It reads SPARE_EDGES of
 * each one's edges without counting them, so the array of edges has that many to spare. */
enum { AHEAD = 8, SPARE_EDGES = 3 };

typedef struct vertex {
    int colour, place; /* the second is in `members` */
    uint32_t labels;   /* the sum of those of its edges to the colour whose turn it is */
} vertex;

typedef struct edge {
    int to;
    uint32_t label;
} edge;

/* A colour is a range of `members`. Those that the present turn has touched are at its end. */
typedef struct colour {
    int first, end, touched;
    bool is_queued;
} colour;

struct coloured_graph {
    vertex *vertices;
    int added; /* vertices */
    index_map first_colours;
    uint32_t *first_edges; /* by vertex, and then the number of edges */
    edge *edges;           /* NULL while they are being counted */
    int *members;
    ARRAY(colour) colours;
    ARRAY(int) touched;    /* colours */
    ARRAY(int) queues[32]; /* of colours, by the logarithm of their sizes */
    bool has_memory;
};

/* Both passes move the ends of the vertices' ranges. The second leaves them at their starts. */
void add_edge(coloured_graph *graph, int one, int other, uint32_t label)
{
    if (!graph->edges) {
        graph->first_edges[one]++;
        graph->first_edges[other]++;
        return;
    }
    graph->edges[--graph->first_edges[one]] = (edge){other, label | 1};
    graph->edges[--graph->first_edges[other]] = (edge){one, label | 1};
}

static bool store_edges(coloured_graph *graph, const graph_description *description)
{
    description->list_edges(description->context, graph);
    for (int i = 1; i <= description->vertices; i++)
        graph->first_edges[i] += graph->first_edges[i - 1];
    graph->edges =
        calloc((size_t)graph->first_edges[description->vertices] + SPARE_EDGES, sizeof(edge));
    if (graph->edges)
        description->list_edges(description->context, graph);
    return graph->edges;
}

static int colour_size(const coloured_graph *graph, int colour)
{
    return graph->colours.items[colour].end - graph->colours.items[colour].first;
}

static void enqueue(coloured_graph *graph, int colour)
{
    const int queue = 31 - __builtin_clz((unsigned)colour_size(graph, colour));
    graph->colours.items[colour].is_queued = true;
    graph->has_memory &= array_append(&graph->queues[queue], colour);
}

/* Small colours go first, since they split the large ones before those take their turns. Returns -1
 * if none is left. */
static int dequeue(coloured_graph *graph)
{
    for (int i = 0; i < COUNT_OF(graph->queues); i++)
        if (graph->queues[i].count)
            return graph->queues[i].items[--graph->queues[i].count];
    return -1;
}

void add_vertex(coloured_graph *graph, uint64_t first_colour)
{
    const int own = index_map_get(&graph->first_colours, first_colour);
    graph->has_memory = graph->has_memory && own >= 0 &&
                        (own < graph->colours.count || array_append(&graph->colours, (colour){0}));
    if (graph->has_memory)
        graph->vertices[graph->added++] = (vertex){own, graph->colours.items[own].end++, 0};
}

static bool give_first_colours(coloured_graph *graph, const graph_description *description)
{
    description->list_vertices(description->context, graph);
    index_map_free(&graph->first_colours);
    for (int i = 0, first = 0; i < graph->colours.count; i++) {
        graph->colours.items[i].first = first;
        first = graph->colours.items[i].end += first;
        enqueue(graph, i);
    }
    for (int i = 0; graph->has_memory && i < description->vertices; i++) {
        graph->vertices[i].place += graph->colours.items[graph->vertices[i].colour].first;
        graph->members[graph->vertices[i].place] = i;
    }
    return graph->has_memory;
}

static void swap_members(coloured_graph *graph, int place, int other_place)
{
    const int one = graph->members[place], other = graph->members[other_place];
    graph->members[graph->vertices[one].place = other_place] = one;
    graph->members[graph->vertices[other].place = place] = other;
}

static void touch(coloured_graph *graph, edge edge)
{
    vertex *vertex = &graph->vertices[edge.to];
    colour *colour = &graph->colours.items[vertex->colour];
    vertex->labels += edge.label;
    if (vertex->place >= colour->end - colour->touched)
        return;
    if (colour->touched++ == 0)
        graph->has_memory &= array_append(&graph->touched, vertex->colour);
    swap_members(graph, vertex->place, colour->end - colour->touched);
}

static uint32_t labels_at(const coloured_graph *graph, int place)
{
    return graph->vertices[graph->members[place]].labels;
}

/* Brings equal sums together. This is a three-way quicksort, since there are few different ones. */
/* NOLINTNEXTLINE(misc-no-recursion): the sums are hashes, so the depth is logarithmic */
static void sort_by_labels(coloured_graph *graph, int first, int end)
{
    while (end - first > 1) {
        const uint32_t pivot = labels_at(graph, first + (end - first) / 2);
        int less = first, greater = end;
        for (int at = first; at < greater;) {
            const uint32_t own = labels_at(graph, at);
            if (own < pivot)
                swap_members(graph, less++, at++);
            else if (own > pivot)
                swap_members(graph, --greater, at);
            else
                at++;
        }
        sort_by_labels(graph, first, less);
        first = greater;
    }
}

/* Takes the last members of a colour, from `first` on, for a new colour. */
static void split_off(coloured_graph *graph, int old, int first)
{
    const int end = graph->colours.items[old].end;
    if (!(graph->has_memory &= array_append(&graph->colours, (colour){first, end, 0, false})))
        return;
    graph->colours.items[old].end = first;
    for (int place = first; place < end; place++)
        graph->vertices[graph->members[place]].colour = graph->colours.count - 1;
}

static void split(coloured_graph *graph, int old)
{
    const colour before = graph->colours.items[old];
    const int first_touched = before.end - before.touched, first_new = graph->colours.count;
    graph->colours.items[old].touched = 0;
    sort_by_labels(graph, first_touched, before.end);
    for (int place = before.end - 1; place >= first_touched; place--) {
        if (place > before.first &&
            (place == first_touched || labels_at(graph, place - 1) != labels_at(graph, place)))
            split_off(graph, old, place);
        graph->vertices[graph->members[place]].labels = 0;
    }
    int largest = old;
    for (int part = first_new; !before.is_queued && part < graph->colours.count; part++)
        largest = colour_size(graph, part) > colour_size(graph, largest) ? part : largest;
    for (int part = first_new; part < graph->colours.count; part++)
        enqueue(graph, part == largest ? old : part);
}

static void take_turn(coloured_graph *graph, int index)
{
    colour *own = &graph->colours.items[index];
    own->is_queued = false;
    for (int place = own->first; place < own->end; place++) {
        /* Each of these finds what the one before it fetched a few members earlier. */
        if (place + 3 * AHEAD < own->end) {
            __builtin_prefetch(&graph->first_edges[graph->members[place + 3 * AHEAD]]);
            __builtin_prefetch(
                &graph->edges[graph->first_edges[graph->members[place + 2 * AHEAD]]]);
            const edge *edges = &graph->edges[graph->first_edges[graph->members[place + AHEAD]]];
            for (int i = 0; i < SPARE_EDGES; i++)
                __builtin_prefetch(&graph->vertices[edges[i].to]);
        }
        const uint32_t *first_edge = &graph->first_edges[graph->members[place]];
        for (uint32_t i = first_edge[0]; i < first_edge[1]; i++)
            touch(graph, graph->edges[i]);
    }
    while (graph->touched.count)
        split(graph, graph->touched.items[--graph->touched.count]);
}

/* Reuses `members` for the result, and each colour's `touched` for one more than its number. */
static int *number_colours(coloured_graph *graph, int vertices)
{
    int *numbers = graph->members;
    graph->members = NULL;
    for (int i = 0, count = 0; i < vertices; i++) {
        colour *own = &graph->colours.items[graph->vertices[i].colour];
        own->touched = own->touched ? own->touched : ++count;
        numbers[i] = own->touched - 1;
    }
    return numbers;
}

int *refine_colours(const graph_description *description, int max_colours)
{
    const size_t room = (size_t)description->vertices + 1;
    coloured_graph graph = {.vertices = calloc(room, sizeof(vertex)),
                            .first_edges = calloc(room, sizeof(uint32_t)),
                            .members = calloc(room, sizeof(int)),
                            .has_memory = true};
    graph.has_memory = graph.vertices && graph.first_edges && graph.members &&
                       give_first_colours(&graph, description) && store_edges(&graph, description);
    for (int next;
         graph.has_memory && graph.colours.count <= max_colours && (next = dequeue(&graph)) >= 0;)
        take_turn(&graph, next);
    int *colours = graph.has_memory && graph.colours.count <= max_colours
                       ? number_colours(&graph, description->vertices)
                       : NULL;
    free(graph.vertices);
    free(graph.first_edges);
    free(graph.edges);
    free(graph.members);
    free(graph.colours.items);
    for (int i = 0; i < COUNT_OF(graph.queues); i++)
        free(graph.queues[i].items);
    free(graph.touched.items);
    return colours;
}
