/* Writing the results of tuning as a table for libtutti, and as NCCL's variables. */
#include "recommendation.h"

#include "numbers.h"
#include "results/command_line.h"
#include "units.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* A smaller speed-up than this is not worth setting a variable for. */
static const double least_gain = 1.05;

/* Up to this size a call's time is nearly all latency, so what suits it suits smaller calls too. */
static const int64_t latency_bound_bytes = 4 * KIB;

int64_t untried_bytes_below(int64_t least_bytes)
{
    return least_bytes > latency_bound_bytes ? least_bytes / 2 : 0;
}

double result_gain(const size_result *result, bounded_time time)
{
    const bounded_time baseline = candidate_time(&result->baseline);
    return isfinite(time.us) && is_tie(time, baseline) ? 1 : baseline.us / time.us;
}

bool result_helps_nccl(const size_result *result)
{
    const candidate *best = &result->best[FOR_NCCL];
    return best->algorithm && !best->slows_nccl &&
           is_clearly_faster(candidate_time(best), candidate_time(&result->baseline));
}

/* A table may be moved, and finds a relative path from its own folder. */
static const char *name_in_table(const value *algorithm, char path[PATH_MAX])
{
    if (value_is_nccl(algorithm) && algorithm->algorithm)
        return algorithm->algorithm->name;
    return is_algorithm_file(algorithm->text) && realpath(algorithm->text, path) ? path
                                                                                 : algorithm->text;
}

bool recommendation_check_algorithm(const value *algorithm, status *status)
{
    if (algorithm->algorithm && value_is_nccl(algorithm))
        return reject(status, "%s cannot be tuned; name %s, whose best for NCCL is found too",
                      algorithm->text, algorithm->algorithm->name);
    char path[PATH_MAX];
    const char *name = name_in_table(algorithm, path);
    return !strpbrk(name, " \t\r\n#") ||
           reject(status, "%.300s: a tuning table cannot hold a path with a space or a '#'", name);
}

/* ---- The table ---- */

#define TABLE_COLUMNS "%-14s %-6s %-6s %-6s %-16s %-8s %-8s %s"

static void write_row(const size_range *range, const candidate *choice, FILE *file)
{
    char path[PATH_MAX], nodes[12], ranks[12], channels[24];
    snprintf(nodes, sizeof nodes, "%d", range->nodes);
    snprintf(ranks, sizeof ranks, "%d", range->ranks);
    snprintf(channels, sizeof channels, "%lld", (long long)choice->settings[SETTING_CHANNELS]);
    if (!choice->algorithm) {
        fprintf(file, TABLE_COLUMNS "\n", collective_name((int)range->collective), nodes, ranks,
                format_size(range->result.bytes).text, "auto", "auto", "auto", "auto");
        return;
    }
    fprintf(file, TABLE_COLUMNS, collective_name((int)range->collective), nodes, ranks,
            format_size(range->result.bytes).text, name_in_table(choice->algorithm, path),
            protocol_name((int)choice->protocol), channels,
            format_size(MIN(choice->settings[SETTING_CHUNK], GIB)).text);
    for (int i = 0; i < TUTTI_MOST_PARAMETERS; i++)
        if (choice->algorithm->algorithm->parameters[i].name)
            fprintf(file, " %s=%lld", choice->algorithm->algorithm->parameters[i].name,
                    (long long)choice->settings[FIRST_ALGORITHM_SETTING + i]);
    fputc('\n', file);
}

/* A candidate without an algorithm leaves the choice to the library. */
static candidate recommended(const size_range *range, library library)
{
    const candidate *best = &range->result.best[library];
    return best->algorithm && (library == FOR_TUTTI || result_helps_nccl(&range->result))
               ? *best
               : (candidate){0};
}

/* NCCL would follow libtutti's row if it had none of its own. */
static void write_range(const size_range *range, FILE *file)
{
    const candidate tutti = recommended(range, FOR_TUTTI), nccl = recommended(range, FOR_NCCL);
    write_row(range, &tutti, file);
    if (!collective_is_all_to_all(range->collective) && range->collective != SENDRECV &&
        range->collective != BARRIER)
        write_row(range, &nccl, file);
}

static void write_lines(const table_lines *lines, FILE *file)
{
    for (int i = 0; i < lines->count; i++)
        fputs(lines->items[i], file);
}

