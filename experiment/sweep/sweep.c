/* The loop over an experiment's points, and the count of how they ended. */
#include "sweep.h"

#include "batch.h"
#include "interrupt.h"
#include "numbers.h"
#include "proof_summary.h"
#include "results/output.h"
#include "results/row.h"
#include "results/row_comparison.h"

#include <stdlib.h>
#include <string.h>

typedef struct sweep_state {
    store *store; /* NULL for proofs, and on all but rank 0 of a launcher's job */
    struct launcher_job *job;
    proof_summary proofs;
    output output;
    bool compares; /* the rows wait for the end, to be printed as one table */
    row_comparison comparison;
    sweep_summary *summary;
} sweep_state;

static bool lacks_collective(const call *call)
{
    return call->algorithm && !algorithm_writer(call->algorithm, call->collective);
}

static void count(sweep_summary *summary, const outcome *outcome)
{
    const status *result = &outcome->status;
    /* Any other reason is more useful to report than that an algorithm lacks the collective. */
    const bool has_collective = !lacks_collective(&outcome->call);
    if (result->code == STATUS_OK)
        summary->ok++;
    else if (result->code == STATUS_UNSUPPORTED && (summary->unsupported++ == 0 || has_collective))
        summary->unsupported_cause = *result;
    else if (result->code != STATUS_UNSUPPORTED && summary->failed++ == 0)
        summary->first_failure = *result;
}

static bool print_proof(sweep_state *state, json_t *row, const outcome *outcome, status *status)
{
    output *output = &state->output;
    if (lacks_collective(&outcome->call))
        return true; /* there is no plan to prove */
    if (output->format != FORMAT_TABLE)
        output_row(output, row);
    else if (outcome->status.code == STATUS_FAILED)
        fprintf(output->file, "Fault: %s\nTo see it again: %s\n", row_text(row, "detail"),
                row_text(row, "command"));
    return proof_summary_add(&state->proofs, outcome) || out_of_memory(status);
}

static bool print_row(void *context, json_t *row, const outcome *outcome, status *status)
{
    sweep_state *state = context;
    bool printed = true;
    count(state->summary, outcome);
    state->summary->max_racks = MAX(state->summary->max_racks, (int)row_number(row, "racks"));
    if (state->compares)
        printed = row_comparison_add(&state->comparison, row, status);
    else if (state->store)
        output_row(&state->output, row);
    else if (!state->job)
        printed = print_proof(state, row, outcome, status);
    return printed && output_check(&state->output, status);
}

static int count_points(const experiment *experiment, const shard *shard)
{
    int64_t points = 0;
    for (int i = 0; i < experiment->points; i++)
        points += !experiment_point(experiment, i).is_repeat;
    return (int)divide_up(points - shard->task, shard->tasks);
}

/* A sweep of sizes alone has nothing to compare, and is printed as nccl-tests would, row by row. */
static bool varies_in_more_than_size(const experiment *experiment)
{
    bool varies = false;
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        varies |= experiment->settings.lists[setting].count > 1 &&
                  (setting != OPTION_SIZE || experiment->source);
    return varies;
}

static bool print_comparison(sweep_state *state, status *status)
{
    FILE *file = state->output.file;
    if (!row_comparison_finish(&state->comparison, status) ||
        !row_comparison_print(&state->comparison, file, status))
        return false;
    fflush(file);
    return output_check(&state->output, status);
}

static bool take_points(sweep_state *state, const experiment *experiment, const shard *shard,
                        status *status)
{
    launcher_job *job = state->job;
    batch *batch = batch_create(
        &(batch_config){state->store, job,
                        MIN(experiment_jobs(experiment, shard->cores), experiment->points),
                        job && job->rank != 0 ? 0 : count_points(experiment, shard), print_row,
                        state, false, NULL},
        status);
    bool taken = batch;
    for (int i = 0, turn = 0; taken && i < experiment->points; i++) {
        const point point = experiment_point(experiment, i);
        if (!point.is_repeat && turn++ % shard->tasks == shard->task)
            taken = batch_add(batch, &point, status);
        if (state->summary->failed &&
            (experiment->command == COMMAND_VERIFY || (job && launcher_job_has_failed(job))))
            break;
    }
    /* What is under way is worth finishing, even if a later point was bad. */
    taken = batch && batch_finish(batch, status) && taken;
    batch_destroy(batch);
    return taken;
}

/* Whatever ends the sweep early, the table has the rows that have ended. */
static bool compare_points(sweep_state *state, const experiment *experiment, const shard *shard,
                           status *status)
{
    interrupt_defer();
    const bool taken = take_points(state, experiment, shard, status);
    const bool is_interrupted = !interrupt_check(&(struct status){0});
    const bool printed = print_comparison(state, taken ? status : &(struct status){0});
    if (is_interrupted)
        fprintf(stderr, "tutti: interrupted; the rows so far are in %s\n", shard->store);
    interrupt_deliver();
    return taken && printed;
}

static bool open_store(sweep_state *state, const char *path, status *status)
{
    launcher_job *job = state->job;
    const bool opened = (job && job->rank != 0) || (state->store = store_open(path, status)) ||
                        add_context(status, "--db");
    return job ? launcher_job_agree(job, opened, false, status) : opened;
}

bool sweep(const experiment *experiment, const shard *shard, launcher_job *job, FILE *out,
           sweep_summary *summary, status *status)
{
    *summary = (struct sweep_summary){0};
    sweep_state state = {
        .job = job,
        .output = {.file = out,
                   .format = (format)experiment_value(experiment, OPTION_FORMAT)->number},
        .summary = summary,
    };
    if (experiment->command != COMMAND_VERIFY && !open_store(&state, shard->store, status)) {
        store_close(state.store);
        return false;
    }
    state.compares = state.store && state.output.format == FORMAT_TABLE &&
                     varies_in_more_than_size(experiment) && count_points(experiment, shard) > 1;
    const bool swept =
        (state.compares ? compare_points : take_points)(&state, experiment, shard, status);
    if (!summary->failed)
        proof_summary_print(&state.proofs, state.output.format == FORMAT_TABLE ? out : stderr);
    summary->added = state.store ? store_rows_added(state.store) : 0;

    free(state.proofs.items);
    row_comparison_free(&state.comparison);
    store_close(state.store);
    return swept;
}
