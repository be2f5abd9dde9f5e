/* Which plans a proof takes in. An algorithm is arbitrary code, and may write other plans for
 * anything in its job, so the verifier varies the job and proves each new set of plans. */
#include "verify.h"

#include "child_monitor.h"
#include "in_place_mixtures.h"
#include "numbers.h"
#include "plan/algorithms.h"
#include "plan/link_source.h"
#include "plan/selector.h"
#include "plan/summary.h"
#include "prove.h"
#include "subprocess.h"
#include "text.h"

#include <math.h>

/* Other sizes are searched up to this, which is more than a collective on a GPU usually moves. */
static const int64_t max_searched_bytes = 16 * GIB;

enum {
    /* The search compares the plans of this many ranks. */
    SEARCHED_RANKS = 4,
    /* Other numbers of channels are tried while they make no more than this, times the ranks. */
    MAX_RANK_CHANNELS = 64,
    /* What a GPU has between nodes, by default. */
    USUAL_CHANNELS = 16,
    /* An all-to-all-v that sees its counts is tried with this many other seeds. */
    OTHER_SEEDS = 4,
    /* The search may take this much work, about a second, and four times the call's own proof. */
    SEARCH_WORK = 20000000,
};

typedef struct verifier {
    const tutti_view *view;
    proof *proof;
    status *status;
    int64_t work_left;
    index_map digests; /* of the plans that the search has met */
} verifier;

/* Four channels take both of a double tree's trees through two NICs. Each costs as much again, so a
 * large job gets only the two trees. */
static preferences preferred(int ranks)
{
    return (preferences){.channels = ranks <= 256 ? 4 : 2, .chunk_bytes = 512 * KIB};
}

/* Hashes the plans of `ranks` ranks, from the first to the last, into a digest that is not 0.
 * Returns 0 if one cannot be written. */
static uint64_t digest_plans(uint64_t digest, const call *call, const tutti_view *view, int ranks)
{
    tutti_plan plan = {0};
    child_monitor_series(true);
    for (int64_t i = 0; digest && i < ranks; i++) {
        const int rank = (int)(i * (view->ranks - 1) / MAX(ranks - 1, 1));
        digest = plan_write(&plan, call, view, rank, &(status){0})
                     ? hash_in(digest, plan_digest(&plan))
                     : 0;
    }
    child_monitor_series(false);
    plan_free(&plan);
    return digest;
}

/* Proves plans other than the call's own. The algorithm is free to decline those. */
static bool prove_variant(verifier *verifier, proof_attempt attempt)
{
    proof *proof = verifier->proof;
    status status;
    attempt.max_work = MIN(verifier->work_left, MAX_WORK);
    if (prove(&attempt, verifier->view, &status)) {
        verifier->work_left -= attempt.work;
        proof->identical &= attempt.identical;
        return true;
    }
    proof->is_partial |= attempt.is_too_large;
    if (status.code == STATUS_UNSUPPORTED)
        return true;

    char *message = status.message;
    if (attempt.mixture.root_differs)
        text_append(message, sizeof status.message, " (when %s in place, as in an application)",
                    attempt.call.in_place ? "only the root is" : "all but the root are");
    if (attempt.call.count != proof->call.count)
        text_append(message, sizeof status.message, " (at a size of %lld bytes)",
                    (long long)call_bytes(&attempt.call));
    if (attempt.call.seed != proof->call.seed)
        text_append(message, sizeof status.message, " (with a seed of %lld)",
                    (long long)attempt.call.seed);
    if (attempt.call.channels != proof->call.channels)
        text_append(message, sizeof status.message, " (with %d channel%s)", attempt.call.channels,
                    attempt.call.channels == 1 ? "" : "s");
    proof->call = attempt.call;
    *verifier->status = status;
    return false;
}

/* An application may register its buffers whether or not the author has thought to try it. */
static bool as_registered(const call *call, struct call *registered)
{
    *registered = *call;
    registered->registered = true;
    return !call->registered && call_may_be_direct(registered);
}

