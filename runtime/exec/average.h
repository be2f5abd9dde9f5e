/* How an average of floats comes out over the whole range of its type.
 *
 * An algorithm only sums, and plan/averaging.c has the result divided. The 16-bit and 8-bit floats
 * are summed as float32, since they have too few digits or too little range. Sums of float32 and
 * float64 are kept from overflowing as partial_sums.h describes.
 *
 * An executor encodes what it reads from an input as a partial sum. Where the type changes, or the
 * plan may read sums that have overwritten the input, a pass before the plan does that instead. If
 * that pass makes a copy, a pass after the plan converts the result back. */
#pragma once

#include "plan/plan.h"
#include "task.h"

/* Fills in the task's arithmetic. Returns the bytes of scratch that the task needs. */
int64_t average_prepare(task *task, const tutti_plan *plan);

/* Given the caller's buffers and the scratch, sets the task's passes, and points the plan at the
 * copies if it uses any. */
void average_bind(task *task);
