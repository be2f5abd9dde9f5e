/* Running one channel's lanes on symbols, with the real number of slots, which finds deadlocks
 * and what each block comes to hold. */
#include "prover.h"
#include "text.h"

#include <stdlib.h>

/* ---- Pairing the ports ---- */

static bool add_end(prover *prover, rank_plan *rank_plan, int index, int walker, int64_t messages)
{
    const port *port = &rank_plan->plan.ports.items[index];
    const int number = index_map_get(&prover->connection_numbers, port_connection_key(port));
    if (number < 0)
        return out_of_memory(prover->status);
    if (number == prover->connections.count &&
        !record(prover, connections, (connection_state){.first_end = *port}))
        return false;
    rank_plan->connections[index] = number;
    prover->connections.items[number].walkers[port->sends] = walker;
    prover->connections.items[number].messages[port->sends] = messages;
    return true;
}

static bool add_rank(prover *prover, int rank)
{
    rank_plan *rank_plan = &prover->by_rank[rank];
    const tutti_plan *plan = &rank_plan->plan;
    traffic *by_port = calloc((size_t)plan->ports.count + 1, sizeof *by_port);
    int *walker_of = calloc((size_t)plan->lanes.count + 1, sizeof *walker_of);
    bool added = (by_port && walker_of) || out_of_memory(prover->status);
    if (added)
        plan_traffic(plan, by_port);
    rank_plan->program = plan_program(plan);

    for (int i = 0; added && i < plan->lanes.count; i++) {
        walker_of[i] = prover->walkers.count;
        if (plan->lanes.items[i].channel == prover->channel)
            added = record(prover, walkers,
                           (walker){rank, i, cursor_start(&plan->lanes.items[i]), NONE, NONE, NONE,
                                    NONE, NONE, false});
    }
    for (int i = 0; added && i < plan->ports.count; i++)
        if (plan->ports.items[i].channel == prover->channel)
            added = add_end(prover, rank_plan, i, walker_of[plan->ports.items[i].lane],
                            by_port[i].messages_per_round);
    free(by_port);
    free(walker_of);
    return added;
}

static bool pair_ports(prover *prover)
{
    for (int rank = 0; rank < prover->call->ranks; rank++)
        if (!add_rank(prover, rank))
            return false;
    for (int i = 0; i < prover->connections.count; i++) {
        connection_state *connection = &prover->connections.items[i];
        const port *end = &connection->first_end;
        if (!check_pairing(end, connection->messages[true], connection->messages[false],
                           prover->status))
            return add_context(prover->status, "rank %d, lane %d",
                               end->sends ? end->sender : end->receiver, end->lane);
        connection->first_message = prover->messages.count;
        for (int64_t j = 0; j < MIN(connection->messages[true], SLOTS); j++)
            if (!record(prover, messages, (message){0}))
                return false;
    }
    return true;
}

/* ---- Running a step ---- */

/* A lane and the step that it is about to run. */
typedef struct pending_step {
    prover *prover;
    int walker;
    const rank_plan *rank_plan;
    const program *program;
    const step *step;
    const int *operands;
} pending_step;

static bool sends(const pending_step *next, int operand)
{
    return next->rank_plan->plan.ports.items[operand].sends;
}

static connection_state *connection_of(const pending_step *next, int operand)
{
    return &next->prover->connections.items[next->rank_plan->connections[operand]];
}

static message *message_of(const pending_step *next, int operand)
{
    const connection_state *connection = connection_of(next, operand);
    const int count = sends(next, operand) ? connection->sent : connection->received;
    return &next->prover->messages.items[connection->first_message + count % SLOTS];
}

/* The connection that holds the step back, or NONE. */
static int find_blocking_connection(const pending_step *next)
{
    for (int i = 0; i < operand_count(next->step); i++) {
        const int operand = next->operands[i];
        if (operand >= 0 && must_wait(connection_of(next, operand), sends(next, operand)))
            return next->rank_plan->connections[operand];
    }
    return NONE;
}

/* The latest event follows the one before it in its lane. For ANY_PACKING it does not if that is a
 * later step of the sweep, and it also follows its own step's run in the previous pass. */
static bool follow_lane(prover *prover, walker *walker)
{
    const int latest = prover->events.count - 1, previous = walker->last_event;
    walker->last_event = latest;
    if (previous != NONE)
        prover->events.items[previous].next = latest;

    if (prover->packing == ANY_PACKING && walker->at.swept > 0) {
        const int repeated = walker->pass_earlier;
        walker->pass_earlier = prover->events.items[repeated].next;
        return record(prover, causes, repeated) &&
               (!precedes_in_lane(prover, previous, latest) || record(prover, causes, previous));
    }
    const step *steps = prover->by_rank[walker->rank].plan.steps.items;
    const event *before = previous == NONE ? NULL : &prover->events.items[previous];
    if (!before || (before->step != walker->at.step && steps[before->step].loop_steps))
        walker->pass_earlier = latest; /* which begins a sweep */
    return !before || record(prover, causes, previous);
}