static bool prove_call(verifier *verifier)
{
    const tutti_view *view = verifier->view;
    call *call = &verifier->proof->call;
    if (!call_settle(call, view, preferred(call->ranks), verifier->status))
        return false;
    proof_attempt own = {*call, .max_work = MAX_WORK};
    const bool proved = prove(&own, view, verifier->status);
    *call = own.call;
    if (!proved)
        return false;
    verifier->proof->identical = own.identical;

    struct call registered;
    verifier->work_left = MAX_WORK;
    if (root_can_differ(call) &&
        !prove_variant(verifier, (proof_attempt){*call, .mixture.root_differs = true}))
        return false;
    if (as_registered(call, &registered) &&
        digest_plans(digest_call(call, (mixture){0}, view), &registered, view, view->ranks) !=
            own.survey.digest &&
        !prove_variant(verifier, (proof_attempt){.call = registered}))
        return false;
    verifier->work_left = SEARCH_WORK + 4 * own.work;
    return true;
}

/* ---- Searching other sizes and numbers of channels ---- */

static bool prove_in_both_modes(verifier *verifier, const call *call)
{
    return prove_variant(verifier, (proof_attempt){.call = *call}) &&
           (!root_can_differ(call) ||
            prove_variant(verifier, (proof_attempt){*call, .mixture.root_differs = true}));
}

static bool try_channels(verifier *verifier, const call *call)
{
    static const int counts[] = {1, 2, 3, 4, 8, 16, 32};
    struct call other = *call;
    for (int i = 0; i < COUNT_OF(counts) && counts[i] * call->ranks <= MAX_RANK_CHANNELS; i++) {
        other.channels = counts[i];
        if (other.channels != call->channels && !prove_in_both_modes(verifier, &other))
            return false;
    }
    return true;
}

/* Notes the call's plans as met. Plans that cannot be written are always new, so that a proof finds
 * out why. */
static bool meet_plans(verifier *verifier, const call *call, uint64_t *digest, bool *are_new)
{
    const int known = verifier->digests.count;
    *digest = digest_plans(1, call, verifier->view, MIN(call->ranks, SEARCHED_RANKS));
    const int number =
        index_map_get(&verifier->digests, hash_in(*digest, digest_empty_blocks(call)));
    *are_new = number == known || *digest == 0;
    return number >= 0 || out_of_memory(verifier->status);
}

/* 0, 1, 2, 3, 4, 7, 8, 13, 16, 25, ...: the powers of two, and an odd number between each pair. */
static int64_t next_count(int64_t count)
{
    return count < 4 ? count + 1 : count % 2 ? (count - 1) / 3 * 4 : count / 2 * 3 + 1;
}

/* `proved` is a call whose own plans have been proved. */
static bool search_from(verifier *verifier, const call *proved, bool channels_are_open)
{
    uint64_t first, digest;
    bool are_new;
    if (!meet_plans(verifier, proved, &first, &are_new) ||
        (are_new && channels_are_open && !try_channels(verifier, proved)))
        return false;
    if (!collective_moves_data(proved->collective) || proved->counts)
        return true;

    call call = *proved;
    for (int i = 0; call_shows_counts(proved) && i < OTHER_SEEDS; i++) {
        call.seed++;
        if (!prove_in_both_modes(verifier, &call))
            return false;
    }
    call.seed = proved->seed;
    for (call.count = 0; call_bytes(&call) <= max_searched_bytes;
         call.count = next_count(call.count)) {
        if (!meet_plans(verifier, &call, &digest, &are_new))
            return false;
        verifier->proof->varies_with_size |= digest && first && digest != first;
        if (are_new && !(prove_in_both_modes(verifier, &call) &&
                         (!digest || !channels_are_open || try_channels(verifier, &call))))
            return false;
    }
    return true;
}

/* ---- The ways in ---- */

