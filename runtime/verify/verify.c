#include "verify.h"

#include "isolate.h"
#include "numbers.h"
#include "plan/geometry.h"
#include "plan/selector.h"
#include "prover.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>

/* Work is counted in blocks that an operand touches. This much on a channel is a ring of 4,096. */
static const int64_t most_work_a_channel = 120000000, most_work = 500000000;

/* Four channels take both of a double tree's trees through two NICs. Each costs as much again, so a
 * large job gets only the two trees. */
static preferences preferred(int ranks)
{
    return (preferences){.channels = ranks <= 256 ? 4 : 2, .chunk_bytes = 512 * KIB};
}

location locate_step(const prover *prover, int strand, int step, int repeat)
{
    const struct strand *where = &prover->strands.items[strand];
    const tutti_plan *plan = &prover->members[where->rank].plan;
    location location;
    const bool has_line = step < plan->lines.count;
    snprintf(location.text, sizeof location.text, "rank %d, lane %d, %s %d", where->rank,
             where->lane, has_line ? "line" : "step",
             has_line ? plan->lines.items[step] : step - plan->lanes.items[where->lane].first_step);
    if (plan->steps.items[step].repeats > 1)
        text_append(location.text, sizeof location.text, " (run %d)", repeat);
    return location;
}

location locate_event(const prover *prover, int event)
{
    const struct event *found = &prover->events.items[event];
    return locate_step(prover, found->strand, found->step, found->repeat);
}

bool spend(prover *prover, int64_t work)
{
    prover->work_left -= work;
    return prover->work_left >= 0 ||
           decline(prover->status,
                   "the proof is past the verifier's limit on work; use fewer ranks or channels");
}

static int64_t work_of(const tutti_plan *plan)
{
    const int *blocks = plan->geometry.buffer_blocks;
    double work = (double)plan->geometry.channels * (blocks[0] + blocks[1] + blocks[2]) / 4;
    for (int i = 0; i < plan->steps.count; i++) {
        const step *step = &plan->steps.items[i];
        work += (double)step->repeats * step->width * operand_count(step);
    }
    /* A port costs as much as a good many blocks, to store and to match. */
    return (int64_t)MIN(work + 8.0 * plan->ports.count, 1e12);
}

static bool check_work(int64_t work, int channels, status *status)
{
    if (work / channels > most_work_a_channel)
        return decline(status,
                       "the proof would touch %.2g blocks a channel, past the verifier's limit of "
                       "%.2g; use fewer ranks",
                       (double)work / channels, (double)most_work_a_channel);
    if (work > most_work)
        return decline(status,
                       "the proof would touch %.2g blocks, past the verifier's limit of %.2g; use "
                       "fewer ranks or channels",
                       (double)work, (double)most_work);
    return true;
}

/* The first plan is taken to be typical, so that a job far too large is refused at once. */
static bool check_size(const call *call, const tutti_view *view, status *status)
{
    tutti_plan plan = {0};
    const bool fits = plan_write(&plan, call, view, 0, status) &&
                      check_work(work_of(&plan) * view->ranks, call->channels, status);
    plan_free(&plan);
    return fits;
}

static bool write_plans(prover *prover, const tutti_view *view)
{
    const call *call = prover->call;
    int64_t work = 0;
    for (int rank = 0; rank < view->ranks; rank++) {
        member *member = &prover->members[rank];
        if (!plan_write(&member->plan, call, view, rank, prover->status) ||
            !check_same_cut(&prover->members[0].plan.geometry, &member->plan.geometry, rank,
                            prover->status))
            return false;
        numbering_free(&member->plan.port_numbers);
        prover->widest = MAX(prover->widest, member->plan.widest);
        work += work_of(&member->plan);
        if (!check_work(work, call->channels, prover->status))
            return false;
        free(member->connections);
        member->connections = calloc((size_t)member->plan.ports.count + 1, sizeof(int));
        if (!member->connections)
            return out_of_memory(prover->status);
    }
    prover->input_blocks = prover->members[0].plan.geometry.buffer_blocks[BUFFER_INPUT];
    return true;
}

