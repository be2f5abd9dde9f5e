/* Taking each point from the cache or to a worker, storing its rows, and emitting them in order. */
#include "batch.h"

#include "evaluator.h"
#include "interrupt.h"
#include "progress.h"
#include "results/job_rows.h"
#include "results/link_loads.h"
#include "spec/fingerprint.h"
#include "workers.h"

#include <stdlib.h>
#include <string.h>

/* Rows are emitted in order, so some wait for a slow one before them. */
enum { MAX_PENDING_PER_WORKER = 16 };

typedef struct batch_entry {
    struct point point;
    struct layout extent;           /* the layout, without its arrays */
    struct fingerprint fingerprint; /* without its plugins' plans */
    FILE *loads;                    /* while it is simulated for a store */
    struct outcome outcome;
    json_t *rows; /* NULL until it has ended */
} batch_entry;

struct batch {
    batch_config config;
    progress progress;
    evaluator evaluator;
    workers workers;
    bool has_failed;

    int capacity, added, emitted;
    batch_entry entries[]; /* a ring buffer */
};

static batch_entry *entry_at(batch *batch, int number)
{
    return &batch->entries[number % batch->capacity];
}

batch *batch_create(const batch_config *config, status *status)
{
    const int capacity = config->jobs * MAX_PENDING_PER_WORKER;
    batch *batch = calloc(1, sizeof *batch + (size_t)capacity * sizeof(batch_entry));
    if (!(batch || out_of_memory(status)) ||
        !workers_create(&batch->workers, config->jobs, status)) {
        free(batch);
        return NULL;
    }
    batch->config = *config;
    batch->progress = progress_begin(config->points, "points");
    batch->evaluator.runner.launcher_job = config->launcher_job;
    batch->capacity = capacity;
    return batch;
}

static progress *shown_progress(batch *batch)
{
    return batch->config.progress ? batch->config.progress : &batch->progress;
}

/* ---- Points that have ended ---- */

static status status_of(const json_t *row)
{
    const char *word = row_text(row, "status");
    status status = {0};
    if (strcmp(word, "ok") != 0)
        status_set(&status, strcmp(word, "failed") == 0 ? STATUS_FAILED : STATUS_UNSUPPORTED, "%s",
                   row_text(row, "detail"));
    return status;
}

static bool emit_rows(batch *batch, batch_entry *entry, status *status)
{
    const bool has_failed = entry->outcome.status.code != STATUS_OK;
    bool accepted = true;
    progress_hide(&batch->progress);
    for (size_t i = 0; accepted && i < json_array_size(entry->rows); i++) {
        json_t *row = json_array_get(entry->rows, i);
        entry->outcome.status = has_failed ? entry->outcome.status : status_of(row);
        accepted = batch->config.on_row(batch->config.context, row, &entry->outcome, status);
    }
    json_decref(entry->rows);
    entry->rows = NULL;
    return accepted;
}

static bool emit_in_order(batch *batch, status *status)
{
    while (batch->emitted < batch->added && entry_at(batch, batch->emitted)->rows)
        if (!emit_rows(batch, entry_at(batch, batch->emitted++), status))
            return false;
    progress_show(shown_progress(batch));
    return true;
}

static fingerprint whole_fingerprint(const batch_entry *entry, uint64_t plans_digest)
{
    return point_names_plugin(&entry->point)
               ? fingerprint_with_plans(&entry->fingerprint, plans_digest)
               : entry->fingerprint;
}

/* A point that failed has no fingerprint, so that it is tried again. */
static bool store_entry(store *store, const batch_entry *entry, status *status)
{
    bool has_failed = false;
    for (size_t i = 0; i < json_array_size(entry->rows); i++)
        has_failed |= status_of(json_array_get(entry->rows, i)).code == STATUS_FAILED;
    const fingerprint whole = whole_fingerprint(entry, entry->outcome.plans_digest);
    const char *fingerprint = *whole.text && !has_failed ? whole.text : NULL;
    char *loads = entry->loads && fingerprint ? loads_read(entry->loads) : NULL;
    const bool stored = store_add(store, entry->rows, fingerprint, loads, status);
    free(loads);
    return stored;
}

static void close_loads(batch_entry *entry)
{
    if (entry->loads)
        fclose(entry->loads);
    entry->loads = NULL;
}

static bool finish_entry(batch *batch, batch_entry *entry, status *status)
{
    batch->progress.done++;
    entry->rows = rows_create(&entry->point, &entry->extent, &entry->outcome);
    outcome_free(&entry->outcome);
    const bool kept = (entry->rows || out_of_memory(status)) &&
                      (!batch->config.store || store_entry(batch->config.store, entry, status));
    close_loads(entry);
    batch->has_failed = !(kept && emit_in_order(batch, status));
    return !batch->has_failed;
}

