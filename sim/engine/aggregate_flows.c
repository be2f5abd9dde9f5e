/* Moves messages along routes at SimGrid's rates, and decides when SimGrid solves. */
#include "aggregate_flows.h"

#include "event_queue.h"
#include "link_components.h"
#include "numbers.h"

#include <math.h>
#include <stdlib.h>

enum { NONE = -1 };

/* A rate flow takes about 700 bytes. Past this many, one is removed whenever it falls idle. */
enum { MAX_IDLE_RATE_FLOWS = 1 << 17 };

typedef struct moving_message {
    callback then;
    double bytes, mark; /* the second is the route's progress at which it has crossed */
    int copies;
    int next; /* on the route, or among the spare ones */
} moving_message;

typedef struct aggregate_flow {
    double bytes_per_us;       /* of all its messages together; 0 until first solved for */
    double progress, since_us; /* the bytes that each message has moved, and when */
    double due_us;             /* of its event that counts */
    double woken_us;           /* when it last went from no message to one */
    int first, last;           /* of its messages, in order of their marks */
    int weight, known_weight;  /* their copies; the second is what SimGrid knows of */
    bool has_changed, is_new;  /* the second: it has woken, and has not been solved for since */
    int next_changed;          /* in its component */
    int link_count;
    const int *links;
    struct rate_flow *rate_flow;
} aggregate_flow;

typedef struct aggregate_flows {
    struct flow_model base;
    double now_us;
    double event_us; /* the present event's own time, which is within the precision of now */
    event_queue events;
    ARRAY(aggregate_flow) routes;
    ARRAY(moving_message) messages;
    int spare;
    index_map graphs;
    ARRAY(int) first_routes; /* by graph */
    bool has_memory;

    double allowance, credit;   /* of routes to solve for: by each flow that starts, and left now */
    double quantum_us;          /* the time between solutions when there is no credit */
    double solved_us, solve_us; /* of the last solution, and of the next or infinity */
    link_components components;
    ARRAY(int) changed; /* components */
    int *first_changed; /* by component: one more than the first of its changed routes, or 0 */
    int idle_rate_flows;
    double changes, changes_us; /* since the last solution: their number, and their times' sum */
    double bytes, stale_bytes;
    double most_percent; /* of error, past which the quantum shrinks */
} aggregate_flows;

static void solve(void *subject);

/* Times closer than this count as one instant. */
static double precision_us(const aggregate_flows *flows)
{
    return NETWORK_PRECISION_US + 1e-15 * flows->now_us;
}

/* The changes of one instant share a solution. */
static void plan_solution(aggregate_flows *flows)
{
    const double wait_us = flows->credit >= 0 ? 0 : flows->quantum_us;
    const double at_us = MAX(flows->now_us, flows->solved_us + wait_us) + precision_us(flows) / 2;
    if (at_us < flows->solve_us)
        event_queue_add(&flows->events, (event){flows->solve_us = at_us, solve, .subject = flows});
}

static void list_as_changed(aggregate_flows *flows, aggregate_flow *flow)
{
    const int component = link_component(&flows->components, flow->links[0]);
    flow->has_changed = true;
    flow->next_changed = flows->first_changed[component] - 1;
    flows->first_changed[component] = (int)(flow - flows->routes.items) + 1;
    if (flow->next_changed == NONE)
        flows->has_memory &= array_append(&flows->changed, component);
}

static void note_change(aggregate_flows *flows, aggregate_flow *flow)
{
    if (!flow->has_changed)
        list_as_changed(flows, flow);
    flows->changes++;
    flows->changes_us += flows->now_us;
    plan_solution(flows);
}

/* ---- Routes ---- */

/* An event can lie a little in the past, where a solution finds that a message has already ended.
 * This then goes back. */
static void catch_up(const aggregate_flows *flows, aggregate_flow *flow)
{
    if (flow->weight)
        flow->progress += (flows->now_us - flow->since_us) * flow->bytes_per_us / flow->weight;
    flow->since_us = flows->now_us;
}

/* The event has no function, and holds the route's number, since routes can move. An
 * earlier event that is already queued stays, and looks again when it comes. */
static void set_due(aggregate_flows *flows, aggregate_flow *flow)
{
    if (!flow->weight || flow->bytes_per_us == 0)
        return;
    const double left = flows->messages.items[flow->first].mark - flow->progress;
    const double due_us =
        MAX(flow->since_us + left * flow->weight / flow->bytes_per_us, flow->woken_us);
    if (due_us < flow->due_us)
        event_queue_add(&flows->events, (event){flow->due_us = due_us,
                                                .number = (int)(flow - flows->routes.items)});
}

static int add_message(aggregate_flows *flows, moving_message added)
{
    const int index = flows->spare;
    if (index == NONE)
        return (flows->has_memory &= array_append(&flows->messages, added))
                   ? flows->messages.count - 1
                   : NONE;
    flows->spare = flows->messages.items[index].next;
    flows->messages.items[index] = added;
    return index;
}

