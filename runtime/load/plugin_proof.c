/* Which proofs and checks a plugin's call gets before use. */
#include "plugin_proof.h"

#include "numbers.h"
#include "plan/summary.h"
#include "proof_cache.h"
#include "smaller_shapes.h"
#include "system/variables.h"
#include "verify/in_place_mixtures.h"
#include "verify/prove.h"
#include "verify/ring_proof.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Limits on the work of a proof on symbols, of which the verifier does ten million a second. The
 * first admits one channel of a ring of 1,024 ranks. Only symbols show a race, so plans that can
 * race get more. */
static const double usual_work = 8e6, work_if_lanes_can_race = 4e7;

/* The most work for one channel of a smaller shape: a ring of 512 ranks. */
static const double smaller_shape_work = 2e6;

/* What an entry of the cache says of the plans with some digest. */
typedef enum cached_fact {
    IS_PROVED,
    IS_RIGHT_ON_NUMBERS,
    MODES_MIX,
    MODES_DO_NOT_MIX
} cached_fact;

/* ---- Which algorithms ---- */

typedef struct loaded_algorithm {
    const tutti_algorithm *algorithm;
    const struct loaded_algorithm *next;
} loaded_algorithm;

/* The list has no lock, which a forked child could find taken. */
static const loaded_algorithm *_Atomic loaded_algorithms;

bool needs_proof(const tutti_algorithm *algorithm)
{
    const loaded_algorithm *loaded = loaded_algorithms;
    while (loaded && loaded->algorithm != algorithm)
        loaded = loaded->next;
    return loaded;
}

bool require_proof(const tutti_algorithm *algorithm, status *status)
{
    if (needs_proof(algorithm))
        return true;
    loaded_algorithm *loaded = proof_cache_open(status) ? malloc(sizeof *loaded) : NULL;
    if (!loaded)
        return out_of_memory(status);
    *loaded = (loaded_algorithm){algorithm, loaded_algorithms};
    while (!atomic_compare_exchange_weak(&loaded_algorithms, &loaded->next, loaded))
        continue;
    return true;
}

bool read_verify_variable(bool *skips, status *status)
{
    bool verifies = true;
    const bool read = variable_switch("TUTTI_VERIFY", &verifies, status);
    *skips |= !verifies;
    return read;
}

/* ---- Each proof once ---- */

static bool is_known(uint64_t digest, cached_fact fact)
{
    return proof_cache_has(hash_in(digest, fact));
}

static bool remember(uint64_t digest, cached_fact fact)
{
    proof_cache_add(hash_in(digest, fact));
    return true;
}

/* An attempt that lets the survey take any plans that either method could prove. */
static proof_attempt widest_attempt(const call *call, mixture mixture)
{
    return (proof_attempt){*call, mixture, ON_NUMBERS, .max_work = max_work_on_numbers};
}

/* A walk on numbers holds only for its own packing. */
static uint64_t digest_for(proof_method method, uint64_t digest, const plan_survey *survey)
{
    return method == ON_NUMBERS ? hash_in(digest, (uint64_t)survey->packing) : digest;
}

/* The attempt has been surveyed. */
static bool prove_once(proof_attempt attempt, proof_method method, const tutti_view *view,
                       status *status)
{
    const uint64_t digest = digest_for(method, attempt.survey.digest, &attempt.survey);
    const cached_fact fact = method == ON_NUMBERS ? IS_RIGHT_ON_NUMBERS : IS_PROVED;
    attempt.method = method;
    attempt.max_work = method == ON_NUMBERS ? max_work_on_numbers : MAX_WORK;
    return is_known(digest, fact) ||
           (prove_surveyed(&attempt, view, status) && remember(digest, fact));
}

/* ---- Smaller shapes ---- */

/* A call like the real one, on fewer nodes. An algorithm may choose its plan by the whole size or
 * by a rank's part of it, so there is a call with each of those as it really is. */
typedef struct scaled_call {
    tutti_view *view;
    call sizes[2];
} scaled_call;

static bool scale_call(const call *real, const tutti_view *real_view, int nodes,
                       scaled_call *scaled, status *status)
{
    call smaller = *real;
    smaller.counts = NULL;
    if (!(scaled->view = smaller_shape(real_view, nodes, &smaller.root, status)))
        return false;
    smaller.ranks = scaled->view->ranks;
    scaled->sizes[0] = scaled->sizes[1] = smaller;
    call_set_bytes(&scaled->sizes[0], call_bytes(real));
    call_set_bytes(&scaled->sizes[1], call_bytes(real) / real->ranks * smaller.ranks);
    return true;
}

