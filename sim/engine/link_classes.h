/* Links that every collective of a workload uses in the same way are shared alike, whichever of
 * those run together. So one link of each such class can stand for the rest. */
#pragma once

#include "operation_costs.h"

/* Fills in every cost's `class_uses` from its `uses`. False when there is no memory. */
bool find_link_classes(operation_costs *costs);
