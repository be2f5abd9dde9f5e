/* The file that --out names. */
#pragma once

#include "flags.h"

#include <limits.h>
#include <stdio.h>

typedef struct out {
    char path[PATH_MAX];
} out;

/* Before the work: refuses a file that cannot be written, or that the command reads. */
bool out_choose(out *out, const flags *flags, command command, status *status);

/* The same for a path that another option gives. */
bool out_check(out *out, const flags *flags, option_id option, const char *path, status *status);

typedef void out_writer(const void *context, FILE *file);

/* Replaces the file, and says so on standard error. */
bool out_write(const out *out, out_writer *write, const void *context, status *status);
