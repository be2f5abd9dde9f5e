/* What can be asked of a finished plan: its ports, digests, traffic and cost to prove. */
#include "plan.h"

#include "geometry.h"
#include "numbers.h"
#include "selector.h"
#include "view.h"

#include <stdlib.h>
#include <string.h>

uint64_t port_connection_key(const port *port)
{
    uint64_t key = port->kind;
    key = key * MAX_RANKS + (uint64_t)port->sender;
    key = key * MAX_RANKS + (uint64_t)port->receiver;
    key = key * MAX_CHANNELS + (uint64_t)port->channel;
    return key * 2 * MAX_TAGS + (uint64_t)port->tag;
}

int plan_port(tutti_plan *plan, const port *port)
{
    const int index = index_map_get(&plan->port_numbers, port_key(port));
    return index < plan->ports.count || array_append(&plan->ports, *port) ? index : -1;
}

void plan_free(tutti_plan *plan)
{
    free(plan->lanes.items);
    free(plan->steps.items);
    free(plan->operands.items);
    free(plan->ports.items);
    free(plan->spans.items);
    free(plan->lines.items);
    free(plan->lists.items);
    for (buffer buffer = 0; buffer < BUFFER_COUNT; buffer++)
        free(plan->pair_blocks[buffer].items);
    index_map_free(&plan->port_numbers);
    *plan = (tutti_plan){0};
}

program plan_program(const tutti_plan *plan)
{
    return (program){plan->geometry,
                     plan->lanes.items,
                     plan->steps.items,
                     plan->operands.items,
                     view_tours(plan->view).members,
                     plan->spans.items,
                     plan->lists.items,
                     plan->lanes.count};
}

int64_t plan_scratch_bytes(const tutti_plan *plan)
{
    const int pairs = plan->pair_blocks[BUFFER_SCRATCH].count;
    if (pairs == 0)
        return plan->geometry.buffer_blocks[BUFFER_SCRATCH] * plan->geometry.block_bytes;
    const pair_block *last = &plan->pair_blocks[BUFFER_SCRATCH].items[pairs - 1];
    return last->start + round_up(last->bytes, GRAIN_BYTES);
}

int64_t plan_flagged_bytes(const tutti_plan *plan)
{
    const int64_t all_blocks_bytes =
        plan->geometry.piece_bytes * MAX(plan->geometry.blocks, plan->blocks_per_chunk);
    return MAX(MIN(plan->call->chunk_bytes, all_blocks_bytes), FLAGGED_CHUNK_BYTES);
}

static uint64_t digest_numbers(uint64_t digest, const int *numbers, int count)
{
    for (int i = 0; i < count; i++)
        digest = mix_in(digest, (uint64_t)numbers[i]);
    return digest;
}

static uint64_t digest_cut(const tutti_plan *plan)
{
    const geometry *geometry = &plan->geometry;
    return digest_numbers(hash_in(pair_key(geometry->blocks, geometry->segment_blocks),
                                  pair_key(plan->blocks_per_chunk, geometry->channels)),
                          &geometry->weight_before[1],
                          geometry->is_weighted ? geometry->channels : 0);
}

static uint64_t digest_blocks(uint64_t digest, const tutti_plan *plan, const step *step)
{
    if (step->has_own_tour)
        digest = digest_numbers(digest, &plan->lists.items[step->tour], plan->geometry.blocks);
    if (step->offsets != NO_TABLE)
        digest = digest_numbers(digest, &plan->lists.items[step->offsets], step->width);
    digest = mix_in(digest, pair_key(step->repeats, step->first_block));
    digest = mix_in(digest, pair_key(step->block_step, step->tour));
    return mix_in(digest, pair_key(step->width, step->stride));
}

uint64_t plan_digest(const tutti_plan *plan)
{
    uint64_t digest =
        mix_in(digest_cut(plan), (uint64_t)plan->geometry.buffer_blocks[BUFFER_SCRATCH]);
    for (int i = 0; i < plan->lanes.count; i++)
        digest =
            mix_in(digest, pair_key(plan->lanes.items[i].channel, plan->lanes.items[i].end_step));
    for (int i = 0; i < plan->steps.count; i++) {
        const step *step = &plan->steps.items[i];
        const int operands = step->sources << 16 | step->sinks << 8 | step->signals;
        digest =
            mix_in(digest_blocks(digest, plan, step),
                   pair_key(operands << 2 | step->rotates << 1 | step->divides, step->loop_steps));
    }
    digest = digest_numbers(digest, plan->operands.items, plan->operands.count);
    digest = digest_numbers(digest, plan->lists.items, plan->lists.count);
    for (int i = 0; i < plan->pair_blocks[BUFFER_SCRATCH].count; i++) {
        const pair_block *block = &plan->pair_blocks[BUFFER_SCRATCH].items[i];
        digest = mix_in(digest, pair_key(block->from, block->to));
    }
    for (int i = 0; i < plan->ports.count; i++)
        digest = mix_in(digest, port_key(&plan->ports.items[i]));
    return digest;
}

