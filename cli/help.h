#pragma once

#include "options.h"

/* What --help prints. */
void print_help(command command);
