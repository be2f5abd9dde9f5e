/* Algorithms that exist only to be tested. */
#pragma once

#include <tutti/plan.h>

/* Right, for any layout, and using the parts of the plan format that the built-in ones do not. */
extern const tutti_algorithm swept_ring, signalled_shots;

/* Each is wrong in the way that its name says. */
extern const tutti_algorithm skips_a_rank, deadlocks, sends_unasked, cuts_unevenly, crashes;
