/* The specs of a replay's communication. Transfers share one, and so a row and a simulation, if
 * they make the same call in groups of one purpose. */
#pragma once

#include "replay.h"
#include "traced_job.h"

/* Under a mixture of experts, or with sequences of many lengths, nearly every call has its own
 * size. Past so many specs, calls whose sizes are within this percentage share one. */
enum { MAX_EXACT_SPECS = 100, SIMILAR_SIZE_PERCENT = 2 };

/* It starts with its first three fields, and zeros. */
typedef struct replay_specs {
    const traced_job *job;
    const replay_options *options;
    struct workload *workload;
    bool has_merged_sizes;

    index_map keys;
    ARRAY(int) specs; /* of the workload, by key */
    int count;
    index_map names;
    ARRAY(int) name_uses;
    int64_t counts_bytes;
} replay_specs;

/* Adds the spec to the workload when it is first asked for. */
bool spec_of_transfer(replay_specs *specs, const transfer *transfer, const char *purpose, int *spec,
                      status *status);
void replay_specs_free(replay_specs *specs);
