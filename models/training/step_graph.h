/* Unrolls a model's training step into operations. All the ranks of a stage share theirs. */
#pragma once

#include "block_work.h"
#include "workload/workload.h"

/* Adds the step to the job that was added last, which has all the training's GPUs. `scale`
 * multiplies its sizes and times. Its calls are left without an algorithm or settings. */
bool workload_add_training(workload *workload, const training *training, const block_work *blocks,
                           double scale, status *status);
