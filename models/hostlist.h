/* Slurm's lists of names, such as gpu[01-04,09],login. */
#pragma once

#include "status.h"

typedef bool host_visitor(void *context, const char *name, status *status);

/* Visits each name in order. A list of more than `most` names is refused before any is visited. */
bool hostlist_expand(const char *list, int most, host_visitor *visit, void *context,
                     status *status);
