/* What the parts of the CUDA backend share. */
#pragma once

#include "array.h"
#include "backend.h"
#include "kernel.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

typedef struct gpu {
    struct device device;
    int index;
    bool needs_flush;            /* before a kernel can see what a NIC has written */
    struct multicast *multicast; /* or NULL */
    int blocks;                  /* of KERNEL_MOST_THREADS, that the GPU can hold */
    int sharers;

    cudaStream_t chores; /* for copies and allocations, which never wait for a kernel */
    cudaStream_t last_stream;
    cudaEvent_t last_launch;
    kernel_tally *tally;
    uint64_t launched_blocks;

    /* Guarded by the lock in cuda_memory.c. */
    struct gpu *next;
    ARRAY(struct holding) holdings;
    int borrowers; /* ranks of this process that have attached its memory */
    bool closed;
} gpu;

static inline bool cuda_ok(cudaError_t error, const char *action, status *status)
{
    return error == cudaSuccess || fail(status, "cannot %s: %s", action, cudaGetErrorString(error));
}

/* Calls the driver's own function, without linking to a driver that may not be there. */
void *driver_function(const char *name);
#define driver(name, ...)                                                               \
    (driver_function(#name) ? ((__typeof__(name) *)driver_function(#name))(__VA_ARGS__) \
                            : CUDA_ERROR_NOT_SUPPORTED)

/* Makes the GPU current, and returns the one to go back to. */
static inline int gpu_enter(int index)
{
    int before = index;
    cudaGetDevice(&before);
    if (before != index)
        cudaSetDevice(index);
    return before;
}

void gpu_enrol(gpu *gpu);
void cuda_close(device *device);
bool cuda_allocate(device *device, size_t bytes, void **memory, status *status);
void cuda_release(device *device, void *memory);
bool cuda_reserve(device *device, memory_kind kind, size_t bytes, void **memory,
                  memory_handle *handle, status *status);
bool cuda_attach(device *device, const memory_handle *handle, void **memory, status *status);
bool cuda_copy(device *device, void *to, const void *from, size_t bytes, status *status);
int cuda_export_dma_buf(device *device, void *memory, size_t bytes);
bool cuda_build_hub(device *device, hub_stage stage, const memory_handle *notes, memory_handle *own,
                    status *status);
void cuda_drop_hub(device *device);
