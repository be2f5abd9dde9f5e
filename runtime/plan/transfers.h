/* An application's own sends and receives, merged into one plan. */
#pragma once

#include "plan.h"

typedef struct transfer {
    bool sends;
    int peer;
    uintptr_t address;
    int64_t bytes;
    data_type type;
} transfer;

/* Both ends of a transfer must have the same tag, channels and chunk, which is whole grains. */
typedef struct transfer_config {
    int tag, channels;
    int64_t chunk_bytes;
    int max_lanes;
} transfer_config;

/* Transfers with one peer are matched in order. The addresses of sends count from the plan's input,
 * and those of receives from its output. `plan` is all zeros, and needs plan_free() even after a
 * failure. */
bool plan_transfers(tutti_plan *plan, const transfer *transfers, int count, const tutti_view *view,
                    int rank, transfer_config config, status *status);
