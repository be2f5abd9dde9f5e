/* Takes a point to the simulator, the real ranks or the verifier, and fills in its outcome. */
#include "evaluator.h"

#include "numbers.h"
#include "plan/view.h"
#include "plugin_calls.h"
#include "progress_report.h"
#include "results/link_loads.h"
#include "results/nvlink_alignment.h"
#include "spec/workload_source.h"
#include "verify/verify.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static bool same_shape(const shape *a, const shape *b)
{
    return a->text == b->text && a->topology == b->topology && a->nodes == b->nodes &&
           a->gpus_per_node == b->gpus_per_node && a->nodes_per_rack == b->nodes_per_rack &&
           a->placement == b->placement && a->seed == b->seed;
}

void evaluator_clear(evaluator *evaluator)
{
    runner_stop(&evaluator->runner);
    free(evaluator->view);
    evaluator->view = NULL;
    layout_free(&evaluator->layout);
    if (evaluator->optimum_cache)
        munmap(evaluator->optimum_cache, sizeof(optimum_cache));
    evaluator->optimum_cache = NULL;
}

bool evaluator_lay_out(evaluator *evaluator, const shape *shape, status *status)
{
    layout *layout = &evaluator->layout;
    if (layout->nodes && same_shape(&evaluator->shape, shape))
        return true;
    evaluator_clear(evaluator);
    evaluator->shape = *shape;
    if (evaluator->runner.launcher_job)
        return launcher_job_layout(evaluator->runner.launcher_job, shape, layout, &evaluator->view,
                                   status);
    if (!layout_create(layout, shape, status)) {
        evaluator->shape = (struct shape){0};
        return false;
    }
    evaluator->view =
        view_create(layout->nodes, layout->node_ranks, layout->node_racks, &evaluator->view_status);
    void *shared = mmap(NULL, sizeof(optimum_cache), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    evaluator->optimum_cache = shared == MAP_FAILED ? NULL : shared;
    return true;
}

void outcome_create(outcome *outcome, const evaluator *evaluator, const point *point)
{
    *outcome =
        (struct outcome){.call = point->call, .backend = command_name(point->experiment->command)};
    const workload_source *source = point->experiment->source;
    status *status = &outcome->status;
    if (!evaluator->view)
        *status = evaluator->view_status;
    else if (point_check_gpus(point, status) && source &&
             !(source->build(point, &evaluator->layout, &outcome->workload, status) &&
               workload_result_create(&outcome->workload_result, &outcome->workload, status)))
        outcome_free(outcome);
}

void outcome_free(outcome *outcome)
{
    workload_free(&outcome->workload);
    workload_result_free(&outcome->workload_result);
}

/* ---- Simulating ---- */

/* The one fabric that a point's proofs, simulation and recommendations all read. It starts as
 * zeros, and needs fabric_free() even after a failure. */
static bool build_fabric(const evaluator *evaluator, const point *point, fabric *fabric,
                         outcome *outcome)
{
    progress_report("building the fabric", 0);
    const fabric_config config = point_fabric_config(point, &evaluator->layout);
    if (!outcome->status.code && fabric_create(fabric, &config, &outcome->status))
        return true;
    outcome->plans_digest = hash_text(outcome->status.message);
    return false;
}

uint64_t evaluator_digest_plans(const evaluator *evaluator, const point *point)
{
    outcome outcome;
    fabric fabric = {0};
    outcome_create(&outcome, evaluator, point);
    const uint64_t digest = build_fabric(evaluator, point, &fabric, &outcome)
                                ? plugin_calls_digest(&fabric, &outcome)
                                : outcome.plans_digest;
    fabric_free(&fabric);
    outcome_free(&outcome);
    return digest;
}

static bool prove_plugins(const fabric *fabric, outcome *outcome)
{
    progress_report("proving the plans", 0);
    return plugin_calls_prove(fabric, outcome);
}

static bool simulate_on(const fabric *fabric, const point *point, sim_request request,
                        outcome *outcome, sim_result *result)
{
    trace *trace = point->experiment->trace;
    const trace_sink sink = trace_as_sink(trace);
    request.fabric = fabric;
    request.engine = (engine)point->values[OPTION_ENGINE]->number;
    request.tolerance_percent = point_tolerance_percent(point);
    request.call = point->call;
    request.call.proof = outcome->call.proof;
    request.follows_nccl = value_is_nccl(point->values[OPTION_ALGO]);
    request.workload = outcome->workload.jobs.count ? &outcome->workload : NULL;
    request.workload_result = &outcome->workload_result;
    request.trace_sink = trace ? &sink : NULL;
    progress_report("simulating", 0);
    outcome->measured = simulate(&request, result, &outcome->status) &&
                        (fabric_take_inventory(&fabric->switch_graph, &outcome->fabric_inventory) ||
                         out_of_memory(&outcome->status));
    find_misalignments(point, fabric, &outcome->workload, &outcome->workload_result);

    outcome->call = result->call;
    outcome->engine = result->engine ? options[OPTION_ENGINE].choices((int)result->engine) : NULL;
    outcome->time_us = result->time_us;
    outcome->error_percent = result->error_percent;
    outcome->bound_us = result->bound_us;
    outcome->optimum = result->optimum;
    outcome->cross_rack_bytes = result->cross_rack_bytes;
    return outcome->measured;
}

bool simulate_point(const evaluator *evaluator, const point *point, sim_request request,
                    outcome *outcome, sim_result *result)
{
    fabric fabric = {0};
    request.optimum_cache = evaluator->optimum_cache;
    const bool simulated = build_fabric(evaluator, point, &fabric, outcome) &&
                           (!point_names_plugin(point) || prove_plugins(&fabric, outcome)) &&
                           simulate_on(&fabric, point, request, outcome, result);
    fabric_free(&fabric);
    return simulated;
}

/* ---- Running and verifying ---- */

/* What real ranks and proofs tell an algorithm of the links. A launcher's hosts may be any of a
 * topology's nodes, so their layout is found from their names. */
static real_cluster describe_cluster(const evaluator *evaluator, const point *point)
{
    const fabric_config config =
        point_fabric_config(point, evaluator->runner.launcher_job ? NULL : &evaluator->layout);
    return real_cluster_of(&config);
}

static void run_point(evaluator *evaluator, const point *point, outcome *outcome)
{
    static const backend *const backends[] = {
        [BACKEND_AUTO] = NULL, [BACKEND_CUDA] = &cuda_backend, [BACKEND_HOST] = &host_backend};
    const value *const *values = point->values;
    const runner_options options = {
        backends[values[OPTION_BACKEND]->number], values[OPTION_TIMEOUT]->real / 1e6,
        (tutti_net)values[OPTION_NET]->number, describe_cluster(evaluator, point)};
    const benchmark_request request = {point->call, .iterations = (int)values[OPTION_ITERS]->number,
                                       .trace = point->experiment->trace,
                                       .workload = outcome->workload,
                                       .workload_result = outcome->workload_result};
    /* Forked ranks can see only a workload that existed before they did. */
    if (request.workload.jobs.count && !evaluator->runner.launcher_job)
        runner_stop(&evaluator->runner);
    benchmark_run(&evaluator->runner, evaluator->view, options, &request, outcome);
    outcome->workload = request.workload;
    outcome->workload_result = request.workload_result;
}

static void verify_point(evaluator *evaluator, const point *point, outcome *outcome)
{
    const real_cluster cluster = describe_cluster(evaluator, point);
    void *links = real_cluster_attach(&cluster, evaluator->view, &outcome->status);
    if (!links)
        return;
    proof proof;
    const bool proved = verify_algorithm(&point->call, evaluator->view, &proof, &outcome->status);
    real_cluster_detach(links, evaluator->view);
    outcome->call = proof.call;
    outcome->call.proof.extent = proved                                  ? PROOF_REAL_SHAPE
                                 : outcome->status.code == STATUS_FAILED ? PROOF_FAULT
                                                                         : PROOF_NONE;
    if (proved)
        snprintf(outcome->caveat, sizeof outcome->caveat, "%s", proof_caveat(&proof));
}

void evaluate_point(evaluator *evaluator, const point *point, FILE *loads, outcome *outcome)
{
    const value *backend = point->values[OPTION_BACKEND];
    if (point->experiment->command == COMMAND_SIM)
        simulate_point(evaluator, point,
                       (sim_request){.take_loads = loads ? loads_write : NULL, .context = loads},
                       outcome, &(sim_result){0});
    else if (value_is_nccl(point->values[OPTION_ALGO]))
        status_set(&outcome->status, STATUS_UNSUPPORTED, "--algo nccl can only be simulated");
    else if (!outcome->status.code)
        (backend ? run_point : verify_point)(evaluator, point, outcome);
    if (backend && !evaluator->runner.used.backend)
        outcome->backend = backend->number == BACKEND_CUDA ? "cuda" : "host";
}
