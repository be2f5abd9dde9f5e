/* Finds when overlapping collectives have settled into a pattern that repeats, as those of a long
 * training step or of repeating jobs do. Their lengths can then be reused in turn, in place of
 * following their messages.
 *
 * A window opens whenever an entry runs for the first or the last time, and when a fault begins.
 * The state is steady once the window's two halves agree on each entry's mean length. The second
 * half's lengths are then reused for as long as each entry keeps its pace. From time to time a new
 * window checks them. */
#pragma once

#include "operation_costs.h"

typedef struct steady_state steady_state;

/* The first `free_steps` are all followed. NULL when there is no memory. */
steady_state *steady_state_create(const operation_costs *costs, double free_steps);
void steady_state_free(steady_state *state);

/* Call these at every start and every end of the operations that overlap. The second returns false
 * when there is no memory. */
void steady_state_start(steady_state *state, int entry, double now_us);
bool steady_state_end(steady_state *state, int entry, double start_us, double now_us, double steps);

void steady_state_begin_epoch(steady_state *state, int epoch);

bool is_steady(const steady_state *state);

/* The length of the entry's next operation in a steady state. */
time_estimate steady_state_reuse(steady_state *state, int entry);
