/* Doing something in a child process, which may crash or leave a mess without harm. */
#pragma once

#include "status.h"

#include <stddef.h>

typedef bool isolated_work(const void *context, void *result, status *status);

/* `result` goes to the child as it is, and comes back as the child left it, however that ended.
 * `who` names the work in messages. */
bool isolate(const char *who, isolated_work *work, const void *context, void *result,
             size_t result_bytes, status *status);
