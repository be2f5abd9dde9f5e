/* The fast engine's parts that make a large graph small, each against a plain reference. */
#include "check.h"
#include "cluster.h"
#include "engine/colour_refinement.h"
#include "engine/event_queue.h"
#include "engine/folding.h"
#include "formats/machine_file.h"

#include <stdlib.h>

/* ---- Colour refinement ---- */

enum { MAX_VERTICES = 48, LABELS = 2 };

/* Edges join even vertices to odd ones. */
typedef struct small_graph {
    int vertices, first_colours[MAX_VERTICES];
    int edges[MAX_VERTICES][MAX_VERTICES][LABELS]; /* how many */
} small_graph;

static void list_vertices(const void *context, coloured_graph *coloured)
{
    const small_graph *graph = context;
    for (int i = 0; i < graph->vertices; i++)
        add_vertex(coloured, (uint64_t)graph->first_colours[i]);
}

static void list_edges(const void *context, coloured_graph *coloured)
{
    const small_graph *graph = context;
    for (int one = 0; one < graph->vertices; one += 2)
        for (int other = 1; other < graph->vertices; other += 2)
            for (int label = 0; label < LABELS; label++)
                for (int i = 0; i < graph->edges[one][other][label]; i++)
                    add_edge(coloured, one, other, (uint32_t)scramble((uint64_t)label));
}

/* Copies of one pattern of edges round a ring, with now and then a vertex that breaks it. */
static void draw_graph(small_graph *graph)
{
    const int period = 2 * draw(1, 4), vertices = period * draw(1, MAX_VERTICES / period);
    *graph = (small_graph){vertices};
    for (int i = 0; i < vertices; i++)
        graph->first_colours[i] = i % 2;
    graph->first_colours[draw(0, vertices - 1)] += 2 * draw(0, 1);
    for (int edges = draw(1, 6); edges > 0; edges--) {
        const int first = 2 * draw(0, period / 2 - 1), reach = 2 * draw(0, 5) + 1;
        const int label = draw(0, LABELS - 1);
        for (int one = first; one < vertices; one += period) {
            graph->edges[one][(one + reach) % vertices][label]++;
            graph->edges[(one + reach) % vertices][one][label]++;
        }
    }
}

static bool have_same_neighbours(const small_graph *graph, const int *colours, int one, int other)
{
    int surplus[MAX_VERTICES][LABELS] = {0}, none[MAX_VERTICES][LABELS] = {0};
    for (int i = 0; i < graph->vertices; i++)
        for (int label = 0; label < LABELS; label++)
            surplus[colours[i]][label] +=
                graph->edges[one][i][label] - graph->edges[other][i][label];
    return memcmp(surplus, none, sizeof none) == 0;
}

/* The definition, applied until nothing can change. Returns the number of colours. */
static int refine_plainly(const small_graph *graph, int *colours)
{
    int count = 0;
    memcpy(colours, graph->first_colours, sizeof graph->first_colours);
    for (int round = 0; round <= graph->vertices; round++) {
        int next[MAX_VERTICES] = {0};
        count = 0;
        for (int i = 0; i < graph->vertices; i++) {
            int like = 0;
            while (colours[like] != colours[i] || !have_same_neighbours(graph, colours, like, i))
                like++;
            next[i] = like == i ? count++ : next[like];
        }
        memcpy(colours, next, sizeof next);
    }
    return count;
}

static void refinement_gives_the_coarsest_stable_colours(void)
{
    static small_graph graph;
    int folded = 0;
    for (int trial = 0; trial < 300; trial++) {
        int expected[MAX_VERTICES];
        draw_graph(&graph);
        in_case("graph %d", trial);
        const int count = refine_plainly(&graph, expected);
        const graph_description description = {&graph, graph.vertices, list_vertices, list_edges};
        int *colours = refine_colours(&description, count);
        CHECK(colours && memcmp(colours, expected, (size_t)graph.vertices * sizeof(int)) == 0);
        free(colours);
        colours = refine_colours(&description, count - 1);
        CHECK(!colours);
        free(colours);
        folded += 2 * count <= graph.vertices;
    }
    CHECK_BETWEEN(folded, 100, 290);
}

/* ---- Folded graphs ---- */

/* DGX H100s in racks of four. */
typedef struct folding_site {
    machine machine;
    cluster cluster;
    fabric fabric;
} folding_site;

static void site_create(folding_site *site, int nodes)
{
    status status;
    CHECK_OK(machine_load(&site->machine, "dgx-h100", &status), &status);
    site->cluster = cluster_of((shape){.nodes = nodes, .gpus_per_node = 8, .nodes_per_rack = 4});
    const fabric_config config = {&site->machine, &site->cluster.layout, .kind = RAILS,
                                  .oversubscription = 2};
    CHECK_OK(fabric_create(&site->fabric, &config, &status), &status);
}

