/* A first pass over all the ranks' plans, which keeps none of them. It finds what a proof would
 * cost, and which channels need no proof of their own. */
#pragma once

#include "plan/plan.h"

typedef struct plan_survey {
    /* For each channel, the first that is like it. Two channels are alike if they have the same
     * lanes on every rank, and so one is right if the other is. */
    int first_alike[MAX_CHANNELS];
    int channels, distinct_channels;
    double work, items; /* of the distinct channels */
    uint64_t digest;    /* as in a plan_summary, but never of a sample */
    int packing;        /* the most blocks in a message, at the call's own size and chunk */
    bool can_race;      /* some rank has several lanes on a channel, or uses a peer's buffers */
} plan_survey;

static inline bool is_distinct(const plan_survey *survey, int channel)
{
    return survey->first_alike[channel] == channel;
}

/* Takes the call and the view from rank 0's plan. Fails or declines as the algorithm does, and
 * fails if the ranks do not cut their buffers alike. */
bool survey_plans(const tutti_plan *of_rank_0, mixture mixture, plan_survey *survey,
                  status *status);

/* Empties the lanes of each channel that is not distinct, and frees their memory. Lanes keep their
 * numbers, because a fault is named by them. Returns false if there is no memory. */
bool drop_repeated_channels(tutti_plan *plan, const plan_survey *survey);
