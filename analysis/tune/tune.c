/* tutti tune: a search for each collective and cluster, and the printing of its results. */
#include "tune.h"

#include "fabric/view_links.h"
#include "load/plugin_proof.h"
#include "nccl/tuning_model.h"
#include "numbers.h"
#include "results/output.h"
#include "sim.h"
#include "sweep/progress.h"
#include "sweep/shard.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>

/* What a table's rows can differ in, besides the size. */
static const option_id site_options[] = {OPTION_GPUS_PER_NODE, OPTION_NODES, OPTION_COLLECTIVE};

typedef struct tuning_run {
    const struct experiment *experiment;
    batch_config config;
    struct output output;
    struct progress progress;
    recommendation *recommendation;
    struct status *failure;
} tuning_run;

static bool may_be_list(int setting)
{
    bool may = setting >= FIRST_PARAMETER || setting == OPTION_ALGO || setting == OPTION_PROTO ||
               setting == OPTION_CHANNELS || setting == OPTION_CHUNK || setting == OPTION_SIZE;
    for (int i = 0; i < COUNT_OF(site_options); i++)
        may |= setting == (int)site_options[i];
    return may;
}

static int compare_values(const void *first, const void *second)
{
    const int64_t a = ((const value *)first)->number, b = ((const value *)second)->number;
    return (a > b) - (a < b);
}

/* An unproved plan never wins, so there is no use in simulating one. */
static bool leave_out_unproved(experiment *experiment, status *status)
{
    value_list *algorithms = &experiment->settings.lists[OPTION_ALGO];
    int kept = 0;
    bool names_one = false;
    for (int i = 0; i < algorithms->count; i++) {
        value *algorithm = &algorithms->items[i];
        if (experiment->skips_proofs && needs_proof(algorithm->algorithm)) {
            fprintf(stderr, "tutti: %s is left out: it is unproved, and so cannot win\n",
                    algorithm->text);
            value_free(algorithm);
        } else {
            names_one |= algorithm->algorithm != NULL;
            algorithms->items[kept++] = *algorithm;
        }
    }
    algorithms->count = kept;
    return names_one ||
           reject(status, "nothing is left to tune; do without --no-verify and TUTTI_VERIFY=off");
}

/* NCCL's version of each algorithm that is to be tried, and then NCCL's own choice. */
static bool add_nccl_choices(settings *settings, status *status)
{
    const value_list *algorithms = &settings->lists[OPTION_ALGO];
    char choices[128] = "";
    for (int pin = 0; nccl_algorithm_name(pin); pin++) {
        bool is_wanted = false;
        for (int i = 0; i < algorithms->count; i++)
            is_wanted |= strcmp(algorithms->items[i].text, nccl_algorithm_name(pin)) == 0;
        if (is_wanted)
            text_append(choices, sizeof choices, "nccl:%s,", nccl_algorithm_name(pin));
    }
    text_append(choices, sizeof choices, "nccl");
    return settings_add(settings, OPTION_ALGO, choices, status);
}

bool tune_prepare(experiment *experiment, settings *settings, status *status)
{
    for (int i = 0; i < SETTING_COUNT; i++)
        if (settings->lists[i].count > 1 && !may_be_list(i) &&
            (i >= OPTION_COUNT || option_applies((option_id)i, COMMAND_TUNE)))
            return reject(status, "--%s: a tuning table is for one value, not a list",
                          i < OPTION_COUNT ? options[i].name : "set");
    bool names_one = false;
    for (int i = 0; i < settings->lists[OPTION_ALGO].count; i++) {
        const value *algorithm = &settings->lists[OPTION_ALGO].items[i];
        names_one |= algorithm->algorithm != NULL;
        if (!recommendation_check_algorithm(algorithm, status))
            return add_context(status, "--algo");
    }
    const bool names_engine = settings->lists[OPTION_ENGINE].count > 0;
    if (!sim_is_present(status) ||
        !(names_one || settings_add(settings, OPTION_ALGO, "all", status)) ||
        !add_nccl_choices(settings, status) ||
        !settings_default(settings, OPTION_NAME, COMMAND_TUNE, status) ||
        !settings_default(settings, OPTION_ENGINE, COMMAND_TUNE, status) ||
        !experiment_create(experiment, COMMAND_SIM, settings, status) ||
        !leave_out_unproved(experiment, status))
        return false;
    bool *given = experiment->given;
    given[OPTION_ENGINE] = names_engine;
    /* An MSCCL schedule must not choose these. A torus's sides may still choose the nodes. */
    given[OPTION_GPUS_PER_NODE] = true;
    given[OPTION_COLLECTIVE] = given[OPTION_IN_PLACE] = given[OPTION_SIZE] = true;
    value_list *sizes = &experiment->settings.lists[OPTION_SIZE];
    qsort(sizes->items, (size_t)sizes->count, sizeof(value), compare_values);
    return true;
}

