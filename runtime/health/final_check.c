/* The check of the last calls that destroy makes. */
#include "final_check.h"

#include "numbers.h"
#include "system/log.h"

#include <math.h>
#include <stdlib.h>

/* A timeout of days stands for none, as under libnccl.so.2. NCCL's destroy waits for no other rank,
 * so this one then waits only for longer than ranks are ordinarily apart, and leaves it to a late
 * rank to report a disagreement. */
static const double longest_unbounded_wait_s = 30, longest_timeout_s = 24 * 3600;

/* Nothing wakes the progress thread when an operation ends. While a rank may be waiting for that,
 * the thread looks this often at first, and then on every tick. */
static const double watch_s = 0.002, close_watch_s = 2;

enum { NO_RECEIVER = -1 };

/* The sends and receives between this rank and one other. */
typedef struct pair_count {
    uint64_t sent, taken;       /* `taken` is what the other has said that it received */
    uint64_t received, claimed; /* `claimed` is what the other has said that it sent */
    uint64_t ticket;            /* of the last receive */
    bool has_left;
    bool is_confirmed; /* the other has asked about its sends, and has been answered */
} pair_count;

/* NULL if there is no memory, which fails the communicator. */
static pair_count *pair_with(final_check *check, int rank)
{
    if (!check->pairs &&
        !(check->pairs = calloc((size_t)check->control->ranks, sizeof(pair_count))))
        control_out_of_memory(check->control);
    return check->pairs ? &check->pairs[rank] : NULL;
}

void final_check_count(final_check *check, const transfer *transfers, int count, uint64_t ticket)
{
    for (const transfer *at = transfers; at < transfers + count; at++) {
        pair_count *pair =
            at->bytes && at->peer != check->control->rank ? pair_with(check, at->peer) : NULL;
        if (pair && at->sends) {
            pair->sent++;
        } else if (pair) {
            pair->received++;
            pair->ticket = ticket;
        }
    }
}

transfer_totals final_check_totals(const final_check *check)
{
    transfer_totals totals = {0};
    for (int rank = 0; check->pairs && rank < check->control->ranks; rank++) {
        totals.sent += check->pairs[rank].sent;
        totals.received += check->pairs[rank].received;
    }
    return totals;
}

/* ---- On the progress thread ---- */

static void watch_queue(final_check *check)
{
    check->watch_until_s = env->now_s() + close_watch_s;
    sync_wake_progress(check->control->sync);
}

static void want(final_check *check, const last_call *call)
{
    if (call->sequence <= check->wanted.sequence)
        return;
    check->wanted = *call;
    overlay_flood(check->control, FRAME_CLOSING, 0, call, sizeof *call);
    watch_queue(check);
}

static void agree(final_check *check, uint64_t sequence)
{
    control_plane *control = check->control;
    check->agreed = sequence;
    for (int side = 0; side < 2; side++)
        if (tree_child(control->rank, side) < control->ranks)
            control_post(control, tree_child(control->rank, side), FRAME_AGREED, sequence, NULL, 0);
    sync_wake_callers(control->sync);
}

static bool on_finished(final_check *check, const frame *frame, const uint64_t *signature)
{
    const history *history = &check->control->history;
    const int side = frame->from - tree_child(check->control->rank, 0);
    if (frame->bytes != sizeof *signature || (side != 0 && side != 1))
        return true;
    if (!signature_check_on_frame(check->signatures, frame, signature))
        return false;
    if (frame->detail < history_earliest(history) ||
        *signature == history_signature(history, frame->detail))
        check->subtrees[side] = frame->detail;
    return true;
}

static bool on_sent(final_check *check, const frame *frame, pair_count *pair,
                    uint64_t finished_ticket)
{
    if (pair->claimed < frame->detail)
        watch_queue(check);
    pair->claimed = frame->detail;
    if (pair->received < pair->claimed || finished_ticket < pair->ticket)
        return false;
    control_post(check->control, frame->from, FRAME_RECEIVED, pair->received, &(bool){false},
                 sizeof(bool));
    pair->is_confirmed = true;
    return true;
}

bool final_check_on_frame(final_check *check, const frame *frame, const void *payload,
                          uint64_t finished_ticket)
{
    if (check->control->phase < READY)
        return false;
    if (frame->kind == FRAME_FINISHED)
        return on_finished(check, frame, payload);
    const bool is_of_pair = frame->kind == FRAME_SENT || frame->kind == FRAME_RECEIVED;
    pair_count *pair = is_of_pair ? pair_with(check, frame->from) : NULL;
    if (frame->kind == FRAME_SENT && pair)
        return on_sent(check, frame, pair, finished_ticket);
    if (frame->kind == FRAME_RECEIVED && pair && frame->bytes == 1) {
        pair->taken = MAX(pair->taken, frame->detail);
        pair->has_left |= *(const char *)payload != 0;
    }
    if (frame->kind == FRAME_CLOSING && frame->bytes == sizeof(last_call))
        want(check, payload);
    if (frame->kind == FRAME_AGREED)
        agree(check, frame->detail);
    sync_wake_callers(check->control->sync);
    return true;
}

double final_check_poll(final_check *check, uint64_t finished_calls, bool is_busy, double now_s)
{
    control_plane *control = check->control;
    if (check->reported < check->wanted.sequence) {
        uint64_t through = MIN(finished_calls, check->wanted.sequence);
        for (int side = 0; side < 2; side++)
            if (tree_child(control->rank, side) < control->ranks)
                through = MIN(through, check->subtrees[side]);
        const uint64_t signature = history_signature(&control->history, through);
        if (through > check->reported && through >= history_earliest(&control->history)) {
            check->reported = through;
            if (control->rank == 0)
                agree(check, through);
            else
                control_post(control, tree_parent(control->rank), FRAME_FINISHED, through,
                             &signature, sizeof signature);
        }
    }
    if (check->watch_until_s == 0 || !is_busy)
        return INFINITY;
    return now_s + (now_s < check->watch_until_s ? watch_s : TICK_S);
}

