#include "advice.h"

#include "command_line.h"
#include "numbers.h"
#include "units.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* Less than this is not worth a variable. */
static const double least_gain = 1.05;

/* A table may be moved, and finds a relative path from its own folder. */
static const char *name_in_table(const value *algorithm, char path[PATH_MAX])
{
    return is_algorithm_file(algorithm->text) && realpath(algorithm->text, path) ? path
                                                                                 : algorithm->text;
}

bool advice_check_algorithm(const value *algorithm, status *status)
{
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
    snprintf(channels, sizeof channels, "%lld", (long long)choice->dials[DIAL_CHANNELS]);
    fprintf(file, TABLE_COLUMNS, collective_name((int)range->collective), nodes, ranks,
            range->is_last ? "*" : format_size(range->finding.bytes).text,
            name_in_table(choice->algorithm, path), protocol_name((int)choice->protocol), channels,
            format_size(MIN(choice->dials[DIAL_CHUNK], GIB)).text);
    for (int i = 0; i < TUTTI_MOST_PARAMETERS; i++)
        if (choice->algorithm->algorithm->parameters[i].name)
            fprintf(file, " %s=%lld", choice->algorithm->algorithm->parameters[i].name,
                    (long long)choice->dials[FIRST_KNOB + i]);
    fputc('\n', file);
}

static void write_range(const size_range *range, FILE *file)
{
    const candidate *nccl = &range->finding.best[FOR_NCCL],
                    *tutti = &range->finding.best[FOR_TUTTI];
    if (tutti->algorithm)
        write_row(range, tutti, file);
    if (nccl->algorithm && !candidates_equal(nccl, tutti))
        write_row(range, nccl, file);
}

void advice_write_table(const advice *advice, FILE *file)
{
    const size_range *end = advice->items + advice->count;
    fputs("# From tutti tune. Where two rows have the same range, the second is for NCCL.\n", file);
    fprintf(file, TABLE_COLUMNS "\n", "# collective", "nodes", "ranks", "up to", "algorithm",
            "protocol", "channels", "chunk");
    for (const size_range *range = advice->items; range < end; range++) {
        bool goes_on = !range->is_last;
        for (int i = 0; goes_on && i < AUDIENCES; i++)
            goes_on = candidates_equal(&range->finding.best[i], &range[1].finding.best[i]);
        if (!goes_on)
            write_range(range, file);
    }
}

/* ---- NCCL's variables ---- */

static void print_choice(const char *variable, collective collective, const char *name, FILE *file)
{
    char text[64];
    snprintf(text, sizeof text, "%s:%s", collective_name((int)collective), name);
    fprintf(file, " %s=", variable);
    for (const char *letter = text; *letter; letter++)
        if (*letter != '_')
            fputc(*letter, file);
}

static void print_variables(const size_range *range, FILE *file)
{
    const candidate *choice = &range->finding.best[FOR_NCCL];
    const char *name = choice->algorithm->text;
    const long long channels = choice->dials[DIAL_CHANNELS], chunk = choice->dials[DIAL_CHUNK];
    print_choice("NCCL_ALGO", range->collective, name, file);
    print_choice("NCCL_PROTO", range->collective, protocol_name((int)choice->protocol), file);
    /* A buffer has 8 slots, and most rings put two in a message. */
    const int chunks = strcmp(name, "ring") == 0 && !collective_has_root(range->collective) ? 4 : 8;
    if (strncmp(name, "nvls", strlen("nvls")) == 0)
        fprintf(file, " NCCL_NVLS_NCHANNELS=%lld NCCL_NVLS_CHUNKSIZE=%lld", channels, chunk);
    else if (choice->protocol == PROTOCOL_SIMPLE)
        fprintf(file, " NCCL_MAX_NCHANNELS=%lld NCCL_BUFFSIZE=%lld", channels, chunks * chunk);
    else
        fprintf(file, " NCCL_MAX_NCHANNELS=%lld", channels);
    if (strcmp(name, "nvls_tree") == 0)
        fprintf(file, " NCCL_NVLSTREE_MAX_CHUNKSIZE=%lld", chunk);
    fputc('\n', file);
}

static bool pays_for_nccl(const size_range *range)
{
    const finding *finding = &range->finding;
    return isfinite(finding->baseline.time_us) &&
           finding->best[FOR_NCCL].time_us * least_gain <= finding->baseline.time_us;
}

void advice_print_variables(const advice *advice, const char *table, FILE *file)
{
    fputs("# For libtutti:  TUTTI_TUNING=", file);
    put_quoted(file, table);
    fputs(
        "\n# For NCCL:      the same, and NCCL_TUNER_PLUGIN=libnccl-tuner-tutti.so with its path\n",
        file);
    const size_range *end = advice->items + advice->count, *first = NULL;
    bool has_heading = false;
    for (const size_range *range = advice->items; range < end; range++) {
        if (!pays_for_nccl(range))
            continue;
        first = first ? first : range;
        if (!range->is_last && pays_for_nccl(range + 1) &&
            candidates_equal(&range->finding.best[FOR_NCCL], &range[1].finding.best[FOR_NCCL]))
            continue;
        fputs(
            has_heading
                ? ""
                : "# For NCCL without the plugin, take the line for the size that matters most:\n",
            file);
        fprintf(file, "# %s on %d ranks, %s%s%s:\n ", collective_name((int)range->collective),
                range->ranks, first == range ? "" : format_size(first->finding.bytes).text,
                first == range ? "" : " to ", format_size(range->finding.bytes).text);
        print_variables(range, file);
        has_heading = true;
        first = NULL;
    }
    if (!has_heading)
        fprintf(file, "# No variable of NCCL's would gain %.0f%%.\n", 100 * (least_gain - 1));
}
