/* Running one channel's lanes with a random 32-bit number in each block, for plans that are too
 * large for symbols. A reduction adds, so a block that holds anything but the right contributions
 * has the right number only once in 2^32.
 *
 * Messages hold as many blocks as they will in the call, and connections have their real slots.
 * Lanes that cannot race give the same result in any order, and deadlock in all orders or in none.
 * For such plans this one walk therefore stands for every run of the call. */
#include "plan/geometry.h"
#include "prover.h"

#include <stdlib.h>
#include <string.h>

/* Blocks at different places in their segments may differ in size, so data must keep its place. */
typedef struct numbered_block {
    uint32_t number;
    int place;
} numbered_block;

typedef struct slot {
    int pieces;
    numbered_block only, *several; /* the second is allocated if there is more than one piece */
} slot;

/* What a step needs to know of a rank's plan, besides the steps. */
typedef struct rank_buffers {
    int rank;
    int first_cells[BUFFER_COUNT], blocks[BUFFER_COUNT];
    bool is_in_place;
    const int *lists;
} rank_buffers;

/* A walk visits thousands of lanes for a few steps each, and would spend its time waiting for
 * memory if they lay scattered. So it copies them all, end to end, into one program. In that, an
 * operand that is a port has twice its connection's number, plus 1 if it sends. */
typedef struct number_walk {
    prover *prover;
    struct program program;
    lane *lanes; /* by walker */
    step *steps;
    int *operands;
    rank_buffers *by_rank;
    slot *slots; /* as the prover's `messages` */
    int next;    /* the walker that was last sent to, or NONE */

    /* By cell. A cell holds how much its number has changed, so untouched ones take no memory. */
    uint32_t *changes;
    int *scratch_places;
} number_walk;

/* A lane and the step that it is about to run. */
typedef struct step_run {
    number_walk *walk;
    int walker;
    const rank_buffers *own;
    cursor at;
    const step *step;
    const int *operands;
    int pieces;
} step_run;

/* ---- Blocks ---- */

/* What a cell holds at first. A block of the input has the same in place as out of place. */
static uint32_t first_number(const rank_buffers *owner, int cell)
{
    return (uint32_t)scramble(pair_key(owner->rank, cell - owner->first_cells[BUFFER_INPUT]));
}

static uint32_t input_number(const rank_buffers *owner, int block)
{
    return first_number(owner, owner->first_cells[BUFFER_INPUT] + block);
}

static uint32_t read_number(const number_walk *walk, const rank_buffers *owner, buffer buffer,
                            int cell)
{
    const bool is_read_only = buffer == BUFFER_INPUT && !owner->is_in_place;
    return first_number(owner, cell) + (is_read_only ? 0 : walk->changes[cell]);
}

static const rank_buffers *owner_of(const step_run *run, int operand)
{
    return operand_is_direct(operand) ? &run->walk->by_rank[operand_owner(operand)] : run->own;
}

/* The cell that an operand names, when the step is on `block`. */
static inline int cell_of(const step_run *run, int operand, int block, int piece)
{
    return owner_of(run, operand)->first_cells[operand_buffer(operand)] +
           swept_block(&run->walk->program, operand, block, run->at.swept + piece);
}

/* Only in scratch can a block be at another place than the step's, which is `place`. */
static numbered_block read_block(const step_run *run, int operand, int cell, int place)
{
    const buffer buffer = operand_buffer(operand);
    return (numbered_block){read_number(run->walk, owner_of(run, operand), buffer, cell),
                            buffer == BUFFER_SCRATCH ? run->walk->scratch_places[cell] : place};
}

static void write_block(const step_run *run, int operand, int cell, numbered_block data)
{
    run->walk->changes[cell] = data.number - first_number(owner_of(run, operand), cell);
    if (operand_buffer(operand) == BUFFER_SCRATCH)
        run->walk->scratch_places[cell] = data.place;
}

/* ---- Messages ---- */

static int connection_number(int port)
{
    return port >> 1;
}

static bool sends(int port)
{
    return port & 1;
}

