/* The CUDA backend: device memory shared by IPC, and one kernel launch for each collective. */
#include "backend.h"
#include "kernel.h"
#include "numbers.h"

#include <assert.h>
#include <cuda_runtime_api.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static_assert(sizeof(cudaIpcMemHandle_t) <= sizeof(memory_handle), "a handle must fit");

typedef struct gpu {
    device device;
    cudaStream_t stream;
    kernel_control *control;
    int multiprocessors;
    int sharers; /* the most ranks on any one GPU */
    double timeout_s;
} gpu;

static bool check(cudaError_t error, const char *action, status *status)
{
    return error == cudaSuccess || fail(status, "cannot %s: %s", action, cudaGetErrorString(error));
}

/* Lanes wait for each other, so the blocks of all ranks on a GPU must be resident together. The
 * kernel's launch bounds make room for KERNEL_MOST_THREADS on each multiprocessor. */
static int lanes_that_fit(const gpu *gpu, int threads)
{
    return gpu->multiprocessors * (KERNEL_MOST_THREADS / threads) / gpu->sharers;
}

/* A slot is read soon after it is written. While the messages in flight, one for each channel, fit
 * in half the rank's part of the cache, those reads never reach the memory. */
static preferences preferences_for(int64_t cache_bytes)
{
    /* NCCL's usual most channels, and the size of its slots. */
    preferences best = {.channels = 32, .chunk_bytes = 512 * KIB};
    const int64_t least_chunk_bytes = 32 * KIB; /* below this, waiting outweighs moving */
    while (best.chunk_bytes > least_chunk_bytes &&
           best.channels * best.chunk_bytes > cache_bytes / 2)
        best.chunk_bytes /= 2;
    return best;
}

static bool describe(gpu *gpu, int index, int gpus, status *status)
{
    struct cudaDeviceProp properties;
    int mps = 0;
    if (!check(cudaGetDeviceProperties(&properties, index), "query the GPU", status) ||
        !check(cudaDeviceGetAttribute(&mps, cudaDevAttrMpsEnabled, index), "query MPS", status))
        return false;

    device *device = &gpu->device;
    gpu->multiprocessors = properties.multiProcessorCount;
    gpu->sharers = (int)divide_up(device->environment->ranks, gpus);
    snprintf(device->hardware, sizeof device->hardware, "%d x %.200s",
             MIN(gpus, device->environment->ranks), properties.name);
    if (gpu->sharers > 1)
        device->caveat = mps ? "ranks share a GPU, so this says nothing about NVLink"
                             : "ranks take turns on a GPU, which is very slow; start MPS "
                               "(nvidia-cuda-mps-control -d)";
    device->memory_bytes = (int64_t)properties.totalGlobalMem / gpu->sharers;
    device->most_lanes = lanes_that_fit(gpu, KERNEL_FEWEST_THREADS);
    device->preferences = preferences_for(properties.l2CacheSize / gpu->sharers);
    return true;
}

static void cuda_close(device *device)
{
    gpu *gpu = (struct gpu *)device;
    if (gpu->stream)
        cudaStreamDestroy(gpu->stream);
    if (gpu->control)
        cudaFreeHost(gpu->control);
    free(gpu);
}

static bool start_up(gpu *gpu, status *status)
{
    int gpus = 0;
    const cudaError_t error = cudaGetDeviceCount(&gpus);
    if (error != cudaSuccess || gpus == 0)
        return decline(status, "the cuda backend needs an NVIDIA GPU and its driver (%s)",
                       cudaGetErrorString(error));

    const int index = gpu->device.environment->rank % gpus;
    if (!check(cudaSetDevice(index), "select a GPU", status) ||
        !describe(gpu, index, gpus, status) ||
        !check(cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking), "create a stream",
               status) ||
        !check(cudaHostAlloc((void **)&gpu->control, sizeof *gpu->control, cudaHostAllocMapped),
               "allocate pinned memory", status))
        return false;
    gpu->control->state = KERNEL_RUNNING;
    return true;
}

