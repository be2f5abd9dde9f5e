/* tutti sim, run and verify, which differ only in what they do with each point. */
#include "bootstrap/launcher_variables.h"
#include "commands.h"
#include "flags.h"
#include "numbers.h"
#include "spec/fault_check.h"
#include "spec/model_source.h"
#include "sweep/sweep.h"
#include "timeline.h"

static int print_error_once(const launcher_job *job, const status *status)
{
    return launcher_job_prints_errors(job) ? report_error(status) : exit_status_of(status);
}

static void print_counts(const shard *shard, const sweep_summary *summary)
{
    print_rows_added(
        &(insert_counts){summary->ok + summary->unsupported + summary->failed, summary->added},
        shard->store);
    if (summary->unsupported || summary->failed)
        fprintf(stderr, ": %d ok, %d unsupported, %d failed", summary->ok, summary->unsupported,
                summary->failed);
    if (shard->tasks > 1)
        fprintf(stderr, "; 'tutti merge' joins the stores of the %lld tasks",
                (long long)shard->tasks);
    fputc('\n', stderr);
}

/* A torus's links and places do not depend on its racks. */
static bool names_torus(const value_list *fabrics)
{
    bool names_one = false;
    for (int i = 0; i < fabrics->count; i++)
        names_one |= fabrics->items[i].fabric == TORUS;
    return names_one;
}

static void warn_if_one_rack(const experiment *experiment, const sweep_summary *summary)
{
    const value_list *lists = experiment->settings.lists;
    if (experiment->command == COMMAND_SIM && summary->max_racks == 1 &&
        !names_torus(&lists[OPTION_FABRIC]) &&
        (lists[OPTION_OVERSUBSCRIPTION].count > 1 || lists[OPTION_PLACEMENT].count > 1))
        fputs("tutti: the nodes fit in one rack, so placement and uplinks make little or no "
              "difference; see --nodes-per-rack\n",
              stderr);
}

static int summarise(const experiment *experiment, const shard *shard, const launcher_job *job,
                     const sweep_summary *summary)
{
    warn_if_one_rack(experiment, summary);
    if (experiment->command != COMMAND_VERIFY && job->rank == 0)
        print_counts(shard, summary);
    /* A fault is a proof's result, and has been printed as one. */
    if (summary->failed && experiment->command == COMMAND_VERIFY)
        return EXIT_RUN_FAILED;
    if (summary->failed)
        return print_error_once(job, &summary->first_failure);
    /* Other tasks may have had the points that could run. */
    return summary->ok || shard->tasks > 1 ? 0 : print_error_once(job, &summary->unsupported_cause);
}

static bool print_assumptions(const experiment *experiment)
{
    const option_id files[] = {OPTION_MACHINE, OPTION_TOPOLOGY};
    for (int i = 0; experiment->command == COMMAND_SIM && i < COUNT_OF(files); i++) {
        const value_list *list = &experiment->settings.lists[files[i]];
        for (const value *file = list->items; file && file < list->items + list->count; file++) {
            const char *assumed =
                file->kind == VALUE_MACHINE ? file->machine->assumed : file->topology->assumed;
            if (*assumed)
                fprintf(stderr, "tutti: %s: assuming: %s\n", file->text, assumed);
        }
    }
    return true;
}

/* A lone task that is told a shape, as in an interactive Slurm step, starts its own ranks. */
static bool join_launcher(experiment *experiment, launcher_job *job, status *status)
{
    if (experiment->command != COMMAND_RUN || !launcher_find())
        return true;
    const value_list *timeouts = &experiment->settings.lists[OPTION_TIMEOUT];
    double longest_us = 0;
    for (int i = 0; i < timeouts->count; i++)
        longest_us = MAX(longest_us, timeouts->items[i].real);
    if (!launcher_job_join(job, longest_us / 1e6, status))
        return false;
    if (job->ranks == 1 && experiment_gives_shape(experiment))
        launcher_job_leave(job);
    experiment->launched_ranks = job->ranks;
    return true;
}

static bool settle_global_batch(experiment *experiment, status *status)
{
    int batch;
    if (!hold_global_batch(experiment, &batch, status))
        return false;
    if (batch)
        fprintf(stderr,
                "tutti: the global batch is %d for the whole sweep, since some of its layouts "
                "cannot share the usual %d\n",
                batch, USUAL_GLOBAL_BATCH);
    return true;
}

static bool find_shard(const experiment *experiment, shard *shard, status *status)
{
    const char *store = experiment_value(experiment, OPTION_DB)->text;
    *shard = shard_whole(store);
    return experiment->command != COMMAND_SIM || shard_find(shard, store, status);
}

static int run_experiment(command command, flags *flags)
{
    experiment experiment = {0};
    launcher_job job = {0};
    timeline timeline;
    shard shard;
    sweep_summary summary;
    status status;

    const bool done =
        timeline_prepare(&timeline, flags, false, &status) &&
        experiment_create(&experiment, command, &flags->settings, &status) &&
        timeline_attach(&timeline, &experiment, &status) && print_assumptions(&experiment) &&
        join_launcher(&experiment, &job, &status) &&
        experiment_check_faults(&experiment, &status) &&
        settle_global_batch(&experiment, &status) && find_shard(&experiment, &shard, &status) &&
        sweep(&experiment, &shard, job.ranks ? &job : NULL, stdout, &summary, &status) &&
        timeline_write(&timeline, &status);
    const int exit_status =
        done ? summarise(&experiment, &shard, &job, &summary) : print_error_once(&job, &status);
    launcher_job_leave(&job);
    trace_free(&timeline.trace);
    experiment_free(&experiment);
    return exit_status;
}

int sim_main(int argc, char **argv)
{
    return flags_main(COMMAND_SIM, argc, argv, run_experiment);
}

int run_main(int argc, char **argv)
{
    return flags_main(COMMAND_RUN, argc, argv, run_experiment);
}

int verify_main(int argc, char **argv)
{
    return flags_main(COMMAND_VERIFY, argc, argv, run_experiment);
}