static connection_state *connection_of(const step_run *run, int port)
{
    return &run->walk->prover->connections.items[connection_number(port)];
}

static slot *slot_of(const step_run *run, int port)
{
    const connection_state *connection = connection_of(run, port);
    const unsigned count = (unsigned)(sends(port) ? connection->sent : connection->received);
    return &run->walk->slots[(unsigned)connection->first_message + count % SLOTS];
}

static numbered_block *piece_in(const step_run *run, int port, int piece)
{
    slot *slot = slot_of(run, port);
    return run->pieces > 1 ? &slot->several[piece] : &slot->only;
}

/* The connection that holds the step back, or NONE. */
static int find_blocking_connection(const step_run *run)
{
    for (int i = 0; i < operand_count(run->step); i++) {
        const int port = run->operands[i];
        if (port >= 0 && must_wait(connection_of(run, port), sends(port)))
            return connection_number(port);
    }
    return NONE;
}

/* The index in its own plan of a step of the walker's. */
static int step_in_plan(const number_walk *walk, int index, int step)
{
    const walker *walker = &walk->prover->walkers.items[index];
    const lane *original = &walk->prover->by_rank[walker->rank].plan.lanes.items[walker->lane];
    return step - walk->lanes[index].first_step + original->first_step;
}

static location locate_run(const step_run *run)
{
    return locate_step(run->walk->prover, run->walker,
                       step_in_plan(run->walk, run->walker, run->at.step), run->at.repeat);
}

static bool open_messages(const step_run *run)
{
    for (int i = 0; i < run->step->sources + run->step->sinks; i++) {
        const int port = run->operands[i];
        if (port < 0)
            continue;
        slot *slot = slot_of(run, port);
        if (!sends(port) && slot->pieces != run->pieces)
            return fail(run->walk->prover->status, "%s expects %d blocks in a message, but gets %d",
                        locate_run(run).text, run->pieces, slot->pieces);
        slot->pieces = run->pieces;
        if (sends(port) && run->pieces > 1 &&
            !(slot->several = malloc((size_t)run->pieces * sizeof *slot->several)))
            return out_of_memory(run->walk->prover->status);
    }
    return true;
}

/* The digest is a sum, so that it does not depend on the order in which lanes are run. */
static void digest_piece(const step_run *run, int port, int piece, uint32_t number)
{
    const connection_state *connection = connection_of(run, port);
    const struct port *end = &connection->first_end;
    if (end->sender != end->receiver)
        *run->walk->prover->messages_digest +=
            hash_in(mix_in(port_connection_key(end), pair_key(connection->sent, piece)), number);
}

static bool close_messages(const step_run *run)
{
    for (int i = 0; i < operand_count(run->step); i++) {
        const int port = run->operands[i];
        if (port < 0)
            continue;
        if (run->pieces > 1 && i < run->step->sources) {
            slot *slot = slot_of(run, port);
            free(slot->several);
            slot->several = NULL;
        }
        if (sends(port))
            run->walk->next = connection_of(run, port)->walkers[false];
        if (!count_message(run->walk->prover, connection_number(port), sends(port)))
            return false;
    }
    return true;
}

/* ---- Steps ---- */

static bool move_piece(const step_run *run, int piece)
{
    const step *step = run->step;
    const program *program = &run->walk->program;
    const int block = cursor_block(program, step, &run->at, piece);
    const int place = block % program->geometry.segment_blocks;
    uint32_t sum = 0;
    for (int i = 0; i < step->sources; i++) {
        const int operand = run->operands[i];
        const numbered_block source =
            operand < 0 ? read_block(run, operand, cell_of(run, operand, block, piece), place)
                        : *piece_in(run, operand, piece);
        if (source.place != place)
            return fail(run->walk->prover->status, "%s works on block %d, but is given another",
                        locate_run(run).text, block);
        sum += source.number;
    }
    for (int i = step->sources; i < step->sources + step->sinks; i++) {
        const int operand = run->operands[i];
        if (operand < 0)
            write_block(run, operand, cell_of(run, operand, block, piece),
                        (numbered_block){sum, place});
        else
            *piece_in(run, operand, piece) = (numbered_block){sum, place};
        if (operand >= 0 && run->walk->prover->messages_digest)
            digest_piece(run, operand, piece, sum);
    }
    return true;
}

