/* A collective that all ranks have set up together, and can then run any number of times. */
#pragma once

#include "backend.h"
#include "plan/plan.h"

typedef struct operation {
    call call; /* settled */
    task task;
    int64_t cross_rack_bytes; /* that this rank sends in one run */

    device *device;
    void *arena;        /* this rank's counts and slots */
    void **peer_arenas; /* by rank; NULL unless attached */
    void *tables;       /* the task's endpoints, its program and its scratch */
} operation;

/* Every rank calls this with the same call. It needs operation_free() even after a failure.
 * It declines a plan whose slots and scratch would take more than `spare_bytes` on any rank.
 * `timeout_s` limits each wait for the other ranks here, and then each run. */
bool operation_prepare(operation *operation, device *device, const call *call,
                       const tutti_view *view, int64_t spare_bytes, double timeout_s,
                       status *status);

bool operation_start(operation *operation, const void *input, void *output, status *status);

/* Waits until every run that was started is over. */
bool operation_wait(operation *operation, status *status);

/* Every rank calls this after its last wait, so that none frees what another still uses. */
bool operation_disconnect(operation *operation, status *status);

void operation_free(operation *operation);
