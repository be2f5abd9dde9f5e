/* Prints `tutti explain`: the choices, what sets the time, the busiest links, and what to try. */
#include "explanation.h"

#include "lines.h"
#include "numbers.h"
#include "plan/selector.h"
#include "results/job_rows.h"
#include "results/link_tiers.h"
#include "suggestions.h"
#include "sweep/evaluator.h"
#include "sweep/progress.h"
#include "units.h"

#include <math.h>
#include <stdlib.h>

/* A smaller share is not printed. */
static const double least_share = 0.005;

typedef struct cause {
    double share;
    char name[STATUS_MESSAGE_BYTES];
} cause;

static void print_choice(const point *point, const call *call, const tutti_view *view,
                         explanation_lines *out)
{
    const bool follows_nccl = value_is_nccl(point->values[OPTION_ALGO]);
    const char *by_nccl = "as NCCL would", *as_asked = "as asked";
    print_line(out, "Chosen", NO_VALUES, "%s: %s", call->algorithm->name,
               point->call.algorithm ? as_asked
               : follows_nccl        ? "the cheapest by NCCL's own model of costs"
                                     : reason_for_algorithm(call, view));
    print_line(out, "Chosen", NO_VALUES, "the %s protocol: %s", protocol_name((int)call->protocol),
               point->call.protocol ? as_asked
               : follows_nccl       ? by_nccl
                                    : reason_for_protocol(call));
    const int channels = call_used_channels(call);
    char by_algorithm[64];
    snprintf(by_algorithm, sizeof by_algorithm, "the algorithm's own choice, in place of %d",
             call->channels);
    print_line(out, "Chosen", NO_VALUES, "%d channel%s: %s", channels, channels == 1 ? "" : "s",
               channels != call->channels ? by_algorithm
               : point->call.channels     ? as_asked
               : follows_nccl             ? by_nccl
                              : "the machine's usual number, or fewer to keep each busy");
    print_line(out, "Chosen", NO_VALUES, "chunks of %s: %s",
               format_size_for_people((double)call->chunk_bytes).text,
               point->call.chunk_bytes ? as_asked
               : follows_nccl          ? by_nccl
                                       : "the largest that still fills the pipeline, up to a slot");
}

static int compare_causes(const void *first, const void *second)
{
    const double a = ((const cause *)first)->share, b = ((const cause *)second)->share;
    return (a < b) - (a > b);
}

static void print_causes(cause *causes, int count, explanation_lines *out)
{
    qsort(causes, (size_t)count, sizeof *causes, compare_causes);
    for (int i = 0; i < count && causes[i].share >= least_share; i++)
        print_line(out, "Set by", (line_values){causes[i].name, .share = causes[i].share},
                   "%3.0f%% %s", 100 * causes[i].share, causes[i].name);
}

/* A sender that waits for a slot waits for a whole round trip, and the credit's return is only
 * half of that. */
static void print_costs(const point *point, const sim_result *result, explanation_lines *out)
{
    /* A torus joins nodes directly, and a topology file may. */
    const bool has_uplinks = point->machine.fabric != TORUS && !point->shape.topology;
    const char *const links[] = {"the NVLinks' rate", "the NICs' rate",
                                 has_uplinks ? "the uplinks' rate" : "the cables' rate"};
    const double *shares = result->shares,
                 outward = MIN(shares[COST_CREDITS], shares[COST_LATENCY]);
    cause causes[5 + COUNT_OF(links)] = {
        {shares[COST_LATENCY] - outward, "latency"},
        {shares[COST_CREDITS] + outward, "the window: senders wait for one of their 8 slots"},
        {shares[COST_STEPS] + shares[COST_OVERHEADS], "per-message cost"},
        {shares[COST_LANES], "a channel's rate"},
        {shares[COST_LATENESS], ""},
    };
    snprintf(causes[4].name, sizeof causes[4].name, "waiting for rank %d, which is late",
             result->latest_rank);
    if (result->slowest_rank >= 0)
        text_append(causes[3].name, sizeof causes[3].name, ", which is lowest on rank %d",
                    result->slowest_rank);
    if (shares[COST_OVERHEADS] > least_share)
        text_append(causes[2].name, sizeof causes[2].name, ", %s",
                    shares[COST_OVERHEADS] > shares[COST_STEPS] ? "mostly at the NICs"
                                                                : "mostly in the GPUs' steps");
    for (int kind = 0; kind < COUNT_OF(links); kind++) {
        causes[5 + kind].share = shares[COST_NVLINKS + kind];
        const link_place *place = &result->busiest[kind].place;
        snprintf(causes[5 + kind].name, sizeof causes[0].name, "%s, as on %s",
                 place->is_bus   ? "node.rate"
                 : place->is_pci ? "PCI's rate"
                                 : links[kind],
                 link_name_of(place).text);
    }
    print_causes(causes, COUNT_OF(causes), out);
}

