/* The workload of --model: a training step, worked out from the model's shape. */
#pragma once

#include "training/training.h"
#include "workload_source.h"

extern const workload_source model_source;

/* The training that the point's options ask for, which is not yet settled. It points into the
 * point. */
training point_training(const point *point, int gpus);

/* Where --global-batch auto would give the points of a sweep different batches, replaces it with
 * the least that suits them all. `batch` is set to that, or else to 0. */
bool hold_global_batch(experiment *experiment, int *batch, status *status);
