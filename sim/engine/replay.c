/* Runs each lane's steps as far as its messages and slots allow, and keeps each lane's time. */
#include "replay.h"

#include "numbers.h"
#include "plan/geometry.h"
#include "progress_report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { NO_LANE = -1, STEPS_BETWEEN_REPORTS = 1 << 10 };

/* What all the lanes of one geometry have in common. */
typedef struct geometry_state {
    program program;
    int64_t rounds; /* that they run */
    bool has_equal_blocks;
    double mean_piece_bytes[MAX_CHANNELS];
} geometry_state;

typedef struct lane_state {
    cursor at;
    double free_us, arrived_us; /* the second is when its step's last source arrived */
    int next; /* in the list that the lane is on: of runnable lanes, or of a queue's waiters */
} lane_state;

typedef struct slot {
    struct message message;
    double full_us; /* when the senders were done with it, and once delivered, when it arrived */
    double free_us; /* when the senders can know that the receivers are done with it */
} slot;

/* The slots of all the queues lie end to end. A queue has a power of two of them, which is fewer
 * than connection_slots() if it never has that many messages. */
typedef struct slot_queue {
    double latency_us, credit_us;
    unsigned delivered, freed; /* messages */
    unsigned first_slot;
    int waiters;
    uint16_t senders, receivers;
    uint8_t last_slot;
    bool streams, has_flags, is_stored_remotely;
} slot_queue;

static size_t slot_index(const slot_queue *queue, unsigned count)
{
    return queue->first_slot + (count & queue->last_slot);
}

message replay_next_message(const replay *replay, int connection)
{
    const slot_queue *queue = &replay->queues[connection];
    return replay->slots[slot_index(queue, queue->delivered)].message;
}

static void wake_waiters(replay *replay, slot_queue *queue)
{
    while (queue->waiters != NO_LANE) {
        const int lane = queue->waiters;
        queue->waiters = replay->lane_states[lane].next;
        replay->lane_states[lane].next = replay->runnable;
        replay->runnable = lane;
    }
}

void replay_deliver(replay *replay, int connection, double crossed_us)
{
    slot_queue *queue = &replay->queues[connection];
    slot *slot = &replay->slots[slot_index(queue, queue->delivered++)];
    slot->full_us = MAX(slot->full_us, crossed_us) + queue->latency_us;
    wake_waiters(replay, queue);
}

/* Moves the lane's time on to when the connection end is ready, or else makes the lane wait. */
static bool await(replay *replay, int lane, int end_index)
{
    lane_state *state = &replay->lane_states[lane];
    const struct connection_end *end = &replay->graph->connection_ends.items[end_index];
    slot_queue *queue = &replay->queues[end->connection];
    const unsigned count = replay->counts[end_index];
    if (end->sends ? count - queue->freed > queue->last_slot : count == queue->delivered) {
        state->next = queue->waiters;
        queue->waiters = lane;
        return false;
    }
    const slot *slot = &replay->slots[slot_index(queue, count)];
    const bool is_read_early = !end->sends && end->carries_data && queue->has_flags;
    state->free_us =
        MAX(state->free_us, end->sends      ? slot->free_us
                            : is_read_early ? slot->message.ready_us + queue->latency_us
                                            : slot->full_us);
    if (is_read_early)
        state->arrived_us = MAX(state->arrived_us, slot->full_us);
    return true;
}

typedef struct step_work {
    double bytes, writing_us, end_us;
} step_work;

static void finish_with(replay *replay, int end_index, const step_work *work)
{
    const struct connection_end *end = &replay->graph->connection_ends.items[end_index];
    slot_queue *queue = &replay->queues[end->connection];
    const size_t index = slot_index(queue, replay->counts[end_index]++);
    const int parties = end->sends ? queue->senders : queue->receivers;
    slot *slot = &replay->slots[index];

    if (end->sends)
        slot->full_us = MAX(slot->full_us, work->end_us);
    else
        slot->free_us = MAX(slot->free_us, work->end_us + queue->credit_us);
    if (parties > 1 && (replay->turns[index] = (uint16_t)((replay->turns[index] + 1) % parties)))
        return;

    if (!end->sends) {
        queue->freed++;
        wake_waiters(replay, queue);
        return;
    }
    slot->message =
        end->carries_data
            ? (message){slot->full_us - (queue->streams ? work->writing_us : 0), work->bytes}
            : (message){slot->full_us, 0};
    replay->transmit(replay, end->connection, slot->message);
}

static const geometry_state *geometry_of(const replay *replay, int lane)
{
    return &replay->geometries[graph_program(replay->graph, lane)->geometry];
}

