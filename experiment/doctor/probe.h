/* A probe is a small job with a communicator of its own, which checks and times some links. So a
 * link that is dead fails only its own probe. */
#pragma once

#include "survey.h"

typedef enum probe_kind {
    PROBE_NODE,      /* every ordered pair of a node's ranks, and then an all-reduce of all */
    PROBE_MULTICAST, /* an all-reduce through the switch, which counts as one link */
    PROBE_NETWORK,   /* both ways between two ranks, each of which is a node */
} probe_kind;

/* What one rank of a probe is to do. */
typedef struct probe_request {
    struct unique_id unique_id;
    probe_kind kind;
    int rank, ranks;
    bool is_on_gpu;
    int gpu;
    tutti_net net;
    double set_up_s, timeout_s; /* limits */
    double link_s;              /* to spend on timing each link */
} probe_request;

typedef struct link_result {
    double
        bytes_per_us; /* the best seen, or 0 if it was not timed. A bus bandwidth, by multicast */
    double least_us;  /* of a short message and its answer, or of a short all-reduce */
    int64_t wrong;    /* elements */
} link_result;

typedef struct probe_report {
    struct status status;
    bool is_secondary;        /* its failure only follows another rank's */
    bool shares_gpu;          /* with another rank, so that its times say nothing of the hardware */
    char nics[64];            /* that it used */
    char route[256];          /* how its data went, in words, where there is a choice */
    link_result to[MAX_GPUS]; /* by rank */
} probe_report;

/* The report starts as zeros. */
void probe_run(const probe_request *request, probe_report *report);