static void start_flow(flow_model *base, routed_flow started, callback then)
{
    aggregate_flows *flows = (struct aggregate_flows *)base;
    aggregate_flow *flow = &flows->routes.items[started.route];
    catch_up(flows, flow);
    if (!flow->weight) {
        flow->links = started.flow.links;
        flow->link_count = started.flow.link_count;
        flow->woken_us = flows->now_us;
        flow->progress = 0;
        flow->is_new = !flow->known_weight;
    }
    const double mark = flow->progress + ceil(started.flow.bytes);
    const int added = add_message(
        flows, (moving_message){then, ceil(started.flow.bytes), mark, started.copies, NONE});
    if (added == NONE)
        return;
    moving_message *messages = flows->messages.items;
    int *link = flow->weight && messages[flow->last].mark <= mark ? &messages[flow->last].next
                                                                  : &flow->first;
    while (*link != NONE && messages[*link].mark <= mark)
        link = &messages[*link].next;
    messages[added].next = *link;
    *link = added;
    flow->last = messages[added].next == NONE ? added : flow->last;
    flow->weight += started.copies;
    flows->credit += flows->allowance;
    flows->bytes += started.copies * started.flow.bytes;
    note_change(flows, flow);
    set_due(flows, flow);
}

static callback remove_first_message(aggregate_flows *flows, aggregate_flow *flow)
{
    moving_message *first = &flows->messages.items[flow->first];
    const int index = flow->first;
    flow->first = first->next;
    flow->weight -= first->copies;
    first->next = flows->spare;
    flows->spare = index;
    note_change(flows, flow);
    return first->then;
}

static void end_messages(aggregate_flows *flows, int route)
{
    aggregate_flow *flow = &flows->routes.items[route];
    catch_up(flows, flow);
    flow->due_us = INFINITY;
    const double reach =
        flow->progress + 2 * precision_us(flows) * flow->bytes_per_us / MAX(flow->weight, 1);
    const bool ends = flow->weight && flows->messages.items[flow->first].mark <= reach;
    const callback then = ends ? remove_first_message(flows, flow) : (callback){0};
    set_due(flows, flow);
    if (ends)
        then.call(then.subject);
}

/* ---- Solving ---- */

static void give_weight(aggregate_flows *flows, int route)
{
    aggregate_flow *flow = &flows->routes.items[route];
    flow->has_changed = false;
    if (flow->weight == flow->known_weight)
        return;
    flows->idle_rate_flows -= flow->rate_flow && !flow->known_weight;
    flow->known_weight = flow->weight;
    if (!flow->weight && flows->idle_rate_flows == MAX_IDLE_RATE_FLOWS) {
        network_remove_rate_flow(flow->rate_flow);
        flow->rate_flow = NULL;
        return;
    }
    if (!flow->rate_flow)
        flow->rate_flow = network_add_rate_flow(flow->links, flow->link_count, route);
    network_set_weight(flow->rate_flow, flow->weight);
    flows->idle_rate_flows += !flow->weight;
}

/* A new rate counts from when the route woke, or else from the mean time of the changes. */
static void take_rate(aggregate_flows *flows, aggregate_flow *flow, double changed_us)
{
    const double bytes_per_us = network_bytes_per_us(flow->rate_flow);
    const double from_us = flow->is_new ? flow->woken_us : changed_us;
    const double missed_bytes = (bytes_per_us - flow->bytes_per_us) * (flows->now_us - from_us);
    catch_up(flows, flow);
    flow->progress += missed_bytes / flow->weight;
    flow->bytes_per_us = bytes_per_us;
    flow->is_new = false;
    flows->stale_bytes += fabs(missed_bytes);
    set_due(flows, flow);
}

/* The routes that SimGrid has solved for, and how often they end a message between them. */
typedef struct solution {
    double routes, messages_per_us;
} solution;

static void solve_component(aggregate_flows *flows, int component, solution *solution)
{
    for (int route = flows->first_changed[component] - 1; route != NONE;
         route = flows->routes.items[route].next_changed)
        give_weight(flows, route);
    flows->first_changed[component] = 0;
    network_solve();
    const double changed_us = flows->changes_us / flows->changes;
    for (int route; (route = network_next_solved()) >= 0; solution->routes++) {
        aggregate_flow *flow = &flows->routes.items[route];
        if (!flow->weight)
            continue;
        take_rate(flows, flow, changed_us);
        solution->messages_per_us +=
            flow->bytes_per_us / flow->weight / flows->messages.items[flow->first].bytes;
    }
}

/* The next quantum is a part of the time that messages now take, in the harmonic mean, which keeps
 * the work within the allowance. It shrinks steeply if the error grows past what is required. */
static void solve(void *subject)
{
    aggregate_flows *flows = subject;
    if (flows->event_us != flows->solve_us)
        return; /* an earlier solution has taken this one's place */
    solution solved = {0};
    for (int i = 0; i < flows->changed.count; i++)
        solve_component(flows, flows->changed.items[i], &solved);
    flows->changed.count = 0;
    flows->credit -= solved.routes;
    flows->quantum_us =
        solved.messages_per_us > 0 ? solved.routes / solved.messages_per_us / flows->allowance : 0;
    const double excess = aggregate_flows_error_percent(&flows->base) / flows->most_percent;
    flows->quantum_us /= excess > 1 ? pow(excess, 4) : 1;
    flows->solved_us = flows->now_us;
    flows->solve_us = INFINITY;
    flows->changes = flows->changes_us = 0;
}