static bool run_walker(number_walk *walk, int index)
{
    walker *walker = &walk->prover->walkers.items[index];
    step_run run = {walk, index, &walk->by_rank[walker->rank], .at = walker->at};
    program *program = &walk->program;
    program->lists = run.own->lists;
    memcpy(program->geometry.buffer_blocks, run.own->blocks, sizeof run.own->blocks);

    while (run.at.round == 0) {
        run.step = &program->steps[run.at.step];
        run.operands = cursor_operands(program, run.step, &run.at);
        walker->awaited = find_blocking_connection(&run);
        if (walker->awaited != NONE)
            break;

        run.pieces = run.step->sources ? cursor_pieces(program, run.step, &run.at) : 0;
        bool ran = open_messages(&run);
        for (int piece = 0; ran && piece < run.pieces; piece++)
            ran = move_piece(&run, piece);
        if (!ran || !close_messages(&run))
            return false;
        cursor_advance(program, &program->lanes[index], run.step, &run.at);
    }
    walker->at = run.at;
    return true;
}

/* The lane that was last sent to runs next, so that a ring's messages travel in bunches. */
static bool run_walkers(number_walk *walk)
{
    prover *prover = walk->prover;
    while (prover->runnable.count > 0) {
        for (int index = take_runnable(prover); index != NONE; index = walk->next) {
            walk->next = NONE;
            if (!run_walker(walk, index))
                return false;
        }
    }
    for (int index = 0; index < prover->walkers.count; index++) {
        cursor *at = &prover->walkers.items[index].at;
        at->step = step_in_plan(walk, index, at->step);
    }
    return check_no_deadlock(prover);
}

/* ---- Results ---- */

/* A contribution may be doubled in a minimum or a maximum, and a barrier need move no data. A wrong
 * sum shows no fault in those. */
static bool report_wrong_block(const prover *prover, int rank, int block)
{
    if (call_is_idempotent(prover->call) || !collective_moves_data(prover->call->collective))
        return decline(prover->status, "only a proof on symbols can judge it");
    return fail(prover->status,
                "on channel %d, block %d of rank %d's output is wrong; 'tutti verify' on the same "
                "cluster may say which step is to blame",
                prover->channel, block, rank);
}

/* `sums` has the sum of all the ranks' inputs, for each block. */
static bool check_output(const number_walk *walk, int rank, const uint32_t *sums)
{
    const prover *prover = walk->prover;
    const rank_buffers *own = &walk->by_rank[rank];
    for (int block = 0; block < own->blocks[BUFFER_OUTPUT]; block++) {
        const wanted_block wanted = find_wanted_block(prover, rank, block);
        const uint32_t right = wanted.origin.rank == EVERY_RANK
                                   ? sums[wanted.block]
                                   : input_number(&walk->by_rank[wanted.origin.rank], wanted.block);
        const int cell = own->first_cells[BUFFER_OUTPUT] + block;
        if (!wanted.is_empty && read_number(walk, own, BUFFER_OUTPUT, cell) != right)
            return report_wrong_block(prover, rank, block);
    }
    return true;
}

static bool check_outputs(const number_walk *walk)
{
    const prover *prover = walk->prover;
    uint32_t *sums = calloc((size_t)prover->input_blocks, sizeof *sums);
    if (!sums)
        return out_of_memory(prover->status);
    for (int rank = 0; rank < prover->call->ranks; rank++)
        for (int block = 0; block < prover->input_blocks; block++)
            sums[block] += input_number(&walk->by_rank[rank], block);
    bool is_right = true;
    for (int rank = 0; is_right && rank < prover->call->ranks; rank++)
        is_right = check_output(walk, rank, sums);
    free(sums);
    return is_right;
}

/* ---- The walk ---- */

