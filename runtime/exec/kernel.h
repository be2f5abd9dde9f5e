/* What the CUDA backend and its kernel agree on. */
#pragma once

#include "task.h"
#include "work_list.h"

enum {
    WARP_THREADS = 32,
    KERNEL_MAX_THREADS = 1024,
    KERNEL_FEWEST_THREADS = PAGE_WORK_OPERANDS + 1,                /* for a lane */
    KERNEL_MAX_LANES = KERNEL_MAX_THREADS / KERNEL_FEWEST_THREADS, /* in a block */
};

/* What the kernel needs of a task. */
typedef struct kernel_arguments {
    const work_entry *entries;
    endpoint *endpoints;
    int *gave_up; /* on the GPU: set when a launch gives up, so that all later ones do */
    int lanes, lane_stride, widest_page, mirror_bytes;
    char *buffers[BUFFER_COUNT];
    uint64_t signature;
    bool lanes_share_blocks;
    struct arithmetic arithmetic;
    bool encodes_inputs;
    int self;
    struct control *control;
    uint64_t *ended_ns;
    uint64_t ticket, ticket_before; /* the second is of the last launch, or 0 */
    uint64_t replay_timeout_ns;
    struct registered_addresses peers[BUFFER_SCRATCH];
} kernel_arguments;

#ifdef __cplusplus
extern "C" {
#endif

/* A kernel(kernel_arguments). A block's threads go along x for a lane, and its lanes along y. Each
 * lane needs kernel_lane_bytes() of dynamic shared memory. */
const void *kernel_for(data_type type, reduction op);
int kernel_lane_bytes(void);

/* A kernel(conversion), or NULL for an integer type. */
const void *kernel_converting(data_type type, bool encodes);

/* A kernel(uint4 *to, const uint4 *from, size_t count, bool by_multicast), for one block. */
const void *kernel_copying(void);

/* Whether the code that the current GPU runs was compiled for Hopper or later. */
bool kernel_is_for_hopper(void);

#ifdef __cplusplus
}
#endif
