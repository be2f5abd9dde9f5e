/* The host's executor: one thread that interleaves a rank's lanes. */
#pragma once

#include "backend.h"

/* Returns when the task has finished or been halted. There is a cursor for each lane. A rank that
 * `spins` looks for work a while before it sleeps. */
void host_run(const device *device, const task *task, cursor *cursors);