static bool prove_only_call(const void *view, void *proof, status *status)
{
    return prove_call(&(verifier){.view = view, .proof = proof, .status = status});
}

static bool is_built_in(const tutti_algorithm *algorithm)
{
    const int index = name_index(algorithm->name, algorithm_name);
    return index >= 0 && built_in_algorithms[index] == algorithm;
}

/* An algorithm that serves only one mode has no mixtures. libtutti lets a built-in algorithm run
 * any mixture, and the tests prove those. */
static void prove_mixtures(const tutti_view *view, proof *proof)
{
    call other = proof->call;
    other.in_place = !other.in_place;
    const double work = ranks_can_differ(&other) ? estimate_proof_work(&other, view) : INFINITY;
    if (isinf(work) || is_built_in(other.algorithm))
        return;
    if (work > SEARCH_WORK && modes_have_one_pattern(&other, view))
        proof->is_partial = true;
    else
        proof->needs_one_mode = !prove_every_mixture(&other, view, ON_SYMBOLS);
}

static void write_caveat(proof *proof)
{
    const struct {
        bool applies;
        const char *text;
    } caveats[] = {
        {proof->is_partial, "its plans for some other sizes or buffers were too large to prove"},
        {proof->varies_with_size && !proof->is_partial,
         call_shows_counts(&proof->call)
             ? "its plans vary with the counts, so only those tried are proved"
             : "its plans vary with the size, so only those found are proved"},
        {proof->needs_one_mode, "only with all ranks in place or none"},
        {!proof->identical, "ranks reduce in different orders, so their floats may differ"},
    };
    for (int i = 0; i < COUNT_OF(caveats); i++)
        if (caveats[i].applies)
            text_append(proof->caveat, sizeof proof->caveat, "%s%s", *proof->caveat ? "; " : "",
                        caveats[i].text);
}

/* An algorithm that reads the links may treat each NIC's channel differently, and a few channels do
 * not reach them all. */
static bool try_usual_channels(verifier *verifier, call call)
{
    if (!verifier->view->link_source->was_read || call.channels == USUAL_CHANNELS ||
        USUAL_CHANNELS * call.ranks <= MAX_RANK_CHANNELS)
        return true;
    call.channels = USUAL_CHANNELS;
    return prove_variant(verifier, (proof_attempt){.call = call});
}

static bool prove_and_search(const void *view, void *result, status *status)
{
    verifier verifier = {.view = view, .proof = result, .status = status};
    const bool channels_are_open = verifier.proof->call.channels == 0;
    if (!prove_call(&verifier))
        return false;
    const call call = verifier.proof->call;
    struct call registered;
    const bool proved =
        call.ranks == 1 || ((!channels_are_open || try_usual_channels(&verifier, call)) &&
                            search_from(&verifier, &call, channels_are_open) &&
                            (!as_registered(&call, &registered) ||
                             search_from(&verifier, &registered, channels_are_open)));
    index_map_free(&verifier.digests);
    if (proved) {
        prove_mixtures(view, verifier.proof);
        write_caveat(verifier.proof);
    }
    return proved;
}

static bool begin_proof(const call *call, proof *proof, status *status)
{
    *proof = (struct proof){.call = *call, .identical = true};
    return call_check(&proof->call, status);
}

bool verify(const call *call, const tutti_view *view, proof *proof, status *status)
{
    return begin_proof(call, proof, status) &&
           run_in_child("the verifier", prove_only_call, view, proof, sizeof *proof, status);
}

bool verify_in_process(const call *call, const tutti_view *view, proof *proof, status *status)
{
    return begin_proof(call, proof, status) && prove_only_call(view, proof, status);
}

bool verify_algorithm(const call *call, const tutti_view *view, proof *proof, status *status)
{
    return begin_proof(call, proof, status) &&
           run_in_child("the verifier", prove_and_search, view, proof, sizeof *proof, status);
}

const char *proof_caveat(const proof *proof)
{
    return proof->caveat;
}
