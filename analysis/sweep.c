#include "sweep.h"

#include "evaluator.h"
#include "fingerprint.h"
#include "numbers.h"
#include "output.h"
#include "progress.h"
#include "store.h"
#include "verdicts.h"
#include "workers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Points are stored as they end and printed in order, so some wait for a slow one before them. */
enum { MOST_WAITING_FOR_EACH_JOB = 16 };

typedef struct entry {
    struct point point;
    struct layout extent; /* the layout, without its arrays */
    struct fingerprint fingerprint;
    struct outcome outcome;
    json_t *row; /* NULL until it has ended */
} entry;

typedef struct sweeper {
    store *store; /* NULL for proofs, which are summed up instead, and in all but one of a party */
    verdicts verdicts;
    output output;
    progress progress;
    tally *tally;
    evaluator evaluator;
    workers workers;

    entry *entries; /* a ring */
    int capacity, taken, printed;
    bool cannot_keep;
} sweeper;

static entry *entry_at(const sweeper *sweeper, int number)
{
    return &sweeper->entries[number % sweeper->capacity];
}

/* ---- Keeping what has ended ---- */

static void count(tally *tally, const outcome *outcome)
{
    const status *result = &outcome->status;
    const call *call = &outcome->call;
    /* That an algorithm lacks a collective says least, when other points had other reasons. */
    const bool has_collective =
        !call->algorithm || algorithm_writer(call->algorithm, call->collective);
    if (result->code == STATUS_OK)
        tally->ok++;
    else if (result->code == STATUS_UNSUPPORTED && (tally->unsupported++ == 0 || has_collective))
        tally->unsupported_cause = *result;
    else if (result->code != STATUS_UNSUPPORTED && tally->failed++ == 0)
        tally->first_failure = *result;
}

static bool print_proof(sweeper *sweeper, const entry *entry, status *status)
{
    output *output = &sweeper->output;
    if (output->format != FORMAT_TABLE)
        output_row(output, entry->row);
    else if (entry->outcome.status.code == STATUS_FAILED)
        fprintf(output->file, "Fault: %s\nTo see it again: %s\n", row_text(entry->row, "detail"),
                row_text(entry->row, "command"));
    return verdicts_add(&sweeper->verdicts, &entry->outcome) || out_of_memory(status);
}

static bool print_entry(sweeper *sweeper, entry *entry, status *status)
{
    bool printed = true;
    count(sweeper->tally, &entry->outcome);
    progress_hide(&sweeper->progress);
    if (sweeper->store)
        output_row(&sweeper->output, entry->row);
    else if (!sweeper->evaluator.rig.party)
        printed = print_proof(sweeper, entry, status);
    json_decref(entry->row);
    entry->row = NULL;
    return printed && (!ferror(sweeper->output.file) ||
                       fail(status, "cannot write the results: %s", strerror(errno)));
}

static bool print_in_order(sweeper *sweeper, status *status)
{
    while (sweeper->printed < sweeper->taken && entry_at(sweeper, sweeper->printed)->row)
        if (!print_entry(sweeper, entry_at(sweeper, sweeper->printed++), status))
            return false;
    if (sweeper->store)
        progress_show(&sweeper->progress);
    return true;
}

/* A point that failed has no fingerprint, so that it is tried again. */
static bool store_entry(store *store, const entry *entry, status *status)
{
    const status_code code = entry->outcome.status.code;
    if (*entry->fingerprint.text && (code == STATUS_OK || code == STATUS_UNSUPPORTED))
        json_object_set_new(entry->row, "fingerprint", json_string(entry->fingerprint.text));
    const bool stored = store_add(store, entry->row, status);
    json_object_del(entry->row, "fingerprint");
    return stored;
}

static bool keep(sweeper *sweeper, entry *entry, status *status)
{
    sweeper->progress.done++;
    entry->row = row_create(&entry->point, &entry->extent, &entry->outcome);
    sweeper->cannot_keep = !((entry->row || out_of_memory(status)) &&
                             (!sweeper->store || store_entry(sweeper->store, entry, status)) &&
                             print_in_order(sweeper, status));
    return !sweeper->cannot_keep;
}

static bool recall(sweeper *sweeper, entry *entry)
{
    const point *point = &entry->point;
    entry->fingerprint = fingerprint_of(point);
    entry->row =
        store_recall(sweeper->store, point->values[OPTION_NAME]->text, entry->fingerprint.text);
    if (!entry->row)
        return false;
    if (strcmp(row_text(entry->row, "status"), "ok") != 0)
        status_set(&entry->outcome.status, STATUS_UNSUPPORTED, "%s",
                   row_text(entry->row, "detail"));
    sweeper->progress.done++;
    sweeper->progress.recalled++;
    return true;
}

/* After a failure. A row that cannot be stored is still printed. */
static void print_what_is_left(sweeper *sweeper)
{
    for (int i = sweeper->printed; i < sweeper->taken; i++)
        if (entry_at(sweeper, i)->row)
            print_entry(sweeper, entry_at(sweeper, i), &(status){0});
}

