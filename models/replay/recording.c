/* Finds a job's traces, tells their formats and ranks, and checks that they belong together. */
#include "recording.h"

#include "chakra.h"
#include "files.h"
#include "kineto.h"
#include "numbers.h"
#include "plan/view.h"
#include "text.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Frameworks write such paths as profile_trace/iteration_10/rank0_trace.json. */
enum { MAX_FOLDER_DEPTH = 2 };

static const step_range all_steps = {0, INT_MAX};

/* ---- Files ---- */

typedef enum trace_format { FORMAT_NONE, FORMAT_KINETO, FORMAT_CHAKRA } trace_format;

static bool is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static bool is_regular_file(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode);
}

static const char *name_of(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* Where the extension starts in the name, before any .gz; or NULL. */
static const char *find_extension(const char *name, const char *extension)
{
    for (const char *at = name; (at = strcasestr(at, extension)); at++) {
        const char *rest = at + strlen(extension);
        if (!*rest || strcasecmp(rest, ".gz") == 0)
            return at;
    }
    return NULL;
}

/* Chakra's files have no signature, so in a folder they need their usual extension. */
static trace_format format_of(const char *path, bool is_in_folder)
{
    if (find_extension(path, ".et"))
        return FORMAT_CHAKRA;
    if (find_extension(path, ".json") || !is_regular_file(path)) /* a pipe can be read only once */
        return FORMAT_KINETO;
    char start[64] = "";
    trace_file file;
    status ignored;
    if (trace_file_open(&file, path, &ignored))
        (void)trace_file_read(&file, start, sizeof start - 1, &(size_t){0}, &ignored);
    trace_file_close(&file);
    const char *text = text_trim(text_after_mark(start));
    return *text == '{' && text[1 + strspn(text + 1, " \t\r\n")] == '"' ? FORMAT_KINETO
           : is_in_folder                                               ? FORMAT_NONE
                                                                        : FORMAT_CHAKRA;
}

/* From such names as rank-3.json and job.3.et; or UNKNOWN. */
static int rank_in_name(const char *name)
{
    const char *digits = find_extension(name, ".et");
    while (digits && digits > name && isdigit((unsigned char)digits[-1]))
        digits--;
    if (!digits || !isdigit((unsigned char)*digits))
        for (digits = name; (digits = strcasestr(digits, "rank"));) {
            digits += strlen("rank");
            digits += strspn(digits, "-_.");
            if (isdigit((unsigned char)*digits))
                break;
        }
    const long rank = digits ? strtol(digits, NULL, 10) : UNKNOWN;
    return rank < MAX_RANKS ? (int)rank : UNKNOWN;
}

/* `is_trace` is false for JSON that turns out to be something else. An empty file is a trace that
 * was never written. */
static bool read_trace(const char *path, trace_format format, step_range wanted, rank_trace *trace,
                       bool *is_trace, status *status)
{
    trace_file file;
    *is_trace = true;
    const bool read =
        trace_file_open(&file, path, status) &&
        (format == FORMAT_CHAKRA ? chakra_read(&file, trace, status)
                                 : kineto_read(&file, wanted, trace, is_trace, status));
    trace_file_close(&file);
    if (trace->rank == UNKNOWN)
        trace->rank = rank_in_name(name_of(path));
    *is_trace |= !file.offset && trace->rank != UNKNOWN;
    return read || add_context(status, "%s", path);
}

static bool add_file(recording *recording, const char *path, bool is_in_folder, status *status)
{
    const trace_format format = format_of(path, is_in_folder);
    traced_rank rank = {.path = NULL};
    bool is_trace = false;
    if (format != FORMAT_NONE &&
        read_trace(path, format, all_steps, &rank.trace, &is_trace, status)) {
        if ((rank.path = strdup(path)) && array_append(&recording->ranks, rank))
            return true;
        (void)out_of_memory(status);
    }
    rank_trace_free(&rank.trace);
    free(rank.path);
    return is_in_folder && !is_trace;
}

/* ---- Folders ---- */

static int is_visible(const struct dirent *entry)
{
    return *entry->d_name != '.';
}

typedef ARRAY(char *) path_list;

/* Reads the folder's files, and adds its folders to the list. */
static bool add_folder(recording *recording, const char *folder, path_list *folders, status *status)
{
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_visible, versionsort);
    bool added = count >= 0 || reject(status, "%s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s%s", folder, *name_of(folder) ? "/" : "",
                 entries[i]->d_name);
        if (added && is_regular_file(path))
            added = add_file(recording, path, true, status);
        else if (added && is_folder(path))
            added = (array_append(folders, strdup(path)) && folders->items[folders->count - 1]) ||
                    out_of_memory(status);
        free(entries[i]);
    }
    free(entries);
    return added;
}

