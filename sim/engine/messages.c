/* Takes each connection's queued messages through a flow model. */
#include "messages.h"

#include "routes.h"

#include <stdlib.h>

/* What a connection's oldest message is doing until its next event. */
typedef enum message_state { IDLE, WAITING, PAYING_OVERHEAD, CROSSING } message_state;

typedef struct send_queue {
    struct message_replay *owner;
    message_state state;
    unsigned queued, crossed;
    double bytes;   /* of the oldest message */
    double free_us; /* from when the next message may start */
} send_queue;

struct message_replay {
    struct replay *replay;
    struct flow_model *model;
    callback when_over; /* until it has been set to be called */
    int first_route;    /* the model's number for the graph's */
    bool is_halted;
    send_queue queues[]; /* by connection */
};

static void run_lanes(message_replay *messages)
{
    replay_run(messages->replay);
    if (messages->replay->unfinished || !messages->when_over.call)
        return;
    messages->model->set_timer(messages->model, messages->replay->end_us, messages->when_over);
    messages->when_over.call = NULL;
}

static void advance(void *subject);

static int connection_of(const send_queue *queue)
{
    return (int)(queue - queue->owner->queues);
}

static void take_next(send_queue *queue)
{
    flow_model *model = queue->owner->model;
    queue->state = queue->crossed == queue->queued || queue->owner->is_halted ? IDLE : WAITING;
    if (queue->state == IDLE)
        return;
    const message next = replay_next_message(queue->owner->replay, connection_of(queue));
    queue->bytes = next.bytes;
    model->set_timer(model, MAX(next.ready_us, queue->free_us), (callback){advance, queue});
}

static void transmit(replay *replay, int connection, message message)
{
    (void)message; /* it stays in its slot until its turn */
    message_replay *messages = replay->engine;
    send_queue *queue = &messages->queues[connection];
    queue->owner = messages;
    queue->queued++;
    if (queue->state == IDLE)
        take_next(queue);
}

static void start_flow(send_queue *queue, int route, double bytes)
{
    const message_replay *messages = queue->owner;
    const plan_graph *graph = messages->replay->graph;
    const routed_flow flow = {flow_along(graph, route, bytes), messages->first_route + route,
                              graph->connections.items[connection_of(queue)].copies};
    messages->model->start_flow(messages->model, flow, (callback){advance, queue});
}

/* Moves a connection's oldest message on to the next state that takes any time. */
static void advance(void *subject)
{
    send_queue *queue = subject;
    if (queue->owner->is_halted)
        return;
    replay *replay = queue->owner->replay;
    flow_model *model = queue->owner->model;
    const plan_graph *graph = replay->graph;
    const int connection = connection_of(queue);
    const routed_connection *routed = &graph->connections.items[connection];
    const int taken = routed->route + (int)(queue->crossed % (unsigned)routed->route_count);
    const route *route = &graph->routes.items[taken];
    const double bytes = queue->bytes * route->inflation;
    const double overhead_bytes = message_overhead_bytes(route, bytes);

    if (queue->state == WAITING && overhead_bytes > 0) {
        queue->state = PAYING_OVERHEAD;
        start_flow(queue, route->overhead_route, overhead_bytes);
    } else if (queue->state != CROSSING && bytes > 0 && route->link_count > 0) {
        queue->state = CROSSING;
        start_flow(queue, taken, bytes);
    } else {
        queue->crossed++;
        queue->free_us = model->now_us(model) + replay_pause_us(replay, connection);
        replay_deliver(replay, connection, model->now_us(model));
        take_next(queue);
        run_lanes(queue->owner);
    }
}

message_replay *message_replay_start(replay *replay, flow_model *model, callback when_over,
                                     status *status)
{
    message_replay *messages =
        calloc(1, sizeof *messages + (size_t)replay->graph->connections.count * sizeof(send_queue));
    const int first_route = model->add_routes(model, replay->graph);
    if (!((messages && first_route != NO_ROUTE) || out_of_memory(status)) ||
        !replay_start(replay, status)) {
        free(messages);
        return NULL;
    }
    *messages = (struct message_replay){replay, model, when_over, first_route, false};
    replay->engine = messages;
    replay->transmit = transmit;
    run_lanes(messages);
    return messages;
}

bool message_replay_reroute(message_replay *messages, const plan_graph *graph)
{
    replay_reroute(messages->replay, graph);
    messages->first_route = messages->model->add_routes(messages->model, graph);
    messages->is_halted |= messages->first_route == NO_ROUTE;
    return messages->first_route != NO_ROUTE;
}

void message_replay_halt(message_replay *messages)
{
    messages->is_halted = true;
}

void message_resend(void *subject)
{
    take_next(subject);
}

bool replay_messages(replay *replay, flow_model *model, status *status)
{
    message_replay *messages = message_replay_start(replay, model, (callback){0}, status);
    const bool finished =
        messages && model->run(model, status) && replay_check_finished(replay, status);
    free(messages);
    return finished;
}
