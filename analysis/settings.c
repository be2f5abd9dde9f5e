#include "settings.h"

#include "numbers.h"
#include "plan/algorithms.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const option_id layout_counts[] = {OPTION_NODES, OPTION_GPUS_PER_NODE,
                                          OPTION_NODES_PER_RACK};

static bool add_value(value_list *list, const option *option, const char *text, status *status)
{
    if (option->single && list->count > 0)
        return reject(status, "it takes one value, not a list");
    if (list->count == MOST_POINTS)
        return reject(status, "more than %d values", MOST_POINTS);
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

/* `text` is parameter=value, or one more value for the parameter that was last named. */
static bool add_assignment(settings *settings, char *text, status *status)
{
    char *equals = strchr(text, '=');
    if (equals) {
        int parameter;
        *equals = '\0';
        if (!name_find("machine parameter", text_trim(text), machine_parameter_name, &parameter,
                       status))
            return false;
        settings->assigning = OPTION_COUNT + parameter;
        if (settings->lists[settings->assigning].count)
            return reject(status, "%s: " GIVEN_TWICE, machine_parameter_name(parameter));
        text = text_trim(equals + 1);
    }
    if (!settings->assigning)
        return reject(status, "'%.64s' is not parameter=value, such as nic.rate=400Gb/s", text);
    return machine_set(&(machine){0}, settings->assigning - OPTION_COUNT, text, status) &&
           add_value(&settings->lists[settings->assigning], &options[OPTION_SET], text, status);
}

static bool add_item(settings *settings, option_id id, char *text, status *status)
{
    const option *option = &options[id];
    value_list *list = &settings->lists[id];
    char *dots = strstr(text, "..");

    if (option->kind == VALUE_ASSIGNMENT)
        return add_assignment(settings, text, status);
    if (dots && (option->kind == VALUE_COUNT || option->kind == VALUE_SIZE))
        return add_range(list, option, text, dots, status);
    if (id != OPTION_ALGO || name_index(text, option->choices) != ALGO_ALL)
        return add_value(list, option, text, status);
    for (int i = 0; algorithm_name(i); i++)
        if (!add_value(list, option, algorithm_name(i), status))
            return false;
    return true;
}

/* In 1,024 the comma might as well separate thousands as items. */
static bool check_not_thousands(option_id option, const char *item, status *status)
{
    const bool is_number =
        options[option].kind == VALUE_COUNT || options[option].kind == VALUE_SIZE;
    if (is_number && item[0] == '0' && strspn(item, "0123456789") == 3)
        return reject(status, "a comma starts a new value, so ',%.3s' cannot group thousands",
                      item);
    return true;
}

bool settings_add(settings *settings, option_id option, const char *text, status *status)
{
    if (options[option].kind == VALUE_TEXT)
        return add_value(&settings->lists[option], &options[option], text, status);

    char *copy = strdup(text);
    bool added = copy || out_of_memory(status);
    for (char *rest = copy; added && rest;) {
        char *item = strsep(&rest, ",");
        added = (item == copy || check_not_thousands(option, item, status)) &&
                add_item(settings, option, text_trim(item), status);
    }
    free(copy);
    return added;
}

void settings_clear(settings *settings, int setting)
{
    value_list *list = &settings->lists[setting];
    for (int i = 0; i < list->count; i++)
        value_free(&list->items[i]);
    free(list->items);
    *list = (value_list){0};
}

void settings_override(settings *settings, struct settings *stronger)
{
    for (int i = 0; i < COUNT_OF(layout_counts); i++) {
        if (stronger->lists[OPTION_LAYOUT].count)
            settings_clear(settings, (int)layout_counts[i]);
        if (stronger->lists[layout_counts[i]].count)
            settings_clear(settings, OPTION_LAYOUT);
    }
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (stronger->lists[i].count == 0)
            continue;
        settings_clear(settings, i);
        settings->lists[i] = stronger->lists[i];
        stronger->lists[i] = (value_list){0};
    }
}

bool settings_check(const settings *settings, status *status)
{
    for (int i = 0; i < COUNT_OF(layout_counts); i++)
        if (settings->lists[OPTION_LAYOUT].count && settings->lists[layout_counts[i]].count)
            return reject(status, "layout and %s cannot both be given",
                          options[layout_counts[i]].name);
    return true;
}

void settings_free(settings *settings)
{
    for (int i = 0; i < SETTING_COUNT; i++)
        settings_clear(settings, i);
}