/* Goes one level down at a time, until it finds traces. */
static bool search_folder(recording *recording, const char *top, status *status)
{
    path_list folders = {0};
    bool searched = add_folder(recording, top, &folders, status);
    for (int depth = 0, next = 0; !recording->ranks.count && depth < MAX_FOLDER_DEPTH; depth++)
        for (const int end = folders.count; searched && next < end; next++)
            searched = add_folder(recording, folders.items[next], &folders, status);
    for (int i = 0; i < folders.count; i++)
        free(folders.items[i]);
    free(folders.items);
    if (searched && !recording->ranks.count && status->code)
        return add_context(status, "%s has no trace that can be replayed", top);
    return searched && (recording->ranks.count ||
                        reject(status,
                               "%s has no traces: neither PyTorch's *.json nor Chakra's *.et, "
                               "gzipped or not",
                               top));
}

/* ---- Ranks ---- */

static void drop_rank(traced_rank *rank)
{
    rank_trace_free(&rank->trace);
    free(rank->path);
}

/* PyTorch's traces say more than Chakra's, and later steps are the steadier ones. */
static int compare_ranks(const void *a, const void *b)
{
    const rank_trace *first = &((const traced_rank *)a)->trace,
                     *second = &((const traced_rank *)b)->trace;
    if (first->has_timeline != second->has_timeline)
        return second->has_timeline - first->has_timeline;
    if (first->rank != second->rank)
        return first->rank - second->rank;
    if (first->step_numbers.first != second->step_numbers.first)
        return second->step_numbers.first - first->step_numbers.first;
    return strcmp(((const traced_rank *)a)->path, ((const traced_rank *)b)->path);
}

/* Such as trace.json beside trace.json.gz. */
static bool is_copy(const rank_trace *first, const rank_trace *second)
{
    return first->has_timeline && first->end_us == second->end_us &&
           first->tasks.count == second->tasks.count;
}

static bool check_rank(const traced_rank *rank, const traced_rank *before, status *status)
{
    if (rank->trace.rank == UNKNOWN)
        return reject(status,
                      "%s: neither the trace nor its name says which rank it is; name it "
                      "like %s",
                      rank->path, rank->trace.has_timeline ? "rank3.json" : "job.3.et");
    return !before || before->trace.rank != rank->trace.rank ||
           before->trace.step_numbers.first > rank->trace.step_numbers.first ||
           is_copy(&before->trace, &rank->trace) ||
           reject(status, "%s and %s are both rank %d; give a folder with the traces of one run",
                  before->path, rank->path, rank->trace.rank);
}

static bool keep_one_for_each_rank(recording *recording, status *status)
{
    traced_rank *ranks = recording->ranks.items;
    const int count = recording->ranks.count;
    if (count == 1 && ranks[0].trace.rank == UNKNOWN)
        ranks[0].trace.rank = 0;
    qsort(ranks, (size_t)count, sizeof *ranks, compare_ranks);
    for (int i = 0; i < count && ranks[i].trace.has_timeline == ranks[0].trace.has_timeline; i++)
        if (!check_rank(&ranks[i], i ? &ranks[i - 1] : NULL, status))
            return false;
    recording->ranks.count = 1;
    for (int i = 1; i < count; i++) {
        const rank_trace *last = &ranks[recording->ranks.count - 1].trace, *next = &ranks[i].trace;
        if (next->has_timeline == last->has_timeline && next->rank != last->rank) {
            ranks[recording->ranks.count++] = ranks[i];
            continue;
        }
        if (next->has_timeline && next->step_numbers.first != last->step_numbers.first)
            recording->assumptions |= ASSUMES_LAST_CYCLE;
        drop_rank(&ranks[i]);
    }
    return true;
}

