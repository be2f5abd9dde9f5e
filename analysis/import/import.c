/* Turns the runs of an nccl-tests log into rows: identifies each run, checks it, and fingerprints
 * its rows. */
#include "import.h"

#include "files.h"
#include "nccl_check.h"
#include "nccl_nodes.h"
#include "numbers.h"
#include "plan/view.h"
#include "spec/fingerprint.h"
#include "text.h"
#include "version.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SHAPE_FLAGS "--nodes and --gpus-per-node"

/* A run, and what its rows have in common. */
typedef struct imported_run {
    const nccl_run *run;
    char location[STATUS_MESSAGE_BYTES]; /* for messages */
    const char *collective;
    const nccl_program *program;
    nccl_nodes nodes;
    bool is_shape_given; /* by the flags */
    nccl_effect effect;  /* of its variables */
} imported_run;

/* ---- A run's collective and ranks ----
 *
 * These decline a run that is to be skipped, and reject one that contradicts the user's flags. */

/* Why a run cannot be compared with a collective on its own, or NULL. */
static const char *reason_to_skip(const nccl_run *run)
{
    if (!run->timings.count)
        return run->broken_lines
                   ? "none of its lines of results is whole, or the headings above them are missing"
                   : "it has no results";
    if (run->gives_launch_times)
        return "it times launches (-C), and not collectives";
    for (int i = 0; i < run->devices.count; i++)
        if (run->devices.items[i].group != run->devices.items[0].group)
            return "it is split into groups that run at once";
    return NULL;
}

/* The last node of a job may be smaller, but a list that was cut is the likelier cause. Only the
 * figures of a broadcast, a reduce or a send and receive cannot tell which it is. */
static bool may_end_inside_a_node(const imported_run *source)
{
    return !source->run->is_json && nccl_only_last_node_is_smaller(source->run, &source->nodes) &&
           nccl_bus_factor(source->program, 2) == nccl_bus_factor(source->program, 3);
}

/* Whether the list of devices is whole. If not, it is declined or, if the figures contradict it,
 * rejected. */
static bool check_list(const imported_run *source, status *status)
{
    const nccl_run *run = source->run;
    const int ranks = source->nodes.ranks, implied = nccl_implied_ranks(run, source->program);
    if (!source->nodes.ambiguity && !nccl_check_ranks(run, source->program, ranks, status))
        status_prefix(status, "it contradicts the %d rank%s that it lists", ranks,
                      ranks == 1 ? "" : "s");
    else if (source->nodes.ambiguity)
        status_set(status, STATUS_UNSUPPORTED, "%s", source->nodes.ambiguity);
    else if (run->seems_cut && implied != ranks)
        status_set(status, STATUS_UNSUPPORTED, "its list of devices seems to be cut short");
    else if (!implied && may_end_inside_a_node(source))
        status_set(
            status, STATUS_UNSUPPORTED,
            "its last node is smaller, so its list of devices seems to be cut short (if it is "
            "not, put the run's mpirun or srun command above it)");
    else if (implied && implied != ranks && implied == nccl_launched_ranks(run))
        status_set(status, STATUS_UNSUPPORTED, "it lists %d ranks", ranks);
    else
        return true;
    if (implied && implied != ranks)
        text_append(status->message, sizeof status->message, "; its %s %d rank%s",
                    implied == nccl_launched_ranks(run) ? "command starts" : "figures fit", implied,
                    implied == 1 ? "" : "s");
    text_append(status->message, sizeof status->message, "; %sgive " SHAPE_FLAGS,
                status->code == STATUS_BAD_INPUT ? "if its list of devices is cut short, " : "");
    return false;
}