/* Returns where the next step's operands go. */
static int *copy_operands(const rank_plan *owner, const step *step, int *copy)
{
    const int *operand = &owner->plan.operands.items[step->first_operand];
    for (int left = step_rows(step) * operand_count(step); left > 0; left--, operand++)
        *copy++ = *operand < 0
                      ? *operand
                      : 2 * owner->connections[*operand] + owner->plan.ports.items[*operand].sends;
    return copy;
}

static void copy_lanes(number_walk *walk)
{
    prover *prover = walk->prover;
    int steps = 0, *operands = walk->operands;
    for (int index = 0; index < prover->walkers.count; index++) {
        walker *walker = &prover->walkers.items[index];
        const rank_plan *owner = &prover->by_rank[walker->rank];
        const lane *original = &owner->plan.lanes.items[walker->lane];
        walker->at.step = steps;
        for (int i = original->first_step; i < original->end_step; i++, steps++) {
            walk->steps[steps] = owner->plan.steps.items[i];
            walk->steps[steps].first_operand = (int)(operands - walk->operands);
            operands = copy_operands(owner, &owner->plan.steps.items[i], operands);
        }
        walk->lanes[index] = (lane){prover->channel, walker->at.step, steps};
    }
}

static bool make_program(number_walk *walk)
{
    const prover *prover = walk->prover;
    size_t steps = 1, operands = 1; /* of all the distinct channels, and so enough for this one */
    for (int rank = 0; rank < prover->call->ranks; rank++) {
        steps += (size_t)prover->by_rank[rank].plan.steps.count;
        operands += (size_t)prover->by_rank[rank].plan.operands.count;
    }
    program *program = &walk->program;
    *program = prover->by_rank[0].program;
    program->geometry.pieces_per_message = prover->survey->packing;
    program->lanes = walk->lanes = calloc((size_t)prover->walkers.count + 1, sizeof(lane));
    program->steps = walk->steps = calloc(steps, sizeof(step));
    program->operands = walk->operands = calloc(operands, sizeof(int));
    if (!walk->lanes || !walk->steps || !walk->operands)
        return out_of_memory(prover->status);
    copy_lanes(walk);
    return true;
}

static bool allocate_memory(number_walk *walk)
{
    /* Two buffers for each of 16,384 ranks, with a block for each, and as much scratch again. */
    enum { MAX_CELLS = 1 << 30 };
    prover *prover = walk->prover;
    if (!(walk->by_rank = calloc((size_t)prover->call->ranks, sizeof *walk->by_rank)))
        return out_of_memory(prover->status);
    int cells = 0;
    for (int rank = 0; rank < prover->call->ranks; rank++) {
        rank_plan *owner = &prover->by_rank[rank];
        cells += place_buffers(owner, cells);
        if (cells > MAX_CELLS)
            return decline(prover->status, "its buffers have too many blocks; use fewer ranks");
        rank_buffers *buffers = &walk->by_rank[rank];
        *buffers = (rank_buffers){rank, .is_in_place = owner->plan.job.in_place,
                                  .lists = owner->plan.lists.items};
        memcpy(buffers->first_cells, owner->first_cells, sizeof buffers->first_cells);
        memcpy(buffers->blocks, owner->plan.geometry.buffer_blocks, sizeof buffers->blocks);
    }
    walk->slots = calloc((size_t)prover->messages.count + 1, sizeof *walk->slots);
    walk->changes = calloc((size_t)cells + 1, sizeof *walk->changes);
    walk->scratch_places = calloc((size_t)cells + 1, sizeof *walk->scratch_places);
    return (walk->slots && walk->changes && walk->scratch_places) || out_of_memory(prover->status);
}

bool walk_on_numbers(prover *prover)
{
    number_walk walk = {.prover = prover};
    const bool is_right = begin_round(prover) && allocate_memory(&walk) && make_program(&walk) &&
                          run_walkers(&walk) && check_outputs(&walk);

    for (int i = 0; walk.slots && i < prover->messages.count; i++)
        free(walk.slots[i].several);
    void *const arrays[] = {walk.lanes, walk.steps,   walk.operands,      walk.by_rank,
                            walk.slots, walk.changes, walk.scratch_places};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    return is_right;
}
