/* The proof of one set of plans: a plan for each rank, at every chunk. */
#pragma once

#include "survey.h"

/* Work is counted in blocks that an operand touches. */
enum {
    MAX_WORK = 500000000,
    MAX_WORK_A_CHANNEL = 120000000, /* a ring of 4,096 ranks; it bounds a walk's memory */
};

/* A walk on numbers is several times as fast, and takes far less memory. This admits an all-reduce
 * by halving and doubling on 16,384 ranks. */
static const int64_t max_work_on_numbers = 3000000000;

/* Limits on the plan_items() of all ranks. Writing the first many takes about 20 s, and keeping the
 * second about 2 GB. */
enum { MAX_WRITTEN_ITEMS = 1 << 30, MAX_KEPT_ITEMS = 1 << 26 };

/* Symbols prove the plans for every size and chunk. Numbers prove them only for the call's own
 * packing, and only if they cannot race: see walk_on_numbers.c. */
typedef enum proof_method { ON_SYMBOLS, ON_NUMBERS } proof_method;

typedef struct proof_attempt {
    call call; /* settled; a fault that needs some chunk leaves that chunk here */
    struct mixture mixture;
    proof_method method;
    bool digests_messages;
    int64_t max_work;

    plan_survey survey;
    int64_t work;
    uint64_t messages; /* if asked for, a digest of what all the messages between ranks hold */
    bool identical;    /* as in a proof */
    bool is_too_large; /* it was the verifier that declined, and not the algorithm */
} proof_attempt;

bool prove(proof_attempt *attempt, const tutti_view *view, status *status);

/* The two halves of prove(). Between them, the caller may change the method and the limit. */
bool survey_attempt(proof_attempt *attempt, const tutti_view *view, status *status);
bool prove_surveyed(proof_attempt *attempt, const tutti_view *view, status *status);

/* Fails unless two passes over the plans of one call gave the same digest. */
bool check_same_plans(const call *call, uint64_t first_digest, uint64_t second_digest,
                      status *status);
