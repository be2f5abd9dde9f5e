#include "scenario.h"

#include "keys.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct scenario {
    settings *settings;
    const char *path;
} scenario;

/* A flag's name as scenarios spell it. The text lasts until the next call. */
static const char *key_name(int option)
{
    static _Thread_local char key[32];
    if (!option_name(option))
        return NULL;
    snprintf(key, sizeof key, "%s", option_name(option));
    for (char *hyphen; (hyphen = strchr(key, '-'));)
        *hyphen = '_';
    return key;
}

/* A machine file is looked for beside the scenario that names it. */
static bool add_machine(const scenario *scenario, const char *name, status *status)
{
    const int folder_length = (int)(basename(scenario->path) - scenario->path);
    const bool is_relative_path = name[0] != '/' && strpbrk(name, "./") && !strchr(name, ',');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", is_relative_path ? folder_length : 0, scenario->path,
             name);
    return settings_add(scenario->settings, OPTION_MACHINE, path, status);
}

static bool check_first(const value_list *list, const key_value *entry, status *status)
{
    return entry->continues || list->count == 0 || reject(status, "%s: " GIVEN_TWICE, entry->key);
}

static bool read_override(settings *settings, const key_value *entry, const char *name,
                          status *status)
{
    int parameter;
    if (!name_find("machine parameter", name, machine_parameter_name, &parameter, status))
        return blame(status, "set");
    settings->assigning = OPTION_COUNT + parameter;
    return check_first(&settings->lists[settings->assigning], entry, status) &&
           settings_add(settings, OPTION_SET, entry->value, status);
}

static bool read_entry(void *context, const key_value *entry, status *status)
{
    static const char overrides[] = "set.";
    const scenario *scenario = context;
    settings *settings = scenario->settings;
    if (strncasecmp(entry->key, overrides, strlen(overrides)) == 0)
        return read_override(settings, entry, entry->key + strlen(overrides), status);
    if (name_index(entry->key, machine_parameter_name) >= 0)
        return reject(status, "%s: a machine parameter goes under 'set:'", entry->key);

    int option;
    if (!name_find("key", entry->key, key_name, &option, status) ||
        !check_first(&settings->lists[option], entry, status))
        return false;
    const bool added = option == OPTION_MACHINE
                           ? add_machine(scenario, entry->value, status)
                           : settings_add(settings, (option_id)option, entry->value, status);
    return (added && settings_check(settings, status)) || blame(status, "%s", entry->key);
}

static bool name_after_file(settings *settings, const char *path, status *status)
{
    const char *file = basename(path), *extension = strrchr(file, '.');
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%.*s",
             extension && extension > file ? (int)(extension - file) : NAME_MAX, file);
    return settings_add(settings, OPTION_NAME, name, status) ||
           blame(status, "the scenario's name");
}

bool scenario_read(settings *settings, const char *path, status *status)
{
    if (!keys_read_file(path, read_entry, &(scenario){settings, path}, status))
        return false;
    int values = 0;
    for (int i = 0; i < SETTING_COUNT; i++)
        values += settings->lists[i].count;
    if (values == 0)
        return reject(status, "%s: the scenario is empty", path);
    return settings->lists[OPTION_NAME].count || name_after_file(settings, path, status);
}