static device *cuda_open(const environment *environment, status *status)
{
    gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        (void)out_of_memory(status);
        return NULL;
    }
    gpu->device = (device){.backend = &cuda_backend, .environment = environment};
    if (start_up(gpu, status))
        return &gpu->device;
    cuda_close(&gpu->device);
    return NULL;
}

static bool cuda_allocate(device *device, size_t bytes, void **memory, memory_handle *handle,
                          status *status)
{
    cudaStream_t stream = ((gpu *)device)->stream;
    /* CUDA packs smaller allocations together, and would share their neighbours too. */
    const size_t total = handle ? (size_t)round_up((int64_t)bytes, 2 * MIB) : MAX(bytes, 1);
    cudaIpcMemHandle_t ipc;
    if (!check(cudaMalloc(memory, total), "allocate GPU memory", status) ||
        !check(cudaMemsetAsync(*memory, 0, total, stream), "clear GPU memory", status) ||
        !check(cudaStreamSynchronize(stream), "clear GPU memory", status) ||
        (handle && !check(cudaIpcGetMemHandle(&ipc, *memory), "share GPU memory", status)))
        return false;
    if (handle)
        memcpy(handle, &ipc, sizeof ipc);
    return true;
}

static void cuda_release(device *device, void *memory)
{
    (void)device;
    cudaFree(memory);
}

static bool cuda_attach(device *device, const memory_handle *handle, void **memory, status *status)
{
    (void)device;
    cudaIpcMemHandle_t ipc;
    memcpy(&ipc, handle, sizeof ipc);
    return check(cudaIpcOpenMemHandle(memory, ipc, cudaIpcMemLazyEnablePeerAccess),
                 "attach a peer's GPU memory", status);
}

static void cuda_detach(device *device, void *memory)
{
    (void)device;
    cudaIpcCloseMemHandle(memory);
}

static bool cuda_copy(device *device, void *to, const void *from, size_t bytes, status *status)
{
    cudaStream_t stream = ((gpu *)device)->stream;
    return check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy", status) &&
           check(cudaStreamSynchronize(stream), "copy", status);
}

static bool cuda_start(device *device, const task *task, status *status)
{
    gpu *gpu = (struct gpu *)device;
    if (task->program.lane_count == 0)
        return true;
    int threads = KERNEL_MOST_THREADS;
    while (lanes_that_fit(gpu, threads) < task->most_lanes)
        threads /= 2;

    void *arguments[] = {(void *)task, &gpu->control};
    const dim3 grid = {(unsigned)task->program.lane_count, 1, 1}, block = {(unsigned)threads, 1, 1};
    gpu->timeout_s = task->timeout_s;
    return check(
        cudaLaunchKernel(kernel_for(task->type, task->op), grid, block, arguments, 0, gpu->stream),
        "launch the kernel", status);
}

static bool cuda_wait(device *device, status *status)
{
    const gpu *gpu = (struct gpu *)device;
    const environment *environment = device->environment;
    cudaError_t error;
    while ((error = cudaStreamQuery(gpu->stream)) == cudaErrorNotReady) {
        if (environment->aborted(environment) && gpu->control->state == KERNEL_RUNNING)
            gpu->control->state = KERNEL_ABORTED;
        if (environment->crowded)
            sched_yield();
    }
    if (gpu->control->state == KERNEL_TIMED_OUT)
        return task_timed_out(gpu->timeout_s, gpu->control->awaited_rank, status);
    if (gpu->control->state == KERNEL_ABORTED)
        return fail(status, "another rank failed");
    return check(error, "run the kernel", status);
}

const backend cuda_backend = {
    .name = "cuda",
    .open = cuda_open,
    .close = cuda_close,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .attach = cuda_attach,
    .detach = cuda_detach,
    .copy = cuda_copy,
    .start = cuda_start,
    .wait = cuda_wait,
};
