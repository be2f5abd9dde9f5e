/* Proving one set of plans for every size and chunk.
 *
 * Channels share nothing, so each distinct one is proved on its own. Rounds differ only in which
 * bytes they touch, and each leaves every connection empty, so one round stands for all. And since
 * a lane can wait but never choose, any one order of running the lanes deadlocks if any other does.
 * A sliced plan runs two rounds together with twice the slots, so each is as if it ran alone.
 *
 * That leaves the packing: how many of a sweep's blocks share a message. Most plans are proved for
 * all packings by one walk (see ANY_PACKING), and the rest by a walk for each. */
#include "prove.h"

#include "numbers.h"
#include "plan/geometry.h"
#include "plan/summary.h"
#include "prover.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>

/* Where there are too many packings to walk, this many are still searched for a fault. */
enum { SAMPLED_PACKINGS = 4 };

location locate_step(const prover *prover, int walker, int step, int repeat)
{
    const struct walker *where = &prover->walkers.items[walker];
    const tutti_plan *plan = &prover->by_rank[where->rank].plan;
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
    return locate_step(prover, found->walker, found->step, found->repeat);
}

/* ---- Work ---- */

bool charge_work(prover *prover, int64_t work)
{
    prover->work_left -= work;
    return prover->work_left >= 0 ||
           decline(prover->status,
                   "the proof is past the verifier's limit on work; use fewer ranks or channels");
}

static bool check_work(const proof_attempt *attempt, double work, int channels, status *status)
{
    if (attempt->method == ON_SYMBOLS && work / channels > MAX_WORK_A_CHANNEL)
        return decline(status,
                       "the proof would touch %.2g blocks a channel, past the verifier's limit of "
                       "%.2g; use fewer ranks",
                       work / channels, (double)MAX_WORK_A_CHANNEL);
    if (work > (double)attempt->max_work)
        return decline(status,
                       "the proof would touch %.2g blocks, past the verifier's limit of %.2g; use "
                       "fewer ranks or channels",
                       work, (double)attempt->max_work);
    return true;
}

static bool check_items(double items, double most, status *status)
{
    return items <= most ||
           decline(status,
                   "the plans have %.2g steps and operands, past the verifier's limit of %.2g; use "
                   "fewer ranks or channels",
                   items, most);
}

/* ---- The plans ---- */

/* Whether the plans would be within the limits if every rank's were like this one. */
static bool check_if_typical(const proof_attempt *attempt, const tutti_plan *plan, status *status)
{
    const double ranks = plan->view->ranks, channels = plan->geometry.channels;
    const double items = (double)plan_items(plan) * ranks;
    return check_work(attempt, plan_proof_work(plan) * ranks / channels, 1, status) &&
           check_items(items / channels, MAX_KEPT_ITEMS, status) &&
           check_items(items, MAX_WRITTEN_ITEMS, status);
}

/* Refuses a job that is far too large at once. Rank 0 may be a root with far more to do than the
 * others, so a rank in the middle must be too large as well. */
static bool check_estimate(proof_attempt *attempt, const tutti_plan *of_rank_0, status *status)
{
    if (check_if_typical(attempt, of_rank_0, &(struct status){0}))
        return true;
    const tutti_view *view = of_rank_0->view;
    tutti_plan middle = {0};
    const bool is_written =
        plan_write_mixed(&middle, &attempt->call, attempt->mixture, view, view->ranks / 2, status);
    attempt->is_too_large = is_written && !check_if_typical(attempt, &middle, status);
    plan_free(&middle);
    return is_written && !attempt->is_too_large;
}

bool survey_attempt(proof_attempt *attempt, const tutti_view *view, status *status)
{
    tutti_plan plan = {0};
    const bool surveyed =
        plan_write_mixed(&plan, &attempt->call, attempt->mixture, view, 0, status) &&
        check_estimate(attempt, &plan, status) &&
        survey_plans(&plan, attempt->mixture, &attempt->survey, status);
    attempt->call.used_channels = surveyed ? plan.geometry.channels : 0;
    plan_free(&plan);
    return surveyed;
}

bool check_same_plans(const call *call, uint64_t first_digest, uint64_t second_digest,
                      status *status)
{
    return first_digest == second_digest ||
           fail(status,
                "%s wrote different plans for the same job; it must depend only on its arguments",
                call->algorithm->name);
}

static bool write_plans(prover *prover, mixture mixture, const tutti_view *view)
{
    uint64_t digest = digest_call(prover->call, mixture, view);
    for (int rank = 0; rank < view->ranks; rank++) {
        rank_plan *rank_plan = &prover->by_rank[rank];
        tutti_plan *plan = &rank_plan->plan;
        if (!plan_write_mixed(plan, prover->call, mixture, view, rank, prover->status))
            return false;
        digest = hash_in(digest, plan_digest(plan));
        index_map_free(&plan->port_numbers);
        if (!drop_repeated_channels(plan, prover->survey))
            return out_of_memory(prover->status);
        plan->geometry.is_sliced = false;
        prover->widest = MAX(prover->widest, plan->widest);
        rank_plan->connections = calloc((size_t)plan->ports.count + 1, sizeof(int));
        if (!rank_plan->connections)
            return out_of_memory(prover->status);
    }
    prover->input_blocks = prover->by_rank[0].plan.geometry.buffer_blocks[BUFFER_INPUT];
    return check_same_plans(prover->call, prover->survey->digest, digest, prover->status);
}

