/* The command line of `tutti sim`, `run`, `verify` and `launch`. */
#pragma once

#include "settings.h"

typedef struct flags {
    struct settings settings;
    const char *scenario; /* or NULL */
    char *const *program; /* and its arguments, for launch */
    bool wants_help;
} flags;

/* Reads the flags and, unless they are wrong or ask for help, returns what `act` does. */
int flags_main(command command, int argc, char **argv, int (*act)(enum command, flags *));
