/* What the scheduler needs of a model of the network: to run collectives, and to say when each has
 * ended. A model creates the process's network, and keeps the time. */
#pragma once

#include "flow_model.h"
#include "operation_costs.h"

typedef struct scheduler scheduler;

/* A model calls this from a callback of its clock, never from one of its own functions below.
 * `error_us` is how far off the operation's length may be. */
void scheduler_complete(scheduler *scheduler, int operation, double error_us);

/* Ends the simulation with the failure "out of memory". */
void scheduler_out_of_memory(scheduler *scheduler);

typedef struct network_model network_model;
struct network_model {
    flow_model *clock; /* for timers */

    /* Returns false when there is no memory. */
    bool (*start)(network_model *model, int operation);
    /* The operation's job has timed out, so it sends nothing more. */
    void (*abort)(network_model *model, int operation);
    /* A fault has begun. Operations that it stops have been aborted. */
    void (*begin_epoch)(network_model *model, int epoch);
    void (*destroy)(network_model *model);
};

typedef struct model_request {
    const operation_costs *costs;
    int job;                                /* or EVERY_JOB */
    const struct followed_graphs *followed; /* for the aggregate model */
} model_request;

/* Each returns NULL when there is no memory. */
typedef network_model *network_model_factory(const model_request *request, scheduler *scheduler);

/* Every message of every collective is a SimGrid flow. */
network_model_factory exact_model_create;

/* The messages of the collectives that overlap are followed, in aggregate flows. */
network_model_factory aggregate_model_create;

/* A collective is a steady load on each of its links. */
network_model_factory fluid_model_create;
