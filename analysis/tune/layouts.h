/* `tutti tune --model`: the fastest ways to divide a model among a cluster's GPUs. */
#pragma once

#include "spec/settings.h"

#include <stdio.h>

/* Takes over `settings`, simulates the likely layouts, stores their rows, and prints the best. */
bool tune_layouts(settings *settings, FILE *out, status *status);
