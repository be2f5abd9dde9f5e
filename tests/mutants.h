/* A good algorithm with one seeded change made to its finished plans. */
#pragma once

#include "plan/call.h"

/* The call's algorithm, which must be built in or signalled_shots, becomes a mutant of itself. */
void mutate(call *call, int seed);