/* Prints the critical path of the job that ends last. */
static bool print_critical_path(const workload *workload, const workload_result *result,
                                explanation_lines *out, status *status)
{
    int last = 0;
    for (int i = 0; i < workload->jobs.count; i++)
        if (workload->jobs.items[i].start_us + result->jobs[i].time_us >
            workload->jobs.items[last].start_us + result->jobs[last].time_us)
            last = i;
    const job *job = &workload->jobs.items[last];
    const double time_us = result->jobs[last].time_us;
    enum { COMPUTING, IDLING, RECORDED_CALLS, FIRST_SPEC };
    cause *causes = calloc(FIRST_SPEC + (size_t)job->specs, sizeof *causes);
    if (!causes)
        return out_of_memory(status);
    const double idle = result->jobs[last].idle_us / time_us;
    causes[COMPUTING] = (cause){result->jobs[last].compute_us / time_us, "computing"};
    causes[IDLING] = job->parallelism.pipeline > 1
                         ? (cause){idle, "the pipeline's bubble"}
                         : (cause){idle, "idling, for the host or for other ranks"};
    /* Recorded calls have no specs, so theirs is the exposed time that the specs leave. */
    causes[RECORDED_CALLS] =
        (cause){result->jobs[last].exposed_us / time_us, "communication, as it was recorded"};
    for (int i = 0; i < job->specs; i++) {
        causes[FIRST_SPEC + i].share = result->specs[job->first_spec + i].exposed_us / time_us;
        causes[RECORDED_CALLS].share -= causes[FIRST_SPEC + i].share;
        snprintf(causes[FIRST_SPEC + i].name, sizeof causes[0].name, "%s",
                 spec_label(workload, &workload->specs.items[job->first_spec + i]));
    }
    print_causes(causes, FIRST_SPEC + job->specs, out);
    free(causes);
    for (int i = 0; workload->jobs.count > 1 && i < workload->jobs.count; i++)
        print_line(out, "Jobs", NO_VALUES, "%s takes %.2f times as long as alone%s",
                   workload->jobs.items[i].name, result->jobs[i].time_us / result->jobs[i].alone_us,
                   i == last ? ", and ends last" : "");
    return true;
}

static void print_links(const sim_result *result, explanation_lines *out)
{
    cause links[COUNT_OF(result->busiest)];
    for (int kind = 0; kind < COUNT_OF(links); kind++) {
        const busy_link *link = &result->busiest[kind];
        links[kind].share = link->busy_us / result->time_us;
        snprintf(links[kind].name, sizeof links[kind].name, "%s", link_name_of(&link->place).text);
        if (link->alike > 1)
            text_append(links[kind].name, sizeof links[kind].name, ", and %d more like it",
                        link->alike - 1);
    }
    qsort(links, COUNT_OF(links), sizeof *links, compare_causes);
    for (int i = 0; i < COUNT_OF(links) && links[i].share > 0; i++)
        print_line(out, "Links", (line_values){links[i].name, .share = links[i].share},
                   "%3.0f%% busy: %s", 100 * links[i].share, links[i].name);
}

typedef struct time_words {
    char text[2 * sizeof(size_text)];
} time_words;

static time_words describe_time(bounded_time time)
{
    time_words words;
    snprintf(words.text, sizeof words.text, "%s%s%s", format_time(time.us).text,
             time.error_percent > 0 ? " " : "", format_error(time.error_percent).text);
    return words;
}

static void print_gains(const char *topic, const suggestion_list *list, double baseline_us,
                        explanation_lines *out)
{
    for (const suggestion *change = list->items; change < list->items + list->count; change++) {
        const double gain = baseline_us / change->time.us;
        print_line(out, topic, (line_values){change->flag, .changed = change->time, gain},
                   "%s: %s, %.2f times as fast", change->flag, describe_time(change->time).text,
                   gain);
    }
}

/* Whether the busiest link takes most of the time, and carries clearly more than it has to. */
static bool has_uneven_load(const sim_result *result)
{
    const double least_excess = 1.1, least_busy_share = 0.5, most_overhead_share = 0.05;
    return result->optimum.time_us > 0 &&
           result->bound_us > least_excess * result->optimum.time_us &&
           result->bound_us > least_busy_share * result->time_us &&
           result->shares[COST_OVERHEADS] < most_overhead_share;
}