void recommendation_write_table(const recommendation *recommendation, FILE *file)
{
    const size_range *end = recommendation->ranges.items + recommendation->ranges.count;
    fputs(ADVICE_MARKER " Where two rows have the same range, the second is for NCCL.\n", file);
    fputs(recommendation->cluster_line, file);
    fprintf(file, TABLE_COLUMNS "\n", "# collective", "nodes", "ranks", "up to", "algorithm",
            "protocol", "channels", "chunk");
    write_lines(&recommendation->kept_before, file);
    for (const size_range *range = recommendation->ranges.items; range < end; range++) {
        if (range->untried_bytes)
            write_range(&(size_range){range->collective, range->nodes, range->ranks,
                                      .result.bytes = range->untried_bytes},
                        file);
        bool goes_on = !range->is_last;
        for (library library = 0; goes_on && library < LIBRARY_COUNT; library++) {
            const candidate here = recommended(range, library),
                            next = recommended(range + 1, library);
            goes_on = candidates_equal(&here, &next);
        }
        if (!goes_on)
            write_range(range, file);
    }
    write_lines(&recommendation->kept_after, file);
}

static void free_lines(table_lines *lines)
{
    for (int i = 0; i < lines->count; i++)
        free(lines->items[i]);
    free(lines->items);
}

void recommendation_free(recommendation *recommendation)
{
    free(recommendation->ranges.items);
    free_lines(&recommendation->kept_before);
    free_lines(&recommendation->kept_after);
}

/* ---- NCCL's variables ---- */

typedef struct variables {
    char text[256];
} variables;

static void add_choice(variables *variables, const char *variable, collective collective,
                       const char *name)
{
    char choice[64];
    snprintf(choice, sizeof choice, "%s:%s", collective_name((int)collective), name);
    text_append(variables->text, sizeof variables->text, " %s=", variable);
    for (const char *letter = choice; *letter; letter++)
        text_append(variables->text, sizeof variables->text, "%.*s", *letter != '_', letter);
}

/* NCCL's variables for a range, or none if they would not pay. No variable sets the chunk of LL or
 * LL128. */
static variables variables_for(const size_range *range)
{
    const candidate *choice = &range->result.best[FOR_NCCL];
    const bool sets_chunk = choice->protocol == PROTOCOL_SIMPLE;
    const double gain =
        result_gain(&range->result, sets_chunk ? candidate_time(choice) : range->result.own_chunk);
    variables variables = {""};
    if (!choice->algorithm || !isfinite(gain) || gain < least_gain)
        return variables;

    const char *name = choice->algorithm->algorithm->name;
    const bool uses_switch = strncmp(name, "nvls", strlen("nvls")) == 0;
    const long long chunk = choice->settings[SETTING_CHUNK];
    /* A buffer has 8 slots, and most rings put two in a message. */
    const int chunks = strcmp(name, "ring") == 0 && !collective_has_root(range->collective) ? 4 : 8;
    add_choice(&variables, "NCCL_ALGO", range->collective, name);
    add_choice(&variables, "NCCL_PROTO", range->collective, protocol_name((int)choice->protocol));
    text_append(variables.text, sizeof variables.text, " NCCL_%s_NCHANNELS=%lld",
                uses_switch ? "NVLS" : "MAX", (long long)choice->settings[SETTING_CHANNELS]);
    if (sets_chunk)
        text_append(variables.text, sizeof variables.text, " NCCL_%s=%lld",
                    uses_switch ? "NVLS_CHUNKSIZE" : "BUFFSIZE",
                    uses_switch ? chunk : chunks * chunk);
    if (strcmp(name, "nvls_tree") == 0)
        text_append(variables.text, sizeof variables.text, " NCCL_NVLSTREE_MAX_CHUNKSIZE=%lld",
                    chunk);
    return variables;
}

void recommendation_print_variables(const recommendation *recommendation, const char *table,
                                    const char *plugin, FILE *file)
{
    fputs("# For libtutti:\n  TUTTI_TUNING=", file);
    put_quoted(file, table);
    fputs("\n# For NCCL, set that and this. Before 2.30, NCCL keeps its own chunk.\n"
          "  NCCL_TUNER_PLUGIN=",
          file);
    put_quoted(file, plugin);
    fputc('\n', file);
    const char *heading =
        "# For NCCL without the plugin, use the line for the size that matters most.\n";
    for (int first = 0, last = 0; first < recommendation->ranges.count; first = ++last) {
        const size_range *ranges = recommendation->ranges.items;
        const variables variables = variables_for(&ranges[first]);
        while (!ranges[last].is_last &&
               strcmp(variables_for(&ranges[last + 1]).text, variables.text) == 0)
            last++;
        if (!*variables.text)
            continue;
        fprintf(file, "%s# %s on %d ranks, %s%s%s:\n %s\n", heading,
                collective_name((int)ranges[first].collective), ranges[first].ranks,
                first < last ? format_size(ranges[first].result.bytes).text : "",
                first < last ? " to " : "", format_size(ranges[last].result.bytes).text,
                variables.text);
        heading = "";
    }
    if (*heading)
        fprintf(file, "# Without the plugin, NCCL's own variables would gain less than %.0f%%.\n",
                100 * (least_gain - 1));
}
