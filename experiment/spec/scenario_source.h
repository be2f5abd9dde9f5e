/* The workload of a scenario's `step` and `jobs`. */
#pragma once

#include "workload_source.h"

extern const workload_source scenario_source;