static void print_suggestions(const suggestions *suggestions, const sim_result *result,
                              explanation_lines *out)
{
    const suggestion_list *ties = &suggestions->ties;
    if (suggestions->baseline.us != result->time_us)
        print_line(out, "Refined", (line_values){.changed = suggestions->baseline},
                   "%s, from a closer simulation; the gains below are over that",
                   describe_time(suggestions->baseline).text);
    print_gains("Try", &suggestions->to_call, suggestions->baseline.us, out);
    if (!suggestions->to_call.count && has_uneven_load(result))
        print_line(out, "Try", NO_VALUES,
                   "a plan of your own that puts less on its busiest link: no built-in one does, "
                   "but the optimum allows up to %.2f times the speed",
                   result->time_us / result->optimum.time_us);
    else if (!suggestions->to_call.count)
        print_line(
            out, "Try", NO_VALUES,
            "nothing: no other algorithm, protocol, chunk or number of channels %sgains %.0f%%",
            ties->count || result->error_percent > 0 ? "clearly " : "",
            100 * (LEAST_SUGGESTED_GAIN - 1));
    print_gains("Or", &suggestions->to_cluster, suggestions->baseline.us, out);
    for (int i = 0; i < ties->count; i++)
        print_line(out, "Unclear",
                   (line_values){ties->items[i].flag, .changed = ties->items[i].time},
                   "%s: %s, a tie: the difference is within the errors", ties->items[i].flag,
                   describe_time(ties->items[i].time).text);
}

static bool print_heading(const evaluator *evaluator, const point *point, const outcome *outcome,
                          FILE *out, status *status)
{
    json_t *row = row_create(point, &evaluator->layout, outcome);
    if (row && point->experiment->source) {
        json_object_set_new(
            row, "collective",
            json_string(*row_text(row, "model") ? row_text(row, "model") : "workload"));
        json_object_del(row, "root");
    }
    if (row)
        fprintf(out, "# %s%s%s\n\n",
                point->experiment->source ? ""
                                          : format_size_for_people(row_number(row, "bytes")).text,
                point->experiment->source ? "" : " ", output_heading(row).text);
    const bool printed = row || out_of_memory(status);
    json_decref(row);
    return printed;
}

static void print_notes(const outcome *outcome, explanation_lines *out)
{
    const call_proof proof = outcome->call.proof;
    if (proof.extent)
        print_line(out, "Proof", NO_VALUES, "%s",
                   proof.extent == PROOF_REAL_SHAPE ? "proved on the real shape"
                                                    : describe_proof(proof).text);
    for (int job = 0; job < outcome->workload.jobs.count; job++)
        if (*outcome->workload_result.jobs[job].recommendation)
            print_line(out, "Groups", NO_VALUES, "%s: %s", outcome->workload.jobs.items[job].name,
                       outcome->workload_result.jobs[job].recommendation);
    for (int job = 0; job < outcome->workload.jobs.count; job++)
        if (*outcome->workload.jobs.items[job].note)
            print_line(out, "Note", NO_VALUES, "%s", outcome->workload.jobs.items[job].note);
}

static void print_model(const job *job, double time_us, explanation_lines *out)
{
    print_line(out, "Layout", NO_VALUES, "%s", job->params);
    if (job->tokens > 0)
        print_line(out, "Rate", NO_VALUES, "%.0f tokens/s, MFU %.1f%%", 1e6 * job->tokens / time_us,
                   100 * job->ideal_us / time_us);
    print_line(out, "Memory", NO_VALUES, "%s on the fullest GPU",
               format_size_for_people(job->memory_bytes).text);
}

/* A lone job of several steps is given by the step. */
static void print_time(const outcome *outcome, const sim_result *result, explanation_lines *out)
{
    const workload *workload = &outcome->workload;
    const int steps = workload->jobs.count == 1 ? MAX(workload->jobs.items[0].steps, 1) : 1;
    const double time_us = workload->jobs.count == 1
                               ? outcome->workload_result.jobs[0].time_us / steps
                               : result->time_us,
                 bound_us = result->bound_us / steps;
    if (workload->jobs.count == 1 && workload->jobs.items[0].memory_bytes > 0)
        print_model(workload->jobs.items, time_us, out);
    const optimum *optimum = &result->optimum;
    char bound[128] = "";
    if (optimum->time_us > 0)
        snprintf(bound, sizeof bound, ", which is %.2f times the optimum",
                 time_us / optimum->time_us);
    else if (bound_us > 0)
        snprintf(bound, sizeof bound, ", which is %.2f times the %s that its busiest link needs",
                 time_us / bound_us, format_time(bound_us).text);
    print_line(out, "Time", NO_VALUES, "%s%s%s%s",
               describe_time((bounded_time){time_us, result->error_percent}).text, bound,
               *outcome->caveat ? "; " : "", outcome->caveat);
}

