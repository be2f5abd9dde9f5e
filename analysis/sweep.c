#include "sweep.h"

#include "output.h"
#include "plan/view.h"
#include "rig.h"
#include "sim.h"
#include "store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* What consecutive points usually share. */
typedef struct sweeper {
    store *store;
    output output;
    rig rig;

    shape shape;
    layout layout;
    tutti_view *view; /* NULL if the layout is too large for one */
    status view_status;
} sweeper;

static bool same_shape(const shape *a, const shape *b)
{
    return a->text == b->text && a->nodes == b->nodes && a->gpus_per_node == b->gpus_per_node &&
           a->nodes_per_rack == b->nodes_per_rack && a->placement == b->placement &&
           a->seed == b->seed;
}

static void forget_layout(sweeper *sweeper)
{
    rig_stop(&sweeper->rig);
    free(sweeper->view);
    sweeper->view = NULL;
    layout_free(&sweeper->layout);
}

static bool lay_out(sweeper *sweeper, const shape *shape, status *status)
{
    layout *layout = &sweeper->layout;
    if (layout->nodes && same_shape(&sweeper->shape, shape))
        return true;
    forget_layout(sweeper);
    sweeper->shape = *shape;
    if (!layout_create(layout, shape, status))
        return false;
    /* The executors can always do a switch step, with or without the hardware. */
    sweeper->view = view_create(layout->nodes, layout->node_ranks, layout->node_racks, true,
                                &sweeper->view_status);
    return true;
}

static void simulate_point(const sweeper *sweeper, const point *point, outcome *outcome)
{
    const fabric fabric = {&point->machine, &sweeper->layout,
                           point->values[OPTION_OVERSUBSCRIPTION]->real};
    tutti_view view = *sweeper->view;
    view.switch_reduces = point->machine.switch_reduces;

    prediction prediction;
    outcome->measured =
        simulate(&point->call, &view, &fabric, (engine)point->values[OPTION_ENGINE]->number,
                 &prediction, &outcome->status);
    outcome->call = prediction.call;
    outcome->engine =
        prediction.engine ? options[OPTION_ENGINE].choices((int)prediction.engine) : NULL;
    outcome->time_us = prediction.time_us;
    outcome->bound_us = prediction.bound_us;
    outcome->cross_rack_bytes = prediction.cross_rack_bytes;
}

static void run_point(sweeper *sweeper, const point *point, outcome *outcome)
{
    static const backend *const backends[] = {
        [BACKEND_AUTO] = NULL, [BACKEND_CUDA] = &cuda_backend, [BACKEND_HOST] = &host_backend};
    const trial_order order = {.call = point->call,
                               .view = sweeper->view,
                               .iterations = (int)point->values[OPTION_ITERS]->number,
                               .timeout_s = point->values[OPTION_TIMEOUT]->real / 1e6,
                               .seed = point->shape.seed};
    rig_run(&sweeper->rig, backends[point->values[OPTION_BACKEND]->number], &order, outcome);
}

static outcome evaluate(sweeper *sweeper, const point *point)
{
    const value *backend = point->values[OPTION_BACKEND];
    outcome outcome = {.call = point->call,
                       .backend = !backend                          ? "sim"
                                  : backend->number == BACKEND_CUDA ? "cuda"
                                                                    : "host"};
    if (!sweeper->view)
        outcome.status = sweeper->view_status;
    else if (!backend)
        simulate_point(sweeper, point, &outcome);
    else
        run_point(sweeper, point, &outcome);
    return outcome;
}

static void count(tally *tally, const status *result)
{
    if (result->code == STATUS_OK)
        tally->ok++;
    else if (result->code == STATUS_UNSUPPORTED && tally->unsupported++ == 0)
        tally->first_unsupported = *result;
    else if (result->code != STATUS_UNSUPPORTED && tally->failed++ == 0)
        tally->first_failure = *result;
}

static bool take_point(sweeper *sweeper, const point *point, tally *tally, status *status)
{
    if (!lay_out(sweeper, &point->shape, status))
        return false;
    const outcome outcome = evaluate(sweeper, point);
    json_t *row = row_create(point, &sweeper->layout, &outcome);
    if (!row)
        return out_of_memory(status);

    /* A row that cannot be stored is still printed. */
    const bool stored = store_add(sweeper->store, row, status);
    output_row(&sweeper->output, row);
    json_decref(row);
    count(tally, &outcome.status);
    return stored && (!ferror(sweeper->output.file) ||
                      fail(status, "cannot write the results: %s", strerror(errno)));
}

bool sweep(const experiment *experiment, FILE *out, tally *tally, status *status)
{
    *tally = (struct tally){0};
    sweeper sweeper = {
        .store = store_open(experiment_value(experiment, OPTION_DB)->text, status),
        .output = {.file = out,
                   .format = (format)experiment_value(experiment, OPTION_FORMAT)->number},
    };
    bool swept = sweeper.store || blame(status, "--db");
    for (int i = 0; swept && i < experiment->points; i++) {
        const point point = experiment_point(experiment, i);
        swept = take_point(&sweeper, &point, tally, status);
    }
    forget_layout(&sweeper);
    store_close(sweeper.store);
    return swept;
}
