#include "rig.h"

#include <string.h>

static bool start(rig *rig, const backend *backend, const trial_order *order, status *status)
{
    rig_stop(rig);
    rig->charter =
        (team_charter){order->view->ranks,   backend,         trial_run, sizeof(trial_order),
                       sizeof(trial_report), order->timeout_s};
    rig->team = team_start(&rig->charter, status);
    return rig->team;
}

static bool have_ranks(rig *rig, const backend *backend, const trial_order *order, status *status)
{
    if (rig->team && rig->wanted == backend && rig->charter.timeout_s == order->timeout_s)
        return true;
    rig->wanted = backend;
    if (backend)
        return start(rig, backend, order, status);
    return start(rig, &cuda_backend, order, status) ||
           (status->code == STATUS_UNSUPPORTED && start(rig, &host_backend, order, status));
}

/* Times are averaged over the ranks, as in nccl-tests. */
static void add_up(const team *team, int ranks, outcome *outcome)
{
    outcome->measured = true;
    for (int rank = 0; rank < ranks; rank++) {
        const trial_report *report = team_report(team, rank);
        outcome->time_us += report->time_us / ranks;
        outcome->cross_rack_bytes += report->cross_rack_bytes;
        outcome->wrong += report->wrong;
        if (report->wrong && outcome->status.code == STATUS_OK)
            status_set(&outcome->status, STATUS_FAILED,
                       outcome->call.collective == BARRIER ? "rank %d left the barrier early"
                                                           : "wrong elements, first on rank %d",
                       rank);
    }
}

void rig_run(rig *rig, const backend *backend, const trial_order *order, outcome *outcome)
{
    *outcome = (struct outcome){.call = order->call};
    const bool started = have_ranks(rig, backend, order, &outcome->status);
    outcome->backend = rig->charter.backend->name;
    if (!started)
        return;

    const bool worked = team_work(rig->team, order, &outcome->status);
    const trial_report *first = team_report(rig->team, 0);
    memcpy(outcome->hardware, first->hardware, sizeof outcome->hardware);
    outcome->call = first->call.algorithm ? first->call : order->call;
    outcome->caveat = first->caveat;
    if (worked)
        add_up(rig->team, order->view->ranks, outcome);
    else if (outcome->status.code == STATUS_FAILED)
        rig_stop(rig);
}

void rig_stop(rig *rig)
{
    team_stop(rig->team);
    rig->team = NULL;
}
