/* Running points for real, on ranks that are kept from one point to the next. */
#pragma once

#include "outcome.h"
#include "trial.h"

/* All zeros has no ranks yet. */
typedef struct rig {
    team *team;
    team_charter charter;
    crew_terms wanted;
} rig;

/* With no backend, uses CUDA if there is a GPU and otherwise the host. The ranks know only the view
 * that existed when they started, so another view needs rig_stop() first. */
void rig_run(rig *rig, const tutti_view *view, crew_terms terms, const trial_order *order,
             outcome *outcome);

void rig_stop(rig *rig);
