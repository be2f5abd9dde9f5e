/* Reading a scenario's keys into settings. */
#include "scenario.h"

#include "workload_spec.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

/* A key such as set.nic.rate or param.radix. */
static bool read_assignment(settings *settings, option_id option, const key_value *entry,
                            status *status)
{
    const char *name = entry->key + strlen(options[option].name) + 1;
    return ((entry->continues || settings_assign(settings, option, name, status)) &&
            settings_add(settings, option, entry->value, status)) ||
           add_context(status, "%s", options[option].name);
}

static bool read_workload_spec(settings *settings, const key_value *entry, status *status)
{
    if (!settings->workload_spec && !(settings->workload_spec = calloc(1, sizeof(workload_spec))))
        return out_of_memory(status);
    settings->workload_spec->path = settings->beside;
    return workload_spec_read(settings->workload_spec, entry, status);
}

static bool read_entry(void *context, const key_value *entry, status *status)
{
    settings *settings = context;
    if (is_workload_spec_key(entry->key))
        return read_workload_spec(settings, entry, status);
    if (strncasecmp(entry->key, "set.", strlen("set.")) == 0)
        return read_assignment(settings, OPTION_SET, entry, status);
    if (strncasecmp(entry->key, "param.", strlen("param.")) == 0)
        return read_assignment(settings, OPTION_PARAM, entry, status);
    if (name_index(entry->key, machine_parameter_name) >= 0)
        return reject(status, "%s: a machine parameter goes under 'set:'", entry->key);

    int option;
    if (!option_find("key", entry->key, key_name, &option, status))
        return false;
    if (!entry->continues && settings->lists[option].count)
        return reject(status, "%s: " GIVEN_TWICE, entry->key);
    return (settings_add(settings, (option_id)option, entry->value, status) &&
            settings_check(settings, status)) ||
           add_context(status, "%s", entry->key);
}

static bool name_after_file(settings *settings, const char *path, status *status)
{
    const char *file = basename(path), *extension = strrchr(file, '.');
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%.*s",
             extension && extension > file ? (int)(extension - file) : NAME_MAX, file);
    return settings_add(settings, OPTION_NAME, name, status) ||
           add_context(status, "the scenario's name");
}

bool scenario_read(settings *settings, const char *path, status *status)
{
    settings->beside = path;
    const bool read = keys_read_file(path, read_entry, settings, status);
    settings->beside = NULL;
    if (!read || (settings->workload_spec && !workload_spec_check(settings->workload_spec, status)))
        return false;
    int values = settings->workload_spec != NULL;
    for (int i = 0; i < SETTING_COUNT; i++)
        values += settings->lists[i].count;
    if (values == 0)
        return reject(status, "%s: the scenario is empty", path);
    return settings->lists[OPTION_NAME].count || name_after_file(settings, path, status);
}
