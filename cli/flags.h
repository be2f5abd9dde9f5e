/* The command line of `tutti sim`, `run` and `verify`. */
#pragma once

#include "settings.h"

typedef struct flags {
    struct settings settings;
    const char *scenario; /* or NULL */
    bool wants_help;
} flags;

/* `flags` is all zeros. Its settings need settings_free() even after a failure. */
bool flags_read(flags *flags, command command, int argc, char **argv, status *status);

void flags_print_help(command command);
