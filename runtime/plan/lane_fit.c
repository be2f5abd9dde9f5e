/* Counts the lanes of a sample of the ranks' plans, and lowers the channels until they fit. */
#include "lane_fit.h"

#include "numbers.h"
#include "plan.h"

enum { SAMPLED_RANKS = 64 };

static void add_needs(kernel_needs *needs, const tutti_plan *plan)
{
    needs->lanes = MAX(needs->lanes, plan->lanes.count);
    needs->uses_switch |= plan_uses_switch(plan);
}

/* Ranks may differ in being in place, so the other mode counts too if the algorithm serves it. */
bool kernel_needs_find(const call *call, const tutti_view *view, kernel_needs *needs,
                       status *status)
{
    struct call other = *call;
    other.in_place = !call->in_place;
    tutti_plan plan = {0};
    bool written = true;
    *needs = (kernel_needs){.lanes = 1};
    for (int rank = 0; written && rank < MIN(view->ranks, SAMPLED_RANKS); rank++) {
        if (plan_write(&plan, &other, view, rank, &(struct status){0}))
            add_needs(needs, &plan);
        written = plan_write(&plan, call, view, rank, status);
        add_needs(needs, &plan);
    }
    plan_free(&plan);
    return written;
}

bool call_settle_to_fit(call *call, const tutti_view *view, preferences preferences,
                        bool keeps_channels, kernel_needs *needs, status *status)
{
    struct call asked = *call;
    while (call_settle(call, view, preferences, status) &&
           kernel_needs_find(call, view, needs, status)) {
        asked.channels = channels_that_fit(call->channels, needs->lanes, preferences);
        if (keeps_channels || asked.channels == call->channels)
            return true;
        *call = asked;
    }
    return false;
}
