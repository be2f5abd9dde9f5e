/* Simulating one collective on a cluster. */
#pragma once

#include "fabric.h"
#include "plan/call.h"

typedef enum engine { ENGINE_AUTO, ENGINE_EXACT, ENGINE_FAST } engine;

typedef struct prediction {
    call call; /* settled */
    enum engine engine;
    double time_us;
    double bound_us; /* what the busiest link needs for its load */
    int64_t cross_rack_bytes;
    char caveat[128]; /* or empty */
} prediction;

/* Declines in a build without SimGrid. */
bool sim_is_present(status *status);

typedef struct question {
    struct blueprint cluster;
    struct call call;
    bool follows_nccl; /* in what the call leaves open */
    enum engine engine;

    /* If not NULL, this is shown each link's load, in the child process. */
    bool (*take_loads)(const void *context, const fabric *fabric, const link_load *loads,
                       status *status);
    const void *context;
} question;

/* Works in a child process, because SimGrid's clock cannot be reset. On failure the prediction
 * holds whatever was settled by then. */
bool simulate(const question *question, prediction *prediction, status *status);
