/* Proposing trials, simulating them, and taking their rows. */
#include "trials.h"

#include "choices.h"
#include "plan/network.h"
#include "results/row.h"

#include <math.h>
#include <stdlib.h>

point trial_point(const tuning_search *search, const candidate *candidate)
{
    choices choices = search->site;
    choices.values[OPTION_ALGO] = candidate->algorithm;
    point point = point_of(search->experiment, &choices);
    call *call = &point.call;
    call->protocol = candidate->protocol;
    call->channels = (int)candidate->settings[SETTING_CHANNELS];
    call->chunk_bytes = candidate->settings[SETTING_CHUNK];
    for (int i = 0; call->algorithm && i < TUTTI_MOST_PARAMETERS; i++) {
        call->has_parameter[i] = call->algorithm->parameters[i].name;
        call->parameters[i] = (int)candidate->settings[FIRST_ALGORITHM_SETTING + i];
    }
    return point;
}

bool trial_serves(const tuning_search *search, const candidate *candidate, library library)
{
    const point point = trial_point(search, candidate);
    if (!value_is_nccl(candidate->algorithm))
        return library == FOR_TUTTI && protocol_check_real(candidate->protocol, &(status){0}) &&
               !call_would_offload(point.call, search->view);
    return library == FOR_NCCL && !candidate->slows_nccl &&
           nccl_could_run(&point.call, search->view, &search->fabric);
}

bool trial_is_of(const candidate *candidate, const family *family)
{
    return candidate->algorithm == family->seed.algorithm &&
           candidate->protocol == family->seed.protocol;
}

/* A tie goes to the shorter name, such as ring over rack_ring in one rack, and then to `simple`. */
bool trial_beats(const candidate *trial, const candidate *best)
{
    return trial->time_us < best->time_us ||
           (best->algorithm && trial->time_us == best->time_us &&
            (trial->algorithm == best->algorithm
                 ? trial->protocol < best->protocol
                 : strlen(trial->algorithm->text) < strlen(best->algorithm->text)));
}

candidate trials_best(const tuning_search *search, const family *family, library library)
{
    candidate best = {.time_us = INFINITY};
    for (int i = 0; i < search->simulated; i++) {
        const candidate *trial = &search->trials.items[i];
        if (trial_beats(trial, &best) && trial->algorithm->algorithm &&
            (!family || trial_is_of(trial, family)) &&
            (library == LIBRARY_COUNT || trial_serves(search, trial, library)))
            best = *trial;
    }
    return best;
}

candidate *trial_like(const tuning_search *search, const candidate *candidate)
{
    for (int i = 0; i < search->trials.count; i++)
        if (candidates_equal(&search->trials.items[i], candidate))
            return &search->trials.items[i];
    return NULL;
}

bool trials_propose(tuning_search *search, candidate candidate, precision precision, status *status)
{
    memcpy(candidate.proposed, candidate.settings, sizeof candidate.proposed);
    candidate.precision = precision;
    candidate.row = NULL;
    candidate.slows_nccl = false;
    return trial_like(search, &candidate) || array_append(&search->trials, candidate) ||
           out_of_memory(status);
}

void trials_drop_algorithm(tuning_search *search, const value *algorithm, const char *fault)
{
    status_set(&search->fault, STATUS_FAILED, "%s", fault);
    if (!search->failure.code)
        status_set(&search->failure, STATUS_FAILED, "%s is left out: %s", algorithm->text, fault);
    for (int i = 0; i < search->families.count; i++)
        if (search->families.items[i].seed.algorithm == algorithm)
            search->families.items[i].is_wrong = search->families.items[i].has_failed = true;
    for (int i = 0; i < search->trials.count; i++)
        if (search->trials.items[i].algorithm == algorithm)
            search->trials.items[i].time_us = INFINITY;
}

