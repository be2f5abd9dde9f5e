#include "sim.h"

#include "choices.h"
#include "engines.h"
#include "isolate.h"
#include "numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* `auto` runs the exact engine when that is about as quick as a reader of the table. */
static const double most_auto_exact_s = 1, most_exact_s = 3600;

static bool run_engine(const graph *graph, prediction *prediction, status *status)
{
    const double exact_s = exact_estimate_s(graph);
    if (prediction->engine == ENGINE_AUTO)
        prediction->engine = exact_s <= most_auto_exact_s ? ENGINE_EXACT : ENGINE_FAST;
    if (prediction->engine == ENGINE_FAST) {
        estimate estimate = {0};
        const bool estimated = fast_engine(graph, &estimate, status);
        prediction->time_us = estimate.time_us;
        memcpy(prediction->caveat, estimate.caveat, sizeof prediction->caveat);
        return estimated;
    }
    if (exact_s > most_exact_s)
        return decline(status,
                       "the exact engine would need about %.0f hours, past the limit of one; use "
                       "--engine fast",
                       ceil(exact_s / 3600));
    return exact_engine(graph, &prediction->time_us, status);
}

static bool predict(const void *context, void *result, status *status)
{
    const question *question = context;
    prediction *prediction = result;
    fabric fabric;
    tutti_view *view = NULL;
    graph graph = {0};
    const bool predicted =
        fabric_create(&fabric, &question->cluster, status) &&
        (view = view_of_fabric(&fabric, &question->call, status)) &&
        settle_for_fabric(&prediction->call, question->follows_nccl, view, &fabric, status) &&
        graph_create(&graph, &prediction->call, view, &fabric, status) &&
        run_engine(&graph, prediction, status) &&
        (!question->take_loads ||
         question->take_loads(question->context, &fabric, graph.link_loads, status));
    prediction->bound_us = graph.bound_us;
    prediction->cross_rack_bytes = graph.cross_rack_bytes;
    graph_free(&graph);
    free(view);
    fabric_free(&fabric);
    return predicted;
}

bool sim_is_present(status *status)
{
    (void)status;
    return true;
}

bool simulate(const question *question, prediction *prediction, status *status)
{
    *prediction = (struct prediction){.call = question->call, .engine = question->engine};
    return isolate("the simulator", predict, question, prediction, sizeof *prediction, status);
}
