/* What the builder and the code that runs an algorithm need of each other. */
#pragma once

#include "plan.h"

/* Ends the lane that is being written, if there is one, and drops it if it is empty. */
void close_lane(tutti_plan *plan);

/* ---- averaging.c ---- */

/* Has the steps that write the output divide it, if it only ever gets whole sums. Returns whether
 * it has. If not, the plan must be written again with averaging lanes. */
bool divide_on_writing(tutti_plan *plan);

/* The last step of every other lane, which tells its averaging lane when a round is over. */
void signal_to_average(tutti_plan *plan);

void add_averaging_lanes(tutti_plan *plan);
