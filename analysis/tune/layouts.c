/* Each candidate gets the fast engine's first estimate of a shortened step. The best are then
 * simulated whole, and as precisely as was asked, so that their times are those that `tutti sim`
 * gives for their flags. */
#include "layouts.h"

#include "layout_candidates.h"
#include "numbers.h"
#include "results/bounded_time.h"
#include "results/output.h"
#include "sim.h"
#include "spec/fault_check.h"
#include "spec/model_source.h"
#include "spec/precision.h"
#include "sweep/batch.h"
#include "sweep/shard.h"

#include <math.h>
#include <stdlib.h>

enum { LAYOUTS_SHOWN = 5 };

/* A layout that the formula finds this much slower than its best is simulated only if that best
 * turns out slower still. */
static const double widest_lag = 1.25;

typedef struct layout_trial {
    value values[LAYOUT_OPTIONS];
    value short_batch;
    double stretch; /* from the time in `row` to that of the whole step */
    json_t *row;    /* of its step */
} layout_trial;

typedef struct layout_tuner {
    struct experiment experiment;
    point base;
    value global_batch; /* if the user gave none */
    layout_candidates candidates;
    layout_trial trials[MAX_LAYOUT_CANDIDATES]; /* the fastest first, once they are simulated */
    int simulated;                              /* how many of them have been */
    point points[MAX_LAYOUT_CANDIDATES];
} layout_tuner;

static bool check_settings(const settings *settings, status *status)
{
    if (settings->lists[OPTION_OUT].count)
        return reject(status, "--out: a search of layouts writes no tuning table");
    const value_list *schedules = &settings->lists[OPTION_SCHEDULE],
                     *chunks = &settings->lists[OPTION_VIRTUAL_STAGES];
    for (int i = 0; i < chunks->count; i++)
        if (chunks->items[i].number > 1 && schedules->count == 1 &&
            schedules->items->number == SCHEDULE_1F1B)
            return reject(status,
                          "--virtual-stages is not used by --schedule 1f1b; interleaved has them");
    for (int i = 0; i < SETTING_COUNT; i++) {
        bool is_searched = false;
        for (int j = 0; j < LAYOUT_OPTIONS; j++)
            is_searched |= (int)layout_options[j] == i;
        if (settings->lists[i].count > 1 && !is_searched)
            return reject(status, "--%s: a search of layouts is for one value, not a list",
                          setting_name(i));
    }
    return true;
}

/* Every layout must have the same batch, so the usual one is made a multiple of the GPUs, which are
 * halved while they are more than it. Wide data parallelism can then share it too. */
static bool prepare(layout_tuner *tuner, settings *settings, status *status)
{
    if (!check_settings(settings, status) || !sim_is_present(status) ||
        !settings_default(settings, OPTION_NAME, COMMAND_TUNE, status) ||
        !experiment_create(&tuner->experiment, COMMAND_SIM, settings, status) ||
        !experiment_check_faults(&tuner->experiment, status))
        return false;
    point *base = &tuner->base;
    *base = experiment_point(&tuner->experiment, 0);
    if (!point_check_gpus(base, status))
        return false;
    if (base->values[OPTION_GLOBAL_BATCH]->number)
        return true;
    int sharers = base->call.ranks;
    while (sharers > USUAL_GLOBAL_BATCH && sharers % 2 == 0)
        sharers /= 2;
    base->values[OPTION_GLOBAL_BATCH] = &tuner->global_batch;
    return value_from_number(&options[OPTION_GLOBAL_BATCH], round_up(USUAL_GLOBAL_BATCH, sharers),
                             &tuner->global_batch, status);
}

