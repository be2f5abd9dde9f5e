/* Proving a ring by running one rank's lane, in a time that grows only as the ranks do.
 *
 * On a plain ring, each rank has one lane, which receives from one rank and sends to the next, a
 * block at a time. Every rank runs the same steps as the rank before it, on the blocks that are one
 * position further on. If they all run in step, a rank therefore receives just what it has itself
 * sent, one position back. So rank 0 stands for them all, and any other order of running gives the
 * same result, because a lone lane cannot race. */
#include "ring_proof.h"

#include "numbers.h"
#include "prove.h"

#include <stdlib.h>
#include <string.h>

/* One channel's ring. Positions count from rank 0's. */
typedef struct ring {
    int *next, *rank_positions; /* by rank */
    int *first_blocks;          /* by rank: the block of its first send */
    int *block_positions;
} ring;

enum { NOWHERE = -1 };

/* ---- One rank's plan ---- */

static bool is_plain_step(const tutti_plan *plan, const step *step)
{
    for (int i = 0; i < operand_count(step); i++) {
        const int operand = plan->operands.items[step->first_operand + i];
        if (operand < 0 && operand != buffer_operand(BUFFER_INPUT, 0) &&
            operand != buffer_operand(BUFFER_OUTPUT, 0))
            return false;
    }
    return step->sources && step->width == 1 && step->offsets == NO_TABLE && !step->rotates;
}

static const port *port_of(const tutti_plan *plan, int channel, bool sends)
{
    const port *ports = &plan->ports.items[(ptrdiff_t)2 * channel];
    return &ports[ports->sends != sends];
}

/* Whether each channel has one lane of plain steps, with a port to receive and a port to send. */
static bool is_plain_plan(const tutti_plan *plan)
{
    const int channels = plan->geometry.channels;
    if (plan->geometry.blocks != plan->view->ranks || plan->lanes.count != channels ||
        plan->ports.count != 2 * channels)
        return false;
    for (int i = 0; i < 2 * channels; i++) {
        const port *port = port_of(plan, i / 2, i % 2);
        if (port->sends != i % 2 || port->lane != i / 2 || port->channel != i / 2 ||
            port->kind != CONNECTION_MESSAGES || port->tag != 0)
            return false;
    }
    for (int i = 0; i < plan->steps.count; i++)
        if (!is_plain_step(plan, &plan->steps.items[i]))
            return false;
    return true;
}

static int first_block(const program *program, const step *step)
{
    return cursor_block(program, step, &(cursor){0}, 0);
}

static int first_block_sent(const program *program, const lane *lane)
{
    for (const step *step = &program->steps[lane->first_step];
         step < &program->steps[lane->end_step]; step++)
        for (int i = step->sources; i < step->sources + step->sinks; i++)
            if (program->operands[step->first_operand + i] >= 0)
                return first_block(program, step);
    return 0;
}

/* ---- Finding the positions ---- */

static void note_neighbours(ring *rings, int channels, const tutti_plan *plan)
{
    const program program = plan_program(plan);
    for (int channel = 0; channel < channels; channel++) {
        rings[channel].next[plan->job.rank] = port_of(plan, channel, true)->receiver;
        rings[channel].first_blocks[plan->job.rank] =
            first_block_sent(&program, &program.lanes[channel]);
    }
}

/* A rank's own block is at its position. An all-reduce's blocks belong to no rank, so there the
 * block that a rank sends first counts as its own. */
static bool find_positions(ring *ring, const call *call)
{
    for (int i = 0; i < call->ranks; i++)
        ring->rank_positions[i] = ring->block_positions[i] = NOWHERE;
    for (int position = 0, rank = 0; position < call->ranks; position++, rank = ring->next[rank]) {
        const int block = call->collective == ALL_REDUCE ? ring->first_blocks[rank] : rank;
        if (ring->rank_positions[rank] != NOWHERE || ring->block_positions[block] != NOWHERE)
            return false;
        ring->rank_positions[rank] = ring->block_positions[block] = position;
    }
    return true;
}

/* ---- Whether all ranks run the same steps ---- */

/* Whether each repeat moves on by the same number of positions, wherever the step starts. */
static bool moves_evenly(const ring *ring, const program *program, step step)
{
    const int blocks = program->geometry.blocks;
    int stride = NOWHERE;
    for (step.first_block = 0; step.repeats > 1 && step.first_block < blocks; step.first_block++) {
        const int second = cursor_block(program, &step, &(cursor){.repeat = 1}, 0);
        const int moved = tutti_wrap(ring->block_positions[second] -
                                         ring->block_positions[first_block(program, &step)],
                                     blocks);
        if (stride != NOWHERE && moved != stride)
            return false;
        stride = moved;
    }
    return true;
}

