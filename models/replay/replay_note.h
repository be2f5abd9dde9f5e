/* What a replay's first row says of its trace. */
#pragma once

#include "recording.h"

/* Gives the recorded step, unless that is 0; the ranks that others stand in for; and all that had
 * to be assumed. */
void note_recording(job *job, const recording *recording, double step_us);

void note_merged_sizes(job *job);
