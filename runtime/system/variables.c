#include "variables.h"

#include "units.h"

#include <stdlib.h>

const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool variable_switch(const char *name, bool *on, status *status)
{
    return !variable(name) || parse_switch(variable(name), on, status) || blame(status, "%s", name);
}

bool variable_count(const char *name, int least, int most, int *count, status *status)
{
    int64_t number = *count;
    if (variable(name) && !parse_count(variable(name), least, most, &number, status))
        return blame(status, "%s", name);
    *count = (int)number;
    return true;
}

bool variable_choice(const char *name, const char *kind, name_list *choices, int *index,
                     status *status)
{
    return !variable(name) || name_find(kind, variable(name), choices, index, status) ||
           blame(status, "%s", name);
}
