/* Telling a misspelt --fault from one that only some of a sweep's clusters lack. */
#pragma once

#include "experiment.h"

/* Rejects a fault whose target none of the experiment's clusters has. */
bool experiment_check_faults(const experiment *experiment, status *status);