/* One flag is enough where the figures give the ranks. */
static bool take_given_shape(const import *import, imported_run *source, status *status)
{
    const int implied = nccl_implied_ranks(source->run, source->program);
    const int nodes = import->nodes ? import->nodes : implied / import->gpus_per_node;
    const int gpus = import->gpus_per_node ? import->gpus_per_node : implied / import->nodes;
    if (!nodes || !gpus)
        return reject(status, "it has no whole list of devices; give both " SHAPE_FLAGS);
    if ((int64_t)nodes * gpus > MAX_RANKS)
        return reject(status, "a run has at most %d ranks", MAX_RANKS);
    if (!nccl_check_nodes(source->run, &source->nodes, nodes, gpus, status) ||
        !nccl_check_ranks(source->run, source->program, nodes * gpus, status))
        return add_context(status, "this %s contradicts --nodes %d --gpus-per-node %d",
                           source->collective, nodes, gpus);
    if (source->nodes.nodes < nodes)
        *source->nodes.hosts = '\0';
    source->nodes.ranks = nodes * gpus;
    source->nodes.nodes = nodes;
    source->nodes.largest_node = gpus;
    source->is_shape_given = true;
    return true;
}

/* Checks the run as this collective. If the run names it itself, a contradiction only skips the
 * run. */
static bool take_collective(const import *import, imported_run *source, const char *collective,
                            status *status)
{
    const bool is_named = *source->run->program && !source->run->is_program_guessed;
    source->collective = collective;
    source->program = nccl_program_named(collective);
    if (!source->program)
        return decline(status, "Tutti has no collective to compare it with");
    if (nccl_check_collective(source->run, source->program, status)) {
        if (check_list(source, status))
            return true;
        if (import->nodes || import->gpus_per_node)
            return take_given_shape(import, source, status);
    }
    if (is_named)
        status->code = STATUS_UNSUPPORTED;
    return status->code == STATUS_BAD_INPUT &&
           add_context(status, "this run needs another --collective than %s", collective);
}

static bool identify(const import *import, imported_run *source, status *status)
{
    const nccl_run *run = source->run;
    const char *reason = reason_to_skip(run);
    source->collective = run->program;
    if (reason)
        return decline(status, "%s", reason);
    if (!nccl_count_nodes(run, &source->nodes, status))
        return false;
    if (!*run->program && !import->collective)
        return reject(status, "the log does not say which collective this is; give --collective%s",
                      source->nodes.ambiguity && !import->nodes ? ", " SHAPE_FLAGS : "");
    if (*run->program && take_collective(import, source, run->program, status))
        return true;
    const bool is_echo_wrong =
        *run->program && run->is_program_guessed && status->code == STATUS_BAD_INPUT;
    return import->collective && (!*run->program || is_echo_wrong) &&
           take_collective(import, source, import->collective, status);
}

/* ---- Fingerprints ----
 *
 * A row's fingerprint is a digest of its run up to that row, so that a log may grow. */

static uint64_t digest_of_run(const imported_run *source)
{
    const nccl_run *run = source->run;
    uint64_t digest = hash_text(source->program->name);
    for (const nccl_device *device = run->devices.items;
         device && device < run->devices.items + run->devices.count; device++)
        digest = hash_in(hash_in(digest, (uint64_t)device->process), hash_text(device->host));
    return source->is_shape_given
               ? hash_in(digest, pair_key(source->nodes.nodes, source->nodes.largest_node))
               : digest;
}

static uint64_t digest_of_timing(const nccl_timing *timing)
{
    char text[256];
    snprintf(text, sizeof text, "%" PRId64 " %s %s %d %d %a %a", timing->bytes, timing->type,
             timing->op, timing->root, timing->in_place, timing->time_us.value, timing->error);
    return hash_text(text);
}

/* An earlier import may have missed rows in the middle of the run, which are then in none of the
 * stored digests. So the rows that the store has are found first, and those that were missed branch
 * off from them. */
static void find_digests(const import *import, const imported_run *source, uint64_t *digests)
{
    const nccl_timing *timings = source->run->timings.items;
    const int count = source->run->timings.count;
    uint64_t digest = digest_of_run(source);
    int first_new = 0;
    for (int i = 0; i < count; i++) {
        if (!nccl_is_measurement(&timings[i]))
            continue;
        const uint64_t next = hash_in(digest, digest_of_timing(&timings[i]));
        const bool is_known = json_object_get(import->known, fingerprint_from(next).text);
        digests[i] = is_known ? next : hash_in(next, (uint64_t)(i - first_new));
        digest = is_known ? next : digest;
        first_new = is_known ? i + 1 : first_new;
    }
    for (int i = first_new; i < count; i++)
        if (nccl_is_measurement(&timings[i]))
            digests[i] = digest = hash_in(digest, digest_of_timing(&timings[i]));
}

