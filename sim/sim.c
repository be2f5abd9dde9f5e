#include "sim.h"

#include "engines.h"
#include "isolate.h"
#include "numbers.h"
#include "plan/selector.h"

#include <math.h>

/* A slot of NCCL's Simple protocol. */
static const int64_t largest_auto_chunk_bytes = 512 * KIB;

/* `auto` runs the exact engine when that is about as quick as a reader of the table. */
static const double most_auto_exact_s = 1, most_exact_s = 3600;

static bool run_engine(const graph *graph, prediction *prediction, status *status)
{
    const double exact_s = exact_estimate_s(graph);
    if (prediction->engine == ENGINE_AUTO)
        prediction->engine = exact_s <= most_auto_exact_s ? ENGINE_EXACT : ENGINE_FAST;
    if (prediction->engine == ENGINE_FAST)
        return fast_engine(graph, &prediction->time_us, status);
    if (exact_s > most_exact_s)
        return decline(status,
                       "the exact engine would need about %.0f hours, past the limit of one; use "
                       "--engine fast",
                       ceil(exact_s / 3600));
    return exact_engine(graph, &prediction->time_us, status);
}

typedef struct question {
    const tutti_view *view;
    const fabric *fabric;
} question;

static bool predict(const void *context, void *result, status *status)
{
    const tutti_view *view = ((const question *)context)->view;
    const fabric *fabric = ((const question *)context)->fabric;
    prediction *prediction = result;
    const machine *machine = fabric->machine;
    const preferences preferences = {machine->channels, largest_auto_chunk_bytes};
    graph graph = {0};
    const bool predicted = fabric_check(fabric, status) &&
                           call_settle(&prediction->call, view, preferences, status) &&
                           graph_create(&graph, &prediction->call, view, fabric, status) &&
                           run_engine(&graph, prediction, status);
    prediction->bound_us = graph.bound_us;
    prediction->cross_rack_bytes = graph.cross_rack_bytes;
    graph_free(&graph);
    return predicted;
}

bool sim_is_present(status *status)
{
    (void)status;
    return true;
}

bool simulate(const call *call, const tutti_view *view, const fabric *fabric, engine engine,
              prediction *prediction, status *status)
{
    *prediction = (struct prediction){.call = *call, .engine = engine};
    return isolate("the simulator", predict, &(question){view, fabric}, prediction,
                   sizeof *prediction, status);
}
