/* The fast engine's model for collectives that overlap. It follows their messages in aggregate
 * flows until they reach a steady state, and then reuses their lengths. Any other collective takes
 * its time alone. */
#include "aggregate_flows.h"
#include "graph_network.h"
#include "message_model.h"
#include "numbers.h"
#include "steady_state.h"

#include <stdlib.h>

/* A workload of this many steps takes a few seconds, and so is followed from start to end. */
static const double free_steps = 2e6;

typedef struct collective_timer {
    struct aggregate_model *model; /* NULL unless the collective is running */
    double start_us;
    time_estimate length; /* its time is negative if the collective's messages set its end */
    int place;            /* in `overlapping` */
} collective_timer;

typedef struct aggregate_model {
    network_model base;
    const operation_costs *costs;
    const followed_graphs *followed;
    struct scheduler *scheduler;
    network_model *messages;
    steady_state *steady;
    bool is_reusing;
    replay_progress progress;
    double *steps;             /* by entry: of one operation */
    ARRAY(int) overlapping;    /* the running operations whose entries have graphs */
    collective_timer timers[]; /* by operation */
} aggregate_model;

static double now_us(const aggregate_model *model)
{
    return model->base.clock->now_us(model->base.clock);
}

static const plan_graph *graph_of(const aggregate_model *model, int operation)
{
    return model->followed->by_entry[operation_entry(model->costs, operation)];
}

static void on_timer(void *subject);

static void end_after(aggregate_model *model, int operation, time_estimate length)
{
    collective_timer *timer = &model->timers[operation];
    timer->length = length;
    model->base.clock->set_timer(model->base.clock, timer->start_us + length.time_us,
                                 (callback){on_timer, timer});
}

static void reuse_length(aggregate_model *model, int operation)
{
    time_estimate length =
        steady_state_reuse(model->steady, operation_entry(model->costs, operation));
    length.error_percent += aggregate_flows_error_percent(model->base.clock);
    end_after(model, operation, length);
}

/* When a steady state begins, the running collectives take reused lengths too. When it ends, they
 * keep those, but start their messages afresh so that the next collectives have them to meet. */
static void switch_if_due(aggregate_model *model)
{
    if (model->is_reusing == is_steady(model->steady))
        return;
    model->is_reusing = !model->is_reusing;
    for (int i = 0; i < model->overlapping.count; i++) {
        const int operation = model->overlapping.items[i];
        if (model->is_reusing)
            model->messages->abort(model->messages, operation);
        else if (!model->messages->start(model->messages, operation))
            scheduler_out_of_memory(model->scheduler);
        if (model->timers[operation].length.time_us < 0)
            reuse_length(model, operation);
    }
}

static bool start(network_model *base, int operation)
{
    aggregate_model *model = (aggregate_model *)base;
    const int entry = operation_entry(model->costs, operation);
    model->timers[operation] =
        (collective_timer){model, now_us(model), {.time_us = -1}, model->overlapping.count};
    if (!graph_of(model, operation)) {
        const operation_cost *cost = cost_of(model->costs, operation, 0);
        end_after(model, operation, (time_estimate){cost->alone_us, cost->error_percent});
        return true;
    }
    steady_state_start(model->steady, entry, now_us(model));
    switch_if_due(model);
    if (!array_append(&model->overlapping, operation))
        return false;
    if (!model->is_reusing)
        return model->messages->start(model->messages, operation);
    reuse_length(model, operation);
    model->progress.steps += model->steps[entry];
    return true;
}

/* The collective has ended, or has been aborted. */
static void stop(network_model *base, int operation)
{
    aggregate_model *model = (aggregate_model *)base;
    collective_timer *timer = &model->timers[operation];
    timer->model = NULL;
    if (!graph_of(model, operation))
        return;
    const int entry = operation_entry(model->costs, operation);
    const int last = model->overlapping.items[--model->overlapping.count];
    model->overlapping.items[timer->place] = last;
    model->timers[last].place = timer->place;
    model->messages->abort(model->messages, operation);
    if (!steady_state_end(model->steady, entry, timer->start_us, now_us(model),
                          model->steps[entry]))
        scheduler_out_of_memory(model->scheduler);
}

static void complete(aggregate_model *model, int operation, double error_us)
{
    stop(&model->base, operation);
    switch_if_due(model);
    scheduler_complete(model->scheduler, operation, error_us);
}

static void on_timer(void *subject)
{
    const collective_timer *timer = subject;
    if (timer->model)
        complete(timer->model, (int)(timer - timer->model->timers),
                 timer->length.time_us * timer->length.error_percent / 100);
}

static void on_last_message(void *owner, int operation)
{
    aggregate_model *model = owner;
    if (model->timers[operation].length.time_us >= 0)
        return;
    const double length_us = now_us(model) - model->timers[operation].start_us;
    const double delay_us = MAX(length_us - cost_of(model->costs, operation, 0)->alone_us, 0);
    complete(model, operation,
             length_us * aggregate_flows_error_percent(model->base.clock) / 100 +
                 (graph_of(model, operation)->has_exact_sizes ? 0 : phase_error * delay_us));
}

static void begin_epoch(network_model *base, int epoch)
{
    aggregate_model *model = (aggregate_model *)base;
    model->messages->begin_epoch(model->messages, epoch);
    steady_state_begin_epoch(model->steady, epoch);
    switch_if_due(model);
}

static void destroy(network_model *base)
{
    aggregate_model *model = (aggregate_model *)base;
    if (model->messages)
        model->messages->destroy(model->messages);
    aggregate_flows_free(base->clock);
    steady_state_free(model->steady);
    free(model->steps);
    free(model->overlapping.items);
    free(model);
}

network_model *aggregate_model_create(const model_request *request, scheduler *scheduler)
{
    const operation_costs *costs = request->costs;
    const followed_graphs *followed = request->followed;
    const size_t operations = (size_t)costs->workload->operations.count;
    aggregate_model *model = calloc(1, sizeof *model + operations * sizeof(collective_timer));
    if (!model)
        return NULL;
    flow_model *flows = aggregate_flows_create(followed->steps, costs->method);
    *model =
        (aggregate_model){{flows, start, stop, begin_epoch, destroy},
                          costs,
                          followed,
                          scheduler,
                          .steady = steady_state_create(costs, free_steps * costs->method.effort),
                          .progress = {"following messages", .expected_steps = followed->steps},
                          .steps = calloc((size_t)costs->entries.count, sizeof(double))};
    model->messages = message_model_create(
        costs, scheduler,
        (message_settings){flows, followed, &model->progress, on_last_message, model});
    if (!flows || !model->steady || !model->steps || !model->messages ||
        !fabric_network_create(costs->fabrics[0], followed->graphs.items->link_copies)) {
        destroy(&model->base);
        return NULL;
    }
    for (int i = 0; i < costs->entries.count; i++)
        model->steps[i] = followed->by_entry[i] ? graph_steps(followed->by_entry[i]) : 0;
    return &model->base;
}
