/* Giving a call no more channels than a kernel has lanes for. libtutti and the simulator both go by
 * this. */
#pragma once

#include "selector.h"

/* What the plans of a call's ranks ask of a kernel. */
typedef struct kernel_needs {
    int lanes; /* the most that a rank has, and at least 1 */
    bool uses_switch;
} kernel_needs;

/* Ranks cannot ask each other how many lanes they have, so each writes the plans of the same few.
 * The call must be settled. */
bool kernel_needs_find(const call *call, const tutti_view *view, kernel_needs *needs,
                       status *status);

/* As call_settle(), and then lowers the channels until the lanes are within `preferences.lanes`, or
 * only one channel is left. With `keeps_channels` it only finds the needs. */
bool call_settle_to_fit(call *call, const tutti_view *view, preferences preferences,
                        bool keeps_channels, kernel_needs *needs, status *status);
