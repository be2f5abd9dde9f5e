/* A component is a set of links that routes join, directly or through others, such as a rail.
 * SimGrid's time to solve grows faster than the number of links, so it is given one component at a
 * time. */
#pragma once

#include "plan_graph.h"

/* A union-find forest. All zeros is one with no routes. */
typedef struct link_components {
    int *parents; /* by link: one more than its parent, or 0 */
} link_components;

/* Joins the links of each of the graph's routes. False when there is no memory. */
bool link_components_add(link_components *components, const plan_graph *graph);

/* One of the component's links, which stands for it until more routes are added. */
int link_component(link_components *components, int link);