static double step_bytes(const replay *replay, const geometry_state *geometry, const lane *lane,
                         const step *step, const cursor *at)
{
    const program *program = &geometry->program;
    const int pieces = step->sources ? cursor_pieces(program, step, at) : 0;
    if (replay->has_mean_sizes && step->first_span == NO_TABLE)
        return pieces * geometry->mean_piece_bytes[lane->channel];
    if (geometry->has_equal_blocks && step->first_span == NO_TABLE && pieces > 0)
        return (double)(pieces * cursor_piece(program, lane, step, at, 0).bytes);
    int64_t bytes = 0;
    for (int index = 0; index < pieces; index++)
        bytes += cursor_piece(program, lane, step, at, index).bytes;
    return (double)bytes;
}

static lane lane_of(const plan_graph *graph, int index)
{
    const lane_program *program = graph_program(graph, index);
    return (lane){graph->lanes.items[index].channel, program->first_step, program->end_step};
}

static void trace_step(const replay *replay, int lane, const step_work *work, double own_us)
{
    const plan_graph *graph = replay->graph;
    const cursor *at = &replay->lane_states[lane].at;
    const graph_lane *own = &graph->lanes.items[lane];
    const struct lane steps = lane_of(graph, lane);
    if (!replay->trace_sink->wants(replay->trace_sink->context, own->rank))
        return;
    const step *step = &replay->steps[at->step];
    const program *program = &geometry_of(replay, lane)->program;
    const int *operands = cursor_operands(program, step, at);
    step_event event = step_event_of(program, &steps, at);
    for (int i = operand_count(step) - 1; i >= 0; i--) {
        const connection_end *end =
            operands[i] < 0 ? NULL : &graph->connection_ends.items[own->first_end + operands[i]];
        if (end && end->sends)
            event.to = graph->connections.items[end->connection].to;
        else if (end)
            event.from = graph->connections.items[end->connection].from;
    }
    event.rank = own->rank;
    event.lane = own->place;
    event.bytes = (int64_t)work->bytes;
    event.start_us = work->end_us - own_us;
    event.end_us = work->end_us;
    replay->trace_sink->add_step(replay->trace_sink->context, &event);
}

static fault_effect lane_effect(const replay *replay, int lane)
{
    return replay->mode == REPLAY_HOPS ? NO_FAULT : graph_lane_effect(replay->graph, lane);
}

/* A step's operands, which count from its lane's first connection end. */
typedef struct operand_row {
    const int *operands;
    const connection_end *ends;
} operand_row;

static const slot_queue *operand_queue(const replay *replay, operand_row row, int index)
{
    return &replay->queues[row.ends[row.operands[index]].connection];
}

static const step_costs *costs_of_step(const replay *replay, operand_row row, int count)
{
    for (int i = 0; replay->has_unflagged && i < count; i++)
        if (row.operands[i] >= 0 && !operand_queue(replay, row, i)->has_flags)
            return &replay->unflagged_costs;
    return &replay->costs;
}

/* The time for a step's bytes. A lane goes at the pace of its threads, of its stores to other GPUs,
 * or of its share of the memory. The lanes on a shared GPU are many and out of phase, so the memory
 * serves some while others pay their fixed costs, and the two times meet in a smooth knee. */
static double writing_us(const replay *replay, const step_costs *costs, lane_share share,
                         const step *step, operand_row row, double bytes)
{
    int stores = 0;
    for (int i = step->sources; costs->us_per_stored_byte > 0 && i < step->sources + step->sinks;
         i++)
        stores += row.operands[i] >= 0 && operand_queue(replay, row, i)->is_stored_remotely;
    const double by_threads = costs->us_per_byte + (step->sources - 1) * costs->us_per_reduced_byte;
    const double lane_us = bytes * MAX(by_threads * share.thread_lanes,
                                       stores * costs->us_per_stored_byte * share.storing_lanes);
    const double memory_us =
        bytes * (step->sources + step->sinks) * costs->us_per_memory_byte * share.memory_lanes;
    return replay->graph->fabric->machine->is_gpu_shared
               ? hypot(costs->step_us + lane_us, memory_us) - costs->step_us
               : MAX(lane_us, memory_us);
}

static void count_step(replay_progress *progress, const step *step)
{
    progress->steps += step_weight(step);
    if (progress->steps < progress->reported_steps + STEPS_BETWEEN_REPORTS)
        return;
    progress->reported_steps = progress->steps;
    progress_report(progress->stage, fmin(progress->steps / progress->expected_steps, 1));
}

