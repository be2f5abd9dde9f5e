/* Choosing the rows and the parameters of a fit, simulating them, and scoring the result. */
#include "calibration.h"

#include "numbers.h"
#include "results/row.h"
#include "sweep/batch.h"
#include "sweep/shard.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Each step of the fit simulates each row once for each parameter. */
enum { MAX_FITTED_ROWS = 48, MAX_HELD_OUT_ROWS = 200 };

enum { WORKING_DIGITS = 9, FINAL_DIGITS = 3 };

typedef struct row_sample {
    int count, rows[MAX_HELD_OUT_ROWS];
} row_sample;

typedef struct fitter {
    const struct matched_rows *matched_rows;
    struct calibration *calibration;
    FILE *remarks;
    machine start;
    row_sample fitted, held_out;
    int tries;
} fitter;

static bool is_chosen(const calibration *calibration, int parameter)
{
    bool found = false;
    for (int i = 0; i < calibration->count; i++)
        found |= calibration->parameters[i] == parameter;
    return found;
}

bool calibration_choose(calibration *calibration, int parameter, status *status)
{
    if (!machine_parameter_is_cost(parameter))
        return reject(status, "%s is not a time or a rate of the hardware, so it cannot be fitted",
                      machine_parameter_name(parameter));
    if (!is_chosen(calibration, parameter))
        calibration->parameters[calibration->count++] = parameter;
    return true;
}

/* ---- The rows ---- */

static double measured_us(const fitter *fitter, int row)
{
    return row_number(json_array_get(fitter->matched_rows->rows, (size_t)row), "time_us");
}

/* Rejects rows that differ in the column, and says how to choose among its values. */
static bool check_alike(const json_t *rows, const char *column, status *status)
{
    json_t *values = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set_new(values, row_text(json_array_get(rows, i), column), json_null());
    json_object_del(values, "");
    const bool are_alike = json_object_size(values) <= 1;
    if (!are_alike)
        status_set(status, STATUS_BAD_INPUT,
                   "one machine cannot fit rows that differ in their %s; give", column);
    for (void *at = json_object_iter(values); at && !are_alike;
         at = json_object_iter_next(values, at))
        text_append(status->message, sizeof status->message, "%s --where '%s=%s'",
                    at == json_object_iter(values) ? "" : " or", column, json_object_iter_key(at));
    json_decref(values);
    return are_alike;
}

static bool check_one_machine(const matched_rows *matched_rows, status *status)
{
    if (!check_alike(matched_rows->rows, "backend", status) ||
        !check_alike(matched_rows->rows, "hardware", status))
        return false;
    const point *points = matched_rows->points.items;
    for (int i = 1; i < matched_rows->points.count; i++) {
        if (points[i].values[OPTION_MACHINE] != points[0].values[OPTION_MACHINE])
            return reject(status, "the rows are of different machines; give --machine");
        for (int parameter = 0; parameter < MACHINE_PARAMETERS; parameter++)
            if (points[i].values[FIRST_OVERRIDE + parameter] !=
                points[0].values[FIRST_OVERRIDE + parameter])
                return reject(status,
                              "the rows were run with different values of %s; give one with --set, "
                              "or choose rows with --where overrides=...",
                              machine_parameter_name(parameter));
    }
    return true;
}

/* The power of two that is nearest to the point's size. */
static uint64_t size_class(const point *point)
{
    return UINT64_C(1) << lround(log2((double)MAX(call_bytes(&point->call), 1)));
}

/* Every fourth size is held out whole, so that no held-out row has a duplicate among those fitted.
 */
static uint64_t choose_held_out_sizes(const matched_rows *matched_rows)
{
    uint64_t sizes = 0, held_out = 0;
    for (int i = 0; i < matched_rows->points.count; i++)
        sizes |= size_class(&matched_rows->points.items[i]);
    for (int place = 0; sizes & (sizes - 1); place++, sizes &= sizes - 1)
        held_out |= place % 4 == 1 ? sizes & -sizes : 0;
    return held_out;
}

/* Takes rows of those sizes at even intervals. */
static void sample_rows(row_sample *sample, int most, const matched_rows *matched_rows,
                        uint64_t sizes)
{
    int64_t candidates = 0, seen = 0;
    for (int i = 0; i < matched_rows->points.count; i++)
        candidates += (size_class(&matched_rows->points.items[i]) & sizes) != 0;
    for (int i = 0; i < matched_rows->points.count; i++)
        if (size_class(&matched_rows->points.items[i]) & sizes &&
            ++seen * most >= (sample->count + 1) * candidates)
            sample->rows[sample->count++] = i;
}

/* ---- Simulating them ---- */

