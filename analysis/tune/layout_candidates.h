/* The ways to divide a model among GPUs that fit in memory, and are worth simulating. */
#pragma once

#include "spec/point.h"

/* The options that the search varies. The user's values for one take the place of its own. */
enum { LAYOUT_OPTIONS = 11 };
extern const option_id layout_options[LAYOUT_OPTIONS];

typedef struct layout_candidate {
    int numbers[LAYOUT_OPTIONS]; /* the value of each option */
    double rough_us;

    /* A smaller global batch that is quicker to simulate, and the formula's factor from its step to
     * the real one. */
    int short_batch;
    double stretch;
} layout_candidate;

/* So many simulations of 1,024 GPUs take under a minute. */
enum { MAX_LAYOUT_CANDIDATES = 32 };

typedef struct layout_candidates {
    int count;
    layout_candidate items[MAX_LAYOUT_CANDIDATES]; /* the likely fastest first */
    int considered;                                /* layouts that divide the model and the batch */
} layout_candidates;

/* `base` gives everything else. Declines if no layout fits. */
bool layout_candidates_find(const point *base, layout_candidates *found, status *status);
