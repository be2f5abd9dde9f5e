/* Reading flags, and laying them over the scenario's settings. */
#include "flags.h"

#include "atomic_file.h"
#include "commands.h"
#include "help.h"
#include "load/plugin_loader.h"
#include "spec/scenario.h"
#include "spec/workload_source.h"
#include "store/row_filter.h"
#include "units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *flag_name(int id)
{
    static char flag[32];
    if (!option_name(id))
        return NULL;
    snprintf(flag, sizeof flag, "--%s", option_name(id));
    return flag;
}

/* The value of a flag that has no "=". A switch on its own is on, but its values may also follow
 * it, unless what follows is a program to launch. */
static const char *take_value(char ***rest, option_id id, command command)
{
    const char *next = **rest && strncmp(**rest, "--", 2) != 0 ? **rest : NULL;
    if (options[id].kind != VALUE_SWITCH)
        return next ? *(*rest)++ : "";
    char first[8] = "";
    if (next && *next != '-' && command != COMMAND_LAUNCH)
        snprintf(first, sizeof first, "%.*s", (int)strcspn(next, ","), next);
    return parse_switch(first, &(bool){false}, &(status){0}) ? *(*rest)++ : "true";
}

static bool refuse_flag(option_id id, command given, status *status)
{
    if (id == OPTION_OUT && option_applies(OPTION_FORMAT, given))
        return reject(status,
                      "'tutti %s' prints its rows, so save them as with --format csv > rows.csv",
                      command_name(given));
    /* The message names the command that the flag is mainly for, not those that also take it. */
    const unsigned owners =
        options[id].commands & ~(unsigned)(FOR_STORE_READERS | COMMAND_TUNE | COMMAND_EXPLAIN);
    const unsigned commands = given & FOR_STORE_READERS ? 0
                              : owners                  ? owners
                                                        : options[id].commands;
    return __builtin_popcount(commands) == 1
               ? reject(status, "'tutti %s' does not take this flag; 'tutti %s' does",
                        command_name(given), command_name((command)commands))
               : reject(status, "'tutti %s' does not take this flag", command_name(given));
}

static bool add_flag(settings *settings, command command, option_id id, const char *text,
                     status *status)
{
    const option *option = &options[id];
    if (!option_applies(id, command) && !selection_takes(id, command))
        return refuse_flag(id, command, status);
    if (settings->lists[id].count && id == OPTION_FAULT)
        return reject(status, "given twice; join faults with + to have them at once, or with a "
                              "comma to try each");
    if (settings->lists[id].count && id != OPTION_WHERE)
        return reject(status, "%s", option->single ? "given twice" : GIVEN_TWICE);
    settings->assigning = 0;
    return settings_add(settings, id, text, status) && settings_check(settings, status);
}

/* Adds to the error about a file that was given in the place of a scenario. */
static bool suggest_import(command command, const char *path, status *status)
{
    const char *dot = strrchr(path, '.');
    const bool is_yaml = dot && (strcasecmp(dot, ".yaml") == 0 || strcasecmp(dot, ".yml") == 0);
    return command & FOR_STORE_READERS && !is_yaml && access(path, F_OK) == 0 &&
           add_context(
               status,
               "'tutti %s' reads the store, so give logs to 'tutti import' first; as a scenario",
               command_name(command));
}

static bool add_file(flags *flags, command command, const char *path, status *status)
{
    if (command & (COMMAND_IMPORT | COMMAND_MERGE))
        return array_append(&flags->files, path) || out_of_memory(status);
    if (is_algorithm_file(path))
        return reject(status, "'%s' is not a scenario file; did you mean --algo %s?", path, path);
    struct stat file; /* a pipe can be read only once */
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && file_is_database(path))
        return reject(status, "'%s' is not a scenario file; did you mean --db %s?", path, path);
    if (!strpbrk(path, "./") && access(path, F_OK) != 0)
        return reject(status, "'%s' is not a scenario file; a list has commas and no spaces", path);
    if (flags->scenario)
        return reject(status,
                      "'%s' and '%s' cannot both be the scenario; a list has commas and no spaces",
                      flags->scenario, path) ||
               suggest_import(command, path, status);
    flags->scenario = path;
    return true;
}

