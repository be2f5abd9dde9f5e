#include "rig.h"

static bool start(rig *rig, const tutti_view *view, const backend *backend, status *status)
{
    rig_stop(rig);
    rig->charter =
        (team_charter){view, rig->wanted, trial_run, sizeof(trial_order), sizeof(outcome)};
    rig->charter.terms.backend = backend;
    rig->team = team_start(&rig->charter, status);
    return rig->team;
}

static bool have_ranks(rig *rig, const tutti_view *view, crew_terms terms, status *status)
{
    if (rig->team && rig->wanted.backend == terms.backend &&
        rig->wanted.timeout_s == terms.timeout_s)
        return true;
    rig->wanted = terms;
    if (terms.backend)
        return start(rig, view, terms.backend, status);
    return start(rig, view, &cuda_backend, status) ||
           (status->code == STATUS_UNSUPPORTED && start(rig, view, &host_backend, status));
}

void rig_run(rig *rig, const tutti_view *view, crew_terms terms, const trial_order *order,
             outcome *outcome)
{
    status status;
    const bool started = have_ranks(rig, view, terms, &status);
    const bool worked = started && team_work(rig->team, order, &status);
    *outcome = started ? *(const struct outcome *)team_report(rig->team, 0) : (struct outcome){0};
    outcome->backend = rig->charter.terms.backend->name;
    if (!outcome->call.algorithm)
        outcome->call = order->call;
    if (worked)
        return;
    outcome->status = status;
    outcome->measured = false;
    if (status.code != STATUS_UNSUPPORTED)
        rig_stop(rig);
}

void rig_stop(rig *rig)
{
    team_stop(rig->team);
    rig->team = NULL;
}
