/* Gives each running collective a replay, on a flow model that they share. */
#include "message_model.h"

#include "collective_time.h"
#include "messages.h"

#include <stdlib.h>

typedef struct collective_run {
    struct message_model *model;
    int operation;
    struct replay replay;
    message_replay *messages;
} collective_run;

typedef struct message_model {
    network_model base;
    const operation_costs *costs;
    struct scheduler *scheduler;
    message_settings settings;
    int epoch;
    ARRAY(collective_run *) aborted; /* they stay, since flows and timers still point to them */
    collective_run *runs[];          /* by operation; NULL unless it is running */
} message_model;

static const plan_graph *graph_of(const message_model *model, int operation)
{
    const followed_graphs *followed = model->settings.followed;
    return followed ? &followed->by_entry[operation_entry(model->costs, operation)][model->epoch]
                    : &cost_of(model->costs, operation, model->epoch)->graph;
}

static void release(collective_run *run)
{
    free(run->messages);
    replay_free(&run->replay);
    free(run);
}

static void on_end(void *subject)
{
    collective_run *run = subject;
    message_model *model = run->model;
    const int operation = run->operation;
    if (model->runs[operation] != run)
        return;
    model->runs[operation] = NULL;
    release(run);
    model->settings.on_end(model->settings.owner, operation);
}

static bool start(network_model *base, int operation)
{
    message_model *model = (message_model *)base;
    collective_run *run = malloc(sizeof *run);
    if (!run)
        return false;
    *run = (collective_run){model, operation,
                            .replay =
                                whole_replay(graph_of(model, operation), model->costs->step_sink)};
    run->replay.start_us = base->clock->now_us(base->clock);
    run->replay.progress = model->settings.progress;
    run->messages =
        message_replay_start(&run->replay, base->clock, (callback){on_end, run}, &(status){0});
    if (run->messages)
        model->runs[operation] = run;
    else
        release(run);
    return model->runs[operation];
}

static void abort_run(network_model *base, int operation)
{
    message_model *model = (message_model *)base;
    collective_run *run = model->runs[operation];
    if (!run)
        return;
    model->runs[operation] = NULL;
    message_replay_halt(run->messages);
    replay_free(&run->replay);
    if (!array_append(&model->aborted, run))
        scheduler_out_of_memory(model->scheduler);
}

static void begin_epoch(network_model *base, int epoch)
{
    message_model *model = (message_model *)base;
    model->epoch = epoch;
    for (int i = 0; i < model->costs->workload->operations.count; i++)
        if (model->runs[i] && !message_replay_reroute(model->runs[i]->messages, graph_of(model, i)))
            scheduler_out_of_memory(model->scheduler);
    base->clock->change_rates(base->clock, model->costs->fabrics[epoch]->bytes_per_us,
                              message_resend);
}

static void destroy(network_model *base)
{
    message_model *model = (message_model *)base;
    for (int i = 0; i < model->costs->workload->operations.count; i++)
        if (model->runs[i])
            release(model->runs[i]);
    for (int i = 0; i < model->aborted.count; i++)
        release(model->aborted.items[i]);
    free(model->aborted.items);
    free(model);
}

network_model *message_model_create(const operation_costs *costs, scheduler *scheduler,
                                    message_settings settings)
{
    const size_t operations = (size_t)costs->workload->operations.count;
    message_model *model = calloc(1, sizeof *model + operations * sizeof(collective_run *));
    if (model)
        *model = (message_model){{settings.flows, start, abort_run, begin_epoch, destroy},
                                 costs,
                                 scheduler,
                                 .settings = settings};
    return model ? &model->base : NULL;
}

/* ---- The exact engine ---- */

static void complete_exactly(void *scheduler, int operation)
{
    scheduler_complete(scheduler, operation, 0);
}

network_model *exact_model_create(const model_request *request, scheduler *scheduler)
{
    const fabric *fabric = request->costs->fabrics[0];
    network_create(fabric->bytes_per_us, fabric->link_count, NETWORK_PRECISION_US);
    return message_model_create(
        request->costs, scheduler,
        (message_settings){exact_flows(), .on_end = complete_exactly, .owner = scheduler});
}