static bool prove_channel(prover *prover, bool *identical)
{
    numbering_clear(&prover->connection_numbers);
    prover->strands.count = prover->connections.count = prover->messages.count = 0;
    prover->cells.count = prover->reads.count = prover->combinations.count = 0;
    prover->events.count = prover->causes.count = prover->carried.count = 0;
    prover->visits.count = 0;
    return lay_out_cells(prover) && walk_round(prover) && check_exits(prover) &&
           check_results(prover, identical);
}

static bool prove_channels(prover *prover, bool *identical)
{
    for (prover->channel = 0; prover->channel < prover->call->channels; prover->channel++)
        if (!prove_channel(prover, identical))
            return blame(prover->status, "%s", prover->call->algorithm->name);
    return true;
}

/* Each backend picks its own chunk, which decides how many of a sweep's blocks share a message. So
 * a chunk that was left open is tried at both extremes: one block, and all of them. */
static bool prove_any_chunk(prover *prover, proof *proof)
{
    const geometry *first = &prover->members[0].plan.geometry;
    const int64_t chunks[] = {first->piece_bytes,
                              first->piece_bytes * first->rounds * prover->widest};
    for (int i = 0; i < COUNT_OF(chunks); i++) {
        proof->call.chunk_bytes = MIN(chunks[i], TIB);
        for (int rank = 0; rank < proof->call.ranks; rank++) {
            tutti_plan *plan = &prover->members[rank].plan;
            geometry_finish(&plan->geometry, proof->call.chunk_bytes, plan->widest);
        }
        if (!prove_channels(prover, &proof->identical))
            return false;
    }
    return true;
}

static bool prove_plans(prover *prover, const tutti_view *view, proof *proof, bool any_chunk)
{
    return write_plans(prover, view) &&
           (any_chunk && prover->widest > 1 ? prove_any_chunk(prover, proof)
                                            : prove_channels(prover, &proof->identical));
}

/* Whether some rank's plan for this call is not the one that has been proved. */
static bool has_other_plans(const prover *prover, const call *call, const tutti_view *view)
{
    tutti_plan plan = {0};
    bool differs = false;
    for (int rank = 0; !differs && rank < view->ranks; rank++) {
        const tutti_plan *proved = &prover->members[rank].plan;
        differs = !plan_write(&plan, call, view, rank, &(status){0}) ||
                  plan.steps.count != proved->steps.count ||
                  plan.operands.count != proved->operands.count;
        for (int i = 0; !differs && i < plan.operands.count; i++)
            differs = plan.operands.items[i] != proved->operands.items[i];
    }
    plan_free(&plan);
    return differs;
}

/* It runs in a process of its own, whose end frees its memory. */
static bool prove(const void *view, void *result, status *status)
{
    proof *proof = result;
    call *call = &proof->call;
    const bool any_chunk = call->chunk_bytes == 0;
    static prover prover;
    prover = (struct prover){.call = call, .work_left = 4 * most_work, .status = status};
    if (!call_settle(call, view, preferred(call->ranks), status) || !check_size(call, view, status))
        return false;
    prover.members = calloc((size_t)call->ranks, sizeof(member));
    if (!prover.members)
        return out_of_memory(status);
    if (!prove_plans(&prover, view, proof, any_chunk))
        return false;

    /* An application may register its buffers whether or not the author has thought to try it. */
    struct call registered = *call;
    registered.registered = true;
    if (call->registered || !call_may_be_direct(&registered) ||
        !has_other_plans(&prover, &registered, view))
        return true;
    call->registered = true;
    if (!(check_size(call, view, status) && prove_plans(&prover, view, proof, any_chunk)) &&
        status->code != STATUS_UNSUPPORTED)
        return false;
    status->code = STATUS_OK;
    call->registered = false;
    return true;
}

bool verify(const call *call, const tutti_view *view, proof *proof, status *status)
{
    *proof = (struct proof){*call, true};
    return call_check(call, status) &&
           isolate("the verifier", prove, view, proof, sizeof *proof, status);
}
