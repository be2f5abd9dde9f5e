/* The traces of one job: a file for each of its ranks, or for some of them. */
#pragma once

#include "rank_trace.h"

typedef struct traced_rank {
    rank_trace trace;
    char *path;
} traced_rank;

typedef struct recording {
    ARRAY(traced_rank) ranks; /* in rising order */
    int world;                /* the job's ranks, or UNKNOWN */
    bool is_world_stated;     /* otherwise the files are taken to be all there are */
    unsigned assumptions;     /* of all the ranks */
    uint64_t digest;          /* of the files */
} recording;

/* Reads a trace, or all those in a folder, whose other files are passed over. The caller frees the
 * recording in any case. */
bool recording_read(recording *recording, const char *path, status *status);
void recording_clear(recording *recording);