static bool follow_message(const pending_step *next, const message *message)
{
    prover *prover = next->prover;
    if (prover->packing == ANY_PACKING &&
        (message->width != next->step->width ||
         message->swept != prover->walkers.items[next->walker].at.swept))
        return fail(prover->status, "the ends of a connection do not sweep alike");
    return record(prover, causes, message->sent_in);
}

/* A step follows the one before it, and its messages. It also waits for slots, but a credit comes
 * with no fence, and so orders nothing else. */
static bool begin_event(const pending_step *next)
{
    prover *prover = next->prover;
    walker *walker = &prover->walkers.items[next->walker];
    bool begun = record(prover, events,
                        (event){next->walker, walker->at.step, walker->at.repeat,
                                prover->causes.count, 0, NONE}) &&
                 follow_lane(prover, walker);

    for (int i = 0; begun && i < operand_count(next->step); i++) {
        const int operand = next->operands[i];
        if (operand >= 0 && !sends(next, operand))
            begun = follow_message(next, message_of(next, operand));
    }
    return begun;
}

/* The step's block for piece `index` of its run. */
static int step_block(const pending_step *next, int index)
{
    const cursor *at = &next->prover->walkers.items[next->walker].at;
    return cursor_block(next->program, next->step, at, index);
}

/* The block that an operand names for piece `index`. The buffers of a direct operand's owner have
 * as many blocks as this rank's. */
static int named_block(const pending_step *next, int operand, int index)
{
    const cursor *at = &next->prover->walkers.items[next->walker].at;
    return swept_block(next->program, operand, step_block(next, index), at->swept + index);
}

/* Whether each block that an all-to-all-v's step names is the one for what `sender` has for
 * `receiver`. No other block is of that size for all counts. */
static bool names_pair(const pending_step *next, int index, int sender, int receiver)
{
    for (int i = 0; i < next->step->sources + next->step->sinks; i++) {
        const int operand = next->operands[i];
        if (operand >= 0)
            continue;
        const pair_block *block = &next->rank_plan->plan.pair_blocks[operand_buffer(operand)]
                                       .items[named_block(next, operand, index)];
        if (block->from != sender || block->to != receiver)
            return false;
    }
    return true;
}

/* Blocks at different places in their segments may differ in size, and in an all-to-all-v any may.
 * A step must be as long as the data that it moves, whatever the size of the buffer. */
static bool check_length(const pending_step *next, int index, int symbol)
{
    const prover *prover = next->prover;
    symbol = symbol_leaf(prover, symbol);
    const int given = symbol_block(prover, symbol), rank = symbol_rank(prover, symbol);
    const int block = step_block(next, index), parts = next->program->geometry.segment_blocks;
    const bool has_counts = collective_has_counts(prover->call->collective);
    if (has_counts ? names_pair(next, index, rank, given) : given % parts == block % parts)
        return true;
    if (has_counts)
        return fail(prover->status,
                    "%s is given block %d of rank %d's input, but names a block that is for "
                    "another pair of ranks",
                    locate_event(prover, prover->events.count - 1).text, given, rank);
    return fail(prover->status, "%s works on block %d, but is given block %d of rank %d's input",
                locate_event(prover, prover->events.count - 1).text, block, given, rank);
}

static bool take_source(const pending_step *next, int operand, int index, int pieces, int *symbol)
{
    prover *prover = next->prover;
    if (operand < 0)
        return read_cell(prover, operand, named_block(next, operand, index), symbol) &&
               check_length(next, index, *symbol);
    const message *message = message_of(next, operand);
    if (message->pieces != pieces)
        return fail(prover->status, "%s expects %d blocks in a message, but %s sent %d",
                    locate_event(prover, prover->events.count - 1).text, pieces,
                    locate_event(prover, message->sent_in).text, message->pieces);
    *symbol = prover->carried.items[message->first_symbol + index];
    return check_length(next, index, *symbol);
}

static bool move_piece(const pending_step *next, int index, int pieces)
{
    prover *prover = next->prover;
    const step *step = next->step;

    int result = UNWRITTEN;
    for (int i = 0; i < step->sources; i++) {
        int symbol;
        if (!take_source(next, next->operands[i], index, pieces, &symbol) ||
            (i > 0 && !combine_symbols(prover, result, symbol)))
            return false;
        result = i > 0 ? prover->combinations.count - 1 : symbol;
    }
    for (int i = step->sources; i < step->sources + step->sinks; i++)
        if (next->operands[i] < 0 &&
            !write_cell(prover, next->operands[i], named_block(next, next->operands[i], index),
                        result))
            return false;
    return record(prover, carried, result);
}

