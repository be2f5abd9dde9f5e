/* The algorithms that are built in: one for each file in algos/. */
#pragma once

#include <tutti/plan.h>

/* In alphabetical order, ending with NULL. The build writes this list. */
extern const tutti_algorithm *const built_in_algorithms[];

static inline const char *algorithm_name(int index)
{
    return built_in_algorithms[index] ? built_in_algorithms[index]->name : 0;
}
