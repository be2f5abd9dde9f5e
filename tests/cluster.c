#include "cluster.h"

#include "check.h"
#include "plan/algorithms.h"
#include "plan/view.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>

cluster cluster_of(shape shape)
{
    cluster cluster = {0};
    const layout *layout = &cluster.layout;
    status status;
    if (layout_create(&cluster.layout, &shape, &status))
        cluster.view =
            view_create(layout->nodes, layout->node_ranks, layout->node_racks, true, &status);
    if (!cluster.view) {
        fprintf(stderr, "the test's cluster is wrong: %s\n", status.message);
        abort();
    }
    return cluster;
}

void cluster_free(cluster *cluster)
{
    layout_free(&cluster->layout);
    free(cluster->view);
}

const char *draw_layout(int most_nodes, int most_ranks, bool equal_nodes)
{
    static char text[512];
    const int nodes = draw(1, most_nodes), ranks = draw(1, most_ranks);
    snprintf(text, sizeof text, "%d", ranks);
    for (int node = 1; node < nodes; node++) {
        const char separator = draw(0, 2) ? '+' : '/';
        text_append(text, sizeof text, "%c%d", separator,
                    equal_nodes ? ranks : draw(1, most_ranks));
    }
    return text;
}

const tutti_algorithm *algorithm_named(const char *name)
{
    return built_in_algorithms[name_index(name, algorithm_name)];
}
