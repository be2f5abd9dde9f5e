/* Pairing each measured row with its simulation, and printing the pairs and their errors. */
#include "comparison.h"

#include "errors.h"
#include "interrupt.h"
#include "numbers.h"
#include "ranking.h"
#include "results/output.h"
#include "results/row_cells.h"
#include "results/row_comparison.h"
#include "sweep/batch.h"
#include "sweep/shard.h"
#include "units.h"

#include <stdlib.h>
#include <string.h>

/* From this size on, bandwidth sets the time, and runs repeat much better. */
static const int64_t large_bytes = 128 * MIB;

typedef struct comparison {
    struct batch *batch;
    struct output output;
    row_comparison table; /* of the pairs, if the format is a table */
    json_t *waiting;      /* an array of the measured rows whose points are in the batch */
    errors small, large, all;
    struct ranking *ranking;
    struct status problem; /* the first failure or, lacking one, the first refusal */
} comparison;

/* The names end with NULL. */
static void copy_cells(json_t *to, const json_t *from, const char *const *columns)
{
    for (; *columns; columns++)
        json_object_set(to, *columns, json_object_get(from, *columns));
}

static json_t *variables_of(const json_t *measured)
{
    return *matched_rows_variables(measured) ? json_string(matched_rows_variables(measured))
                                             : json_null();
}

/* For an imported row, the algorithm and its settings are those that the model of NCCL chose. */
static json_t *pair_of(const json_t *measured, const json_t *simulated)
{
    static const char *const as_measured[] = {
        /* Where it ran. */
        "experiment", "backend", "hardware", "nodes", "gpus_per_node", "ranks", "racks", "layout",
        "fabric", "routing", "oversubscription", "faults", "placement", "seed",
        /* The call. */
        "collective", "root", "in_place", "dtype", "op", "bytes", "chosen_by", NULL};
    static const char *const as_simulated[] = {
        "machine", "algo", "params", "proto", "chunk_bytes", "channels", "status", "detail", NULL};
    const double measured_us = row_number(measured, "time_us");
    const json_t *time = json_object_get(simulated, "time_us");
    json_t *pair = json_object();
    copy_cells(pair, measured, as_measured);
    copy_cells(pair, simulated, as_simulated);
    json_object_set(pair, "proof",
                    json_object_get(row_is_unproved(measured) ? measured : simulated, "proof"));
    json_object_set_new(pair, "measured_us", json_real(measured_us));
    json_object_set_new(pair, "simulated_us", json_deep_copy(time));
    json_object_set_new(pair, "error_percent",
                        json_is_real(time) ? json_real(error_of(json_real_value(time), measured_us))
                                           : json_null());
    json_object_set_new(pair, "nccl_variables", variables_of(measured));
    copy_cells(pair, simulated, (const char *[]){"overrides", "topology", NULL});
    copy_cells(pair, measured, (const char *[]){"net", NULL});
    return pair;
}

/* ---- The table ---- */

static void set_figure(cell_table *table, const char *name, const char *unit, const char *text)
{
    column_style style = time_style;
    style.name = name;
    style.unit = unit;
    cell_table_set(table, table->rows - 1, &style, text);
}

/* A row of the table has the settings of the measured row, and the cluster that was simulated. */
static bool add_to_table(row_comparison *comparison, json_t *pair, const json_t *measured,
                         const json_t *simulated, status *status)
{
    json_t *row = json_copy(pair);
    copy_cells(row, measured, (const char *[]){"count", "hosts", "params", "command", NULL});
    copy_cells(row, simulated,
               (const char *[]){"racks", "nodes_per_rack", "fabric", "routing", "oversubscription",
                                "placement", "seed", NULL});
    const bool added =
        (row || out_of_memory(status)) && row_comparison_add(comparison, row, status);
    json_decref(row);
    if (!added)
        return false;

    cell_table *table = &comparison->table;
    cell_table_set(table, table->rows - 1,
                   &(column_style){"name", ROLE_CHOICE, .usual = "default", .place = -1},
                   row_text(pair, "experiment"));
    set_figure(table, "measured", "us", format_fixed(row_number(pair, "measured_us"), 2).text);
    if (json_is_real(json_object_get(pair, "simulated_us"))) {
        size_text error;
        snprintf(error.text, sizeof error.text, "%+.1f", row_number(pair, "error_percent"));
        set_figure(table, "simulated", "us",
                   format_fixed(row_number(pair, "simulated_us"), 2).text);
        set_figure(table, "error", "%", error.text);
    }
    return true;
}

