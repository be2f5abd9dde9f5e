/* A quick proof for the plans of a ring, at any number of ranks. */
#pragma once

#include "plan/plan.h"

/* Whether the settled call is an all-reduce, all-gather or reduce-scatter whose channels are all
 * plain rings, and is right at every size and chunk. False says nothing of any other plans.
 * `*messages` becomes a digest of what the messages hold. */
bool prove_ring(const call *call, const tutti_view *view, uint64_t *messages);
