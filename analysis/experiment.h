/* An experiment is the product of its options' lists, and a point is one choice from each. */
#pragma once

#include "layout.h"
#include "plan/call.h"
#include "settings.h"

typedef struct experiment {
    enum command command;
    struct settings settings;
    bool given[OPTION_COUNT]; /* by the user, not by default */
    int points;               /* with the repeats */
} experiment;

/* Takes over `settings`, fills in the defaults, and drops what the command has no use for.
 * It needs experiment_free() even after a failure. */
bool experiment_create(experiment *experiment, command command, settings *settings, status *status);
void experiment_free(experiment *experiment);

/* The value of an option that takes no list. */
static inline const value *experiment_value(const experiment *experiment, option_id option)
{
    return &experiment->settings.lists[option].items[0];
}

typedef struct point {
    const struct experiment *experiment;
    const value *values[SETTING_COUNT]; /* NULL where there is none */
    struct machine machine;             /* with the overrides */
    struct shape shape;
    struct call call;
    bool is_repeat; /* of an earlier point, but for a value that makes no difference to it */
} point;

point experiment_point(const experiment *experiment, int index);
