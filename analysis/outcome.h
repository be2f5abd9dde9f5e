/* What came of simulating or running one point. */
#pragma once

#include "plan/call.h"
#include "status.h"

typedef struct outcome {
    struct status status;
    struct call call; /* settled, as far as it came to that */
    const char *backend, *engine, *net, *caveat;
    char hardware[256];
    bool measured; /* the figures below exist */
    double time_us, bound_us;
    int64_t cross_rack_bytes, wrong;
} outcome;
