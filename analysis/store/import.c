#include "import.h"

#include "experiment/fingerprint.h"
#include "files.h"
#include "hostlist.h"
#include "nccl_log.h"
#include "numbers.h"
#include "plan/call.h"
#include "text.h"
#include "version.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    collective like;
    bool has_root;
} programs[] = {
    {"all_reduce", ALL_REDUCE, false},
    {"all_gather", ALL_GATHER, false},
    {"reduce_scatter", REDUCE_SCATTER, false},
    {"broadcast", BROADCAST, true},
    {"reduce", REDUCE, true},
    {"alltoall", ALLTOALL, false},
    {"sendrecv", SENDRECV, false},
    {"scatter", ALL_GATHER, true},
    {"gather", ALL_GATHER, true},
};

const char *import_collective_name(int index)
{
    return index < COUNT_OF(programs) ? programs[index].name : NULL;
}

/* A run, and what its rows have in common. */
typedef struct source {
    const nccl_run *run;
    char place[256]; /* for messages */
    const char *collective;
    struct call like; /* a call that counts its bytes in the same way */
    bool has_root;
    int nodes, largest_node;
    char hosts[1024];
    uint64_t digest; /* of the run as far as it has been read, so that a log may grow */
} source;

static int compare_names(const void *first, const void *second)
{
    return strverscmp(*(const char *const *)first, *(const char *const *)second);
}

static bool count_nodes(source *source, status *status)
{
    const int ranks = source->like.ranks;
    const char **names = calloc((size_t)ranks, sizeof *names);
    if (!names)
        return out_of_memory(status);
    for (int i = 0; i < ranks; i++) {
        const nccl_device *device = &source->run->devices.items[i];
        names[i] = device->host;
        source->digest =
            hash_in(hash_in(source->digest, (uint64_t)device->process), hash_text(device->host));
    }
    qsort(names, (size_t)ranks, sizeof *names, compare_names);
    for (int i = 0, on_node = 0; i < ranks; i++) {
        if (i == 0 || strcmp(names[i], names[source->nodes - 1]) != 0) {
            names[source->nodes++] = names[i];
            on_node = 0;
        }
        on_node++;
        source->largest_node = MAX(source->largest_node, on_node);
    }
    hostlist_fold(names, source->nodes, source->hosts, sizeof source->hosts);
    free(names);
    return true;
}

/* Why a run cannot be compared with a collective on its own, or NULL. */
static const char *flaw_of(const nccl_run *run)
{
    if (!run->timings.count && !run->broken_lines)
        return "it has no results";
    if (!run->devices.count)
        return "it lists no devices, so its ranks are unknown";
    if (!run->timings.count)
        return "none of its lines of results is whole and under a heading";
    if (run->gives_launch_times)
        return "it times launches (-C), and not collectives";
    for (int i = 0; i < run->devices.count; i++) {
        if (run->devices.items[i].rank != i)
            return "its list of devices has gaps, so its ranks are unknown";
        if (run->devices.items[i].group != run->devices.items[0].group)
            return "it is split into groups that run at once";
    }
    return NULL;
}

/* False for a program whose sizes mean something that no row can hold. */
static bool find_likeness(source *source)
{
    const int index = name_index(source->collective, import_collective_name);
    if (index >= 0) {
        source->like.collective = programs[index].like;
        source->has_root = programs[index].has_root;
    }
    return index >= 0;
}

static double algbw_gbs(const nccl_timing *timing)
{
    return (double)timing->bytes / timing->time_us / 1e3;
}

static bool is_measurement(const nccl_timing *timing)
{
    return timing->bytes > 0 && timing->time_us > 0 && isfinite(algbw_gbs(timing) * 2);
}

/* Its columns give most wrong collectives away. */
static bool check_timing(const source *source, const nccl_timing *timing, status *status)
{
    const double slack = 0.05, last_digit_gbs = 0.1; /* figures are printed rounded */
    const double busbw_gbs = algbw_gbs(timing) * call_bus_factor(&source->like);
    if ((timing->root >= 0) != source->has_root)
        return reject(status, "it has %s root", source->has_root ? "no" : "a");
    if (collective_reduces(source->like.collective) &&
        (!*timing->op || strcmp(timing->op, "none") == 0))
        return reject(status, "it has no operator");
    return fabs(busbw_gbs - timing->busbw_gbs) <= slack * busbw_gbs + last_digit_gbs ||
           reject(status, "its bus bandwidth at %" PRId64 " bytes is %.2f, and would be %.2f",
                  timing->bytes, timing->busbw_gbs, busbw_gbs);
}

static bool check_likeness(const source *source, status *status)
{
    for (int i = 0; i < source->run->timings.count; i++) {
        const nccl_timing *timing = &source->run->timings.items[i];
        if (is_measurement(timing) && !check_timing(source, timing, status))
            return blame(status, "this run needs another --collective than %s", source->collective);
    }
    return true;
}

static uint64_t digest_of(const nccl_timing *timing)
{
    char text[256];
    snprintf(text, sizeof text, "%" PRId64 " %s %s %d %d %a %a", timing->bytes, timing->type,
             timing->op, timing->root, timing->in_place, timing->time_us, timing->error);
    return hash_text(text);
}