/* Returns 0 for a step that uses no connection. */
static uint64_t step_message_pattern(const tutti_plan *plan, const step *step)
{
    const int *operands = &plan->operands.items[step->first_operand];
    uint64_t digest = 0;
    for (int i = 0; i < step_rows(step) * operand_count(step); i++)
        if (operands[i] >= 0)
            digest = mix_in(digest, port_key(&plan->ports.items[operands[i]]));
    return digest ? digest_blocks(digest + step->rotates, plan, step) : 0;
}

uint64_t plan_message_pattern(const tutti_plan *plan)
{
    uint64_t of_plan = digest_cut(plan);
    for (int i = 0; i < plan->lanes.count; i++) {
        uint64_t of_lane = 0, of_sweep = 0;
        for (int s = plan->lanes.items[i].first_step; s < plan->lanes.items[i].end_step; s++) {
            const step *step = &plan->steps.items[s];
            const uint64_t of_step = step_message_pattern(plan, step);
            of_sweep = of_step ? mix_in(of_sweep, of_step) : of_sweep;
            if (of_sweep && (step->loop_steps || step->width == 1)) {
                of_lane = mix_in(of_lane, of_sweep);
                of_sweep = 0;
            }
        }
        of_plan = of_lane ? mix_in(of_plan, of_lane) : of_plan;
    }
    return of_plan;
}

double plan_proof_work(const tutti_plan *plan)
{
    /* A port takes about as long to match as this many blocks take to follow. */
    const double blocks_per_port = 8;
    const geometry *geometry = &plan->geometry;
    double work = blocks_per_port * plan->ports.count;
    for (buffer buffer = 0; buffer < BUFFER_COUNT; buffer++)
        work += (double)geometry->channels * geometry->buffer_blocks[buffer] / 4;
    for (const step *step = plan->steps.items; step < plan->steps.items + plan->steps.count; step++)
        work += (double)step->repeats * step->width * operand_count(step);
    return work;
}

bool plan_uses_switch(const tutti_plan *plan)
{
    for (int i = 0; i < plan->ports.count; i++)
        if (port_is_of_switch(&plan->ports.items[i]))
            return true;
    return false;
}

bool plan_is_direct(const tutti_plan *plan)
{
    for (int i = 0; i < plan->operands.count; i++)
        if (plan->operands.items[i] < 0 && operand_is_direct(plan->operands.items[i]))
            return true;
    return false;
}

bool plan_needs_slots(const tutti_plan *plan)
{
    for (int i = 0; i < plan->ports.count; i++)
        if (plan->ports.items[i].kind != CONNECTION_SIGNALS)
            return true;
    return false;
}

static void add_step_traffic(const program *program, int channel, const step *step,
                             traffic *by_port)
{
    const int rows = step_rows(step);
    const int64_t messages =
        (int64_t)step_passes(&program->geometry, step) * (step->repeats / rows);
    const int *operand = &program->operands[step->first_operand];

    for (int row = 0; row < rows; row++) {
        const int64_t bytes = step_row_bytes(program, channel, step, row);
        for (int i = 0; i < operand_count(step); i++, operand++) {
            if (*operand < 0)
                continue;
            by_port[*operand].messages_per_round += messages;
            by_port[*operand].bytes += i < step->sources + step->sinks ? bytes : 0;
        }
    }
}

void plan_traffic(const tutti_plan *plan, traffic *by_port)
{
    const program program = plan_program(plan);
    memset(by_port, 0, (size_t)plan->ports.count * sizeof *by_port);
    for (int i = 0; i < plan->lanes.count; i++) {
        const lane *lane = &plan->lanes.items[i];
        for (int s = lane->first_step; s < lane->end_step; s++)
            add_step_traffic(&program, lane->channel, &plan->steps.items[s], by_port);
    }
}

bool check_same_cut(const geometry *of_rank_0, const geometry *other, int rank, status *status)
{
    if (other->blocks != of_rank_0->blocks || other->segment_blocks != of_rank_0->segment_blocks)
        return fail(status, "invalid plan: rank 0 cuts %d blocks, but rank %d cuts %d",
                    of_rank_0->blocks, rank, other->blocks);
    if (other->channels != of_rank_0->channels)
        return fail(status, "invalid plan: rank 0 has %d channels, but rank %d has %d",
                    of_rank_0->channels, rank, other->channels);
    if (memcmp(other->weight_before, of_rank_0->weight_before, sizeof other->weight_before) != 0)
        return fail(status, "invalid plan: rank 0 and rank %d give the channels different weights",
                    rank);
    return true;
}

bool check_pairing(const port *port, int64_t sent, int64_t received, status *status)
{
    if (sent != received)
        return fail(status,
                    "invalid plan: on channel %d, rank %d sends %lld messages a round to rank %d, "
                    "which receives %lld; both ends must repeat and sweep alike",
                    port->channel, port->sender, (long long)sent, port->receiver,
                    (long long)received);
    return true;
}

bool plan_lanes_share_channels(const tutti_plan *plan)
{
    bool is_taken[MAX_CHANNELS] = {0};
    for (int i = 0; i < plan->lanes.count; i++) {
        if (is_taken[plan->lanes.items[i].channel])
            return true;
        is_taken[plan->lanes.items[i].channel] = true;
    }
    return false;
}
