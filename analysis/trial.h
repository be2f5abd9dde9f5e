/* One rank's part in running a point: check every element, and time it as nccl-tests does. */
#pragma once

#include "exec/team.h"

typedef struct trial_order {
    struct call call;
    const tutti_view *view;
    int iterations;
    double timeout_s;
    int misalignment; /* of the buffers, in elements */
} trial_order;

typedef struct trial_report {
    struct call call; /* settled, as far as it came to that */
    double time_us;   /* the mean of the back-to-back calls */
    int64_t wrong, cross_rack_bytes;
    const char *caveat;
    char hardware[256];
} trial_report;

team_worker trial_run;
