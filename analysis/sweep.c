#include "sweep.h"

#include "output.h"
#include "plan/view.h"
#include "rig.h"
#include "sim.h"
#include "store.h"
#include "verdicts.h"
#include "verify/verify.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* What consecutive points usually share. */
typedef struct sweeper {
    store *store; /* NULL for proofs, which are summed up instead, and in all but one of a party */
    verdicts verdicts;
    output output;
    rig rig;

    shape shape;
    layout layout;
    tutti_view *view; /* NULL if the layout is too large for one */
    status view_status;
} sweeper;

static bool same_shape(const shape *a, const shape *b)
{
    return a->text == b->text && a->topology == b->topology && a->nodes == b->nodes &&
           a->gpus_per_node == b->gpus_per_node && a->nodes_per_rack == b->nodes_per_rack &&
           a->placement == b->placement && a->seed == b->seed;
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
    if (sweeper->rig.party)
        return party_lay_out(sweeper->rig.party, shape, layout, &sweeper->view, status);
    if (!layout_create(layout, shape, status))
        return false;
    sweeper->view =
        view_create(layout->nodes, layout->node_ranks, layout->node_racks, &sweeper->view_status);
    return true;
}

static void simulate_point(const sweeper *sweeper, const point *point, outcome *outcome)
{
    const question question = {point_blueprint(point, &sweeper->layout), point->call,
                               value_is_nccl(point->values[OPTION_ALGO]),
                               (engine)point->values[OPTION_ENGINE]->number};
    prediction prediction;
    outcome->measured = simulate(&question, &prediction, &outcome->status);
    snprintf(outcome->caveat, sizeof outcome->caveat, "%s", prediction.caveat);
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
    const value *const *values = point->values;
    const crew_terms terms = {backends[values[OPTION_BACKEND]->number],
                              values[OPTION_TIMEOUT]->real / 1e6,
                              (tutti_net)values[OPTION_NET]->number};
    const trial_order order = {point->call, .iterations = (int)values[OPTION_ITERS]->number};
    rig_run(&sweeper->rig, sweeper->view, terms, &order, outcome);
}

static void verify_point(const sweeper *sweeper, const point *point, outcome *outcome)
{
    proof proof;
    const bool proved = verify(&point->call, sweeper->view, &proof, &outcome->status);
    outcome->call = proof.call;
    if (proved && !proof.identical)
        snprintf(outcome->caveat, sizeof outcome->caveat,
                 "ranks reduce in different orders, so their floats may differ");
}

static outcome evaluate(sweeper *sweeper, const point *point)
{
    const command command = point->experiment->command;
    const value *backend = point->values[OPTION_BACKEND];
    outcome outcome = {.call = point->call, .backend = command_name(command)};
    if (!sweeper->view)
        outcome.status = sweeper->view_status;
    else if (command != COMMAND_SIM && value_is_nccl(point->values[OPTION_ALGO]))
        status_set(&outcome.status, STATUS_UNSUPPORTED, "--algo nccl can only be simulated");
    else if (backend)
        run_point(sweeper, point, &outcome);
    else if (command == COMMAND_SIM)
        simulate_point(sweeper, point, &outcome);
    else
        verify_point(sweeper, point, &outcome);
    if (backend && !sweeper->rig.used.backend)
        outcome.backend = backend->number == BACKEND_CUDA ? "cuda" : "host";
    return outcome;
}

static void count(tally *tally, const outcome *outcome)
{
    const status *result = &outcome->status;
    const call *call = &outcome->call;
    /* That an algorithm lacks a collective says least, when other points had other reasons. */
    const bool has_collective =
        !call->algorithm || algorithm_writer(call->algorithm, call->collective);
    if (result->code == STATUS_OK)
        tally->ok++;
    else if (result->code == STATUS_UNSUPPORTED && (tally->unsupported++ == 0 || has_collective))
        tally->unsupported_cause = *result;
    else if (result->code != STATUS_UNSUPPORTED && tally->failed++ == 0)
        tally->first_failure = *result;
}

static bool keep_proof(sweeper *sweeper, const outcome *outcome, json_t *row, status *status)
{
    output *output = &sweeper->output;
    if (output->format != FORMAT_TABLE)
        output_row(output, row);
    else if (outcome->status.code == STATUS_FAILED)
        fprintf(output->file, "Fault: %s\nTo see it again: %s\n", row_text(row, "detail"),
                row_text(row, "command"));
    return verdicts_add(&sweeper->verdicts, outcome) || out_of_memory(status);
}

/* A row that cannot be stored is still printed. */
static bool keep_result(sweeper *sweeper, json_t *row, status *status)
{
    const bool stored = store_add(sweeper->store, row, status);
    output_row(&sweeper->output, row);
    return stored;
}

static bool take_point(sweeper *sweeper, const point *point, tally *tally, status *status)
{
    if (!lay_out(sweeper, &point->shape, status))
        return false;
    const outcome outcome = evaluate(sweeper, point);
    count(tally, &outcome);
    if (sweeper->rig.party && !sweeper->store)
        return true;
    json_t *row = row_create(point, &sweeper->layout, &outcome);
    if (!row)
        return out_of_memory(status);

    const bool kept = sweeper->store ? keep_result(sweeper, row, status)
                                     : keep_proof(sweeper, &outcome, row, status);
    json_decref(row);
    return kept && (!ferror(sweeper->output.file) ||
                    fail(status, "cannot write the results: %s", strerror(errno)));
}

static bool open_store(sweeper *sweeper, const char *path, status *status)
{
    party *party = sweeper->rig.party;
    const bool opened = (party && party->rank != 0) ||
                        (sweeper->store = store_open(path, status)) || blame(status, "--db");
    return party ? party_agree(party, opened, false, status) : opened;
}

bool sweep(const experiment *experiment, party *party, FILE *out, tally *tally, status *status)
{
    *tally = (struct tally){0};
    const bool proves = experiment->command == COMMAND_VERIFY;
    sweeper sweeper = {
        .output = {.file = out,
                   .format = (format)experiment_value(experiment, OPTION_FORMAT)->number},
        .rig = {.party = party},
    };
    bool swept =
        proves || open_store(&sweeper, experiment_value(experiment, OPTION_DB)->text, status);
    for (int i = 0; swept && i < experiment->points; i++) {
        const point point = experiment_point(experiment, i);
        swept = point.is_repeat || take_point(&sweeper, &point, tally, status);
        if (tally->failed && (proves || (party && party_is_broken(party))))
            break;
    }
    if (sweeper.output.format == FORMAT_TABLE && !tally->failed)
        verdicts_print(&sweeper.verdicts, out);
    free(sweeper.verdicts.items);
    forget_layout(&sweeper);
    store_close(sweeper.store);
    return swept;
}
