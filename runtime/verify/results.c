/* Whether a round has left every rank with what the collective promises. */
#include "numbers.h"
#include "prover.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct result_checker {
    prover *prover;
    int *seen_in;   /* by rank: the check that last met its contribution */
    int *opened_in; /* by combination, where doubling does no harm: the check that last met it */
    int checks;
    int *proved; /* by input block: the last symbol found to be its whole reduction */
    bool identical;
} result_checker;

/* Says whose output block is wrong, and which step left it so. */
static bool name_wrong_block(const prover *prover, const cell *cell, int rank, int block)
{
    if (cell->written_in == NONE)
        return add_context(prover->status,
                           "no step of rank %d on channel %d writes block %d of the output", rank,
                           prover->channel, block);
    return add_context(prover->status, "%s leaves block %d of the output wrong",
                       locate_event(prover, cell->written_in).text, block);
}

/* Takes a symbol apart, and expects one contribution of `block` from each rank that should give
 * one. For min and max, more than one does no harm. */
static bool check_contributions(result_checker *checker, int symbol, origin origin, int block)
{
    prover *prover = checker->prover;
    const int check_number = ++checker->checks;
    int contributions = 0, parts_met = 0;
    prover->pending.count = 0;
    for (bool more = record(prover, pending, symbol); prover->pending.count > 0 || !more;) {
        if (!more)
            return false;
        symbol = prover->pending.items[--prover->pending.count];
        parts_met++;
        if (symbol >= 0 && checker->opened_in) {
            if (checker->opened_in[symbol] == check_number)
                continue;
            checker->opened_in[symbol] = check_number;
        }
        if (symbol >= 0) {
            const combination parts = prover->combinations.items[symbol];
            more = record(prover, pending, parts.second) && record(prover, pending, parts.first);
            continue;
        }
        const int rank = symbol_rank(prover, symbol);
        if (symbol_block(prover, symbol) != block ||
            (origin.rank != EVERY_RANK && rank != origin.rank))
            return fail(prover->status,
                        "it holds block %d of rank %d's input, which does not belong there",
                        symbol_block(prover, symbol), rank);
        if (checker->seen_in[rank] == check_number && !checker->opened_in)
            return fail(prover->status, "rank %d's contribution is doubled%s", rank,
                        origin.rank == EVERY_RANK ? ", which only min and max allow" : "");
        contributions += checker->seen_in[rank] != check_number;
        checker->seen_in[rank] = check_number;
    }

    const int missing = origin.rank == EVERY_RANK ? prover->call->ranks - contributions : 0;
    int first = 0;
    while (missing && checker->seen_in[first] == check_number)
        first++;
    if (missing > 1)
        return fail(prover->status, "the contributions of rank %d and %d more are missing", first,
                    missing - 1);
    return missing ? fail(prover->status, "rank %d's contribution is missing", first)
                   : charge_work(prover, parts_met / 2);
}

wanted_block find_wanted_block(const prover *prover, int rank, int block)
{
    const call *call = prover->call;
    const int per_segment = prover->by_rank[rank].plan.geometry.blocks / call_max_segments(call);
    const origin origin = call_origin(call, rank, block / per_segment);
    return (wanted_block){origin, origin.segment * per_segment + block % per_segment,
                          call_segment_is_empty(call, rank, BUFFER_OUTPUT, block / per_segment)};
}

static bool check_block(result_checker *checker, int rank, int block)
{
    const prover *prover = checker->prover;
    const rank_plan *rank_plan = &prover->by_rank[rank];
    const cell *cell = &prover->cells.items[rank_plan->first_cells[BUFFER_OUTPUT] + block];
    const wanted_block wanted = find_wanted_block(prover, rank, block);
    const origin origin = wanted.origin;
    const int source = wanted.block;

    if (wanted.is_empty)
        return true;
    if (cell->symbol == UNWRITTEN) {
        status_set(prover->status, STATUS_FAILED, "it is left as it was");
        return name_wrong_block(prover, cell, rank, block);
    }
    int *proved = &checker->proved[source];
    const bool is_known = origin.rank == EVERY_RANK && *proved != UNWRITTEN;
    if (is_known && *proved == cell->symbol)
        return true;
    if (!check_contributions(checker, cell->symbol, origin, source))
        return prover->status->code == STATUS_FAILED && name_wrong_block(prover, cell, rank, block);
    if (is_known && !checker->opened_in) /* min and max do not round */
        checker->identical &= symbol_shape(prover, *proved) == symbol_shape(prover, cell->symbol);
    *proved = cell->symbol;
    return true;
}

static bool check_outputs(result_checker *checker)
{
    const prover *prover = checker->prover;
    for (int i = 0; i < prover->input_blocks; i++)
        checker->proved[i] = UNWRITTEN;
    for (int rank = 0; rank < prover->call->ranks; rank++)
        for (int block = 0;
             block < prover->by_rank[rank].plan.geometry.buffer_blocks[BUFFER_OUTPUT]; block++)
            if (!check_block(checker, rank, block))
                return false;
    return true;
}

/* ---- Barriers ---- */

/* Follows which of 64 ranks, from `first` on, each event has heard from. */
static bool check_heard(prover *prover, int first, uint64_t *heard, uint64_t *heard_by_rank)
{
    const int ranks = prover->call->ranks;
    for (int rank = 0; rank < ranks; rank++)
        heard_by_rank[rank] =
            rank >= first && rank - first < 64 ? UINT64_C(1) << (rank - first) : 0;
    for (int event = 0; event < prover->events.count; event++) {
        const int rank = prover->walkers.items[prover->events.items[event].walker].rank;
        heard[event] = rank >= first && rank - first < 64 ? UINT64_C(1) << (rank - first) : 0;
        for (int i = prover->events.items[event].first_cause; i < end_of_causes(prover, event); i++)
            heard[event] |= heard[prover->causes.items[i]];
        heard_by_rank[rank] |= heard[event];
    }
    for (int rank = 0; rank < ranks; rank++) {
        const int absent =
            ~heard_by_rank[rank] ? first + __builtin_ctzll(~heard_by_rank[rank]) : ranks;
        if (absent < ranks)
            return fail(prover->status,
                        "rank %d can leave the barrier before rank %d has entered it", rank,
                        absent);
    }
    return charge_work(prover, prover->events.count / 4);
}

static bool check_barrier(prover *prover)
{
    uint64_t *heard =
        calloc((size_t)prover->events.count + (size_t)prover->call->ranks, sizeof *heard);
    bool holds = heard || out_of_memory(prover->status);
    for (int first = 0; holds && first < prover->call->ranks; first += 64)
        holds = check_heard(prover, first, heard, &heard[prover->events.count]);
    free(heard);
    return holds;
}

bool check_results(prover *prover, bool *identical)
{
    /* It is enough that one channel holds everyone back. */
    if (!collective_moves_data(prover->call->collective))
        return prover->channel > 0 || check_barrier(prover);

    const bool may_double = call_is_idempotent(prover->call);
    result_checker checker = {
        .prover = prover,
        .seen_in = calloc((size_t)prover->call->ranks, sizeof(int)),
        .opened_in =
            may_double ? calloc((size_t)prover->combinations.count + 1, sizeof(int)) : NULL,
        .proved = calloc((size_t)prover->input_blocks, sizeof(int)),
        .identical = *identical};
    const bool has_memory = checker.seen_in && checker.proved && (checker.opened_in || !may_double);
    const bool right = (has_memory || out_of_memory(prover->status)) && check_outputs(&checker);
    *identical = checker.identical;
    free(checker.seen_in);
    free(checker.opened_in);
    free(checker.proved);
    return right;
}
