/* The lists of values that flags or a scenario give to the options. */
#pragma once

#include "array.h"
#include "options.h"

/* Each machine parameter that --set names has a list of its own, after the options' lists. */
enum { SETTING_COUNT = OPTION_COUNT + MACHINE_PARAMETERS };

enum { MOST_POINTS = 1000000 };

#define GIVEN_TWICE "given twice; for several values, write a list"

typedef ARRAY(value) value_list;

/* All zeros is empty. */
typedef struct settings {
    value_list lists[SETTING_COUNT];
    int assigning; /* the list that --set last named, or 0 */
} settings;

/* Adds the items of a comma-separated list, with ranges spelled out. */
bool settings_add(settings *settings, option_id option, const char *text, status *status);

/* Forgets an option's values. */
void settings_clear(settings *settings, int setting);

/* Moves every list that `stronger` has into `settings`, in place of what was there. */
void settings_override(settings *settings, struct settings *stronger);

/* A layout is given either whole or by its counts. */
bool settings_check(const settings *settings, status *status);

void settings_free(settings *settings);