/* The digest is a sum, so that it does not depend on the order in which lanes are run. */
static void digest_message(const prover *prover, const connection_state *connection, int pieces)
{
    const port *end = &connection->first_end;
    uint64_t digest =
        hash_in(port_connection_key(end), pair_key(connection->sent, prover->packing));
    for (int i = prover->carried.count - pieces; i < prover->carried.count; i++)
        digest = hash_in(digest, symbol_shape(prover, prover->carried.items[i]));
    if (end->kind != CONNECTION_SIGNALS && end->sender != end->receiver)
        *prover->messages_digest += digest;
}

static bool pass_messages(const pending_step *next, int pieces)
{
    prover *prover = next->prover;
    const int event = prover->events.count - 1;
    for (int i = 0; i < operand_count(next->step); i++) {
        const int operand = next->operands[i];
        if (operand < 0)
            continue;
        connection_state *connection = connection_of(next, operand);
        const bool sending = sends(next, operand);
        if (sending)
            *message_of(next, operand) =
                (message){event, prover->carried.count - pieces, pieces, next->step->width,
                          prover->walkers.items[next->walker].at.swept};
        if (sending && prover->messages_digest)
            digest_message(prover, connection, pieces);
        if (!count_message(prover, next->rank_plan->connections[operand], sending))
            return false;
    }
    return true;
}

static bool run_walker(prover *prover, int index)
{
    walker *walker = &prover->walkers.items[index];
    const rank_plan *rank_plan = &prover->by_rank[walker->rank];
    pending_step next = {prover, index, rank_plan, .program = &rank_plan->program};

    while (walker->at.round == 0) {
        next.step = &next.program->steps[walker->at.step];
        next.operands = cursor_operands(next.program, next.step, &walker->at);
        walker->awaited = find_blocking_connection(&next);
        if (walker->awaited != NONE)
            return true;

        const int pieces =
            next.step->sources ? cursor_pieces(next.program, next.step, &walker->at) : 0;
        bool ran = begin_event(&next);
        for (int piece = 0; ran && piece < pieces; piece++)
            ran = move_piece(&next, piece, pieces);
        if (!ran || !pass_messages(&next, pieces))
            return false;
        cursor_advance(next.program, &next.program->lanes[walker->lane], next.step, &walker->at);
    }
    return true;
}

/* ---- Deadlock ---- */

static bool waits_to_send(const prover *prover, int walker)
{
    const connection_state *connection =
        &prover->connections.items[prover->walkers.items[walker].awaited];
    return connection->sent > connection->received;
}

/* The ends of a connection agree on its messages, so whoever holds a lane back is stuck too. */
static int awaited_walker(const prover *prover, int walker)
{
    return prover->connections.items[prover->walkers.items[walker].awaited]
        .walkers[!waits_to_send(prover, walker)];
}

static bool report_deadlock(const prover *prover, int stuck)
{
    enum { MAX_TO_NAME = 4 };
    for (int i = 0; i < prover->walkers.count; i++)
        stuck = awaited_walker(prover, stuck);

    char cycle[sizeof prover->status->message] = "";
    int length = 0, walker = stuck;
    do {
        const cursor *at = &prover->walkers.items[walker].at;
        if (length++ < MAX_TO_NAME)
            text_append(cycle, sizeof cycle, "%s%s waits for %s ",
                        locate_step(prover, walker, at->step, at->repeat).text,
                        length > 1 ? ", which" : "",
                        waits_to_send(prover, walker) ? "a free slot at" : "a message from");
        walker = awaited_walker(prover, walker);
    } while (walker != stuck);
    if (length > MAX_TO_NAME)
        return fail(prover->status, "deadlock: %sanother, and so on round a cycle of %d lanes",
                    cycle, length);
    return fail(prover->status, "deadlock: %sthe first", cycle);
}

bool check_no_deadlock(const prover *prover)
{
    for (int walker = 0; walker < prover->walkers.count; walker++)
        if (prover->walkers.items[walker].awaited != NONE)
            return report_deadlock(prover, walker);
    return true;
}

/* ---- The round ---- */

bool begin_round(prover *prover)
{
    if (!pair_ports(prover))
        return false;
    for (int walker = prover->walkers.count - 1; walker >= 0; walker--)
        if (!make_runnable(prover, walker))
            return false;
    return true;
}

bool walk_round(prover *prover)
{
    if (!begin_round(prover))
        return false;
    while (prover->runnable.count > 0)
        if (!run_walker(prover, take_runnable(prover)))
            return false;
    return check_no_deadlock(prover);
}