/* The gap has two factors: how the plan loads the links, and all that keeps them from being busy.
 * After a fault in mid-call the links' loads are estimates, and may be too low to divide it so. */
static void print_optimum(const sim_result *result, explanation_lines *out)
{
    const optimum *optimum = &result->optimum;
    if (optimum->time_us == 0)
        return;
    print_line(out, "Optimum",
               (line_values){optimum->cut, .changed.us = optimum->time_us,
                             .gain = result->time_us / optimum->time_us},
               "%s, set by %s", format_time(optimum->time_us).text, optimum->cut);
    const double rounding = 1e-6;
    if (result->bound_us < (1 - rounding) * optimum->time_us)
        return;
    print_line(out, "Gap", NO_VALUES,
               "%.2f times from the load on its busiest link, which needs %s, and %.2f times from "
               "other costs",
               result->bound_us / optimum->time_us, format_time(result->bound_us).text,
               result->time_us / result->bound_us);
}

static bool print_recommendation(const point *point, const sim_result *result,
                                 explanation_lines *out, status *status)
{
    if (result->call.proof.extent == PROOF_SKIPPED) {
        print_line(out, "Try", NO_VALUES,
                   "proving it: the time of an unproved plan is not compared with others");
        return true;
    }
    suggestions suggestions;
    const bool found = suggestions_find(point, result, &suggestions, status);
    if (found)
        print_suggestions(&suggestions, result, out);
    return found;
}

typedef struct explained_point {
    const struct evaluator *evaluator;
    const struct point *point;
    struct outcome outcome;
    sim_result result;
} explained_point;

static bool simulate_with_shares(const void *nothing, void *explained, status *status)
{
    (void)nothing;
    explained_point *own = explained;
    const bool simulated =
        simulate_point(own->evaluator, own->point, (sim_request){.wants_shares = true},
                       &own->outcome, &own->result);
    *status = own->outcome.status;
    return simulated;
}

static bool print_all(const explained_point *explained, explanation_lines *out, status *status)
{
    const point *point = explained->point;
    const outcome *outcome = &explained->outcome;
    const sim_result *result = &explained->result;
    for (int job = 0; job < outcome->workload.jobs.count; job++)
        if (*outcome->workload_result.jobs[job].failure)
            return fail(status, "%s: %s", outcome->workload.jobs.items[job].name,
                        outcome->workload_result.jobs[job].failure);
    if (out->output.format == FORMAT_TABLE &&
        !print_heading(explained->evaluator, point, outcome, out->output.file, status))
        return false;
    const bool is_workload = outcome->workload.jobs.count > 0;
    if (!is_workload)
        print_choice(point, &result->call, explained->evaluator->view, out);
    print_notes(outcome, out);
    print_time(outcome, result, out);
    print_optimum(result, out);
    if (result->time_us == 0)
        return true;
    if (!is_workload && isfinite(faults_next_us(point->values[OPTION_FAULT]->faults, 0)))
        print_line(out, "Set by", NO_VALUES,
                   "shares are worked out only for faults that hold from the start");
    else if (!is_workload)
        print_costs(point, result, out);
    else if (!print_critical_path(&outcome->workload, &outcome->workload_result, out, status))
        return false;
    print_links(result, out);
    fflush(out->output.file);
    return is_workload || print_recommendation(point, result, out, status);
}

bool explain(const point *point, FILE *out, status *status)
{
    evaluator evaluator = {0};
    explained_point own = {&evaluator, .point = point};
    const subprocess simulator = {
        .who = "the simulator", .result = &own, .result_bytes = sizeof own};
    bool explained = evaluator_lay_out(&evaluator, &point->shape, status);
    if (explained)
        outcome_create(&own.outcome, &evaluator, point);
    explained = explained && run_with_progress(simulator, simulate_with_shares, NULL, status);
    json_t *rows = explained ? rows_create(point, &evaluator.layout, &own.outcome) : NULL;
    const format format = (enum format)experiment_value(point->experiment, OPTION_FORMAT)->number;
    explanation_lines lines = {{.file = out, format}, .row = json_array_get(rows, 0)};
    explained =
        explained && (lines.row || out_of_memory(status)) && print_all(&own, &lines, status);
    json_decref(rows);
    outcome_free(&own.outcome);
    evaluator_clear(&evaluator);
    return explained;
}
