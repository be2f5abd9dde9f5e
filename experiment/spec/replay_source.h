/* The workload of --replay: a recorded trace of a real job. */
#pragma once

#include "workload_source.h"

extern const workload_source replay_source;

/* Reads and checks a trace's file or folder. The digest covers all that the workload depends on.
 * NULL on failure. */
struct recording *recording_load(const char *path, uint64_t *digest, status *status);

/* It may be NULL. */
void recording_free(struct recording *recording);