/* Returns the sample's rows on each machine in turn, or NULL. */
static json_t *simulate_on(const fitter *fitter, const row_sample *sample, const machine *machines,
                           int count, status *status)
{
    const matched_rows *matched_rows = fitter->matched_rows;
    const int total = count * sample->count;
    point *points = calloc((size_t)total + 1, sizeof *points);
    for (int i = 0; points && i < total; i++) {
        points[i] = matched_rows->points.items[sample->rows[i % sample->count]];
        point_set_machine(&points[i], &machines[i / sample->count]);
    }
    const batch_config config = {.jobs =
                                     experiment_jobs(&matched_rows->experiment, available_cores())};
    json_t *rows =
        points || out_of_memory(status) ? batch_rows(config, points, total, status) : NULL;
    free(points);
    return rows;
}

static bool is_ok(const json_t *row)
{
    return strcmp(row_text(row, "status"), "ok") == 0;
}

/* Drops the rows that cannot be simulated, and leaves a reason in `status`. */
static bool score(const fitter *fitter, row_sample *sample, const machine *machine,
                  error_summary *summary, status *status)
{
    json_t *rows = simulate_on(fitter, sample, machine, 1, status);
    errors errors = {0};
    bool scored = rows;
    for (size_t i = 0; scored && i < (size_t)sample->count; i++) {
        const json_t *row = json_array_get(rows, i);
        if (!is_ok(row)) {
            status_set(status, STATUS_UNSUPPORTED, "%s", row_text(row, "detail"));
            continue;
        }
        sample->rows[errors.count] = sample->rows[i];
        scored = array_append(&errors, error_of(row_number(row, "time_us"),
                                                measured_us(fitter, sample->rows[i]))) ||
                 out_of_memory(status);
    }
    if (scored && errors.count && errors.count < sample->count)
        fprintf(fitter->remarks, "tutti: skipped %d of the rows: %s\n",
                sample->count - errors.count, status->message);
    sample->count = errors.count;
    *summary = errors_sum_up(&errors);
    json_decref(rows);
    return scored;
}

static machine machine_at(const fitter *fitter, const double *unknowns, int digits)
{
    machine machine = fitter->start;
    for (int i = 0; i < fitter->calibration->count; i++)
        if (fabs(unknowns[i]) > pow(10, -digits))
            machine_scale_cost(&machine, fitter->calibration->parameters[i], exp(unknowns[i]),
                               digits);
    return machine;
}

/* A cost that the machine lacked, and that no row depends on, was only a guess to start from. */
static void drop_unused_guesses(calibration *calibration)
{
    for (int i = 0; i < calibration->count; i++) {
        const int parameter = calibration->parameters[i];
        if (!calibration->estimates[i].has_effect &&
            !machine_has_cost(&calibration->before, parameter))
            machine_set(&calibration->after, parameter, calibration->before.values[parameter],
                        &(status){0});
    }
}

static void settle_on(const fitter *fitter, const double *unknowns)
{
    fitter->calibration->after = machine_at(fitter, unknowns, FINAL_DIGITS);
    drop_unused_guesses(fitter->calibration);
}

static bool note_try(fitter *fitter, const double *unknowns, double error_percent, status *status)
{
    calibration *calibration = fitter->calibration;
    bool kept = true;
    if (++fitter->tries == 1 || error_percent < calibration->best_error_percent) {
        calibration->best_try = fitter->tries;
        calibration->best_error_percent = error_percent;
        settle_on(fitter, unknowns);
        kept =
            !calibration->on_better_try || calibration->on_better_try(calibration->context, status);
    }
    fprintf(fitter->remarks, "tutti: try %d errs by %.1f%% in the mean\n", fitter->tries,
            error_percent);
    return kept;
}

static bool find_misfits(void *context, const double *unknowns, int sets, double *misfits,
                         status *status)
{
    fitter *fitter = context;
    const row_sample *sample = &fitter->fitted;
    machine *machines = calloc((size_t)sets, sizeof *machines);
    if (!machines)
        return out_of_memory(status);
    for (int set = 0; set < sets; set++)
        machines[set] = machine_at(fitter, unknowns + (ptrdiff_t)set * fitter->calibration->count,
                                   WORKING_DIGITS);
    json_t *rows = simulate_on(fitter, sample, machines, sets, status);
    free(machines);
    bool found = rows;
    double sum = 0;
    for (int i = 0; found && i < sets * sample->count; i++) {
        const json_t *row = json_array_get(rows, (size_t)i);
        const double least_us = 1e-3;
        misfits[i] = log(fmax(row_number(row, "time_us"), least_us) /
                         measured_us(fitter, sample->rows[i % sample->count]));
        sum += fabs(misfits[i]);
        found = is_ok(row) || fail(status, "the fit broke off: %s", row_text(row, "detail"));
    }
    json_decref(rows);
    return found &&
           (sets > 1 || note_try(fitter, unknowns, 100 * expm1(sum / sample->count), status));
}

