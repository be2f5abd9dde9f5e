/* A point: one choice from each of an experiment's lists, made into a cluster and a call. */
#pragma once

#include "experiment.h"
#include "fabric.h"

typedef struct point {
    const struct experiment *experiment;
    const value *values[SETTING_COUNT]; /* NULL where there is none */
    struct machine machine;             /* with the overrides */
    struct shape shape;
    struct call call;
    bool is_repeat; /* of an earlier point, but for a value that makes no difference to it */
} point;

point experiment_point(const experiment *experiment, int index);

/* For a command that has one. */
fabric point_fabric(const point *point, const layout *layout);