/* ---- Rows ---- */

static const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

static bool is_wrong(const imported_run *source, const nccl_timing *timing)
{
    const double difference = nccl_type_named(timing->type)->tolerance * (source->nodes.ranks - 1);
    return timing->is_marked_wrong ||
           !(timing->error <= (source->run->gives_differences ? difference : 0));
}

static json_t *detail_of(const imported_run *source, const nccl_timing *timing)
{
    char detail[sizeof source->effect.variables + 128] = "";
    if (is_wrong(source, timing))
        text_append(detail, sizeof detail, "%s: %g",
                    source->run->gives_differences ? "largest error" : "wrong elements",
                    timing->error);
    if (*source->effect.variables)
        text_append(detail, sizeof detail, "%srun with %s", *detail ? "; " : "",
                    source->effect.variables);
    return *detail ? json_string(detail) : NULL;
}

static json_t *row_of(const import *import, const imported_run *source, const nccl_timing *timing,
                      uint64_t digest)
{
    const nccl_run *run = source->run;
    const char *algorithms = source->effect.algorithms;
    const bool has_one_algorithm = *algorithms && !strpbrk(algorithms, "," NCCL_UNKNOWN_VALUE);
    const bool counts_wrong =
        timing->checked && !run->gives_differences && fabs(timing->error) < (double)INT64_MAX;
    const double algbw_gbs = nccl_algbw_gbs(timing);
    const fingerprint fingerprint = fingerprint_from(digest);

    /* clang-format off */
    return json_pack("{s:s, s:s, s:i, s:i, s:i, s:s, s:o*, s:b, s:s*, s:s++, s:s*, s:s*, s:s, s:s*, "
                     "s:I, s:I, s:o*, s:f, s:f, s:f, s:o*, s:s, s:o*, s:s*, s:s*, s:s, s:s}",
        "experiment", import->experiment,
        "backend", "nccl",
        "nodes", source->nodes.nodes,
        "gpus_per_node", source->nodes.largest_node,
        "ranks", source->nodes.ranks,
        "collective", source->program->name,
        "root", timing->root >= 0 ? json_integer(timing->root) : NULL,
        "in_place", timing->in_place,
        "algo", has_one_algorithm ? algorithms : NULL,
        "chosen_by", "nccl", *algorithms ? ":" : "", algorithms,
        "params", text_or_null(source->effect.variables),
        "proto", source->effect.protocol,
        "dtype", nccl_type_named(timing->type)->our_name,
        "op", collective_reduces(source->program->like) ? timing->op : NULL,
        "bytes", (json_int_t)timing->bytes,
        "count", (json_int_t)timing->count,
        "iters", run->iterations > 0 ? json_integer(run->iterations) : NULL,
        "time_us", timing->time_us.value,
        "algbw_gbs", algbw_gbs,
        "busbw_gbs", algbw_gbs * nccl_bus_factor(source->program, source->nodes.ranks),
        "wrong", counts_wrong ? json_integer((json_int_t)timing->error) : NULL,
        "status", is_wrong(source, timing) ? "failed" : "ok",
        "detail", detail_of(source, timing),
        "hosts", text_or_null(source->nodes.hosts),
        "hardware", text_or_null(run->hardware),
        "version", tutti_version,
        "fingerprint", fingerprint.text);
    /* clang-format on */
}

/* How many of a run's timings were stored, and how many were skipped for each reason. */
typedef struct row_counts {
    int rows, failed, empty, contradictory;
    status contradiction; /* the first */
} row_counts;

static void note_skip(const import *import, const imported_run *source, const status *reason)
{
    if (import->last_skip)
        status_set(import->last_skip, STATUS_BAD_INPUT, "%s: %s", source->location,
                   reason->message);
}

