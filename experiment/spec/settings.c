/* Reading lists and ranges of values, and laying flags over a scenario. */
#include "settings.h"

#include "files.h"
#include "numbers.h"
#include "workload_spec.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Pairs of options that say the same thing in different ways, so only one may be given. */
static const option_id exclusive_options[][2] = {
    {OPTION_GPUS, OPTION_NODES},
    {OPTION_LAYOUT, OPTION_GPUS},
    {OPTION_LAYOUT, OPTION_NODES},
    {OPTION_LAYOUT, OPTION_GPUS_PER_NODE},
    {OPTION_LAYOUT, OPTION_NODES_PER_RACK},
    {OPTION_LAYOUT, OPTION_TOPOLOGY},
    {OPTION_TOPOLOGY, OPTION_NODES_PER_RACK},
};

static bool add_value(value_list *list, const option *option, const char *text, status *status)
{
    if (option->single && list->count > 0)
        return reject(status, "it takes one value, not a list");
    if (list->count == MAX_LOADED_VALUES && value_is_large(option))
        return reject(status, "more than %d values", MAX_LOADED_VALUES);
    value value;
    if (value_parse(option, text, &value, status) &&
        (array_append(list, value) || out_of_memory(status)))
        return true;
    value_free(&value);
    return false;
}

/* A..B is A, 2A, 4A, and so on while that is at most B. */
static bool add_range(value_list *list, const option *option, char *text, char *dots,
                      status *status)
{
    if (option == &options[OPTION_SEED] || option == &options[OPTION_ROOT])
        return reject(status,
                      "a range doubles, and so would leave most out; list them, as in 1,2,3");
    *dots = '\0';
    value first = {0}, last = {0};
    bool added = value_parse(option, text_trim(text), &first, status) &&
                 value_parse(option, text_trim(dots + 2), &last, status);
    if (added && (first.number == 0 || last.number < first.number))
        added = reject(status, "the range %s..%s doubles, so it must start above 0 and go up",
                       first.text, last.text);
    for (int64_t number = first.number; added && number <= last.number; number *= 2) {
        char digits[24];
        snprintf(digits, sizeof digits, "%lld", (long long)number);
        added = add_value(list, option, digits, status);
    }
    value_free(&first);
    value_free(&last);
    return added;
}

/* Finds the list of the --param with that name, or takes the next free list for it. */
static bool find_parameter(settings *settings, const char *name, int *setting, status *status)
{
    for (int i = 0; i < MAX_PARAMETERS; i++) {
        char *known = settings->parameter_names[i];
        if (!*known)
            snprintf(known, sizeof settings->parameter_names[i], "%s", name);
        *setting = FIRST_PARAMETER + i;
        if (*name && name_matches(name, known))
            return true;
    }
    return reject(status,
                  "cannot set '%s': at most %d parameters can be, with names of 1 to %zu letters",
                  name, MAX_PARAMETERS, sizeof settings->parameter_names[0] - 1);
}

bool settings_assign(settings *settings, option_id option, const char *name, status *status)
{
    int index;
    if (option == OPTION_PARAM ? !find_parameter(settings, name, &index, status)
                               : !find_machine_parameter(name, &index, status))
        return false;
    settings->assigning = option == OPTION_PARAM ? index : FIRST_OVERRIDE + index;
    return settings->lists[settings->assigning].count == 0 ||
           reject(status, "%s: " GIVEN_TWICE, name);
}