/* ---- Simulating the rows ---- */

static bool keep_error(comparison *comparison, const json_t *pair)
{
    const double error = row_number(pair, "error_percent");
    errors *by_size =
        (int64_t)row_number(pair, "bytes") < large_bytes ? &comparison->small : &comparison->large;
    return !json_is_real(json_object_get(pair, "error_percent")) ||
           (array_append(by_size, error) && array_append(&comparison->all, error));
}

static bool add_pair(void *context, json_t *row, const outcome *outcome, status *status)
{
    comparison *comparison = context;
    const json_t *measured = json_array_get(comparison->waiting, 0);
    json_t *pair = pair_of(measured, row);
    if (outcome->status.code > comparison->problem.code)
        comparison->problem = outcome->status;
    bool kept = ((pair && keep_error(comparison, pair)) || out_of_memory(status)) &&
                ranking_add(comparison->ranking, pair, row_time(row), status);
    if (kept && comparison->output.format == FORMAT_TABLE)
        kept = add_to_table(&comparison->table, pair, measured, row, status);
    else if (kept)
        output_row(&comparison->output, pair);
    json_decref(pair);
    json_array_remove(comparison->waiting, 0);
    return kept && output_check(&comparison->output, status);
}

static bool simulate_row(void *context, json_t *row, const point *point, status *status)
{
    comparison *comparison = context;
    return (json_array_append(comparison->waiting, row) == 0 || out_of_memory(status)) &&
           batch_add(comparison->batch, point, status);
}

static bool simulate_rows(comparison *comparison, matched_rows *matched_rows, status *status)
{
    const experiment *experiment = &matched_rows->experiment;
    const batch_config config = {
        .store = store_open(experiment_value(experiment, OPTION_DB)->text, status),
        .jobs = experiment_jobs(experiment, available_cores()),
        .points = matched_rows->count,
        .on_row = add_pair,
        .context = comparison};
    const bool simulated = config.store && (comparison->batch = batch_create(&config, status)) &&
                           matched_rows_each(matched_rows, simulate_row, comparison, status) &&
                           batch_finish(comparison->batch, status);
    batch_destroy(comparison->batch);
    store_close(config.store);
    return simulated;
}

/* Whatever ends the simulations early, the table has the pairs that were made. */
static bool print_pairs(comparison *comparison, matched_rows *matched_rows, status *status)
{
    FILE *file = comparison->output.file;
    struct status *ignored = &(struct status){0};
    interrupt_defer();
    const bool simulated = simulate_rows(comparison, matched_rows, status);
    status = simulated ? status : ignored;
    const bool printed = row_comparison_finish(&comparison->table, status) &&
                         row_comparison_print(&comparison->table, file, status);
    fflush(file);
    interrupt_deliver();
    return simulated && printed && output_check(&comparison->output, status);
}

/* ---- The summary ---- */

static void print_errors(const char *which, error_summary summary, FILE *file)
{
    fprintf(file, "# Error %-14s median %5.1f%%, worst %5.1f%%, over %d row%s\n", which,
            summary.median, summary.worst, summary.count, summary.count == 1 ? "" : "s");
}

static bool sum_up(comparison *comparison, FILE *file, status *status)
{
    fputs(file == comparison->output.file ? "\n" : "", file);
    const error_summary small = errors_sum_up(&comparison->small);
    const error_summary large = errors_sum_up(&comparison->large);
    const bool compared = small.count || large.count;
    if (compared)
        print_errors("in all:", errors_sum_up(&comparison->all), file);
    if (small.count && large.count) {
        print_errors("below 128M:", small, file);
        print_errors("from 128M:", large, file);
    }
    if (compared && !ranking_print(comparison->ranking, file, status))
        return false;
    *status = comparison->problem;
    return compared && status->code != STATUS_FAILED;
}

bool compare(matched_rows *matched_rows, FILE *out, FILE *remarks, status *status)
{
    const format format =
        (enum format)experiment_value(&matched_rows->experiment, OPTION_FORMAT)->number;
    comparison comparison = {.output = {.file = out, .format = format},
                             .waiting = json_array(),
                             .ranking = ranking_create(status)};
    const bool compared = comparison.ranking && print_pairs(&comparison, matched_rows, status) &&
                          sum_up(&comparison, format == FORMAT_TABLE ? out : remarks, status);
    ranking_destroy(comparison.ranking);
    row_comparison_free(&comparison.table);
    free(comparison.small.items);
    free(comparison.large.items);
    free(comparison.all.items);
    json_decref(comparison.waiting);
    return compared;
}