/* ---- Printing ---- */

#define COLUMNS "%12s %6s %16s %6s %6s %5s %12s %12s %6s %11s\n"

static void print_heading(const output *output, const json_t *row)
{
    fprintf(output->file, "%s# %s\n#\n", output->rows ? "\n" : "", output_heading(row).text);
    fprintf(output->file, COLUMNS, "#       size", "for", "algo", "proto", "chunk", "chans", "time",
            "--algo nccl", "gain", "with NCCL's");
    fprintf(output->file, COLUMNS, "#        (B)", "", "", "", "(B)", "", "(us)", "(us)", "",
            "own chunk");
}

static json_t *real_or_null(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

static void print_errors(const candidate *best, const candidate *baseline, FILE *file)
{
    if (best->error_percent > 0 || baseline->error_percent > 0)
        fprintf(file, "  %s",
                best->error_percent > 0 ? format_error(best->error_percent).text : "±0%");
    if (baseline->error_percent > 0)
        fprintf(file, " and %s", format_error(baseline->error_percent).text);
}

static void print_best(output *output, const size_result *result, library library, const char *whom)
{
    const candidate *best = &result->best[library];
    const double baseline_us = result->baseline.time_us,
                 gain = result_gain(result, candidate_time(best));
    const double lesser_gain = library == FOR_NCCL ? result_gain(result, result->own_chunk) : NAN;
    const bool is_tied = is_tie(candidate_time(best), candidate_time(&result->baseline));
    if (output->format != FORMAT_TABLE) {
        json_t *row = json_copy(best->row);
        json_object_set_new(row, "best_for", json_string(whom));
        json_object_set_new(row, "nccl_us", real_or_null(baseline_us));
        json_object_set_new(row, "gain", real_or_null(gain));
        json_object_set_new(row, "gain_with_nccl_chunk", real_or_null(lesser_gain));
        json_object_set_new(
            row, "nccl_error_percent",
            real_or_null(isfinite(baseline_us) ? result->baseline.error_percent : NAN));
        json_object_set_new(row, "tie", json_integer(is_tied));
        output_row(output, row);
        json_decref(row);
        return;
    }
    fprintf(output->file, "%12.0f %6s %s %12.2f", row_number(best->row, "bytes"), whom,
            output_settings(best->row).text, best->time_us);
    if (isfinite(gain))
        fprintf(output->file, " %12.2f %6.2f", baseline_us, gain);
    if (isfinite(gain))
        fprintf(output->file, " %11s",
                isfinite(lesser_gain) ? format_fixed(lesser_gain, 2).text : "-");
    print_errors(best, &result->baseline, output->file);
    fputs(is_tied ? "  a tie" : best->slows_nccl || gain < 1 ? "  slower" : "", output->file);
    fputs(library == FOR_NCCL && !result_helps_nccl(result) ? ", so left to NCCL" : "",
          output->file);
    fprintf(output->file, "%s%s\n", *row_text(best->row, "detail") ? "  " : "",
            row_text(best->row, "detail"));
    fflush(output->file);
    output->rows++;
}

static bool record_result(tuning_run *tuner, const size_result *result, int place, status *status)
{
    const candidate *best = result->best;
    const json_t *row = best[best[FOR_TUTTI].algorithm ? FOR_TUTTI : FOR_NCCL].row;
    progress_hide(&tuner->progress);
    if (place == 0 && tuner->output.format == FORMAT_TABLE)
        print_heading(&tuner->output, row);
    if (best[FOR_TUTTI].algorithm)
        print_best(&tuner->output, result, FOR_TUTTI, "tutti");
    if (best[FOR_NCCL].algorithm)
        print_best(&tuner->output, result, FOR_NCCL, "nccl");

    const size_range range = {(collective)name_index(row_text(row, "collective"), collective_name),
                              (int)row_number(row, "nodes"), (int)row_number(row, "ranks"), *result,
                              .untried_bytes = place == 0 ? untried_bytes_below(result->bytes) : 0};
    return array_append(&tuner->recommendation->ranges, range) || out_of_memory(status);
}

/* ---- Searching ---- */

static bool tune_site(tuning_run *tuner, const choices *site, status *status)
{
    const value_list *sizes = &tuner->experiment->settings.lists[OPTION_SIZE];
    const bool has_sizes = point_of(tuner->experiment, site).values[OPTION_SIZE];
    tuning_search *search = search_begin(tuner->experiment, site, tuner->config, status);
    bool tuned = search;
    for (int i = 0; tuned && i < sizes->count; i++) {
        size_result result;
        progress_show(&tuner->progress);
        if (i == 0 || (has_sizes && sizes->items[i].number != sizes->items[i - 1].number))
            tuned = search_size(search, &sizes->items[i], &result, status) &&
                    record_result(tuner, &result, i, status);
        tuner->progress.done++;
    }
    if (tuner->recommendation->ranges.count)
        tuner->recommendation->ranges.items[tuner->recommendation->ranges.count - 1].is_last = true;
    if (search && !tuner->failure->code)
        *tuner->failure = *search_failure(search);
    search_end(search);
    return tuned;
}

/* One of several sites that nothing serves does not cost the others their table. */
static bool skip_unsupported(tuning_run *tuner, int sites, const status *status)
{
    if (sites == 1 || status->code != STATUS_UNSUPPORTED)
        return false;
    progress_hide(&tuner->progress);
    fprintf(stderr, "tutti: skipped a collective or a cluster: %s\n", status->message);
    return true;
}

/* False past the last. */
static bool find_site(const experiment *experiment, int index, choices *site)
{
    *site = experiment_choices(experiment, 0);
    for (int i = 0; i < COUNT_OF(site_options); i++) {
        const value_list *list = &experiment->settings.lists[site_options[i]];
        if (list->count) {
            site->values[site_options[i]] = &list->items[index % list->count];
            index /= list->count;
        }
    }
    return index == 0;
}

static void name_cluster(const experiment *experiment, recommendation *recommendation)
{
    const point point = experiment_point(experiment, 0);
    const fabric_config config = point_fabric_config(&point, NULL);
    text_format(recommendation->cluster_line, sizeof recommendation->cluster_line,
                "# For the cluster with digest %016llx.\n",
                (unsigned long long)fabric_config_digest(&config));
}

bool tune(const experiment *experiment, FILE *out, recommendation *recommendation, status *failure,
          status *status)
{
    choices site;
    int sites = 0;
    while (find_site(experiment, sites, &site))
        sites++;
    tuning_run tuner = {
        experiment,
        {.store = store_open(experiment_value(experiment, OPTION_DB)->text, status),
         .jobs = experiment_jobs(experiment, available_cores())},
        {.file = out, .format = (format)experiment_value(experiment, OPTION_FORMAT)->number},
        progress_begin(sites * experiment->settings.lists[OPTION_SIZE].count, "sizes"),
        recommendation,
        failure};
    name_cluster(experiment, recommendation);
    tuner.config.progress = &tuner.progress;
    bool tuned = tuner.config.store || add_context(status, "--db");
    for (int i = 0; tuned && find_site(experiment, i, &site); i++)
        tuned = tune_site(&tuner, &site, status) || skip_unsupported(&tuner, sites, status);
    tuned = tuned && (recommendation->ranges.count ||
                      (sites > 1 && decline(status, "nothing could be tuned")));
    progress_hide(&tuner.progress);
    store_close(tuner.config.store);
    return tuned;
}