/* Of one channel. It is infinite if the algorithm declines the shape. */
static double work_on_smaller(const call *real, const tutti_view *real_view, int nodes)
{
    scaled_call scaled;
    if (!scale_call(real, real_view, nodes, &scaled, &(status){0}))
        return INFINITY;
    const double work = fmin(estimate_proof_work(&scaled.sizes[0], scaled.view),
                             estimate_proof_work(&scaled.sizes[1], scaled.view));
    free(scaled.view);
    return work / real->channels;
}

/* Sets `*proved_ranks` unless the algorithm declines the shape. Only a fault is a failure. */
static bool prove_on_smaller(const call *real, mixture mixture, const tutti_view *real_view,
                             int nodes, int *proved_ranks, status *status)
{
    scaled_call scaled;
    if (!scale_call(real, real_view, nodes, &scaled, status))
        return false;
    const int ranks = scaled.view->ranks;
    bool is_right = true;
    for (int i = 0; is_right && i < COUNT_OF(scaled.sizes); i++) {
        proof_attempt attempt = {scaled.sizes[i], mixture, .max_work = MAX_WORK};
        if (survey_attempt(&attempt, scaled.view, status) &&
            prove_once(attempt, ON_SYMBOLS, scaled.view, status))
            *proved_ranks = ranks;
        else
            is_right = status->code == STATUS_UNSUPPORTED ||
                       add_context(status, "on %d ranks, a smaller shape like the real one", ranks);
    }
    free(scaled.view);
    return is_right;
}

/* The shapes grow until they cost too much. The first that the algorithm accepts may cost more. */
static bool prove_on_smaller_shapes(call *call, mixture mixture, const tutti_view *view,
                                    status *status)
{
    int *proved_ranks = &call->proof.smaller_ranks, tried = 1;
    for (int limit = 2; limit < view->nodes; limit += limit / 2) {
        const int nodes = similar_count(view->nodes, limit);
        if (nodes <= tried)
            continue;
        tried = nodes;
        const double work = work_on_smaller(call, view, nodes);
        if (isfinite(work) && work > (*proved_ranks ? smaller_shape_work : usual_work))
            break;
        if (!prove_on_smaller(call, mixture, view, nodes, proved_ranks, status))
            return false;
    }
    return true;
}

/* ---- The policy ---- */

/* Numbers show no race, nor whether an all-to-all-v's steps are as long as their data. */
static bool needs_symbols(const proof_attempt *attempt)
{
    return attempt->survey.can_race || collective_has_counts(attempt->call.collective);
}

static proof_method choose_method(const proof_attempt *attempt)
{
    const double affordable = needs_symbols(attempt) ? work_if_lanes_can_race : usual_work;
    return attempt->survey.work <= affordable ? ON_SYMBOLS : ON_NUMBERS;
}

/* The attempt has been surveyed. Declines if its plans are past the verifier's limits. */
static bool prove_real_shape(call *call, const proof_attempt *attempt, const tutti_view *view,
                             status *status)
{
    if (choose_method(attempt) == ON_NUMBERS) {
        const bool is_right = prove_once(*attempt, ON_NUMBERS, view, status);
        if (is_right && !needs_symbols(attempt))
            return true;
        if (is_right ? !prove_on_smaller_shapes(call, attempt->mixture, view, status)
                     : status->code != STATUS_UNSUPPORTED)
            return false;
        if (call->proof.smaller_ranks) {
            call->proof.extent = PROOF_SMALLER_SHAPES;
            return true;
        }
    }
    return prove_once(*attempt, ON_SYMBOLS, view, status);
}

/* A call that is too large to prove is left unproved, but only if smaller shapes show no fault. */
static bool leave_unproved(call *call, mixture mixture, const tutti_view *view, status *status)
{
    const struct status too_large = *status;
    call->proof.extent = PROOF_SKIPPED;
    if (!prove_on_smaller_shapes(call, mixture, view, status))
        return false;
    *status = too_large;
    return call->proof.smaller_ranks ||
           add_context(status,
                       "%s cannot be proved here, nor on a smaller shape (--no-verify or "
                       "TUTTI_VERIFY=off uses it unproved)",
                       call->algorithm->name);
}

