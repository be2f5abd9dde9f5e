/* `tutti tune` finds the best settings for each size, and writes a tuning table. With
 * --model, it finds the best layouts. */
#include "tune/tune.h"
#include "commands.h"
#include "flags.h"
#include "out.h"
#include "spec/fault_check.h"
#include "tune/earlier_table.h"
#include "tune/layouts.h"

static const out_kind tuning_table = {"a tuning table", ADVICE_MARKER, .is_editable = true};

static void write_table(const void *recommendation, FILE *file)
{
    recommendation_write_table(recommendation, file);
}

static void print_how_to_use(const experiment *experiment, const recommendation *recommendation,
                             const out *out)
{
    const bool is_table = experiment_value(experiment, OPTION_FORMAT)->number == FORMAT_TABLE;
    char path[PATH_MAX];
    fputs(is_table ? "\n" : "", stdout);
    recommendation_print_variables(recommendation, realpath(out->path, path) ? path : out->path,
                                   is_table ? stdout : stderr);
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
                       (out.is_forced || !out_is_rewritable(&out) ||
                        earlier_table_keep(&recommendation, out.path, &status)) &&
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
