/* The communicators of a replay. Each has, beside the members' own, those of the ranks that work in
 * step with them, so that the network carries the whole job's traffic. */
#pragma once

#include "traced_job.h"

typedef struct replay_comms {
    const traced_job *job;
    struct workload *workload;
    int *followers, *first_follower; /* by member: the ranks that it stands in for, with its own */
    int *shifts;                     /* room for find_like_groups() */
    index_map numbers;
    ARRAY(int) sets; /* of the workload, by those numbers */
} replay_comms;

/* It needs replay_comms_free() even after a failure. */
bool replay_comms_create(replay_comms *comms, const traced_job *job, workload *workload,
                         status *status);
void replay_comms_free(replay_comms *comms);

/* These add a set to the workload when it is first asked for. A member's host has the stream
 * UNKNOWN. */
bool comms_of_stream(replay_comms *comms, int member, int stream, int *set, status *status);
bool comms_of_transfer(replay_comms *comms, const transfer *transfer, int *set, status *status);
