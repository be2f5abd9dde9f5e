/* A job of two nodes in one process, whose ranks take the host for a GPU with GPUDirect RDMA. */
#pragma once

#include "net/transport.h"

/* How what the GPU reads differs from what a NIC has written to its memory. */
typedef enum gpu_fault { GPU_SOUND, GPU_FLIPS_A_BIT, GPU_SEES_NOTHING } gpu_fault;

typedef struct mock_job {
    tutti_net net;
    bool has_gpus, needs_flush;
    gpu_fault fault;
    const char *algorithm;
    int64_t chunk_bytes;
    int count;               /* of 32-bit integers in each all-reduce */
    void (*meanwhile)(void); /* is called between the two all-reduces, unless it is NULL */
} mock_job;

typedef struct mock_outcome {
    tutti_result result;
    int wrong;           /* elements, of both ranks and both all-reduces */
    int exposed_regions; /* that the ranks have reserved for NICs in their GPUs */
    int inherited_slots; /* rank 0's connections whose slots a forked child has too */
    bool reaches_device, has_failed_check; /* as rank 0's network says */
    node_nics nics;                        /* that `auto` goes by */
    char net[16], path[256], error[512];
    char printed[2048]; /* on standard error */
} mock_outcome;

mock_outcome mock_job_run(mock_job job);

/* GPUDirect must be used on a sound GPU, and given up with a warning on a faulty one, for host
 * memory that a fork leaves alone. */
void check_gpudirect_and_its_fallback(tutti_net net);
