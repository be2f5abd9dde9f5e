/* The shell command that repeats one row, with every default and every `auto` spelled out. */
#pragma once

#include "outcome.h"
#include "point.h"

/* The caller frees it. NULL when there is no memory. */
char *command_line_of(const point *point, const outcome *outcome);