static bool create_trial(const layout_candidate *candidate, layout_trial *trial, status *status)
{
    for (int i = 0; i < LAYOUT_OPTIONS; i++) {
        const option *option = &options[layout_options[i]];
        const int number = candidate->numbers[i];
        if (!(option->has_auto && !number
                  ? value_parse(option, "auto", &trial->values[i], status)
                  : value_from_number(option, number, &trial->values[i], status)))
            return false;
    }
    trial->stretch = candidate->stretch;
    return value_from_number(&options[OPTION_GLOBAL_BATCH], candidate->short_batch,
                             &trial->short_batch, status);
}

static bool create_trials(layout_tuner *tuner, status *status)
{
    bool created = true;
    for (int i = 0; created && i < tuner->candidates.count; i++)
        created = create_trial(&tuner->candidates.items[i], &tuner->trials[i], status);
    return created;
}

static double time_of(const layout_trial *trial)
{
    return strcmp(row_text(trial->row, "status"), "ok") == 0
               ? trial->stretch * row_number(trial->row, "time_us")
               : INFINITY;
}

static int compare_trials(const void *first, const void *second)
{
    return (time_of(first) > time_of(second)) - (time_of(first) < time_of(second));
}

/* Simulates the trials from `first` up to `count`, and sorts them with those before. */
static bool simulate_trials(layout_tuner *tuner, store *store, int first, int count,
                            precision precision, status *status)
{
    for (int i = first; i < count; i++) {
        point point = tuner->base;
        for (int j = 0; j < LAYOUT_OPTIONS; j++)
            point.values[layout_options[j]] = &tuner->trials[i].values[j];
        if (precision == PRECISION_SCREENING)
            point.values[OPTION_GLOBAL_BATCH] = &tuner->trials[i].short_batch;
        else
            tuner->trials[i].stretch = 1;
        tuner->points[i] = point_with_precision(&point, precision);
    }
    const batch_config config = {store,
                                 .jobs = experiment_jobs(&tuner->experiment, available_cores()),
                                 .points = count - first, .omits_loads = true};
    json_t *rows = batch_rows(config, tuner->points + first, count - first, status);
    if (!rows)
        return false;
    layout_trial *trial = tuner->trials + first;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        if (*row_text(row, "operation"))
            continue;
        json_decref(trial->row);
        trial++->row = json_incref(row);
    }
    json_decref(rows);
    qsort(tuner->trials, (size_t)count, sizeof(layout_trial), compare_trials);
    return isfinite(time_of(tuner->trials)) || decline(status, "no layout could be simulated: %s",
                                                       row_text(tuner->trials->row, "detail"));
}

static int count_faster(const layout_candidates *candidates, double time_us)
{
    int count = 0;
    while (count < candidates->count && candidates->items[count].rough_us <= time_us)
        count++;
    return count;
}

/* The formula leaves out some costs, such as the traffic of one group in the way of another's. So
 * every candidate that it finds faster than the best simulated step is simulated too. */
static bool screen(layout_tuner *tuner, status *status)
{
    const layout_candidates *candidates = &tuner->candidates;
    if (candidates->count <= LAYOUTS_SHOWN)
        tuner->simulated = candidates->count; /* they will all be simulated whole */
    int count = count_faster(candidates, widest_lag * candidates->items[0].rough_us);
    while (count > tuner->simulated) {
        if (!simulate_trials(tuner, NULL, tuner->simulated, count, PRECISION_SCREENING, status))
            return false;
        tuner->simulated = count;
        count = count_faster(candidates, time_of(tuner->trials));
    }
    return true;
}

/* ---- Printing ---- */

#define COLUMNS "%10s %6s %11s %6s %9s %8s %7s  %s\n"

static row_words flags_of(const layout_trial *trial)
{
    row_words flags = {""};
    for (int i = 0; i < LAYOUT_OPTIONS; i++) {
        const option_id id = layout_options[i];
        const value *value = &trial->values[i];
        const bool is_usual = strcmp(value->text, options[id].initial) == 0 ||
                              (id == OPTION_VIRTUAL_STAGES && value->number == 1);
        if (!is_usual || id == OPTION_TENSOR)
            text_append(flags.text, sizeof flags.text, "%s--%s %s", *flags.text ? " " : "",
                        options[id].name, value->text);
    }
    return flags;
}