/* ---- In destroy ---- */

/* Every message carries the signature, so finishing such a call shows that all ranks made it. */
static bool hears_from_all(const call_signature *call_signature)
{
    const collective kind = call_signature->kind;
    return kind >= COLLECTIVE_COUNT || !collective_moves_data(kind) ||
           (call_signature->count > 0 && collective_needs_every_rank(kind));
}

static void fail_for_receives(final_check *check, int sender, int receiver, uint64_t sent,
                              uint64_t received)
{
    control_fail(check->control, TUTTI_MISMATCH, &(rank_list){&receiver, 1, 1},
                 "ranks disagree: rank %d destroyed the communicator after receiving %llu of rank "
                 "%d's %llu sends",
                 receiver, (unsigned long long)received, sender, (unsigned long long)sent);
}

/* Returns a receiver that has yet to answer, or NO_RECEIVER. */
static int check_pairs(final_check *check)
{
    control_plane *control = check->control;
    int awaited = NO_RECEIVER;
    for (int rank = 0; check->pairs && rank < control->ranks; rank++) {
        const pair_count *pair = &check->pairs[rank];
        if (pair->claimed > pair->received)
            fail_for_receives(check, rank, control->rank, pair->claimed, pair->received);
        if (pair->has_left && pair->taken < pair->sent)
            fail_for_receives(check, control->rank, rank, pair->sent, pair->taken);
        awaited = pair->taken < pair->sent ? rank : awaited;
    }
    return awaited;
}

/* Returns whether a rank has yet to answer. One that has left has already waited for the rest. */
static bool check_calls(final_check *check, const last_call *own)
{
    control_plane *control = check->control;
    if (check->wanted.sequence > own->sequence)
        control_fail(control, TUTTI_MISMATCH, &(rank_list){&control->rank, 1, 1},
                     "ranks disagree on call #%llu: rank %d called %s; rank %d destroyed the "
                     "communicator after call #%llu",
                     (unsigned long long)check->wanted.sequence, (int)check->wanted.rank,
                     call_signature_describe(&check->wanted.call_signature).text, control->rank,
                     (unsigned long long)own->sequence);
    overlay_check_leaver(control);
    return !hears_from_all(&own->call_signature) && check->agreed < own->sequence &&
           !control->overlay.has_leaver;
}

static void warn_unchecked(const final_check *check, const last_call *own, bool awaits_calls)
{
    control_plane *control = check->control;
    log_line(LOG_NONE, control->rank,
             "destroy could not check that the other ranks matched its last %s: %s",
             awaits_calls ? call_signature_name(&own->call_signature) : "sends",
             control->failure.result ? control->failure.message : "they are late");
}

static void ask_ranks(final_check *check, const last_call *own)
{
    control_plane *control = check->control;
    if (!hears_from_all(&own->call_signature))
        want(check, own);
    for (int rank = 0; check->pairs && rank < control->ranks; rank++) {
        const pair_count *pair = &check->pairs[rank];
        if (pair->received && !pair->is_confirmed)
            control_post(control, rank, FRAME_RECEIVED, pair->received, &(bool){true},
                         sizeof(bool));
        if (pair->taken < pair->sent)
            control_post(control, rank, FRAME_SENT, pair->sent, NULL, 0);
    }
    sync_wake_progress(control->sync);
}

bool final_check_run(final_check *check, double timeout_s)
{
    control_plane *control = check->control;
    const last_call own = last_call_of(control);
    if (control->sync->state != RUNNING || control->phase != READY || control->ranks == 1)
        return true;
    ask_ranks(check, &own);

    const bool has_timeout = timeout_s <= longest_timeout_s;
    const double until_s = env->now_s() + (has_timeout ? timeout_s : longest_unbounded_wait_s);
    for (;;) {
        const bool awaits_calls = check_calls(check, &own);
        int receiver = check_pairs(check);
        const bool is_pending = awaits_calls || receiver != NO_RECEIVER;
        const bool is_overdue = env->now_s() >= until_s;
        if (is_overdue && has_timeout && awaits_calls)
            diagnose_timeout(check->signatures->diagnosis, own.sequence, &own.call_signature,
                             timeout_s);
        else if (is_overdue && has_timeout && is_pending)
            control_fail(
                control, TUTTI_TIMED_OUT, &(rank_list){&receiver, 1, 1},
                "destroy timed out after %g s: rank %d has not received all of rank %d's sends",
                timeout_s, receiver, control->rank);
        /* After any failure, a send that is not known to have arrived counts as lost. */
        const tutti_result failure = control->failure.result;
        if (failure == TUTTI_MISMATCH || (is_pending && failure == TUTTI_TIMED_OUT) ||
            (failure && has_timeout && receiver != NO_RECEIVER))
            return false;
        /* A diagnosis always ends in a failure, and soon. */
        if (control_has_failed(control) || control->sync->state != RUNNING ||
            (!control->is_diagnosing && (!is_pending || is_overdue))) {
            if (is_pending)
                warn_unchecked(check, &own, awaits_calls);
            return true;
        }
        sync_wait(control->sync, control->is_diagnosing ? INFINITY : until_s);
    }
}
