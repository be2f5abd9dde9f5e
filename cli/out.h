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

typedef void out_writer(const void *context, FILE *file);

/* Replaces the file, and says so on standard error. */
bool out_write(const out *out, out_writer *write, const void *context, status *status);