/* ---- The sweep ---- */

static bool await_a_worker(sweeper *sweeper, status *status)
{
    int number = 0;
    return workers_await(&sweeper->workers, &number, status) &&
           keep(sweeper, entry_at(sweeper, number), status);
}

static bool hand_over(sweeper *sweeper, int number, status *status)
{
    entry *entry = entry_at(sweeper, number);
    while (!workers_have_room(&sweeper->workers, &sweeper->evaluator, &entry->point))
        if (!await_a_worker(sweeper, status))
            return false;
    return workers_start(&sweeper->workers, &sweeper->evaluator, &entry->point, &entry->outcome,
                         number) ||
           keep(sweeper, entry, status);
}

static bool take_point(sweeper *sweeper, const point *point, status *status)
{
    while (sweeper->taken - sweeper->printed == sweeper->capacity)
        if (!await_a_worker(sweeper, status))
            return false;
    const command command = point->experiment->command;
    entry *entry = entry_at(sweeper, sweeper->taken++);
    *entry = (struct entry){.point = *point,
                            .outcome = {.call = point->call, .backend = command_name(command)}};
    if (command == COMMAND_SIM && recall(sweeper, entry))
        return print_in_order(sweeper, status);

    if (!evaluator_lay_out(&sweeper->evaluator, &point->shape, status))
        return false;
    const layout *whole = &sweeper->evaluator.layout;
    entry->extent = (layout){.nodes = whole->nodes,
                             .racks = whole->racks,
                             .ranks = whole->ranks,
                             .largest_node = whole->largest_node};
    if (sweeper->workers.most > 1)
        return hand_over(sweeper, sweeper->taken - 1, status);
    entry->outcome = evaluate(&sweeper->evaluator, point);
    return keep(sweeper, entry, status);
}

static int count_points(const experiment *experiment, const share *share)
{
    int64_t points = 0;
    for (int i = 0; i < experiment->points; i++)
        points += !experiment_point(experiment, i).is_repeat;
    return (int)divide_up(points - share->task, share->tasks);
}

static bool take_points(sweeper *sweeper, const experiment *experiment, const share *share,
                        status *status)
{
    const party *party = sweeper->evaluator.rig.party;
    bool taken = true;
    for (int i = 0, turn = 0; taken && i < experiment->points; i++) {
        const point point = experiment_point(experiment, i);
        if (!point.is_repeat && turn++ % share->tasks == share->task)
            taken = take_point(sweeper, &point, status);
        if (sweeper->tally->failed &&
            (experiment->command == COMMAND_VERIFY || (party && party_is_broken(party))))
            break;
    }
    /* What is under way is worth finishing, even if a later point was bad. */
    while (sweeper->workers.busy && !sweeper->cannot_keep)
        if (!await_a_worker(sweeper, status))
            return false;
    return taken;
}

static bool open_store(sweeper *sweeper, const char *path, status *status)
{
    party *party = sweeper->evaluator.rig.party;
    const bool opened = (party && party->rank != 0) ||
                        (sweeper->store = store_open(path, status)) || blame(status, "--db");
    return party ? party_agree(party, opened, false, status) : opened;
}

static int count_jobs(const experiment *experiment, const share *share)
{
    if (experiment->command != COMMAND_SIM)
        return 1;
    const int64_t asked = experiment_value(experiment, OPTION_JOBS)->number;
    return (int)MIN(asked ? asked : share->cores, experiment->points);
}

bool sweep(const experiment *experiment, const share *share, party *party, FILE *out, tally *tally,
           status *status)
{
    *tally = (struct tally){0};
    const int jobs = count_jobs(experiment, share);
    sweeper sweeper = {
        .output = {.file = out,
                   .format = (format)experiment_value(experiment, OPTION_FORMAT)->number},
        .progress = progress_begin(count_points(experiment, share)),
        .tally = tally,
        .evaluator.rig.party = party,
        .capacity = jobs * MOST_WAITING_FOR_EACH_JOB,
    };
    sweeper.entries = calloc((size_t)sweeper.capacity, sizeof *sweeper.entries);
    const bool swept =
        (sweeper.entries || out_of_memory(status)) &&
        workers_create(&sweeper.workers, jobs, status) &&
        (experiment->command == COMMAND_VERIFY || open_store(&sweeper, share->store, status)) &&
        take_points(&sweeper, experiment, share, status);
    workers_destroy(&sweeper.workers);
    print_what_is_left(&sweeper);
    progress_hide(&sweeper.progress);
    if (sweeper.output.format == FORMAT_TABLE && !tally->failed)
        verdicts_print(&sweeper.verdicts, out);
    tally->added = sweeper.store ? store_rows_added(sweeper.store) : 0;

    free(sweeper.entries);
    free(sweeper.verdicts.items);
    evaluator_clear(&sweeper.evaluator);
    store_close(sweeper.store);
    return swept;
}
