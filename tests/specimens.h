/* Algorithms that exist only to be tested. */
#pragma once

#include <tutti/plan.h>

/* Right, for any layout, with lanes that signal to each other, as no built-in one has. */
extern const tutti_algorithm signalled_shots;

/* Each is wrong in the way that its name says. */
extern const tutti_algorithm skips_a_rank, deadlocks, sends_unasked, cuts_unevenly, crashes;