static void print_counts(const import *import, const imported_run *source, const row_counts *counts)
{
    const nccl_run *run = source->run;
    const nccl_nodes *nodes = &source->nodes;
    FILE *remarks = import->remarks;
    fprintf(remarks, "%s: %s, ranks %d, nodes %d, rows %d", source->location, source->program->name,
            nodes->ranks, nodes->nodes, counts->rows);
    if (counts->failed)
        fprintf(remarks, ", failed %d", counts->failed);
    if (*source->effect.variables)
        fprintf(remarks, ", with %s", source->effect.variables);
    if ((import->nodes && import->nodes != nodes->nodes) ||
        (import->gpus_per_node && import->gpus_per_node != nodes->largest_node))
        fputs("; its list of devices overrules " SHAPE_FLAGS, remarks);
    if (counts->empty)
        fprintf(remarks, "; skipped %d with no bytes or no time", counts->empty);
    if (run->broken_lines)
        fprintf(remarks, "; skipped what is cut short on line %d", run->first_broken_line);
    if (run->broken_lines > 1)
        fprintf(remarks, " and %d more", run->broken_lines - 1);
    if (counts->contradictory)
        fprintf(remarks, "; skipped %d that cannot be right, as at %s", counts->contradictory,
                counts->contradiction.message);
    fputc('\n', remarks);
}

static bool is_storable(const imported_run *source, const nccl_timing *timing, row_counts *counts)
{
    status reason;
    if (!nccl_is_measurement(timing)) {
        counts->empty++;
        return false;
    }
    if (nccl_check_timing(source->run, timing, source->program, source->nodes.ranks, &reason))
        return true;
    if (timing->line)
        status_prefix(&reason, "line %d", timing->line);
    else
        status_prefix(&reason, "size %" PRId64, timing->bytes);
    if (counts->contradictory++ == 0)
        counts->contradiction = reason;
    return false;
}

static bool add_rows(const import *import, const imported_run *source, status *status)
{
    const nccl_run *run = source->run;
    if (json_array_size(import->rows) + (size_t)run->timings.count > MAX_IMPORTED_ROWS)
        return reject(status, "one import takes at most %d rows; name fewer logs at a time",
                      MAX_IMPORTED_ROWS);
    uint64_t *digests = calloc((size_t)run->timings.count, sizeof *digests);
    if (!digests)
        return out_of_memory(status);
    find_digests(import, source, digests);
    row_counts counts = {0};
    bool added = true;
    for (int i = 0; added && i < run->timings.count; i++) {
        const nccl_timing *timing = &run->timings.items[i];
        if (!is_storable(source, timing, &counts))
            continue;
        added =
            json_array_append_new(import->rows, row_of(import, source, timing, digests[i])) == 0;
        counts.rows++;
        counts.failed += is_wrong(source, timing);
    }
    free(digests);
    print_counts(import, source, &counts);
    if (counts.contradictory)
        note_skip(import, source, &counts.contradiction);
    return added || out_of_memory(status);
}

static bool import_run(const import *import, const char *path, const nccl_run *run, status *status)
{
    imported_run source = {.run = run};
    text_format(source.location, sizeof source.location, run->line ? "%s:%d" : "%s", path,
                run->line);
    if (!identify(import, &source, status)) {
        if (status->code != STATUS_UNSUPPORTED)
            return add_context(status, "%s", source.location);
        fprintf(import->remarks, "%s: skipped %s: %s\n", source.location,
                *source.collective ? source.collective : "a run", status->message);
        note_skip(import, &source, status);
        return true;
    }
    nccl_env env = run->env;
    nccl_env_override(&env, &run->reported);
    source.effect =
        nccl_env_effect(&env, source.program->name, source.nodes.nodes, source.nodes.largest_node);
    return add_rows(import, &source, status) || add_context(status, "%s", source.location);
}

bool import_log(const import *import, const char *path, status *status)
{
    size_t bytes;
    char *text = file_read(path, 256 * MIB, &bytes, status);
    if (!text)
        return false;
    const bool is_json = text[strspn(text, " \t\r\n")] == '{';
    nccl_runs runs = {0};
    bool done =
        ((is_json ? nccl_read_json(text, &runs, status) : nccl_read_text(text, &runs, status)) &&
         (runs.count || reject(status, "it holds no output of nccl-tests"))) ||
        add_context(status, "%s", path);
    for (int i = 0; done && i < runs.count; i++)
        done = import_run(import, path, &runs.items[i], status);
    nccl_runs_free(&runs);
    free(text);
    return done;
}