/* Reads again the ranks that have more steps than all have. */
static bool keep_common_steps(const recording *recording, status *status)
{
    traced_rank *ranks = recording->ranks.items;
    step_range common = all_steps;
    for (int i = 0; i < recording->ranks.count; i++) {
        common.first = MAX(common.first, ranks[i].trace.step_numbers.first);
        common.last = MIN(common.last, ranks[i].trace.step_numbers.last);
    }
    for (int i = 0; i < recording->ranks.count; i++) {
        rank_trace *trace = &ranks[i].trace;
        const int rank = trace->rank;
        if (common.first <= common.last &&
            (trace->step_numbers.first < common.first || trace->step_numbers.last > common.last)) {
            rank_trace_free(trace);
            if (!read_trace(ranks[i].path, FORMAT_KINETO, common, trace, &(bool){0}, status))
                return false;
            trace->rank = rank;
        }
        if (trace->steps != ranks[0].trace.steps)
            return reject(status, "%s has %d steps, but %s has %d", ranks[0].path,
                          ranks[0].trace.steps, ranks[i].path, trace->steps);
    }
    return true;
}

/* The highest rank that the trace is, or names. */
static int highest_rank(const rank_trace *trace)
{
    int highest = trace->rank;
    for (int i = 0; i < trace->groups.count; i++) {
        const process_group *group = &trace->groups.items[i];
        highest = MAX(highest, group->size - 1);
        for (int place = 0; group->ranks && place < group->size; place++)
            highest = MAX(highest, group->ranks[place]);
    }
    for (int i = 0; i < trace->calls.count; i++)
        highest =
            MAX(highest, is_point_to_point(trace->calls.items[i].kind) ? trace->calls.items[i].peer
                                                                       : UNKNOWN);
    return highest;
}

static bool find_world(recording *recording, status *status)
{
    const traced_rank *ranks = recording->ranks.items, *stating = NULL;
    int highest = 0;
    for (int i = 0; i < recording->ranks.count; i++) {
        highest = MAX(highest, highest_rank(&ranks[i].trace));
        if (ranks[i].trace.world == UNKNOWN)
            continue;
        if (stating && stating->trace.world != ranks[i].trace.world)
            return reject(status, "%s is from a job of %d ranks, but %s from one of %d",
                          stating->path, stating->trace.world, ranks[i].path, ranks[i].trace.world);
        stating = &ranks[i];
    }
    recording->is_world_stated = stating;
    recording->world = stating ? stating->trace.world : MIN(highest + 1, MAX_RANKS);
    if (highest >= recording->world)
        return reject(status, "%s: the traces name rank %d, in a job of %d ranks", ranks[0].path,
                      highest, recording->world);
    if (!stating && recording->ranks.count == 1 && ranks[0].trace.calls.count &&
        highest == ranks[0].trace.rank)
        recording->world = UNKNOWN;
    return true;
}

bool recording_read(recording *recording, const char *path, status *status)
{
    *recording = (struct recording){0};
    *status = (struct status){0};
    if (!(is_folder(path) ? search_folder(recording, path, status)
                          : add_file(recording, path, false, status)) ||
        !keep_one_for_each_rank(recording, status) || !keep_common_steps(recording, status) ||
        !find_world(recording, status))
        return false;
    *status = (struct status){0}; /* of a file that was passed over */
    for (int i = 0; i < recording->ranks.count; i++) {
        const traced_rank *rank = &recording->ranks.items[i];
        recording->assumptions |= rank->trace.assumptions;
        recording->digest = hash_in(recording->digest,
                                    hash_in((uint64_t)rank->trace.rank, file_digest(rank->path)));
    }
    recording->digest = hash_in(recording->digest, recording->assumptions);
    return true;
}

void recording_clear(recording *recording)
{
    for (int i = 0; i < recording->ranks.count; i++)
        drop_rank(&recording->ranks.items[i]);
    free(recording->ranks.items);
}