/* A digest of only some ranks' plans must not stand for a proof. */
static bool prove_summarized(call *call, mixture mixture, const tutti_view *view,
                             const plan_summary *summary, status *status)
{
    call->proof.extent = PROOF_REAL_SHAPE;
    if (!summary->is_sampled && is_known(summary->digest, IS_PROVED))
        return true;
    if (summary->work > usual_work && prove_ring(call, view, &(uint64_t){0}))
        return remember(summary->digest, IS_PROVED);
    proof_attempt attempt = widest_attempt(call, mixture);
    if (!survey_attempt(&attempt, view, status))
        return attempt.is_too_large && leave_unproved(call, mixture, view, status);
    if (!summary->is_sampled &&
        !check_same_plans(call, summary->digest, attempt.survey.digest, status))
        return false;
    return prove_real_shape(call, &attempt, view, status) ||
           (status->code == STATUS_UNSUPPORTED && leave_unproved(call, mixture, view, status));
}

static bool fill_in_proof(call *call, mixture mixture, const tutti_view *view, status *status)
{
    plan_summary summary;
    if (!summarize_plans(call, mixture, view, &summary, status)) {
        call->proof.extent = status->code == STATUS_FAILED ? PROOF_FAULT : PROOF_NONE;
        return false;
    }
    call->proof = (call_proof){.extent = PROOF_SKIPPED, .digest = summary.digest};
    struct status outcome = {0};
    if (call->skips_proof || prove_summarized(call, mixture, view, &summary, &outcome))
        return true;
    *status = outcome;
    call->proof.extent = status->code == STATUS_UNSUPPORTED ? PROOF_NONE : PROOF_FAULT;
    return call->proof.extent == PROOF_FAULT && add_context(status, "the proof fails");
}

bool call_prove(call *call, const tutti_view *view, status *status)
{
    return call->proof.extent || !needs_proof(call->algorithm) ||
           fill_in_proof(call, (mixture){0}, view, status);
}

/* Passes on a fault, but not that the algorithm declined the call or that it could not be proved.
 */
static bool is_no_fault(const status *outcome, status *status)
{
    if (outcome->code == STATUS_UNSUPPORTED)
        return true;
    *status = *outcome;
    return false;
}

bool call_check_largest_shape(const call *call, const tutti_view *view, status *status)
{
    proof_attempt attempt = {*call, .max_work = MAX_WORK};
    struct status outcome = {0};
    return call->proof.extent != PROOF_SMALLER_SHAPES ||
           (survey_attempt(&attempt, view, &outcome) &&
            prove_once(attempt, ON_SYMBOLS, view, &outcome)) ||
           is_no_fault(&outcome, status) || add_context(status, "the proof fails");
}

/* ---- Ranks that differ in being in place ---- */

bool call_check_differing_root(const call *call, const tutti_view *view, status *status)
{
    struct call mixed = *call;
    struct status outcome = {0};
    return !root_can_differ(call) ||
           fill_in_proof(&mixed, (mixture){.root_differs = true}, view, &outcome) ||
           is_no_fault(&outcome, status) ||
           add_context(status, "when %s in place",
                       call->in_place ? "only the root is" : "all but the root are");
}

/* Ranks in either mode must come to one answer, so both judge by the call out of place. */
static bool modes_mix(const call *call, const tutti_view *view)
{
    proof_attempt apart = widest_attempt(call, (mixture){0}), in_place = apart;
    apart.call.in_place = false;
    in_place.call.in_place = true;
    if (!survey_attempt(&apart, view, &(status){0}) ||
        !survey_attempt(&in_place, view, &(status){0}))
        return false;
    const proof_method method = choose_method(&apart);
    const uint64_t both =
        digest_for(method, apart.survey.digest + in_place.survey.digest, &apart.survey);
    if (is_known(both, MODES_MIX) || is_known(both, MODES_DO_NOT_MIX))
        return is_known(both, MODES_MIX);
    const bool mixes = prove_every_mixture(&apart.call, view, method);
    remember(both, mixes ? MODES_MIX : MODES_DO_NOT_MIX);
    return mixes;
}

uint64_t call_agreement_digest(const call *call, const tutti_view *view)
{
    struct call other = *call;
    other.in_place = !call->in_place;
    const bool has_root = collective_has_root(call->collective);
    plan_summary both;
    if (!(has_root || ranks_can_differ(call)) ||
        !summarize_plans(&other, (mixture){0}, view, &both, &(status){0}))
        return call->proof.digest;
    both.digest += call->proof.digest;
    const bool mixes = has_root || call->skips_proof ||
                       (!both.is_sampled && is_known(both.digest, MODES_MIX)) ||
                       (prove_ring_mixtures(call, view) && remember(both.digest, MODES_MIX)) ||
                       modes_mix(call, view);
    return mixes ? both.digest : call->proof.digest;
}