static json_t *row_of(const import *import, source *source, const nccl_timing *timing)
{
    const nccl_run *run = source->run;
    const nccl_type *type = nccl_type_named(timing->type);
    const int ranks = source->like.ranks;
    const double tolerance = run->gives_differences ? type->tolerance * (ranks - 1) : 0;
    const bool failed = !(timing->error <= tolerance);
    const bool counts_wrong =
        timing->checked && !run->gives_differences && fabs(timing->error) < (double)INT64_MAX;
    const bool reduces = collective_reduces(source->like.collective) && *timing->op;

    char detail[128];
    snprintf(detail, sizeof detail, "%s: %g",
             run->gives_differences ? "largest error" : "wrong elements", timing->error);
    source->digest = hash_in(source->digest, digest_of(timing));
    const fingerprint fingerprint = fingerprint_from(source->digest);

    /* clang-format off */
    return json_pack("{s:s, s:s, s:i, s:i, s:i, s:s, s:o*, s:b, s:s, s:s, s:s*, s:I, s:I, s:o*, "
                     "s:f, s:f, s:f, s:o*, s:s, s:s*, s:s, s:s*, s:s, s:s}",
        "experiment", import->experiment,
        "backend", "nccl",
        "nodes", source->nodes,
        "gpus_per_node", source->largest_node,
        "ranks", ranks,
        "collective", source->collective,
        "root", timing->root >= 0 ? json_integer(timing->root) : NULL,
        "in_place", timing->in_place,
        "chosen_by", "nccl",
        "dtype", type->our_name,
        "op", reduces ? timing->op : NULL,
        "bytes", (json_int_t)timing->bytes,
        "count", (json_int_t)timing->count,
        "iters", run->iterations > 0 ? json_integer(run->iterations) : NULL,
        "time_us", timing->time_us,
        "algbw_gbs", algbw_gbs(timing),
        "busbw_gbs", algbw_gbs(timing) * call_bus_factor(&source->like),
        "wrong", counts_wrong ? json_integer((json_int_t)timing->error) : NULL,
        "status", failed ? "failed" : "ok",
        "detail", failed ? detail : NULL,
        "hosts", source->hosts,
        "hardware", *run->hardware ? run->hardware : NULL,
        "version", tutti_version,
        "fingerprint", fingerprint.text);
    /* clang-format on */
}

static bool add_rows(const import *import, source *source, status *status)
{
    const nccl_run *run = source->run;
    if (json_array_size(import->rows) + (size_t)run->timings.count > MOST_IMPORTED_ROWS)
        return reject(status, "one import takes at most %d rows; name fewer logs at a time",
                      MOST_IMPORTED_ROWS);
    int rows = 0, failed = 0;
    for (int i = 0; i < run->timings.count; i++) {
        if (!is_measurement(&run->timings.items[i]))
            continue;
        json_t *row = row_of(import, source, &run->timings.items[i]);
        failed += json_object_get(row, "detail") != NULL;
        if (json_array_append_new(import->rows, row) != 0)
            return out_of_memory(status);
        rows++;
    }
    fprintf(import->remarks, "%s: %s, ranks %d, nodes %d, rows %d", source->place,
            source->collective, source->like.ranks, source->nodes, rows);
    if (failed)
        fprintf(import->remarks, ", failed %d", failed);
    if (rows < run->timings.count)
        fprintf(import->remarks, "; skipped %d with no bytes or no time",
                run->timings.count - rows);
    if (run->broken_lines)
        fprintf(import->remarks, "; skipped what is cut short on line %d", run->first_broken_line);
    if (run->broken_lines > 1)
        fprintf(import->remarks, " and %d more", run->broken_lines - 1);
    fputc('\n', import->remarks);
    return true;
}

static bool import_run(const import *import, const char *path, const nccl_run *run, status *status)
{
    const bool is_named = *run->program && !run->is_program_guessed;
    source source = {.run = run, .like.ranks = run->devices.count};
    source.collective = run->program;
    const bool is_echo_right =
        !is_named && *run->program &&
        (flaw_of(run) || !find_likeness(&source) || check_likeness(&source, status));
    if (!is_named && !is_echo_right && import->collective)
        source.collective = import->collective;
    snprintf(source.place, sizeof source.place, "%.200s", path);
    if (run->line)
        text_append(source.place, sizeof source.place, ":%d", run->line);

    const char *flaw = flaw_of(run);
    if (!flaw && !*source.collective)
        return reject(status,
                      "%s: the log does not say which collective this is; give --collective",
                      source.place);
    if (flaw || !find_likeness(&source)) {
        fprintf(import->remarks, "%s: skipped %s: %s\n", source.place,
                *source.collective ? source.collective : "a run",
                flaw ? flaw : "Tutti has no collective to compare it with");
        return true;
    }
    source.digest = hash_text(source.collective);
    return ((is_named || check_likeness(&source, status)) && count_nodes(&source, status) &&
            add_rows(import, &source, status)) ||
           blame(status, "%s", source.place);
}

bool import_log(const import *import, const char *path, status *status)
{
    size_t bytes;
    char *file = file_read(path, 256 * MIB, &bytes, status);
    if (!file)
        return false;
    char *text = text_after_mark(file);
    const bool is_json = text[strspn(text, " \t\r\n")] == '{';
    nccl_runs runs = {0};
    bool done =
        ((is_json ? nccl_read_json(text, &runs, status) : nccl_read_text(text, &runs, status)) &&
         (runs.count || reject(status, "it holds no output of nccl-tests"))) ||
        blame(status, "%s", path);
    for (int i = 0; done && i < runs.count; i++)
        done = import_run(import, path, &runs.items[i], status);
    nccl_runs_free(&runs);
    free(file);
    return done;
}
