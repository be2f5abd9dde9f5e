/* What the parts of the CUDA backend share. */
#pragma once

#include "array.h"
#include "backend.h"
#include "cuda_mapping.h"
#include "kernel.h"

#include <assert.h>
#include <cuda_runtime_api.h>

/* Each event follows the last kernel of a kind: a collective or a transfer that was launched, one
 * that a graph replayed, and one that was put into the present capture. */
enum { LAST_COLLECTIVE, LAST_TRANSFER, LAST_REPLAY, LAST_CAPTURED, EVENTS };

/* The blocks of a communicator's largest kernel of one kind that may not have ended, and the ticket
 * of its latest. */
typedef struct block_use {
    int blocks;
    uint64_t ticket;
} block_use;

/* Pinned memory that plans are read or copied from, and the last task that needs it. */
typedef struct staging_buffer {
    void *memory;
    size_t bytes, used_bytes;
    uint64_t ticket;
} staging_buffer;

typedef struct gpu {
    struct device device;
    int index;
    bool is_hopper;                     /* the GPU and the compiled kernel are Hopper or later */
    struct multicast_object *multicast; /* or NULL */

    cudaStream_t setup_stream; /* for the copies and allocations of set-up */
    cudaStream_t last_stream;
    cudaEvent_t events[EVENTS];
    atomic_int last_event;        /* LAST_COLLECTIVE or LAST_TRANSFER, whichever is later */
    _Atomic uint64_t last_ticket; /* of the last task that was launched outside a graph */
    uint64_t last_capture;        /* the last capture's id plus one, or 0 if there has been none */
    int *gave_up;
    ARRAY(staging_buffer) staging;

    /* Guarded by the residency's lock. */
    struct residency *residency;
    struct gpu *next_user;
    uint64_t communicator;
    int sharers; /* ranks on the GPU, or 0 until set-up has counted them */
    block_use collectives, transfers;
    pthread_mutex_t launch_lock; /* held until the events follow the kernel that has been counted */
    bool has_peer_in_process;

    /* Guarded by the lock in cuda_memory.c. */
    struct gpu *next;
    ARRAY(struct allocation) allocations;
    bool closed;
} gpu;

/* The contents of a memory handle: a descriptor to fetch from its owner or, if `process` is set, a
 * CUDA IPC handle. */
typedef struct exported {
    CUdeviceptr start;
    size_t bytes;
    int32_t process, gpu;
    union {
        struct claim claim;
        cudaIpcMemHandle_t ipc;
    };
} exported;
static_assert(sizeof(exported) <= sizeof(memory_handle), "a handle must fit");

static inline bool cuda_ok(cudaError_t error, const char *action, status *status)
{
    return error == cudaSuccess || fail(status, "cannot %s: %s", action, cudaGetErrorString(error));
}

/* Calls the driver's own function, without linking to a driver that may not be there. */
void *driver_function(const char *name);
#define driver(name, ...)                                                               \
    (driver_function(#name) ? ((__typeof__(name) *)driver_function(#name))(__VA_ARGS__) \
                            : CUDA_ERROR_NOT_SUPPORTED)

/* A thread's current GPU and capture mode, for gpu_leave() to restore. */
typedef struct device_guard {
    int index, own_index;
    enum cudaStreamCaptureMode mode;
} device_guard;

/* Makes the GPU current, and lets the thread allocate and copy while a stream is being captured. */
static inline device_guard gpu_enter(int index)
{
    device_guard device_guard = {index, index, cudaStreamCaptureModeRelaxed};
    cudaThreadExchangeStreamCaptureMode(&device_guard.mode);
    cudaGetDevice(&device_guard.own_index);
    if (device_guard.own_index != index)
        cudaSetDevice(index);
    return device_guard;
}

static inline void gpu_leave(device_guard device_guard)
{
    if (device_guard.own_index != device_guard.index)
        cudaSetDevice(device_guard.own_index);
    cudaThreadExchangeStreamCaptureMode(&device_guard.mode);
}

bool residency_join(gpu *gpu, status *status);
void residency_divide_resources(gpu *gpu, const sharing *sharing);
void residency_leave(gpu *gpu);

/* Chooses the kernel's blocks, and has the stream wait until there is room for them. The launch and
 * its events go between the two, and the second is needed even after a failure. `capture` is as
 * `last_capture`, or 0 for a stream that is not being captured. */
bool residency_begin_launch(gpu *gpu, const task *task, cudaStream_t stream, uint64_t capture,
                            int *lanes_per_block, status *status);
void residency_end_launch(gpu *gpu);

/* Has the stream wait for the communicator's collectives so far, and its transfers if
 * `follows_all`. */
bool gpu_follow(const gpu *gpu, bool follows_all, cudaStream_t stream, uint64_t capture,
                status *status);

/* Where the next kernel on the stream finds its plan. `entries` is NULL on failure. */
typedef struct placed_plan {
    const work_entry *entries;
    bool is_on_host;
} placed_plan;
placed_plan place_plan(gpu *gpu, const task *task, cudaStream_t stream, bool is_captured,
                       status *status);

/* A launch and its events go between the two, since freeing memory would wait for the kernel. */
void gpu_forbid_freeing(void);
void gpu_allow_freeing(void);

void gpu_track(gpu *gpu);
void gpu_free_multicast(gpu *gpu);
void cuda_close(device *device);
bool cuda_allocate(device *device, size_t bytes, void **memory, status *status);
void cuda_release(device *device, void *memory);
bool cuda_reserve(device *device, memory_kind kind, size_t bytes, void **memory,
                  memory_handle *handle, status *status);
void cuda_seal(device *device, void *memory);
bool cuda_attach(device *device, const memory_handle *handle, void **memory, status *status);
void cuda_detach(device *device, void *memory);
bool cuda_create_buffer(size_t bytes, void **memory, status *status);
bool cuda_free_buffer(void *memory, status *status);
bool cuda_offer_buffer(device *device, void *start, size_t bytes, memory_handle *handle,
                       int64_t *offset, status *status);
bool cuda_load(device *device, const tutti_plan *plan, task *task, status *status);
void cuda_unload(device *device, void *loaded);
stream_kind cuda_examine(device *device, void *stream);
bool cuda_start(device *device, const task *task, void *stream, capture_refcount *refcount,
                status *status);
bool cuda_is_replaying(device *device);
bool cuda_check(device *device, status *status);
bool cuda_copy(device *device, void *to, const void *from, size_t bytes, status *status);
bool cuda_copy_in_kernel(device *device, void *to, const void *from, size_t bytes,
                         bool by_multicast, status *status);
int cuda_export_dma_buf(device *device, void *memory, size_t bytes);
bool cuda_build_multicast(device *device, multicast_stage stage, const memory_handle *notes,
                          memory_handle *own, status *status);
void cuda_drop_multicast(device *device);
