/* The workload of --model: a training step, worked out from the model's shape. */
#pragma once

#include "training/training.h"
#include "workload_source.h"

extern const workload_source model_source;

/* The training that the point's options ask for, which is not yet settled. It points into the
 * point. */
training point_training(const point *point, int gpus);
