/* Proving a plugin or a schedule before it is used. libtutti and the commands both come here.
 *
 * What is proved, and so the answer, depends only on the call and the view, never on a clock or on
 * what was proved before. Every rank therefore comes to the same answer. */
#pragma once

#include "plan/call.h"

/* Whether the algorithm was loaded from a user's file. It may be NULL. */
bool needs_proof(const tutti_algorithm *algorithm);

/* Has the algorithm proved before use from now on. Processes that are forked after this share what
 * they prove. */
bool require_proof(const tutti_algorithm *algorithm, status *status);

/* Sets `*skips` if TUTTI_VERIFY is off. */
bool read_verify_variable(bool *skips, status *status);

/* Fills in the `proof` of a settled call, unless that has been done or its algorithm needs none. A
 * wrong plan is STATUS_FAILED. One that is too large to prove is left at PROOF_SKIPPED if it is
 * right on smaller shapes, and is declined if it has none. Each distinct set of plans is proved
 * once. It all happens in the caller's process. */
bool call_prove(call *call, const tutti_view *view, status *status);

/* Each of these two proves more of a settled call to a plugin, and fails only for a fault. The
 * first looks for races on the real shape as far as the verifier's limits allow, which can take a
 * minute. The second takes the root of a broadcast or reduce to differ from the other ranks in
 * being in place, as in an application. */
bool call_check_largest_shape(const call *call, const tutti_view *view, status *status);
bool call_check_differing_root(const call *call, const tutti_view *view, status *status);

/* A digest of a proved call's plans, for its ranks to compare. Ranks that differ in being in place
 * get the same one only if every such mixture is proved, or if just the root can differ. */
uint64_t call_agreement_digest(const call *call, const tutti_view *view);