static void run_lane(replay *replay, int index)
{
    const double slowdown = lane_effect(replay, index).slowdown;
    const lane_share share = graph_program(replay->graph, index)->share;
    const int first_end = replay->graph->lanes.items[index].first_end;
    const geometry_state *geometry = geometry_of(replay, index);
    const program *program = &geometry->program;
    const lane own = lane_of(replay->graph, index), *lane = &own;
    const int together = batch_rounds(&program->geometry);
    lane_state *state = &replay->lane_states[index];

    while (state->at.round < geometry->rounds) {
        const step *step = &program->steps[state->at.step];
        const int *operands = cursor_operands(program, step, &state->at);
        const int count = operand_count(step);
        for (int i = 0; i < count; i++)
            if (operands[i] >= 0 && !await(replay, index, first_end + operands[i]))
                return;

        const operand_row row = {operands, &replay->graph->connection_ends.items[first_end]};
        const step_costs *costs = costs_of_step(replay, row, count);
        const int more_pieces = step->sources ? cursor_pieces(program, step, &state->at) - 1 : 0;
        const double step_us = slowdown * (costs->step_us + more_pieces * costs->piece_us);
        step_work work = {.bytes = step_bytes(replay, geometry, lane, step, &state->at)};
        work.writing_us = slowdown * writing_us(replay, costs, share, step, row, work.bytes);
        const double own_us = step_us + work.writing_us;
        work.end_us = state->free_us =
            step_us + MAX(state->free_us + work.writing_us, state->arrived_us);
        work.writing_us = MIN(work.writing_us, work.end_us - step_us - state->arrived_us);
        for (int i = 0; i < count; i++)
            if (operands[i] >= 0)
                finish_with(replay, first_end + operands[i], &work);

        if (replay->progress)
            count_step(replay->progress, step);
        if (replay->trace_sink)
            trace_step(replay, index, &work, own_us);
        const int64_t batch = together == 1 ? state->at.round : state->at.round / SLICES;
        cursor_advance(program, lane, step, &state->at);
        if (replay->batch_ends_us && state->at.round >= (batch + 1) * together)
            replay->batch_ends_us[batch] = MAX(replay->batch_ends_us[batch], work.end_us);
    }
    replay->end_us = MAX(replay->end_us, state->free_us);
    replay->unfinished--;
}

static step_costs step_costs_of(const plan_graph *graph, protocol protocol)
{
    const machine *machine = graph->fabric->machine;
    const lane_costs lane = protocol == PROTOCOL_LL      ? machine->ll
                            : protocol == PROTOCOL_LL128 ? machine->ll128
                                                         : machine->simple;
    return (step_costs){lane.step_us * (graph->has_empty_slices ? SLICES : 1),
                        1 / lane.bytes_per_us,
                        1 / machine->reduce_bytes_per_us,
                        1 / machine->store_bytes_per_us,
                        1 / machine->memory_bytes_per_us,
                        graph->follows_nccl ? 0 : machine->ll.step_us};
}

/* Takes from the graph all that depends on its routes. */
static void take_routes(replay *replay)
{
    const plan_graph *graph = replay->graph;
    replay->has_unflagged = false;
    for (int i = 0; i < graph->connections.count; i++) {
        const route *route = graph_route(graph, i);
        replay->queues[i].streams = route->streams;
        replay->queues[i].is_stored_remotely =
            route->streams && graph->connections.items[i].from != graph->connections.items[i].to;
        replay->queues[i].has_flags = route->has_flags && !graph->awaits_stamps;
        replay->queues[i].latency_us = replay->mode == REPLAY_HOPS ? 0 : route->latency_us;
        replay->queues[i].credit_us = replay->mode == REPLAY_HOPS ? 0 : route->credit_us;
        replay->has_unflagged |= graph->protocol != PROTOCOL_SIMPLE && !replay->queues[i].has_flags;
    }
}

double replay_pause_us(const replay *replay, int connection)
{
    const slot_queue *queue = &replay->queues[connection];
    return queue->streams && !queue->has_flags ? replay->unflagged_costs.step_us : 0;
}

void replay_run(replay *replay)
{
    while (replay->runnable != NO_LANE) {
        const int lane = replay->runnable;
        replay->runnable = replay->lane_states[lane].next;
        run_lane(replay, lane);
    }
}

/* Returns the number of slots in all. */
static size_t empty_queues(replay *replay)
{
    const plan_graph *graph = replay->graph;
    size_t slots = 0;
    for (int i = 0; i < graph->connections.count; i++) {
        const routed_connection *connection = &graph->connections.items[i];
        int own = connection_slots(graph, i);
        while (own > 1 && own >= 2 * connection_messages(graph, i))
            own /= 2;
        replay->queues[i] = (slot_queue){.first_slot = (unsigned)slots,
                                         .waiters = NO_LANE,
                                         .senders = connection->senders,
                                         .receivers = connection->receivers,
                                         .last_slot = (uint8_t)(own - 1)};
        slots += (size_t)own;
    }
    return slots;
}