/* ---- The fit ---- */

/* The highest measured rate among the ranks of a node. It is 0 unless they always shared a GPU.
 */
static double shared_gbs(const matched_rows *matched_rows)
{
    double most = 0;
    for (size_t i = 0; i < json_array_size(matched_rows->rows); i++) {
        const json_t *row = json_array_get(matched_rows->rows, i);
        const double gpus = row_number(row, "gpus"), ranks = row_number(row, "ranks"),
                     nodes = row_number(row, "nodes");
        if (ranks == nodes)
            continue;
        if (gpus == 0 || gpus >= ranks)
            return 0;
        most = fmax(most, row_number(row, "busbw_gbs") * ranks / nodes);
    }
    return most;
}

/* Ranks on one GPU have its memory between them, and no NVLink. Where the fit has no rate of the
 * memory to work with, a bus stands for it. */
static void share_the_gpu(fitter *fitter, bool is_fit_given)
{
    machine *machine = &fitter->start;
    status *ignored = &(status){0};
    const int bus = name_index("node.rate", machine_parameter_name);
    const double gbs = shared_gbs(fitter->matched_rows);
    if (gbs == 0 || machine_has_cost(machine, bus))
        return;
    if (!is_fit_given && isfinite(machine->memory_bytes_per_us)) {
        machine_put(machine, ignored, "gpu.shared", "true");
        machine_put(machine, ignored, "gpu.store_rate", "unlimited");
        machine_put(machine, ignored, "nvlink.rate", "unlimited");
        machine_put(machine, ignored, "nvlink.latency", "0us");
    } else if (!is_fit_given || is_chosen(fitter->calibration, bus)) {
        machine_put(machine, ignored, "node.rate", "%.3fGB/s", gbs);
    }
}

static bool choose_start(fitter *fitter, status *status)
{
    calibration *calibration = fitter->calibration;
    const bool is_fit_given = calibration->count > 0;
    const point *first = &fitter->matched_rows->points.items[0];
    fitter->start = first->machine;
    /* These flags have parameters too, so the file can keep them. */
    const option_id flags[] = {OPTION_FABRIC, OPTION_NODES_PER_RACK};
    const char *const parameters[] = {"fabric.kind", "rack.nodes"};
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (first->experiment->settings.lists[flags[i]].count)
            machine_set(&fitter->start, name_index(parameters[i], machine_parameter_name),
                        experiment_value(first->experiment, flags[i])->text, status);
    calibration->before = fitter->start;
    share_the_gpu(fitter, is_fit_given);
    for (int i = 0; i < MACHINE_PARAMETERS; i++) {
        const bool costs = machine_parameter_is_cost(i) && machine_has_cost(&fitter->start, i);
        if (!is_fit_given && costs)
            calibration->parameters[calibration->count++] = i;
        if (!costs && is_chosen(calibration, i))
            machine_guess_cost(&fitter->start, i);
    }
    return calibration->count ||
           reject(status, "the machine costs nothing; name parameters with --fit");
}

bool calibrate(calibration *calibration, const matched_rows *matched_rows, FILE *remarks,
               status *status)
{
    fitter fitter = {.matched_rows = matched_rows, .calibration = calibration, .remarks = remarks};
    const uint64_t held_out_sizes = choose_held_out_sizes(matched_rows);
    sample_rows(&fitter.fitted, MAX_FITTED_ROWS, matched_rows, ~held_out_sizes);
    sample_rows(&fitter.held_out, MAX_HELD_OUT_ROWS, matched_rows, held_out_sizes);
    if (!check_one_machine(matched_rows, status) || !choose_start(&fitter, status) ||
        !score(&fitter, &fitter.fitted, &calibration->before, &calibration->fitted.before,
               status) ||
        !fitter.fitted.count ||
        !score(&fitter, &fitter.held_out, &calibration->before, &calibration->held_out.before,
               status) ||
        !fit(&(fit_problem){calibration->count, fitter.fitted.count, find_misfits, &fitter},
             calibration->estimates, status))
        return false;

    double unknowns[MAX_UNKNOWNS];
    for (int i = 0; i < calibration->count; i++)
        unknowns[i] = calibration->estimates[i].value;
    settle_on(&fitter, unknowns);
    calibration->is_finished =
        score(&fitter, &fitter.fitted, &calibration->after, &calibration->fitted.after, status) &&
        score(&fitter, &fitter.held_out, &calibration->after, &calibration->held_out.after, status);
    return calibration->is_finished;
}
