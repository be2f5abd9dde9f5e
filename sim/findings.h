/* What is read off a simulation's loads. */
#pragma once

#include "graph.h"
#include "sim.h"

/* Fills in the bound and the busiest links, and calls take_loads(). `graph` is NULL for a workload.
 */
bool show_loads(const question *question, const fabric *fabric, const link_load *loads,
                const graph *graph, prediction *prediction, status *status);
