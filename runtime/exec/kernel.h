/* What the CUDA backend and its kernel agree on. */
#pragma once

#include "task.h"

enum {
    KERNEL_MOST_THREADS = 1024,
    KERNEL_FEWEST_THREADS = MOST_OPERANDS + 1,
};

/* In the GPU's memory, and zero between launches unless one has given up. */
typedef struct kernel_tally {
    unsigned finished_blocks;
    int gave_up;
} kernel_tally;

typedef struct kernel_arguments {
    struct task task;
    struct control *control;
    kernel_tally *tally;
} kernel_arguments;

#ifdef __cplusplus
extern "C" {
#endif

/* A kernel(kernel_arguments), to be launched with a block for each lane, or one for none. */
const void *kernel_for(data_type type, reduction op);

/* Whether the code that the current GPU runs was compiled for Hopper or later. */
bool kernel_has_multimem(void);

#ifdef __cplusplus
}
#endif