static void site_free(folding_site *site)
{
    fabric_free(&site->fabric);
    cluster_free(&site->cluster);
}

/* The graph of a call of 1 GiB, by the first of the site's ranks. */
static plan_graph graph_of(const folding_site *site, call call)
{
    status status;
    const comm_set members = {
        .count = 1, .size = call.ranks, .ranks = ranks_in_order(call.ranks, &status)};
    plan_graph graph = {0};
    call.type = TYPE_FLOAT32;
    call_set_bytes(&call, GIB);
    tutti_view *view = view_of_fabric(&site->fabric, &call, &status);
    CHECK_OK(view && settle_for_fabric(&call, false, view, &site->fabric, &status) &&
                 plan_graph_create(&graph, &call, &members, &site->fabric,
                                   (graph_request){.effort = 1}, &status),
             &status);
    free(view);
    free(members.ranks);
    return graph;
}

/* The lanes that are left of an all-reduce. */
static int count_folded_lanes(const char *algorithm, int nodes)
{
    folding_site site;
    site_create(&site, nodes);
    plan_graph folded = {0}, whole = graph_of(&site, (call){ALL_REDUCE, .ranks = 8 * nodes,
                                                            .algorithm = algorithm_named(algorithm),
                                                            .channels = 16});
    CHECK(fold_graph(&whole, &folded));
    int copies = 0;
    for (int i = 0; i < folded.connections.count; i++)
        copies += folded.connections.items[i].copies;
    CHECK_EQUAL(copies, whole.connections.count);

    const int lanes = folded.lanes.count;
    plan_graph_free(&whole);
    plan_graph_free(&folded);
    site_free(&site);
    return lanes;
}

/* No two ranks of a broadcast's chain are alike. That sets the four ranks of a ring apart too, but
 * not its channels. */
static void a_small_graph_folds_beside_a_large_one_that_does_not(void)
{
    folding_site site;
    site_create(&site, 16);
    const tutti_algorithm *ring = algorithm_named("ring");
    plan_graph folded[2],
        wholes[] = {
            graph_of(&site, (call){BROADCAST, .ranks = 128, .algorithm = ring, .channels = 1}),
            graph_of(&site, (call){ALL_REDUCE, .ranks = 4, .algorithm = ring, .channels = 8})};
    CHECK(fold_graphs(wholes, COUNT_OF(wholes), true, folded));
    CHECK_EQUAL(folded[0].lanes.count, 128);
    CHECK_EQUAL(folded[1].lanes.count, 4);
    for (int i = 0; i < COUNT_OF(wholes); i++) {
        plan_graph_free(&wholes[i]);
        plan_graph_free(&folded[i]);
    }
    site_free(&site);
}

/* A ring repeats with each rack of 32 ranks. A tree has a lane up and a lane down for each rank but
 * its root, and its channels are all alike. */
static void symmetric_plans_fold_to_one_period(void)
{
    CHECK_EQUAL(count_folded_lanes("ring", 8), 32);
    CHECK_EQUAL(count_folded_lanes("ring", 256), 32);
    CHECK_EQUAL(count_folded_lanes("hierarchical", 64), 1);
    CHECK_BETWEEN(count_folded_lanes("tree", 64), 1, 2 * 512 - 1);
}

/* ---- The event queue ---- */

static int compare_times(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

static void events_come_in_order(void)
{
    enum { EVENTS = 20000 };
    static double added[EVENTS], taken[EVENTS];
    event_queue queue = {0};
    event next = {0};
    int adds = 0, takes = 0;
    while (takes < EVENTS) {
        for (int burst = draw(0, 3); adds < EVENTS && (burst > 0 || adds == takes); burst--) {
            added[adds] = next.at_us + draw(0, 4) * 1e-6 * (1 << draw(0, 30));
            event_queue_add(&queue, (event){added[adds++]});
        }
        CHECK(event_queue_take(&queue, &next));
        taken[takes++] = next.at_us;
    }
    CHECK(!event_queue_take(&queue, &next));
    qsort(added, EVENTS, sizeof *added, compare_times);
    int misplaced = 0;
    for (int i = 0; i < EVENTS; i++)
        misplaced += added[i] != taken[i];
    CHECK_EQUAL(misplaced, 0);
    event_queue_free(&queue);
}

int main(void)
{
    return run_suite("folding", (CU_TestInfo[]){
                                    TEST(refinement_gives_the_coarsest_stable_colours),
                                    TEST(symmetric_plans_fold_to_one_period),
                                    TEST(a_small_graph_folds_beside_a_large_one_that_does_not),
                                    TEST(events_come_in_order),
                                    CU_TEST_INFO_NULL,
                                });
}