/* Fresh memory costs nothing until it is touched, which that of skipped channels never is. */
static bool reset_memory(replay *replay)
{
    const plan_graph *graph = replay->graph;
    if (!replay->lane_states) {
        replay->geometries = calloc((size_t)graph->geometries.count + 1, sizeof(geometry_state));
        replay->lane_states = calloc((size_t)graph->lanes.count + 1, sizeof(lane_state));
        replay->queues = calloc((size_t)graph->connections.count + 1, sizeof(slot_queue));
    }
    if (!replay->geometries || !replay->lane_states || !replay->queues)
        return false;
    const size_t slots = empty_queues(replay);
    free(replay->slots);
    free(replay->turns);
    free(replay->counts);
    replay->slots = calloc(slots + 1, sizeof(slot));
    replay->turns = calloc(slots + 1, sizeof(uint16_t));
    replay->counts = calloc((size_t)graph->connection_ends.count + 1, sizeof(unsigned));
    return replay->slots && replay->turns && replay->counts;
}

static void start_geometry(replay *replay, int index)
{
    const plan_graph *graph = replay->graph;
    const geometry *geometry = &graph->geometries.items[index];
    geometry_state *state = &replay->geometries[index];
    const int64_t batches = !replay->only ? shortened_batches(graph, geometry, replay->batches)
                            : replay->only == geometry ? replay->batches
                                                       : 0;
    state->program = (program){*geometry, .steps = replay->steps, .operands = graph->operands.items,
                               .spans = graph->spans.items, .lists = graph->lists.items};
    state->rounds = batches * batch_rounds(geometry);
    state->has_equal_blocks = blocks_are_equal(geometry);
    for (int channel = 0; replay->has_mean_sizes && channel < geometry->channels; channel++)
        state->mean_piece_bytes[channel] = (double)channel_segment_bytes(geometry, channel) /
                                           (double)geometry->rounds / geometry->segment_blocks;
    if (replay->mode == REPLAY_HOPS)
        state->program.geometry.pieces_per_message = MAX_BLOCKS;
}

bool replay_start(replay *replay, status *status)
{
    const plan_graph *graph = replay->graph;
    if (!reset_memory(replay))
        return out_of_memory(status);

    const bool timed = replay->mode != REPLAY_HOPS;
    const int lanes = graph->lanes.count;
    /* libtutti launches a kernel even for a plan with no lanes. NCCL does not. */
    const bool launches = lanes || !graph->follows_nccl;
    replay->costs = timed ? step_costs_of(graph, graph->protocol) : (step_costs){0};
    replay->unflagged_costs = timed ? step_costs_of(graph, PROTOCOL_SIMPLE) : (step_costs){0};
    replay->has_mean_sizes = replay->mode != REPLAY_EXACT_SIZES || !graph->has_exact_sizes;
    for (int i = 0; i < graph->geometries.count; i++)
        start_geometry(replay, i);
    replay->end_us = replay->start_us + (timed && launches ? graph->fabric->machine->launch_us : 0);
    replay->runnable = NO_LANE;
    replay->unfinished = 0;
    for (int i = lanes - 1; i >= 0; i--) {
        const lane own = lane_of(graph, i), *lane = &own;
        replay->lane_states[i] =
            (lane_state){cursor_start(lane), replay->end_us + lane_effect(replay, i).late_us, 0,
                         replay->runnable};
        if (replay->skips && replay->skips[lane->channel]) {
            replay->lane_states[i].at.round = geometry_of(replay, i)->rounds;
        } else {
            replay->runnable = i;
            replay->unfinished++;
        }
    }
    take_routes(replay);
    for (int64_t batch = 0; replay->batch_ends_us && batch < replay->batches; batch++)
        replay->batch_ends_us[batch] = replay->end_us;
    return true;
}

void replay_reroute(replay *replay, const plan_graph *graph)
{
    replay->graph = graph;
    take_routes(replay);
}

bool replay_check_finished(const replay *replay, status *status)
{
    if (replay->unfinished == 0)
        return true;
    const plan_graph *graph = replay->graph;
    int lane = 0;
    while (replay->lane_states[lane].at.round == geometry_of(replay, lane)->rounds)
        lane++;
    return fail(status, "invalid plan: it deadlocks, with rank %d waiting in lane %d, step %d",
                graph->lanes.items[lane].rank, graph->lanes.items[lane].place,
                replay->lane_states[lane].at.step - graph_program(graph, lane)->first_step);
}

void replay_free(replay *replay)
{
    free(replay->geometries);
    free(replay->lane_states);
    free(replay->queues);
    free(replay->slots);
    free(replay->turns);
    free(replay->counts);
    *replay = (struct replay){0};
}