static bool repeats_alike(const program *a, const step *first, const program *b, const step *second)
{
    if (first->repeats != second->repeats || first->repeats == 1)
        return first->repeats == second->repeats;
    if (first->block_step != second->block_step || first->has_own_tour != second->has_own_tour)
        return false;
    return first->has_own_tour ? memcmp(&a->lists[first->tour], &b->lists[second->tour],
                                        (size_t)a->geometry.blocks * sizeof(int)) == 0
                               : first->tour == second->tour;
}

/* A lane has one port for each direction, so a port's place among the operands says which it is. */
static bool operands_are_alike(const program *a, const step *first, const program *b,
                               const step *second)
{
    bool are_alike = first->sources == second->sources && first->sinks == second->sinks;
    for (int i = 0; are_alike && i < first->sources + first->sinks; i++)
        are_alike = MIN(a->operands[first->first_operand + i], 0) ==
                    MIN(b->operands[second->first_operand + i], 0);
    return are_alike;
}

/* Whether the plan's lane is rank 0's, moved on to the position of the plan's rank. */
static bool is_rotation(const ring *ring, const program *of_rank_0, const tutti_plan *plan,
                        const program *own, int channel)
{
    const int ranks = plan->view->ranks, position = ring->rank_positions[plan->job.rank];
    const lane *model = &of_rank_0->lanes[channel], *lane = &own->lanes[channel];
    const int steps = lane->end_step - lane->first_step;
    bool is_alike =
        steps == model->end_step - model->first_step &&
        ring->rank_positions[port_of(plan, channel, true)->receiver] == (position + 1) % ranks &&
        (ring->rank_positions[port_of(plan, channel, false)->sender] + 1) % ranks == position;
    for (int i = 0; is_alike && i < steps; i++) {
        const step *first = &of_rank_0->steps[model->first_step + i];
        const step *second = &own->steps[lane->first_step + i];
        is_alike = repeats_alike(of_rank_0, first, own, second) &&
                   operands_are_alike(of_rank_0, first, own, second) &&
                   (ring->block_positions[first_block(of_rank_0, first)] + position) % ranks ==
                       ring->block_positions[first_block(own, second)];
    }
    return is_alike;
}

/* ---- Running rank 0's lane ---- */

/* The sum of one block over `ranks` consecutive ranks, or nothing if that is 0. The block's
 * position counts from that of the rank that holds the sum, and the first rank's from the block's.
 */
typedef struct partial_sum {
    int block, first, ranks;
} partial_sum;

typedef struct lane_walk {
    const struct call *call;
    const struct program *program;
    partial_sum *buffers[BUFFER_SCRATCH]; /* by position; in place, the two are one */
    partial_sum slots[SLOTS];
    int64_t sent, received;
    uint64_t *messages;
} lane_walk;

/* A buffer of one block holds the rank's own. */
static partial_sum *cell_at(const lane_walk *walk, buffer buffer, int position)
{
    return &walk->buffers[buffer][position % walk->program->geometry.buffer_blocks[buffer]];
}

static bool add_to_sum(partial_sum *sum, partial_sum more, int ranks)
{
    if (!sum->ranks || !more.ranks) {
        *sum = more;
        return more.ranks;
    }
    const bool follows = (sum->first + sum->ranks) % ranks == more.first;
    const bool precedes = (more.first + more.ranks) % ranks == sum->first;
    sum->first = follows ? sum->first : more.first;
    sum->ranks += more.ranks;
    return more.block == sum->block && (follows || precedes) && sum->ranks <= ranks;
}

/* Returns false if the step would wait, since every rank would then. */
static bool run_step(lane_walk *walk, const step *step, int position)
{
    const int ranks = walk->call->ranks, *operands = &walk->program->operands[step->first_operand];
    const int64_t waiting = walk->sent - walk->received;
    partial_sum sum = {0};
    for (int i = 0; i < step->sources; i++) {
        partial_sum source;
        if (operands[i] < 0) {
            source = *cell_at(walk, operand_buffer(operands[i]), position);
        } else {
            source = walk->slots[walk->received++ % SLOTS];
            source.block = tutti_wrap(source.block - 1, ranks);
        }
        if ((operands[i] >= 0 && !waiting) || !add_to_sum(&sum, source, ranks))
            return false;
    }
    for (int i = step->sources; i < step->sources + step->sinks; i++) {
        if (operands[i] < 0) {
            *cell_at(walk, operand_buffer(operands[i]), position) = sum;
            continue;
        }
        if (waiting == SLOTS)
            return false;
        walk->slots[walk->sent++ % SLOTS] = sum;
        *walk->messages =
            mix_in(mix_in(*walk->messages, (uint64_t)sum.block), pair_key(sum.first, sum.ranks));
    }
    /* An all-reduce's blocks may differ in size, so a step must work on the block that it is given.
     */
    return walk->call->collective != ALL_REDUCE || sum.block == position;
}

