#pragma once

#include "experiment/options.h"

/* What --help prints. */
void print_help(command command);