/* Takes a flag and its value off the front of the arguments. */
static bool take_flag(flags *flags, command command, char ***rest, status *status)
{
    const char *argument = *(*rest)++, *equals = strchrnul(argument, '=');
    char typed[STATUS_MESSAGE_BYTES];
    text_format(typed, sizeof typed, "%.*s", (int)(equals - argument), argument);
    int id;
    if (!option_find("flag", typed, flag_name, &id, status))
        return false;
    const char *text = *equals ? equals + 1 : take_value(rest, (option_id)id, command);
    /* nccl-tests has collectives that Tutti lacks. */
    if (command == COMMAND_IMPORT && id == OPTION_COLLECTIVE) {
        const bool is_first = !flags->collective;
        flags->collective = text;
        return is_first || reject(status, "--collective: given twice");
    }
    return add_flag(&flags->settings, command, (option_id)id, text, status) ||
           add_context(status, "%s", flag_name(id));
}

/* After "--" there are no more flags, and the arguments after a program to launch are its own. */
static bool read_flags(flags *flags, command command, char **rest, status *status)
{
    for (bool takes_flags = true; *rest && !flags->wants_help;) {
        if (!takes_flags || (*rest)[0] != '-' || !(*rest)[1]) {
            if (command == COMMAND_LAUNCH)
                break;
            if (!add_file(flags, command, *rest++, status))
                return false;
        } else if (strcmp(*rest, "--") == 0) {
            takes_flags = false;
            rest++;
        } else if (strcmp(*rest, "--help") == 0 || strcmp(*rest, "-h") == 0) {
            flags->wants_help = true;
        } else if (!take_flag(flags, command, &rest, status)) {
            return false;
        }
    }
    flags->program = rest;
    return true;
}

/* A scenario's experiment may have been run with other flags, so only its name chooses rows. A
 * command that simulates them needs its algorithms too, since they name the plugins' files. */
static void drop_unused_keys(settings *settings, command command)
{
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        if (!option_applies(setting_option(setting), command) || setting == OPTION_NODES ||
            setting == OPTION_COLLECTIVE || setting == OPTION_SIZE || setting == OPTION_BACKEND ||
            (setting == OPTION_ALGO && command == COMMAND_REPORT))
            settings_clear(settings, setting);
}

static bool read_scenario(flags *flags, command command, status *status)
{
    settings stronger = flags->settings;
    flags->settings = (settings){0};
    bool read = scenario_read(&flags->settings, flags->scenario, status) ||
                suggest_import(command, flags->scenario, status);
    /* A workload's scenario that is simulated with NCCL's choices is run with Tutti's own. */
    const value_list *algorithms = &flags->settings.lists[OPTION_ALGO];
    if (command == COMMAND_RUN && source_of(&flags->settings) && algorithms->count == 1 &&
        algorithms->items[0].algorithm_choice == ALGO_NCCL)
        settings_clear(&flags->settings, OPTION_ALGO);
    if (command & FOR_STORE_READERS)
        drop_unused_keys(&flags->settings, command);
    read = read && settings_override(&flags->settings, &stronger, status);
    settings_free(&stronger);
    if (read && flags->settings.workload_spec && !option_applies(OPTION_SCALE, command) &&
        command != COMMAND_REPORT)
        return reject(status, "%s: 'tutti %s' takes one collective at a time, not a step or jobs",
                      flags->scenario, command_name(command));
    return read;
}

int flags_main(command command, int argc, char **argv, int (*act)(enum command, flags *))
{
    (void)argc; /* argv ends with NULL */
    flags flags = {0};
    status status;
    int exit_status = 0;
    if (!read_flags(&flags, command, argv + 1, &status) ||
        (!flags.wants_help && flags.scenario && !read_scenario(&flags, command, &status)))
        exit_status = report_error(&status);
    else if (flags.wants_help)
        print_help(command);
    else
        exit_status = act(command, &flags);
    settings_free(&flags.settings);
    free(flags.files.items);
    return exit_status;
}
