/* The cost of each distinct operation of a workload, for each fault epoch: a span of time in which
 * no fault begins. This is where plans are written and routed. The result is then read-only. */
#pragma once

#include "collective_time.h"

typedef struct link_use {
    int link, connections;
    link_load load;
    double busy_us;
} link_use;

/* Of the whole plan, even if its graph is thinned. */
typedef struct graph_size {
    double connections, steps, folded_steps;
} graph_size;

typedef struct operation_cost {
    struct status timeout; /* STATUS_OK unless faults keep it from ending */
    double alone_us;       /* with the network to itself */
    double error_percent;
    int64_t cross_rack_bytes;
    ARRAY(link_use) uses;
    ARRAY(link_use) class_uses; /* for the fast engine: one of each class (link_classes.h) */
    graph_size size;

    /* These are kept only for a lone collective, and for the exact engine. The
     * second has no lanes unless the first has been folded. */
    plan_graph graph, folded;

    /* For the fluid model. */
    double fixed_us;  /* the part of `alone_us` that slower links do not stretch */
    double wait_us;   /* the part of `fixed_us` in which it waits for late ranks */
    int64_t messages; /* on its busiest connection */
} operation_cost;

static inline const plan_graph *timed_graph(const operation_cost *cost, engine engine)
{
    return engine == ENGINE_FAST && cost->folded.lanes.count ? &cost->folded : &cost->graph;
}

/* Whether a collective has so many messages that its fixed time is spread among them. */
static inline bool cost_is_steady(const operation_cost *cost)
{
    return cost->messages >= 4 && cost->fixed_us < cost->alone_us;
}

/* Stands for all the operations that do the same thing in the same communicators. */
typedef struct cost_entry {
    const operation_spec *spec; /* of the first of them */
    const comm_set *comms;
    int operations;
    struct call call; /* settled */
    operation_cost *epochs;
} cost_entry;

typedef struct operation_costs {
    /* The caller sets these four, and leaves the rest as zeros. */
    const struct workload *workload;
    timing_method method;        /* `auto` is then resolved */
    const trace_sink *step_sink; /* for the steps of a workload of one collective, or NULL */
    bool will_time_again;        /* the caller will time a lone collective again */

    int collectives, distinct_collectives; /* operations that communicate, and their entries */
    int epochs;
    const fabric *fabrics[MAX_FAULTS + 1]; /* by epoch; the first is the caller's */
    fabric later_fabrics[MAX_FAULTS];
    ARRAY(cost_entry) entries;
    int *entry_of_class;
} operation_costs;

/* The costs need operation_costs_free() even after a failure. */
bool operation_costs_find(operation_costs *costs, const fabric *fabric, status *status);
void operation_costs_free(operation_costs *costs);

/* Infinite past the last epoch. */
static inline double epoch_start_us(const operation_costs *costs, int epoch)
{
    return epoch < costs->epochs ? costs->fabrics[epoch]->switch_graph.fabric_config.at_us
                                 : INFINITY;
}

/* The index of the operation's entry, or -1 for a delay. */
static inline int operation_entry(const operation_costs *costs, int operation)
{
    const int op_class = costs->workload->operations.items[operation].op_class;
    return op_class == NO_CLASS ? -1 : costs->entry_of_class[op_class];
}

/* NULL for a delay. */
static inline const operation_cost *cost_of(const operation_costs *costs, int operation, int epoch)
{
    const int entry = operation_entry(costs, operation);
    return entry < 0 ? NULL : &costs->entries.items[entry].epochs[epoch];
}

/* Whether the workload is one collective on a fabric that never changes. Its time alone is then the
 * whole answer. */
static inline bool is_lone_collective(const operation_costs *costs)
{
    return costs->epochs == 1 && costs->workload->operations.count == 1 &&
           operation_communicates(costs->workload, 0);
}

/* NULL unless it is a lone collective. */
static inline const plan_graph *lone_graph(const operation_costs *costs)
{
    return is_lone_collective(costs) ? &cost_of(costs, 0, 0)->graph : NULL;
}