/* `text` is parameter=value, or one more value for the parameter that was last named. */
static bool add_assignment(settings *settings, option_id id, char *text, status *status)
{
    static const option whole_number = {.kind = VALUE_COUNT, .least = INT_MIN, .most = INT_MAX};
    char *name = strchr(text, '=') ? strsep(&text, "=") : NULL;
    if (name && !settings_assign(settings, id, text_trim(name), status))
        return false;
    if (!settings->assigning || (settings->assigning >= FIRST_PARAMETER) != (id == OPTION_PARAM))
        return reject(status, "'%s' is not parameter=value, such as %s", text,
                      id == OPTION_SET ? "nic.rate=400Gb/s" : "radix=4");

    value_list *list = &settings->lists[settings->assigning];
    char *dots = strstr(text, "..");
    int checked = list->count;
    bool added = dots ? add_range(list, &whole_number, text, dots, status)
                      : add_value(list, id == OPTION_SET ? &options[id] : &whole_number,
                                  text_trim(text), status);
    for (; added && id == OPTION_SET && checked < list->count; checked++)
        added = machine_set(&(machine){0}, settings->assigning - FIRST_OVERRIDE,
                            list->items[checked].text, status);
    return added;
}

typedef struct located_path {
    char text[PATH_MAX];
} located_path;

/* A file that a scenario names is looked for beside it. */
static located_path locate(const settings *settings, const char *text, size_t length)
{
    located_path path;
    const char *beside = settings->beside && text[0] != '/' ? settings->beside : "";
    snprintf(path.text, sizeof path.text, "%.*s%.*s", (int)(basename(beside) - beside), beside,
             (int)length, text);
    return path;
}

static bool add_path(settings *settings, option_id id, const char *text, status *status)
{
    const located_path path = locate(settings, text, strlen(text));
    const bool is_file = (strpbrk(text, "./") && !alias_find(text, options[id].aliases)) ||
                         access(path.text, F_OK) == 0;
    return add_value(&settings->lists[id], &options[id], is_file ? path.text : text, status);
}

/* As in 1M-32M, but not in -1 or 1000e-3. */
static bool has_dash_between_numbers(const char *text)
{
    const char *dash = strchr(text, '-');
    return dash && isdigit((unsigned char)*text) && tolower((unsigned char)dash[-1]) != 'e';
}

static bool add_item(settings *settings, option_id id, char *text, status *status)
{
    const option *option = &options[id];
    const bool is_number = option->kind == VALUE_COUNT || option->kind == VALUE_SIZE;
    value_list *list = &settings->lists[id];
    name_list *everything = name_matches(text, "all") ? option_everything(id) : NULL;
    char *dots = strstr(text, "..");

    /* In 1,024 the comma might as well separate thousands as items. */
    if (is_number && list->count && text[0] == '0' && strspn(text, "0123456789") == 3)
        return reject(status, "a comma starts a new value, so ',%.3s' cannot group thousands",
                      text);
    if (option->kind == VALUE_ASSIGNMENT)
        return add_assignment(settings, id, text, status);
    if (is_number && dots)
        return add_range(list, option, text, dots, status);
    if (is_number && has_dash_between_numbers(text))
        return reject(status, "'%s' is not one number; a range has two dots, as in 1K..1G or 2..64",
                      text);
    if (*text && value_is_path(option, text))
        return add_path(settings, id, text, status);
    for (int i = 0; everything && everything(i); i++)
        if (!add_value(list, option, everything(i), status))
            return false;
    return everything || add_value(list, option, text, status);
}

/* The length of the fewest leading items of a list that together are the path of a file, or 0. */
static size_t existing_path_length(const settings *settings, const char *list)
{
    for (size_t length = strcspn(list, ","); length < PATH_MAX;
         length += 1 + strcspn(list + length + 1, ",")) {
        if (access(locate(settings, list, length).text, F_OK) == 0)
            return length;
        if (!list[length])
            break;
    }
    return 0;
}

/* As strsep(), but a comma inside brackets, or among the first `kept` bytes, does not end an item.
 */
static char *take_item(char **rest, size_t kept)
{
    char *item = *rest, *end = item + kept;
    for (bool is_inside = false; *end && (is_inside || *end != ','); end++)
        is_inside = *end == '[' ? strchr(end, ']') != NULL : is_inside && *end != ']';
    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    return item;
}