static void prover_free(prover *prover)
{
    for (int rank = 0; rank < prover->call->ranks; rank++) {
        plan_free(&prover->by_rank[rank].plan);
        free(prover->by_rank[rank].connections);
    }
    index_map_free(&prover->connection_numbers);
    void *const arrays[] = {
        prover->by_rank,           prover->walkers.items,      prover->messages.items,
        prover->connections.items, prover->cells.items,        prover->reads.items,
        prover->visits.items,      prover->combinations.items, prover->events.items,
        prover->causes.items,      prover->carried.items,      prover->runnable.items,
        prover->pending.items};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

/* ---- Packings ---- */

static bool prove_channel(prover *prover, bool *identical)
{
    index_map_clear(&prover->connection_numbers);
    prover->walkers.count = prover->connections.count = prover->messages.count = 0;
    prover->cells.count = prover->reads.count = prover->combinations.count = 0;
    prover->events.count = prover->causes.count = prover->carried.count = 0;
    prover->visits.count = prover->runnable.count = 0;
    if (prover->method == ON_NUMBERS)
        return walk_on_numbers(prover);
    return lay_out_cells(prover) && walk_round(prover) && check_exits(prover) &&
           check_results(prover, identical);
}

static bool prove_channels(prover *prover, bool *identical)
{
    for (prover->channel = 0; prover->channel < prover->survey->channels; prover->channel++) {
        const int first = prover->survey->first_alike[prover->channel];
        if (first == prover->channel && !prove_channel(prover, identical))
            return false;
        /* The messages of a channel that is not walked are those of the one that it is like. */
        if (prover->messages_digest)
            *prover->messages_digest += scramble(pair_key(prover->channel, first));
    }
    return true;
}

static bool prove_packing(prover *prover, int packing, bool *identical)
{
    prover->packing = packing;
    for (int rank = 0; rank < prover->call->ranks; rank++)
        prover->by_rank[rank].plan.geometry.pieces_per_message =
            packing == ANY_PACKING ? 1 : packing;
    return prove_channels(prover, identical);
}

/* Says which packing the fault needs, and gives the call a chunk that packs so. */
static bool name_packing(const prover *prover, call *call)
{
    geometry geometry = prover->by_rank[0].plan.geometry;
    geometry_finish(&geometry, TIB, prover->widest);
    call->chunk_bytes = MIN(prover->packing * geometry.piece_bytes, TIB);
    text_append(prover->status->message, sizeof prover->status->message,
                " (when a message holds %d of a sweep's blocks)", prover->packing);
    return false;
}

static bool prove_each_packing(prover *prover, proof_attempt *attempt)
{
    const int widest = prover->widest;
    const bool is_affordable = attempt->work <= attempt->max_work / widest;
    for (int i = 0; i < widest; i++) {
        if (i == SAMPLED_PACKINGS && !is_affordable)
            return decline(prover->status,
                           "its sweeps need a proof for each of %d ways to pack them into "
                           "messages, which is past the verifier's limit on work; sweep alike at "
                           "both ends of each connection, or use fewer ranks or channels",
                           widest);
        /* The two extremes come first, since they show most faults. */
        const int packing = i == 0 ? 1 : i == 1 ? widest : i;
        if (!prove_packing(prover, packing, &attempt->identical))
            return prover->status->code == STATUS_FAILED && name_packing(prover, &attempt->call);
    }
    attempt->work *= widest;
    return true;
}

static bool prove_packings(prover *prover, proof_attempt *attempt)
{
    if (attempt->method == ON_NUMBERS)
        return prove_channels(prover, &attempt->identical);
    const int only_packing = prover->widest == 1 ? 1 : prover->by_rank[0].plan.blocks_per_chunk;
    if (only_packing)
        return prove_packing(prover, only_packing, &attempt->identical);
    if (prove_packing(prover, ANY_PACKING, &attempt->identical))
        return true;
    /* That walk asks more of a plan than any one packing does, so its failure is no fault yet. */
    *prover->status = (status){0};
    attempt->identical = true;
    attempt->messages = 0;
    prover->work_left = 4 * attempt->max_work;
    return prove_each_packing(prover, attempt);
}

bool prove_surveyed(proof_attempt *attempt, const tutti_view *view, status *status)
{
    const plan_survey *survey = &attempt->survey;
    attempt->is_too_large =
        !(check_work(attempt, survey->work, survey->distinct_channels, status) &&
          check_items(survey->items, MAX_KEPT_ITEMS, status));
    if (attempt->is_too_large)
        return false;
    const call *call = &attempt->call;
    attempt->work = (int64_t)survey->work;
    attempt->identical = true;
    prover prover = {.call = call,
                     .survey = survey,
                     .method = attempt->method,
                     .by_rank = calloc((size_t)call->ranks, sizeof(rank_plan)),
                     .work_left = 4 * attempt->max_work,
                     .messages_digest = attempt->digests_messages ? &attempt->messages : NULL,
                     .status = status};
    if (!prover.by_rank)
        return out_of_memory(status);

    bool proved = write_plans(&prover, attempt->mixture, view);
    if (proved && !prove_packings(&prover, attempt)) {
        attempt->is_too_large = status->code == STATUS_UNSUPPORTED;
        proved = add_context(status, "%s", call->algorithm->name);
    }
    prover_free(&prover);
    return proved;
}

bool prove(proof_attempt *attempt, const tutti_view *view, status *status)
{
    return survey_attempt(attempt, view, status) && prove_surveyed(attempt, view, status);
}
