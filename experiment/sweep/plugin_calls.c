/* Finds every communicator in which a simulated point calls a plugin, and proves the call there. */
#include "plugin_calls.h"

#include "lane_limit.h"
#include "load/plugin_proof.h"
#include "numbers.h"
#include "plan/plan.h"
#include "subprocess.h"

#include <stdlib.h>

/* The digest of a point whose plugins are never called. */
enum { NO_PLANS = 1 };

typedef struct plugin_calls {
    uint64_t digest;  /* of their plans, or of why they decline */
    struct call call; /* the point's own: settled if it is alone, and with the weakest proof */
} plugin_calls;

/* The search goes on past a call that is declined, so that the digest covers them all. */
typedef struct plugin_search {
    const struct fabric *fabric;
    const struct outcome *outcome;
    bool skips_proofs;
    plugin_calls *calls;
    status problem; /* the first failure or, lacking one, the first refusal */
} plugin_search;

/* A plan that no GPU could hold is declined before any work goes into its proof. One that cannot be
 * written is left for the proof to report. */
static bool check_lanes(const call *call, const tutti_view *view, const fabric *fabric,
                        status *status)
{
    tutti_plan plan = {0};
    const bool fits = !plan_write(&plan, call, view, 0, status) ||
                      check_lanes_fit(fabric->machine, plan.lanes.count, status);
    plan_free(&plan);
    return fits;
}

/* The call is settled, and the view made, just as the simulator does it. */
static bool prove_on_fabric(plugin_search *search, call *call, const int *members, bool settles,
                            status *status)
{
    const fabric *fabric = search->fabric;
    tutti_view *view = view_of_group(fabric, members, call, status);
    const bool proved = view &&
                        (!settles || settle_within_gpu(call, false, view, fabric, status)) &&
                        check_lanes(call, view, fabric, status) && call_prove(call, view, status);
    free(view);
    return proved;
}

/* All the groups make the choices of the first, which therefore `settles` the call. */
static call_proof prove_group(plugin_search *search, call *call, const int *members, bool settles,
                              const char *name)
{
    status status;
    call->skips_proof = search->skips_proofs || search->problem.code;
    call->proof = (call_proof){0};
    const bool proved = prove_on_fabric(search, call, members, settles, &status);
    const uint64_t plans =
        call->proof.digest || proved ? call->proof.digest : hash_text(status.message);
    search->calls->digest =
        hash_in(hash_in(search->calls->digest, plans), (uint64_t)call->chunk_bytes);
    if (!proved && status.code > search->problem.code) {
        search->problem = status;
        if (*name)
            status_prefix(&search->problem, "%s", name);
    }
    return search->problem.code && proved ? (call_proof){0} : call->proof;
}

static void prove_comms(plugin_search *search, call *call, const comm_set *comms, const char *name,
                        call_proof *weakest)
{
    for (int i = 0; search->problem.code != STATUS_FAILED && i < comms->count; i++) {
        if (i > 0 && !(call->channels && call->chunk_bytes))
            break; /* the first communicator declined the call before it was settled */
        const int *members = &comms->ranks[(size_t)i * (size_t)comms->size];
        *weakest = weaker_proof(*weakest, prove_group(search, call, members, i == 0, name));
    }
}

static void prove_lone_call(plugin_search *search)
{
    call *call = &search->calls->call;
    const comm_set all = {
        .count = 1, .size = call->ranks, .ranks = ranks_in_order(call->ranks, &search->problem)};
    if (all.ranks)
        prove_comms(search, call, &all, "", &(call_proof){0});
    free(all.ranks);
}

/* Leaves the spec's weakest proof in its result, which the parent process shares. */
static void prove_spec(plugin_search *search, int index)
{
    const workload *workload = &search->outcome->workload;
    const operation_spec *spec = &workload->specs.items[index];
    call_proof *weakest = &search->outcome->workload_result.specs[index].call.proof;
    for (int i = spec->first_class; needs_proof(spec->call.algorithm) && i != NO_CLASS;
         i = workload->classes.items[i].next) {
        call call = spec->call;
        prove_comms(search, &call, &workload->comm_sets.items[workload->classes.items[i].comms],
                    spec_label(workload, spec), weakest);
    }
    search->calls->call.proof = weaker_proof(search->calls->call.proof, *weakest);
}

static bool prove_calls(const void *settings, void *calls, status *status)
{
    plugin_search search = *(const plugin_search *)settings;
    search.calls = calls;
    if (!search.outcome->workload.jobs.count)
        prove_lone_call(&search);
    for (int i = 0; i < search.outcome->workload.specs.count; i++)
        prove_spec(&search, i);
    *status = search.problem;
    return !status->code;
}

static bool prove_in_child(plugin_search search, plugin_calls *calls, status *status)
{
    *calls = (plugin_calls){NO_PLANS, search.outcome->call};
    return run_in_child("the algorithm", prove_calls, &search, calls, sizeof *calls, status);
}

bool plugin_calls_prove(const fabric *fabric, outcome *outcome)
{
    plugin_calls calls;
    const bool proved =
        prove_in_child((plugin_search){fabric, outcome, .skips_proofs = outcome->call.skips_proof},
                       &calls, &outcome->status);
    outcome->plans_digest = calls.digest;
    outcome->call = calls.call;
    for (int i = 0; i < outcome->workload.specs.count; i++)
        outcome->workload.specs.items[i].call.proof = outcome->workload_result.specs[i].call.proof;
    return proved;
}

uint64_t plugin_calls_digest(const fabric *fabric, const outcome *outcome)
{
    plugin_calls calls;
    status status;
    const bool is_known =
        prove_in_child((plugin_search){fabric, outcome, .skips_proofs = true}, &calls, &status) ||
        status.code == STATUS_UNSUPPORTED;
    return is_known ? calls.digest : 0;
}