static size_text percent_of(double part)
{
    size_text cell;
    snprintf(cell.text, sizeof cell.text, "%.1f%%", 100 * part);
    return cell;
}

static void print_trial(const layout_trial *trial, const layout_trial *best, FILE *out)
{
    const json_t *row = trial->row;
    const bounded_time time = row_time(row);
    size_text tokens;
    snprintf(tokens.text, sizeof tokens.text, "%.0f", row_number(row, "tokens_per_s"));
    row_words flags = flags_of(trial);
    if (trial != best && is_tie(time, row_time(best->row)))
        text_append(flags.text, sizeof flags.text, "  # a tie with the first");
    fprintf(out, COLUMNS, format_time(time.us).text, format_error(time.error_percent).text,
            tokens.text, percent_of(row_number(row, "mfu")).text,
            format_size_for_people(row_number(row, "memory_bytes")).text,
            percent_of(row_number(row, "exposed_us") / time.us).text,
            percent_of(row_number(row, "bubble_us") / time.us).text, flags.text);
}

static void print_heading(const layout_tuner *tuner, FILE *out)
{
    const point *base = &tuner->base;
    const training training = point_training(base, base->call.ranks);
    json_t *row = json_copy(tuner->trials->row);
    json_object_set(row, "collective", json_object_get(row, "model"));
    fprintf(out,
            "# %s\n# With --sequence %d --global-batch %d --precision %s: %d layouts considered, "
            "%d simulated\n#\n",
            output_heading(row).text, training_sequence(&training), training.global_batch,
            base->values[OPTION_PRECISION]->text, tuner->candidates.considered, tuner->simulated);
    json_decref(row);
    fprintf(out, COLUMNS, "#     step", "", "tokens/s", "MFU", "memory", "exposed", "bubble",
            "flags");
}

static void print_best(const layout_tuner *tuner, int count, FILE *out)
{
    output output = {out,
                     .format = (format)experiment_value(&tuner->experiment, OPTION_FORMAT)->number};
    if (output.format == FORMAT_TABLE)
        print_heading(tuner, out);
    for (int i = 0; i < count && isfinite(time_of(&tuner->trials[i])); i++) {
        if (output.format == FORMAT_TABLE)
            print_trial(&tuner->trials[i], tuner->trials, out);
        else
            output_row(&output, tuner->trials[i].row);
    }
}

static bool search(layout_tuner *tuner, FILE *out, status *status)
{
    store *store = store_open(experiment_value(&tuner->experiment, OPTION_DB)->text, status);
    const bool found = (store || add_context(status, "--db")) &&
                       layout_candidates_find(&tuner->base, &tuner->candidates, status) &&
                       create_trials(tuner, status) && screen(tuner, status) &&
                       simulate_trials(tuner, store, 0, MIN(tuner->simulated, LAYOUTS_SHOWN),
                                       PRECISION_ASKED, status);
    if (found)
        print_best(tuner, MIN(tuner->simulated, LAYOUTS_SHOWN), out);
    store_close(store);
    return found;
}

bool tune_layouts(settings *settings, FILE *out, status *status)
{
    layout_tuner *tuner = calloc(1, sizeof *tuner);
    if (!tuner)
        return out_of_memory(status);
    const bool tuned = prepare(tuner, settings, status) && search(tuner, out, status);
    for (int i = 0; i < tuner->candidates.count; i++) {
        json_decref(tuner->trials[i].row);
        value_free(&tuner->trials[i].short_batch);
        for (int j = 0; j < LAYOUT_OPTIONS; j++)
            value_free(&tuner->trials[i].values[j]);
    }
    value_free(&tuner->global_batch);
    experiment_free(&tuner->experiment);
    free(tuner);
    return tuned;
}
