/* What the CUDA backend and its kernel agree on. */
#pragma once

#include "task.h"

enum {
    KERNEL_MOST_THREADS = 1024,
    KERNEL_FEWEST_THREADS = MOST_OPERANDS + 1,
};

typedef enum kernel_state { KERNEL_RUNNING, KERNEL_ABORTED, KERNEL_TIMED_OUT } kernel_state;

/* In host memory that the GPU can reach. Either side may leave KERNEL_RUNNING, and then every lane
 * that has to wait gives up instead. */
typedef struct kernel_control {
    volatile int state;
    volatile int awaited_rank;
} kernel_control;

#ifdef __cplusplus
extern "C"
#endif
    /* A kernel(task, kernel_control *), to be launched with a block for each lane. */
    const void *
    kernel_for(data_type type, reduction op);