/* Plugins write their plans here only if the store has the point with some plans or other, so that
 * a fresh sweep leaves all of that work to its workers. A bad shape is reported when the point is
 * added. */
static uint64_t digest_plans(batch *batch, const batch_entry *entry)
{
    const point *point = &entry->point;
    return point_names_plugin(point) &&
                   store_has_prefix(batch->config.store, point->values[OPTION_NAME]->text,
                                    entry->fingerprint.text) &&
                   evaluator_lay_out(&batch->evaluator, &point->shape, &(status){0})
               ? evaluator_digest_plans(&batch->evaluator, point)
               : 0;
}

static bool recall(batch *batch, batch_entry *entry)
{
    const point *point = &entry->point;
    entry->fingerprint = fingerprint_of(point);
    entry->rows = point->experiment->trace
                      ? NULL
                      : store_recall(batch->config.store, point->values[OPTION_NAME]->text,
                                     whole_fingerprint(entry, digest_plans(batch, entry)).text);
    if (!entry->rows)
        return false;
    batch->progress.done++;
    /* Stored points that come among new ones count as quick, since more such are likely. */
    const bool are_all_stored = batch->progress.untimed == batch->added - 1;
    if (are_all_stored)
        progress_restart_clock(&batch->progress);
    return true;
}

/* ---- Adding points ---- */

static bool await_a_worker(batch *batch, status *status)
{
    int number = 0;
    return workers_await(&batch->workers, shown_progress(batch), &number, status) &&
           finish_entry(batch, entry_at(batch, number), status);
}

static bool give_to_a_worker(batch *batch, int number, status *status)
{
    batch_entry *entry = entry_at(batch, number);
    while (!workers_have_room(&batch->workers, &batch->evaluator, &entry->point))
        if (!await_a_worker(batch, status))
            return false;
    return workers_start(&batch->workers, &batch->evaluator, &entry->point, entry->loads,
                         &entry->outcome, number) ||
           finish_entry(batch, entry, status);
}

bool batch_add(batch *batch, const point *point, status *status)
{
    if (!interrupt_check(status))
        return false;
    while (batch->added - batch->emitted == batch->capacity)
        if (!await_a_worker(batch, status))
            return false;
    const command command = point->experiment->command;
    const bool is_simulated_for_store = command == COMMAND_SIM && batch->config.store;
    batch_entry *entry = entry_at(batch, batch->added++);
    *entry = (struct batch_entry){.point = *point, .outcome.call = point->call};
    if (is_simulated_for_store && recall(batch, entry))
        return emit_in_order(batch, status);

    if (!evaluator_lay_out(&batch->evaluator, &point->shape, status) ||
        (is_simulated_for_store && !batch->config.omits_loads &&
         !(entry->loads = loads_open(status))))
        return false;
    const layout *whole = &batch->evaluator.layout;
    entry->extent = (layout){.nodes = whole->nodes,
                             .racks = whole->racks,
                             .ranks = whole->ranks,
                             .largest_node = whole->largest_node};
    outcome_create(&entry->outcome, &batch->evaluator, point);
    if (command == COMMAND_SIM)
        return give_to_a_worker(batch, batch->added - 1, status);
    evaluate_point(&batch->evaluator, point, NULL, &entry->outcome);
    return interrupt_check(status) && finish_entry(batch, entry, status);
}

bool batch_finish(batch *batch, status *status)
{
    while (batch->workers.busy && !batch->has_failed)
        if (!await_a_worker(batch, status))
            return false;
    return true;
}

void batch_destroy(batch *batch)
{
    if (!batch)
        return;
    workers_destroy(&batch->workers);
    for (int i = batch->emitted; i < batch->added; i++) {
        close_loads(entry_at(batch, i));
        outcome_free(&entry_at(batch, i)->outcome);
        if (entry_at(batch, i)->rows)
            emit_rows(batch, entry_at(batch, i), &(status){0});
    }
    progress_hide(&batch->progress);
    evaluator_clear(&batch->evaluator);
    free(batch);
}

bool batch_run(const batch_config *config, const point *points, int count, status *status)
{
    batch *batch = batch_create(config, status);
    bool done = batch;
    for (int i = 0; done && i < count; i++)
        done = batch_add(batch, &points[i], status);
    done = done && batch_finish(batch, status);
    batch_destroy(batch);
    return done;
}

static bool collect(void *rows, json_t *row, const outcome *outcome, status *status)
{
    (void)outcome;
    return json_array_append(rows, row) == 0 || out_of_memory(status);
}

json_t *batch_rows(batch_config config, const point *points, int count, status *status)
{
    config.on_row = collect;
    config.context = json_array();
    if (batch_run(&config, points, count, status))
        return config.context;
    json_decref(config.context);
    return NULL;
}
