/* The ranks' buffers as blocks of symbols, and the races between lanes for them. */
#include "numbers.h"
#include "prover.h"

#include <stdio.h>

static const char *const buffer_names[BUFFER_COUNT] = {"input", "output", "scratch"};

static bool add_cells(prover *prover, int count)
{
    for (int i = 0; i < count; i++)
        if (!record(prover, cells, (cell){UNWRITTEN, NONE, NONE}))
            return false;
    return true;
}

int place_buffers(rank_plan *rank_plan, int first)
{
    const tutti_plan *plan = &rank_plan->plan;
    const int *blocks = plan->geometry.buffer_blocks;
    const int inputs = blocks[BUFFER_INPUT], outputs = blocks[BUFFER_OUTPUT];
    const int shared =
        first + call_shared_segment(plan->call, plan->job.rank) * MIN(inputs, outputs);
    const bool in_place = plan->job.in_place;

    rank_plan->first_cells[BUFFER_INPUT] = in_place && inputs < outputs ? shared : first;
    rank_plan->first_cells[BUFFER_OUTPUT] = !in_place          ? first + inputs
                                            : outputs < inputs ? shared
                                                               : first;
    rank_plan->first_cells[BUFFER_SCRATCH] =
        first + (in_place ? MAX(inputs, outputs) : inputs + outputs);
    return rank_plan->first_cells[BUFFER_SCRATCH] - first + blocks[BUFFER_SCRATCH];
}

static bool lay_out_rank(prover *prover, int rank)
{
    rank_plan *rank_plan = &prover->by_rank[rank];
    if (!add_cells(prover, place_buffers(rank_plan, prover->cells.count)))
        return false;

    const bool has_input = call_has_buffer(prover->call, rank, BUFFER_INPUT);
    for (int block = 0; has_input && block < prover->input_blocks; block++)
        prover->cells.items[rank_plan->first_cells[BUFFER_INPUT] + block].symbol =
            input_symbol(prover, rank, block);
    return true;
}

bool lay_out_cells(prover *prover)
{
    for (int rank = 0; rank < prover->call->ranks; rank++)
        if (!lay_out_rank(prover, rank))
            return false;
    return true;
}

/* An event and those that it precedes in its lane or, with NONE for that, any event of a rank. */
typedef struct predecessor {
    int event, rank;
} predecessor;

static int rank_in(const prover *prover, int event)
{
    return prover->walkers.items[prover->events.items[event].walker].rank;
}

/* Searches back from an event through what it waited for, nearest causes first. Nothing that ran
 * before the predecessor can lead to it. `found` is the predecessor that it meets, or NONE. */
static bool follows(prover *prover, int later, predecessor wanted, int *found)
{
    const int search = ++prover->searches;
    prover->pending.count = 0;
    *found = NONE;
    if (!record(prover, pending, later))
        return false;

    for (int next = 0; next < prover->pending.count && *found == NONE; next++) {
        const int event = prover->pending.items[next];
        for (int i = prover->events.items[event].first_cause; i < end_of_causes(prover, event);
             i++) {
            const int index = prover->causes.items[i];
            struct event *cause = &prover->events.items[index];
            if (index < wanted.event || cause->search == search)
                continue;
            cause->search = search;
            if (wanted.event == NONE ? rank_in(prover, index) == wanted.rank
                                     : precedes_in_lane(prover, wanted.event, index))
                *found = index;
            if (!record(prover, pending, index))
                return false;
        }
    }
    return charge_work(prover, prover->pending.count);
}

/* An access to a block by one of the latest event's operands. */
typedef struct block_access {
    cell *cell;
    const char *verb, *buffer;
    int block, owner;
} block_access;

static block_access find_cell(const prover *prover, int operand, int block, const char *verb)
{
    const int owner = operand_is_direct(operand) ? operand_owner(operand)
                                                 : rank_in(prover, prover->events.count - 1);
    const rank_plan *rank_plan = &prover->by_rank[owner];
    const buffer buffer = operand_buffer(operand);
    return (block_access){&prover->cells.items[rank_plan->first_cells[buffer] + block], verb,
                          buffer_names[buffer], block, owner};
}

