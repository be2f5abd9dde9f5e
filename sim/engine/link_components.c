/* Union-find with path halving. */
#include "link_components.h"

#include "routes.h"

#include <stdlib.h>

int link_component(link_components *components, int link)
{
    int *parents = components->parents;
    while (parents[link]) {
        const int grandparent = parents[parents[link] - 1];
        parents[link] = grandparent ? grandparent : parents[link];
        link = parents[link] - 1;
    }
    return link;
}

bool link_components_add(link_components *components, const plan_graph *graph)
{
    if (!components->parents &&
        !(components->parents = calloc((size_t)graph->fabric->link_count + 1, sizeof(int))))
        return false;
    for (int route = 0; route < graph->routes.count; route++) {
        const flow along = flow_along(graph, route, 0);
        for (int hop = 1; hop < along.link_count; hop++) {
            const int first = link_component(components, along.links[0]),
                      other = link_component(components, along.links[hop]);
            if (other != first)
                components->parents[other] = first + 1;
        }
    }
    return true;
}