/* ---- The model ---- */

static int add_routes(flow_model *base, const plan_graph *graph)
{
    aggregate_flows *flows = (struct aggregate_flows *)base;
    const int number = index_map_get(&flows->graphs, (uintptr_t)graph);
    if (number >= 0 && number < flows->first_routes.count)
        return flows->first_routes.items[number];
    if (!flows->first_changed)
        flows->first_changed = calloc((size_t)graph->fabric->link_count + 1, sizeof(int));
    bool added = number >= 0 && flows->first_changed &&
                 link_components_add(&flows->components, graph) &&
                 array_append(&flows->first_routes, flows->routes.count);
    for (int i = 0; added && i < graph->routes.count; i++)
        added = array_append(&flows->routes, (aggregate_flow){.first = NONE, .due_us = INFINITY});
    return (flows->has_memory &= added) ? flows->first_routes.items[number] : NO_ROUTE;
}

static void set_timer(flow_model *base, double at_us, callback then)
{
    aggregate_flows *flows = (struct aggregate_flows *)base;
    event_queue_add(&flows->events,
                    (event){MAX(at_us, flows->now_us), then.call, .subject = then.subject});
}

static double now_us(const flow_model *base)
{
    return ((const aggregate_flows *)base)->now_us;
}

static bool has_dead_link(const aggregate_flow *flow, const double *bytes_per_us)
{
    for (int i = 0; i < flow->link_count; i++)
        if (bytes_per_us[flow->links[i]] == 0)
            return true;
    return false;
}

static void change_rates(flow_model *base, const double *bytes_per_us, void (*lost)(void *subject))
{
    aggregate_flows *flows = (struct aggregate_flows *)base;
    network_change_rates(bytes_per_us, lost);
    for (int route = 0; route < flows->routes.count; route++) {
        aggregate_flow *flow = &flows->routes.items[route];
        if (flow->weight)
            note_change(flows, flow);
        while (flow->weight && has_dead_link(flow, bytes_per_us))
            lost(remove_first_message(flows, flow).subject);
    }
}

static bool run(flow_model *base, status *status)
{
    aggregate_flows *flows = (struct aggregate_flows *)base;
    for (event next; flows->has_memory && event_queue_take(&flows->events, &next);) {
        /* Messages that end together but for rounding must stay in step, as they do in SimGrid. */
        if (fabs(next.at_us - flows->now_us) > precision_us(flows))
            flows->now_us = next.at_us;
        flows->event_us = next.at_us;
        if (next.call)
            next.call(next.subject);
        else if (next.at_us == flows->routes.items[next.number].due_us)
            end_messages(flows, next.number);
    }
    return (flows->has_memory && !flows->events.lacks_memory) || out_of_memory(status);
}

flow_model *aggregate_flows_create(double steps, timing_method method)
{
    /* SimGrid solves for 0.3 to 3 million routes a second. With the least allowance, the times of
     * small clusters are off by up to 4%, and those of large ones by less. */
    const double usual_routes = 6e6, least_allowance = 4;
    const double part_of_required = 0.75; /* the rest is for shortening, or for reusing lengths */
    const double routes_in_all = usual_routes * method.effort / fmax(method.tolerance_percent, 1);
    aggregate_flows *flows = malloc(sizeof *flows);
    if (flows)
        *flows =
            (aggregate_flows){{add_routes, start_flow, set_timer, now_us, change_rates, run},
                              .spare = NONE,
                              .has_memory = true,
                              .allowance = fmax(routes_in_all / fmax(steps, 1), least_allowance),
                              .solve_us = INFINITY,
                              .most_percent = part_of_required * method.required_percent};
    return flows ? &flows->base : NULL;
}

/* Errors in rates mostly cancel, so the error in time grows only as their root. Rounding errors
 * alone can grow to the least error, since the order in which messages end can hang on them. */
double aggregate_flows_error_percent(const flow_model *base)
{
    const aggregate_flows *flows = (const aggregate_flows *)base;
    const double least_percent = 0.1, all_stale_percent = 8;
    const double stale = flows->bytes > 0 ? fmin(flows->stale_bytes / flows->bytes, 1) : 0;
    return least_percent + all_stale_percent * sqrt(stale);
}

void aggregate_flows_free(flow_model *base)
{
    aggregate_flows *flows = (struct aggregate_flows *)base;
    if (!flows)
        return;
    event_queue_free(&flows->events);
    index_map_free(&flows->graphs);
    free(flows->routes.items);
    free(flows->messages.items);
    free(flows->first_routes.items);
    free(flows->changed.items);
    free(flows->first_changed);
    free(flows->components.parents);
    free(flows);
}
