/* `tutti calibrate` fits a machine file to measured rows, and writes it. */
#include "calibrate/calibration.h"
#include "commands.h"
#include "flags.h"
#include "interrupt.h"
#include "numbers.h"
#include "out.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

static const out_kind machine_file = {"a fitted machine", "# A machine from tutti calibrate.\n",
                                      .is_editable = true};

static void print_certainty(const calibration *calibration, int index, FILE *file)
{
    const fit_estimate *estimate = &calibration->estimates[index];
    if (fit_is_determined(estimate))
        fprintf(file, "fitted, +-%.0f%%\n", ceil(100 * expm1(estimate->deviation)));
    else if (!estimate->has_effect)
        fputs("undetermined: no row depends on it\n", file);
    else if (estimate->confounder != NO_CONFOUNDER)
        fprintf(file, "undetermined: %s can make up for it\n",
                machine_parameter_name(calibration->parameters[estimate->confounder]));
    else
        fputs("undetermined: the rows hardly depend on it, or others can make up for it\n", file);
}

static void print_errors(const char *which, error_summary before, error_summary after, FILE *file)
{
    fprintf(file, "# %3d rows %-9s median error %.1f%% (was %.1f%%), worst %.1f%% (was %.1f%%)\n",
            after.count, which, after.median, before.median, after.worst, before.worst);
}

static void print_scores(const calibration *calibration, FILE *file)
{
    print_errors("fitted:", calibration->fitted.before, calibration->fitted.after, file);
    if (calibration->held_out.after.count)
        print_errors("held out:", calibration->held_out.before, calibration->held_out.after, file);
    else
        fputs("# No rows were held out, which takes three sizes. So nothing checks this fit.\n",
              file);
}

static void print_findings(const calibration *calibration)
{
    printf("%-20s %12s %12s\n", "# parameter", "was", "is");
    for (int i = 0; i < calibration->count; i++) {
        const int parameter = calibration->parameters[i];
        printf("%-20s %12s %12s  ", machine_parameter_name(parameter),
               calibration->before.values[parameter], calibration->after.values[parameter]);
        print_certainty(calibration, i, stdout);
    }
    putchar('\n');
    print_scores(calibration, stdout);
}

typedef struct flags_text {
    char text[STATUS_MESSAGE_BYTES];
} flags_text;

/* A fit, and the files that it goes to. */
typedef struct fit_output {
    struct calibration calibration;
    struct matched_rows matched_rows;
    flags_text reminder;
    struct out out, tries; /* for the finished fit, and for the best try until then */
    int kept_try;          /* the one that `tries` has, or 0 */
} fit_output;

/* A sentence that names the flags which the fit depends on, and a machine file cannot hold. It is
 * one line, and empty if there are none. */
static flags_text remind_of_flags(const settings *settings)
{
    const option_id flags[] = {OPTION_OVERSUBSCRIPTION, OPTION_ROUTING, OPTION_TOPOLOGY};
    flags_text reminder = {""};
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (settings->lists[flags[i]].count)
            text_append(reminder.text, sizeof reminder.text, "%s --%s %s",
                        *reminder.text
                            ? ""
                            : "A machine file cannot hold these flags, so give them again with it:",
                        options[flags[i]].name, settings_text(settings, flags[i]));
    for (char *line_feed; (line_feed = strchr(reminder.text, '\n'));)
        *line_feed = ' ';
    return reminder;
}

