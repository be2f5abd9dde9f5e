/* The fluid network model. A collective spends its fixed time, and its transfer time at the speed
 * that the other collectives leave it: both together if it is steady, and else one after the other.
 * When a fault begins, a collective keeps the fraction that it has done. */
#include "contention.h"
#include "network/network.h"
#include "network_model.h"
#include "numbers.h"

#include <math.h>
#include <stdlib.h>

/* The errors of this model, as fractions: of the time in which a collective meets others or is held
 * back by them, of what a fault in mid-call does to its time, and of that time. They are fitted to
 * the cases of tests/bench/engines.py, to cover 95%. */
static const double contention_error = 0.25, fault_error = 0.25, rerouting_error = 0.02;

/* A steady collective goes from WAITING straight to TRANSFERRING. */
typedef enum run_phase { WAITING, FIXED, TRANSFERRING, OVER } run_phase;

typedef struct fluid_run {
    int operation;
    run_phase phase;
    bool is_steady;
    double wait_us;
    double left, speed; /* of its present phase, as fractions */
    double exposure;    /* as in contender */
    double error_us;
} fluid_run;

typedef struct fluid_model {
    network_model base;
    const operation_costs *costs;
    struct scheduler *scheduler;
    struct contention *contention;
    int epoch;
    ARRAY(fluid_run) runs;
    ARRAY(contender) contenders;
    ARRAY(fluid_run) ended;
    double updated_us;  /* when the runs' fractions were last brought up to date */
    double wake_us;     /* of the timer that counts; infinite if there is none */
    bool needs_sharing; /* the set of transferring collectives has changed */
} fluid_model;

/* Times this close to the present count as the present. */
static double tolerance_us(void)
{
    return 1e-9 + 1e-12 * network_now_us();
}

/* The length of the run's whole present phase. */
static double phase_us(const fluid_model *model, const fluid_run *run)
{
    if (run->phase == WAITING)
        return run->wait_us;
    const operation_cost *cost = cost_of(model->costs, run->operation, model->epoch);
    const double fixed_us = cost->fixed_us - cost->wait_us;
    return run->phase == FIXED
               ? fixed_us
               : (cost->alone_us - cost->fixed_us) / run->speed + (run->is_steady ? fixed_us : 0);
}

static run_phase next_phase(const fluid_model *model, const fluid_run *run)
{
    const operation_cost *cost = cost_of(model->costs, run->operation, model->epoch);
    if (run->phase == WAITING)
        return run->is_steady ? TRANSFERRING : FIXED;
    return run->phase == FIXED && cost->alone_us > cost->fixed_us ? TRANSFERRING : OVER;
}

static void catch_up(fluid_model *model)
{
    const double by_us = network_now_us() - model->updated_us;
    for (int i = 0; by_us > 0 && i < model->runs.count; i++) {
        fluid_run *run = &model->runs.items[i];
        const double whole_us = phase_us(model, run);
        const operation_cost *cost = cost_of(model->costs, run->operation, model->epoch);
        run->error_us += by_us * (cost->error_percent / 100 +
                                  contention_error * (run->exposure + 1 - run->speed));
        run->left = whole_us > 0 ? MAX(run->left - by_us / whole_us, 0) : 0;
    }
    model->updated_us = network_now_us();
}

/* Moves the runs on from the phases that are over. Returns false when there is no memory. */
static bool end_phases(fluid_model *model)
{
    bool has_memory = true;
    int kept = 0;
    model->ended.count = 0;
    for (int i = 0; i < model->runs.count; i++) {
        fluid_run run = model->runs.items[i];
        while (run.phase != OVER && run.left * phase_us(model, &run) <= tolerance_us()) {
            model->needs_sharing |= run.phase == TRANSFERRING;
            run.phase = next_phase(model, &run);
            model->needs_sharing |= run.phase == TRANSFERRING;
            run.left = 1;
        }
        if (run.phase == OVER)
            has_memory &= array_append(&model->ended, run);
        else
            model->runs.items[kept++] = run;
    }
    model->runs.count = kept;
    return has_memory;
}

