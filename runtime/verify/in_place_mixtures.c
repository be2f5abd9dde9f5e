/* Proving a call right whichever of its ranks are in place.
 *
 * Two proofs cover all the mixtures if each rank's steps use its connections alike in both modes,
 * and each message holds the same in both. A rank of a mixture then receives just what it does when
 * all ranks are in its own mode, with the same waits, and so it computes and sends the same. Other
 * plans need a proof for each mixture, which only a few ranks can afford. */
#include "in_place_mixtures.h"

#include "numbers.h"
#include "plan/summary.h"
#include "ring_proof.h"

/* Mixtures are proved one by one up to this many ranks and this work in all, about half a second.
 */
enum { MAX_ENUMERATED_RANKS = 8, MAX_ENUMERATION_WORK = 4000000 };

bool ranks_can_differ(const call *call)
{
    return call->ranks > 1 && collective_is_symmetric(call->collective) && !call->registered &&
           call->collective != SENDRECV;
}

bool root_can_differ(const call *call)
{
    return call->ranks > 1 && collective_has_root(call->collective) &&
           call->in_place == collective_table[call->collective].only_root_has[BUFFER_OUTPUT];
}

/* The steps that finish an average are Tutti's own, and stay within a rank. */
static call in_mode(const call *asked, bool in_place)
{
    call call = *asked;
    call.in_place = in_place;
    call.op = call.op == OP_AVG ? OP_SUM : call.op;
    return call;
}

bool modes_have_one_pattern(const call *call, const tutti_view *view)
{
    const struct call modes[] = {in_mode(call, false), in_mode(call, true)};
    tutti_plan plans[2] = {0};
    bool are_alike = true;
    for (int rank = 0, stride = 1; are_alike && rank < view->ranks; rank += stride) {
        are_alike = plan_write(&plans[0], &modes[0], view, rank, &(status){0}) &&
                    plan_write(&plans[1], &modes[1], view, rank, &(status){0}) &&
                    plan_message_pattern(&plans[0]) == plan_message_pattern(&plans[1]);
        stride = are_alike && rank == 0 ? rank_sampling_stride(&plans[0]) : stride;
    }
    plan_free(&plans[0]);
    plan_free(&plans[1]);
    return are_alike;
}

static bool modes_send_the_same(const call *call, const tutti_view *view, proof_method method)
{
    proof_attempt apart = {in_mode(call, false), .method = method, .digests_messages = true,
                           .max_work = method == ON_NUMBERS ? max_work_on_numbers : MAX_WORK};
    proof_attempt in_place = apart;
    in_place.call.in_place = true;
    return prove(&apart, view, &(status){0}) && prove(&in_place, view, &(status){0}) &&
           apart.messages == in_place.messages;
}

static bool prove_each_mixture(const call *call, const tutti_view *view)
{
    const struct call apart = in_mode(call, false);
    if (view->ranks > MAX_ENUMERATED_RANKS ||
        estimate_proof_work(&apart, view) * (1 << view->ranks) > MAX_ENUMERATION_WORK)
        return false;
    for (uint32_t ranks = 0; ranks < 1U << view->ranks; ranks++)
        if (!prove(&(proof_attempt){apart, {.flipped_ranks = ranks}, .max_work = MAX_WORK}, view,
                   &(status){0}))
            return false;
    return true;
}

bool prove_every_mixture(const call *call, const tutti_view *view, proof_method method)
{
    return (modes_have_one_pattern(call, view) && modes_send_the_same(call, view, method)) ||
           prove_each_mixture(call, view);
}

bool prove_ring_mixtures(const call *call, const tutti_view *view)
{
    const struct call modes[] = {in_mode(call, false), in_mode(call, true)};
    uint64_t apart, in_place;
    return prove_ring(&modes[0], view, &apart) && prove_ring(&modes[1], view, &in_place) &&
           apart == in_place && modes_have_one_pattern(call, view);
}