static bool run_lane(lane_walk *walk, const ring *ring, const lane *lane)
{
    const program *program = walk->program;
    const int ranks = walk->call->ranks, *blocks = program->geometry.buffer_blocks;
    for (int block = 0; block < blocks[BUFFER_INPUT]; block++)
        walk->buffers[BUFFER_INPUT][block] = (partial_sum){block, tutti_wrap(-block, ranks), 1};

    for (const step *step = &program->steps[lane->first_step];
         step < &program->steps[lane->end_step]; step++) {
        if (!moves_evenly(ring, program, *step))
            return false;
        for (cursor at = {0}; at.repeat < step->repeats; at.repeat++)
            if (!run_step(walk, step, ring->block_positions[cursor_block(program, step, &at, 0)]))
                return false;
    }

    const int contributions = collective_reduces(walk->call->collective) ? ranks : 1;
    for (int block = 0; block < blocks[BUFFER_OUTPUT]; block++) {
        const partial_sum result = walk->buffers[BUFFER_OUTPUT][block];
        if (result.block != block || result.ranks != contributions)
            return false;
    }
    return walk->sent == walk->received;
}

static bool is_right_lane(const tutti_plan *plan, const ring *ring, int channel, uint64_t *messages)
{
    const program program = plan_program(plan);
    const int ranks = plan->view->ranks;
    partial_sum *cells = calloc(2 * (size_t)ranks, sizeof *cells);
    if (!cells)
        return false;
    lane_walk walk = {plan->call,
                      &program,
                      {cells, cells + (plan->job.in_place ? 0 : ranks)},
                      .messages = messages};
    const bool is_right = run_lane(&walk, ring, &program.lanes[channel]);
    free(cells);
    return is_right;
}

/* ---- The proof ---- */

static bool write_plain_plan(tutti_plan *plan, const tutti_plan *of_rank_0, int rank)
{
    return plan_write(plan, of_rank_0->call, of_rank_0->view, rank, &(status){0}) &&
           check_same_cut(&of_rank_0->geometry, &plan->geometry, rank, &(status){0}) &&
           is_plain_plan(plan);
}

/* The first pass over the plans finds the positions, and the second compares each with rank 0's. */
static bool prove_rings(const tutti_plan *of_rank_0, ring *rings, tutti_plan *plan,
                        uint64_t *messages)
{
    const int ranks = of_rank_0->view->ranks, channels = of_rank_0->geometry.channels;
    for (int rank = 0; rank < ranks; rank++) {
        if (!write_plain_plan(plan, of_rank_0, rank))
            return false;
        note_neighbours(rings, channels, plan);
    }
    for (int channel = 0; channel < channels; channel++)
        if (!find_positions(&rings[channel], of_rank_0->call) ||
            !is_right_lane(of_rank_0, &rings[channel], channel, messages))
            return false;

    const program model = plan_program(of_rank_0);
    for (int rank = 0; rank < ranks; rank++) {
        if (!write_plain_plan(plan, of_rank_0, rank))
            return false;
        const program own = plan_program(plan);
        for (int channel = 0; channel < channels; channel++)
            if (!is_rotation(&rings[channel], &model, plan, &own, channel))
                return false;
    }
    return true;
}

static bool prove_from(const tutti_plan *of_rank_0, uint64_t *messages)
{
    const size_t ranks = (size_t)of_rank_0->view->ranks;
    const size_t channels = (size_t)of_rank_0->geometry.channels;
    int *numbers = calloc(4 * channels * ranks, sizeof *numbers);
    if (!numbers)
        return false;
    ring rings[MAX_CHANNELS];
    for (size_t channel = 0; channel < channels; channel++) {
        int *own = &numbers[4 * channel * ranks];
        rings[channel] = (ring){own, own + ranks, own + 2 * ranks, own + 3 * ranks};
    }
    tutti_plan plan = {0};
    const bool is_right = prove_rings(of_rank_0, rings, &plan, messages);
    plan_free(&plan);
    free(numbers);
    return is_right;
}

/* The steps that finish an average are Tutti's own, so the proof is of the sum. */
bool prove_ring(const call *call, const tutti_view *view, uint64_t *messages)
{
    const collective kind = call->collective;
    struct call sum = *call;
    sum.op = OP_SUM;
    sum.registered = call_may_be_direct(call);
    *messages = 0;
    tutti_plan plan = {0};
    const bool is_right = (kind == ALL_REDUCE || kind == ALL_GATHER || kind == REDUCE_SCATTER) &&
                          plan_write(&plan, &sum, view, 0, &(status){0}) && is_plain_plan(&plan) &&
                          plan_items(&plan) * view->ranks <= MAX_WRITTEN_ITEMS &&
                          prove_from(&plan, messages);
    plan_free(&plan);
    return is_right;
}
