/* What the builder and the code that runs an algorithm need of each other. */
#pragma once

#include "plan.h"

/* Ends the lane that is being written, if there is one, and drops it if it is empty. */
void close_lane(tutti_plan *plan);

/* An average is a sum that one more lane on each channel divides. This is the last step of every
 * other lane, and tells that one when a round is over. */
void signal_to_average(tutti_plan *plan);
