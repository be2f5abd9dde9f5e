/* What a replay's first row says of its trace. */
#pragma once

#include "recording.h"

/* Gives the recorded step, unless that is 0; the ranks that others stand in for; and all that had
 * to be assumed. */
void write_replay_note(const recording *recording, int world, double step_us, char *note,
                       size_t size);
