/* What mpirun and srun tell a process, through PMIx. */
#pragma once

#include "status.h"

#include <stddef.h>

bool pmix_is_present(status *status);

/* After this succeeds, pmix_leave() must follow. */
bool pmix_enter(int *rank, int *ranks, status *status);
void pmix_leave(void);

/* Gives every rank rank 0's string, once all have called this. */
bool pmix_broadcast(char *text, size_t size, double timeout_s, status *status);
