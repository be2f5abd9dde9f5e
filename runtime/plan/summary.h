/* Digests of all the ranks' plans for a call, and the work that proving them would take. */
#pragma once

#include "plan.h"

typedef struct plan_summary {
    /* Of all that a proof depends on: the plans, the view's tours and what the result must be.
     * Sizes are left out, so calls that differ only in size have one digest unless the algorithm
     * writes other plans for them. */
    uint64_t digest;
    double work;
    bool is_sampled; /* the plans were too long to write them all, so the digest lacks some */
} plan_summary;

/* Writes every rank's plan. The call must be settled. Fails or declines as the algorithm does. */
bool summarize_plans(const call *call, mixture mixture, const tutti_view *view,
                     plan_summary *summary, status *status);

/* Of which blocks of an all-to-all-v are empty. A proof does not check those. */
uint64_t digest_empty_blocks(const call *call);

/* The digest of the call alone. Hashing each rank's plan_digest() into it gives the summary's. */
uint64_t digest_call(const call *call, mixture mixture, const tutti_view *view);

/* The work of a proof if every rank's plan is like rank 0's. Infinite if that cannot be written. */
double estimate_proof_work(const call *call, const tutti_view *view);

/* Judging by rank 0's plan, how many ranks there are to each whose plan is worth writing. */
int rank_sampling_stride(const tutti_plan *of_rank_0);
