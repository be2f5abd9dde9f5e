/* Reductions on the host's vector units. */
#pragma once

#include "plan/call.h"

#include <stddef.h>

/* Combines `bytes` of the sources, left to right, and writes the result to every sink. A sink may
 * be the very same memory as a source. */
void reduce(data_type type, reduction op, char *const *sources, int source_count,
            char *const *sinks, int sink_count, size_t bytes);

/* Divides each element, in place. Integers round towards zero. */
void divide(data_type type, void *elements, int divisor, size_t bytes);