/* Lists that are too long together are refused before they fill the memory. */
static bool check_total(const settings *settings, status *status)
{
    int points = 1;
    for (int i = 0; i < SETTING_COUNT; i++)
        points += MAX(settings->lists[i].count - 1, 0);
    return points <= MAX_POINTS || reject(status, "the lists have more than %d values", MAX_POINTS);
}

bool settings_add(settings *settings, option_id option, const char *text, status *status)
{
    if (options[option].kind == VALUE_TEXT)
        return add_value(&settings->lists[option], &options[option], text, status);

    /* Every option that takes paths takes one with this ending. */
    const bool takes_paths = value_is_path(&options[option], ".xml");
    char *copy = strdup(text);
    bool added = copy || out_of_memory(status);
    for (char *rest = copy; added && rest;) {
        /* A comma in the path of a file or a folder does not part two values. */
        const size_t kept = takes_paths ? existing_path_length(settings, rest) : 0;
        added = add_item(settings, option, text_trim(take_item(&rest, kept)), status) &&
                check_total(settings, status);
    }
    free(copy);
    return added;
}

const char *settings_text(const settings *settings, option_id option)
{
    const value_list *given = &settings->lists[option];
    return given->count ? given->items[0].text : options[option].initial;
}

bool settings_default(settings *settings, option_id option, command command, status *status)
{
    return settings->lists[option].count ||
           settings_add(settings, option, option_initial(option, command), status);
}

void settings_clear(settings *settings, int setting)
{
    value_list *list = &settings->lists[setting];
    for (int i = 0; i < list->count; i++)
        value_free(&list->items[i]);
    free(list->items);
    *list = (value_list){0};
}

bool settings_override(settings *settings, struct settings *stronger, status *status)
{
    for (int i = 0; i < COUNT_OF(exclusive_options); i++)
        for (int side = 0; side < 2; side++)
            if (stronger->lists[exclusive_options[i][side]].count)
                settings_clear(settings, (int)exclusive_options[i][!side]);
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (stronger->lists[i].count == 0)
            continue;
        int target = i;
        if (i >= FIRST_PARAMETER &&
            !find_parameter(settings, stronger->parameter_names[i - FIRST_PARAMETER], &target,
                            status))
            return false;
        settings_clear(settings, target);
        settings->lists[target] = stronger->lists[i];
        stronger->lists[i] = (value_list){0};
    }
    return true;
}

bool settings_check(const settings *settings, status *status)
{
    for (int i = 0; i < COUNT_OF(exclusive_options); i++)
        if (settings->lists[exclusive_options[i][0]].count &&
            settings->lists[exclusive_options[i][1]].count)
            return reject(status, "%s and %s cannot both be given",
                          options[exclusive_options[i][0]].name,
                          options[exclusive_options[i][1]].name);
    return true;
}

static bool names_file(const settings *settings, const char *path)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        for (int i = 0; i < settings->lists[id].count; i++) {
            const char *text = settings->lists[id].items[i].text;
            if (value_is_path(&options[id], text) && file_is_same(path, text))
                return true;
        }
    return false;
}

static bool items_name_file(const workload_spec_items *items, const char *path)
{
    bool found = false;
    for (int i = 0; i < items->count; i++)
        found |= names_file(&items->items[i].call, path);
    return found;
}

/* file_was_read() knows of files that other files include, but not of a plugin's source, which the
 * compiler reads. */
bool settings_reads_file(const settings *settings, const char *path)
{
    const workload_spec *workload = settings->workload_spec;
    return file_was_read(path) || names_file(settings, path) ||
           (workload &&
            (items_name_file(&workload->step, path) || items_name_file(&workload->jobs, path)));
}

void settings_free(settings *settings)
{
    for (int i = 0; i < SETTING_COUNT; i++)
        settings_clear(settings, i);
    if (settings->workload_spec)
        workload_spec_free(settings->workload_spec);
    free(settings->workload_spec);
    settings->workload_spec = NULL;
}