static bool is_wrong(const tuning_search *search, const value *algorithm)
{
    bool found = false;
    for (int i = 0; i < search->families.count; i++)
        found |= search->families.items[i].seed.algorithm == algorithm &&
                 search->families.items[i].is_wrong;
    return found;
}

static void take_row(tuning_search *search, candidate *trial, json_t *row)
{
    if (row_is_disproved(row))
        trials_drop_algorithm(search, trial->algorithm, row_text(row, "detail"));
    const bool is_ok =
        strcmp(row_text(row, "status"), "ok") == 0 && !is_wrong(search, trial->algorithm);
    const bool has_failed = strcmp(row_text(row, "status"), "failed") == 0;
    trial->row = row;
    trial->error_percent = row_number(row, "error_percent");
    trial->time_us = is_ok ? row_number(row, "time_us") : INFINITY;
    trial->settings[SETTING_CHANNELS] = row_offered_channels(row);
    trial->settings[SETTING_CHUNK] = (int64_t)row_number(row, "chunk_bytes");
    status *cause = has_failed ? &search->failure : &search->refusal;
    if (!is_ok && !cause->code)
        status_set(cause, has_failed ? STATUS_FAILED : STATUS_UNSUPPORTED, "%s",
                   row_text(row, "detail"));
    for (int i = 0; has_failed && i < search->families.count; i++)
        search->families.items[i].has_failed |=
            search->families.items[i].seed.algorithm == trial->algorithm;
}

/* What the trial left to `auto` is left to it each time, so that each simulation is of one call. */
static point point_as_proposed(const tuning_search *search, candidate trial)
{
    memcpy(trial.settings, trial.proposed, sizeof trial.proposed);
    const point asked = trial_point(search, &trial);
    return point_with_precision(&asked, trial.precision);
}

/* Adds the points' rows to the search's own, and frees the points, which may be NULL for want of
 * memory. */
static json_t *rows_of_points(tuning_search *search, point *points, int count, status *status)
{
    json_t *rows =
        points || out_of_memory(status) ? batch_rows(search->config, points, count, status) : NULL;
    free(points);
    return rows && (json_array_append_new(search->rows, rows) == 0 || out_of_memory(status)) ? rows
                                                                                             : NULL;
}

bool trials_simulate_proposals(tuning_search *search, status *status)
{
    const int count = search->trials.count - search->simulated;
    candidate *trials = &search->trials.items[search->simulated];
    point *points = calloc((size_t)count + 1, sizeof *points);
    for (int i = 0; points && i < count; i++)
        points[i] = point_as_proposed(search, trials[i]);
    const json_t *rows = rows_of_points(search, points, count, status);
    for (int i = 0; rows && i < count; i++, search->simulated++) {
        take_row(search, &trials[i], json_array_get(rows, (size_t)i));
        trials[i].first_estimate = candidate_time(&trials[i]);
    }
    return rows;
}

bool trial_needs(const tuning_search *search, const candidate *trial, precision precision)
{
    return isfinite(trial->time_us) &&
           precision_would_help(&search->point, trial->precision, trial->error_percent, precision);
}

bool trials_refine(tuning_search *search, candidate *const *trials, int count, precision precision,
                   status *status)
{
    candidate **refined = calloc((size_t)count + 1, sizeof(candidate *));
    point *points = refined ? calloc((size_t)count + 1, sizeof *points) : NULL;
    int needed = 0;
    for (int i = 0; points && i < count; i++) {
        if (!trial_needs(search, trials[i], precision))
            continue;
        trials[i]->precision = precision;
        refined[needed] = trials[i];
        points[needed++] = point_as_proposed(search, *trials[i]);
    }
    const json_t *rows = rows_of_points(search, points, needed, status);
    for (int i = 0; rows && i < needed; i++)
        take_row(search, refined[i], json_array_get(rows, (size_t)i));
    free(refined);
    return rows;
}

void trials_forget(tuning_search *search)
{
    json_array_clear(search->rows);
    search->trials.count = search->simulated = 0;
}