/* "the input", or "rank 2's input". */
static location name_buffer(const prover *prover, const block_access *access)
{
    location name;
    if (access->owner == rank_in(prover, prover->events.count - 1))
        snprintf(name.text, sizeof name.text, "the %s", access->buffer);
    else
        snprintf(name.text, sizeof name.text, "rank %d's %s", access->owner, access->buffer);
    return name;
}

/* Until a rank has entered the collective, its buffers are its caller's. */
static bool check_entry(prover *prover, const block_access *access)
{
    const int latest = prover->events.count - 1;
    int entry;
    if (access->owner == rank_in(prover, latest))
        return true;
    if (!follows(prover, latest, (predecessor){NONE, access->owner}, &entry))
        return false;
    if (entry == NONE)
        return fail(prover->status, "race: %s %s %s before hearing that rank %d has entered",
                    locate_event(prover, latest).text, access->verb,
                    name_buffer(prover, access).text, access->owner);
    return record(prover, visits, (peer_visit){latest, access->owner});
}

bool check_exits(prover *prover)
{
    for (int i = 0; i < prover->visits.count; i++) {
        const peer_visit peer_visit = prover->visits.items[i];
        int heard = NONE;
        for (int s = 0; heard == NONE && s < prover->walkers.count; s++) {
            const walker *walker = &prover->walkers.items[s];
            if (walker->rank == peer_visit.owner &&
                !follows(prover, walker->last_event, (predecessor){peer_visit.event, NONE}, &heard))
                return false;
        }
        if (heard == NONE)
            return fail(prover->status, "race: rank %d can finish while %s still uses its buffers",
                        peer_visit.owner, locate_event(prover, peer_visit.event).text);
    }
    return true;
}

/* Two lanes that touch a block, one of them to write it, must do so in a fixed order. */
static bool check_order(prover *prover, const block_access *access, int earlier,
                        const char *earlier_verb)
{
    const int latest = prover->events.count - 1;
    if (earlier == NONE || precedes_in_lane(prover, earlier, latest))
        return true;
    walker *own = &prover->walkers.items[prover->events.items[latest].walker];
    if (own->known_predecessor != NONE &&
        precedes_in_lane(prover, earlier, own->known_predecessor) &&
        precedes_in_lane(prover, own->known_successor, latest))
        return true;

    int link;
    if (!follows(prover, latest, (predecessor){earlier, NONE}, &link))
        return false;
    if (link == NONE)
        return fail(prover->status,
                    "race: %s %s block %d of %s, and nothing orders that against %s, which %s it",
                    locate_event(prover, latest).text, access->verb, access->block,
                    name_buffer(prover, access).text, locate_event(prover, earlier).text,
                    earlier_verb);
    own->known_predecessor = link;
    own->known_successor = latest;
    return true;
}

bool read_cell(prover *prover, int operand, int block, int *symbol)
{
    const block_access access = find_cell(prover, operand, block, "reads");
    const int latest = prover->events.count - 1;
    cell *cell = access.cell;
    if (!check_entry(prover, &access))
        return false;
    if (cell->symbol == UNWRITTEN)
        return fail(
            prover->status, "%s reads block %d of %s before anything is sure to have written it",
            locate_event(prover, latest).text, access.block, name_buffer(prover, &access).text);
    *symbol = cell->symbol;
    if (!check_order(prover, &access, cell->written_in, "writes") ||
        !record(prover, reads, (block_read){latest, cell->last_read}))
        return false;
    cell->last_read = prover->reads.count - 1;
    return true;
}

bool write_cell(prover *prover, int operand, int block, int symbol)
{
    const block_access access = find_cell(prover, operand, block, "writes");
    cell *cell = access.cell;
    if (!check_entry(prover, &access))
        return false;
    /* In place, a copy from the input to the output may be onto itself, and changes nothing. */
    if (cell->symbol == symbol && cell->last_read != NONE &&
        prover->reads.items[cell->last_read].event == prover->events.count - 1)
        return true;
    if (!check_order(prover, &access, cell->written_in, "writes"))
        return false;
    for (int read = cell->last_read; read != NONE; read = prover->reads.items[read].earlier)
        if (!check_order(prover, &access, prover->reads.items[read].event, "reads"))
            return false;
    *cell = (struct cell){symbol, prover->events.count - 1, NONE};
    return true;
}