/* Returns false when there is no memory. */
static bool share_links(fluid_model *model)
{
    fluid_run *runs = model->runs.items;
    model->contenders.count = 0;
    for (int i = 0; i < model->runs.count; i++)
        if (runs[i].phase == TRANSFERRING &&
            !array_append(&model->contenders,
                          (contender){.entry = operation_entry(model->costs, runs[i].operation)}))
            return false;
    if (!contention_solve(model->contention, model->epoch, model->contenders.items,
                          model->contenders.count))
        return false;
    for (int i = 0, next = 0; i < model->runs.count && next < model->contenders.count; i++)
        if (runs[i].phase == TRANSFERRING) {
            runs[i].speed = model->contenders.items[next].speed;
            runs[i].exposure = model->contenders.items[next++].exposure;
        }
    model->needs_sharing = false;
    return true;
}

static void on_timer(void *subject);

static void wake_at(fluid_model *model, double at_us)
{
    if (at_us != model->wake_us)
        network_set_timer(model->wake_us = at_us, (callback){on_timer, model});
}

static void on_timer(void *subject)
{
    fluid_model *model = subject;
    if (network_now_us() + tolerance_us() < model->wake_us)
        return; /* the timer has been superseded */
    model->wake_us = INFINITY;
    catch_up(model);
    const bool has_memory = end_phases(model);
    for (int i = 0; i < model->ended.count; i++)
        scheduler_complete(model->scheduler, model->ended.items[i].operation,
                           model->ended.items[i].error_us);
    if (has_memory && isfinite(model->wake_us))
        return; /* more collectives have just started, and their timer does the rest */
    if (!has_memory || (model->needs_sharing && !share_links(model))) {
        scheduler_out_of_memory(model->scheduler);
        return;
    }
    double next_us = INFINITY;
    for (int i = 0; i < model->runs.count; i++)
        next_us = MIN(next_us, model->runs.items[i].left * phase_us(model, &model->runs.items[i]));
    wake_at(model, network_now_us() + next_us);
}

/* Comes before any change to the runs. The changes of one instant share a timer. */
static fluid_model *begin_change(network_model *base)
{
    fluid_model *model = (fluid_model *)base;
    catch_up(model);
    wake_at(model, network_now_us());
    return model;
}

static bool start(network_model *base, int operation)
{
    fluid_model *model = begin_change(base);
    const operation_cost *cost = cost_of(model->costs, operation, model->epoch);
    return array_append(&model->runs, (fluid_run){operation, WAITING, cost_is_steady(cost),
                                                  cost->wait_us, 1, .speed = 1});
}

static void abort_run(network_model *base, int operation)
{
    fluid_model *model = begin_change(base);
    int kept = 0;
    for (int i = 0; i < model->runs.count; i++)
        if (model->runs.items[i].operation != operation)
            model->runs.items[kept++] = model->runs.items[i];
    model->runs.count = kept;
    model->needs_sharing = true;
}

static void begin_epoch(network_model *base, int epoch)
{
    fluid_model *model = begin_change(base);
    for (int i = 0; i < model->runs.count; i++) {
        fluid_run *run = &model->runs.items[i];
        const operation_cost *before = cost_of(model->costs, run->operation, model->epoch),
                             *after = cost_of(model->costs, run->operation, epoch);
        run->error_us += fault_error * fabs(after->alone_us - before->alone_us) +
                         rerouting_error * after->alone_us;
    }
    model->epoch = epoch;
    model->needs_sharing = true;
}

static void destroy(network_model *base)
{
    fluid_model *model = (fluid_model *)base;
    contention_free(model->contention);
    free(model->runs.items);
    free(model->contenders.items);
    free(model->ended.items);
    free(model);
}

network_model *fluid_model_create(const model_request *request, scheduler *scheduler)
{
    const operation_costs *costs = request->costs;
    fluid_model *model = malloc(sizeof *model);
    if (!model)
        return NULL;
    *model = (fluid_model){{exact_flows(), start, abort_run, begin_epoch, destroy},
                           costs,
                           scheduler,
                           contention_create(costs),
                           .wake_us = INFINITY};
    if (model->contention)
        return &model->base;
    free(model);
    return NULL;
}
