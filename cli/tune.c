/* `tutti tune` finds the best settings for each size, and writes a tuning table. With
 * --model, it finds the best layouts. */
#include "tune/tune.h"
#include "commands.h"
#include "files.h"
#include "flags.h"
#include "numbers.h"
#include "out.h"
#include "spec/fault_check.h"
#include "tune/earlier_table.h"
#include "tune/layouts.h"

#include <libgen.h>
#include <stdlib.h>

#define TUNER_PLUGIN "libnccl-tuner-tutti.so"

static const out_kind tuning_table = {"a tuning table", ADVICE_MARKER, .is_editable = true};

static void write_table(const void *recommendation, FILE *file)
{
    recommendation_write_table(recommendation, file);
}

/* The rows of a table for the same cluster stay in it. A table for another cluster is copied,
 * unless the search has made all its rows anew. */
static bool keep_earlier_rows(recommendation *recommendation, const out *out, status *status)
{
    if (out->is_forced || !out_is_rewritable(out))
        return true;
    if (!earlier_table_keep(recommendation, out->path, status))
        return false;
    if (!recommendation->dropped_rows)
        return true;
    const struct out copy = out_beside(out, "earlier");
    char *text = file_read(out->path, 64 * MIB, &(size_t){0}, status);
    const bool copied = text && file_create(copy.path, text, status);
    free(text);
    if (copied)
        fprintf(stderr, "tutti: %s was for another cluster, and is kept as %s\n", out->path,
                copy.path);
    return copied;
}

/* The plugin is beside this program in a build, and in lib/ in most installations. Where it is in
 * neither place, it is among the system's libraries, which NCCL finds by name. */
static const char *find_tuner_plugin(char path[PATH_MAX])
{
    static const char *const places[] = {".", "../lib", "../lib64"};
    char program[PATH_MAX], candidate[PATH_MAX];
    const char *folder = realpath("/proc/self/exe", program) ? dirname(program) : NULL;
    for (int i = 0; folder && i < COUNT_OF(places); i++) {
        text_format(candidate, sizeof candidate, "%s/%s/" TUNER_PLUGIN, folder, places[i]);
        if (realpath(candidate, path))
            return path;
    }
    return TUNER_PLUGIN;
}

static void print_how_to_use(const experiment *experiment, const recommendation *recommendation,
                             const out *out)
{
    const bool is_table = experiment_value(experiment, OPTION_FORMAT)->number == FORMAT_TABLE;
    char path[PATH_MAX], plugin[PATH_MAX];
    fputs(is_table ? "\n" : "", stdout);
    recommendation_print_variables(recommendation, realpath(out->path, path) ? path : out->path,
                                   find_tuner_plugin(plugin), is_table ? stdout : stderr);
}

static int act(command command, flags *flags)
{
    experiment experiment = {0};
    recommendation recommendation = {0};
    out out;
    status failure = {0}, status;
    if (flags->settings.lists[OPTION_MODEL].count)
        return tune_layouts(&flags->settings, stdout, &status) ? 0 : report_error(&status);
    const bool tuned = out_choose(&out, flags, command, &tuning_table, &status) &&
                       tune_prepare(&experiment, &flags->settings, &status) &&
                       experiment_check_faults(&experiment, &status) &&
                       tune(&experiment, stdout, &recommendation, &failure, &status) &&
                       keep_earlier_rows(&recommendation, &out, &status) &&
                       out_write(&out, write_table, &recommendation, &status);
    if (tuned)
        print_how_to_use(&experiment, &recommendation, &out);
    recommendation_free(&recommendation);
    experiment_free(&experiment);
    return !tuned ? report_error(&status) : failure.code ? report_error(&failure) : 0;
}

int tune_main(int argc, char **argv)
{
    return flags_main(COMMAND_TUNE, argc, argv, act);
}