static void write_machine(const void *context, FILE *file)
{
    const fit_output *output = context;
    const calibration *calibration = &output->calibration;
    fputs(machine_file.marker, file);
    if (calibration->is_finished)
        print_scores(calibration, file);
    else
        fprintf(
            file,
            "# The fit is unfinished. This is its best try, number %d, which errs by %.1f%% in the "
            "mean.\n"
            "# No held-out row has checked it. To go on, calibrate this file to another --out.\n",
            calibration->best_try, calibration->best_error_percent);
    if (*output->reminder.text)
        fprintf(file, "# %s\n", output->reminder.text);
    for (int parameter = 0; parameter < MACHINE_PARAMETERS; parameter++) {
        const char *value = calibration->after.values[parameter];
        int index = 0;
        while (index < calibration->count && calibration->parameters[index] != parameter)
            index++;
        const bool has_certainty = calibration->is_finished && index < calibration->count;
        fprintf(file, strchr(value, ':') ? "%s: '%s'%s" : "%s: %s%s",
                machine_parameter_name(parameter), value, has_certainty ? " # " : "\n");
        if (has_certainty)
            print_certainty(calibration, index, file);
    }
}

/* An unfinished fit replaces no file. If --out exists, the tries go to a new file beside it. */
static out choose_file_for_tries(const out *out)
{
    return out_is_rewritable(out) ? out_beside(out, "unfinished") : *out;
}

static bool are_tries_beside(const fit_output *output)
{
    return strcmp(output->tries.path, output->out.path) != 0;
}

/* Each better try is written at once, so that even SIGKILL loses nothing. */
static bool keep_try(void *context, status *status)
{
    fit_output *output = context;
    if (!out_is_rewritable(&output->tries))
        return true;
    if (!out_replace(&output->tries, write_machine, output, status))
        return false;
    if (!output->kept_try && are_tries_beside(output))
        fprintf(stderr, "tutti: %s stays as it is until the fit ends; the best try is kept in %s\n",
                output->out.path, output->tries.path);
    output->kept_try = output->calibration.best_try;
    return true;
}

/* Says what is left of a fit that was interrupted or broke off. A pipe gets its one file now. */
static void hand_over_best_try(fit_output *output)
{
    const calibration *calibration = &output->calibration;
    if (calibration->best_try && !out_is_rewritable(&output->tries) &&
        out_replace(&output->tries, write_machine, output, &(status){0}))
        output->kept_try = calibration->best_try;
    if (output->kept_try)
        fprintf(stderr, "tutti: the fit is unfinished; %s has its best try so far, number %d\n",
                output->tries.path, output->kept_try);
}

static bool fit_and_write(fit_output *output, status *status)
{
    output->tries = choose_file_for_tries(&output->out);
    interrupt_defer();
    bool written = calibrate(&output->calibration, &output->matched_rows, stderr, status);
    if (written) {
        print_findings(&output->calibration);
        written = out_write(&output->out, write_machine, output, status);
    } else {
        hand_over_best_try(output);
    }
    if (written && are_tries_beside(output))
        unlink(output->tries.path);
    if (*output->reminder.text && (written || output->kept_try))
        fprintf(stderr, "tutti: %s\n", output->reminder.text);
    interrupt_deliver();
    return written;
}

static bool choose_parameters(calibration *calibration, const value_list *names, status *status)
{
    for (int i = 0; i < names->count; i++)
        if (!calibration_choose(calibration, (int)names->items[i].number, status))
            return add_context(status, "--fit");
    return true;
}

static int act(command command, flags *flags)
{
    settings *settings = &flags->settings;
    fit_output output = {.calibration = {.on_better_try = keep_try, .context = &output},
                         .reminder = remind_of_flags(settings)};
    status status;
    const bool fitted =
        settings_default(settings, OPTION_ENGINE, command, &status) &&
        out_choose(&output.out, flags, command, &machine_file, &status) &&
        choose_parameters(&output.calibration, &settings->lists[OPTION_FIT], &status) &&
        matched_rows_find(&output.matched_rows, settings, stderr, &status) &&
        matched_rows_load(&output.matched_rows, &status) && fit_and_write(&output, &status);
    matched_rows_free(&output.matched_rows);
    return fitted ? 0 : report_error(&status);
}

int calibrate_main(int argc, char **argv)
{
    return flags_main(COMMAND_CALIBRATE, argc, argv, act);
}
