/* Clusters and algorithms for the suites to try. */
#pragma once

#include "layout.h"
#include "plan/call.h"

typedef struct cluster {
    struct layout layout;
    tutti_view *view;
} cluster;

cluster cluster_of(shape shape);
void cluster_free(cluster *cluster);

/* Up to `most_nodes` nodes of up to `most_ranks` each, in racks, all drawn at random. The text
 * lasts until the next call. */
const char *draw_layout(int most_nodes, int most_ranks, bool equal_nodes);

const tutti_algorithm *algorithm_named(const char *name);
