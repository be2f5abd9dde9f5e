/* The CUDA backend: one kernel launch for each collective, on the caller's stream. */
#include "cuda_gpu.h"
#include "files.h"
#include "numbers.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>

enum { CUDA_OLDEST = 12050 };

/* Lanes wait for each other, so the blocks of all ranks on a GPU must be resident together. The
 * kernel's launch bounds make room for KERNEL_MOST_THREADS on each multiprocessor. */
static int lanes_that_fit(const gpu *gpu, int threads)
{
    return gpu->blocks * (KERNEL_MOST_THREADS / threads) / gpu->sharers;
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

static void cuda_apportion(device *device, const sharing *sharing)
{
    const int most_transfer_channels = 8; /* each costs a connection to every peer */
    gpu *gpu = (struct gpu *)device;
    gpu->blocks = (int)sharing->capacity.processors;
    gpu->sharers = sharing->on_device;
    if (gpu->sharers > 1)
        device->caveat = device->is_shared_fairly
                             ? "ranks share a GPU, so this says nothing about NVLink"
                             : "ranks take turns on a GPU, which is very slow; start MPS "
                               "(nvidia-cuda-mps-control -d)";
    device->memory_bytes = sharing->capacity.memory_bytes / gpu->sharers;
    device->most_lanes = lanes_that_fit(gpu, KERNEL_FEWEST_THREADS);
    device->preferences = preferences_for(sharing->capacity.cache_bytes / gpu->sharers);
    /* A channel of transfers has lanes that send, receive and copy. */
    device->transfer_channels = MAX(MIN(device->most_lanes / 3, most_transfer_channels), 1);
}

static bool cuda_find(int *count, int *current, status *status)
{
    const cudaError_t error = cudaGetDeviceCount(count);
    if (error != cudaSuccess || *count == 0)
        return decline(status, "the cuda backend needs an NVIDIA GPU and its driver (%s)",
                       cudaGetErrorString(error));
    return cuda_ok(cudaGetDevice(current), "find the current GPU", status);
}

void *driver_function(const char *name)
{
    void *function = NULL;
    cudaGetDriverEntryPointByVersion(name, &function, CUDA_OLDEST, cudaEnableDefault, NULL);
    return function;
}

/* 0 if the driver does not know it. */
static int attribute(const gpu *gpu, CUdevice_attribute which)
{
    int value = 0;
    driver(cuDeviceGetAttribute, &value, which, gpu->index);
    return value;
}

static void name_driver(device *device)
{
    int version = 0;
    cudaDriverGetVersion(&version);
    char *release = file_read("/sys/module/nvidia/version", 4 * KIB, &(size_t){0}, &(status){0});
    snprintf(device->driver, sizeof device->driver, "%.16s%sCUDA %d.%d",
             release ? text_trim(release) : "", release ? " for " : "", version / 1000 % 1000,
             version / 10 % 100);
    free(release);
}

static bool describe(gpu *gpu, status *status)
{
    device *device = &gpu->device;
    struct cudaDeviceProp properties;
    if (!cuda_ok(cudaGetDeviceProperties(&properties, gpu->index), "query the GPU", status) ||
        !cuda_ok(cudaDeviceGetPCIBusId(device->bus_id, sizeof device->bus_id, gpu->index),
                 "find the GPU on PCI", status))
        return false;
    snprintf(device->hardware, sizeof device->hardware, "%.100s", properties.name);
    name_driver(device);
    device->capacity = (capacity){hash_bytes(&properties.uuid, sizeof properties.uuid),
                                  properties.multiProcessorCount, properties.l2CacheSize,
                                  (int64_t)properties.totalGlobalMem};
    device->can_multicast =
        attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED) && kernel_has_multimem();
    device->is_shared_fairly = attribute(gpu, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
    gpu->needs_flush = attribute(gpu, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) <
                       CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
    /* On Grace, a flag in host memory comes by the coherent link and can overtake data on PCI. */
    device->can_expose = attribute(gpu, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) &&
                         !properties.pageableMemoryAccessUsesHostPageTables &&
                         (!gpu->needs_flush ||
                          attribute(gpu, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
                              CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST);
    return true;
}

/* A GPU that this process cannot see is left for CUDA IPC to try. */
static bool cuda_reaches(device *device, const char *bus_id)
{
    int other, reaches = 0;
    if (strcmp(bus_id, device->bus_id) == 0 ||
        cudaDeviceGetByPCIBusId(&other, bus_id) != cudaSuccess)
        return true;
    cudaDeviceCanAccessPeer(&reaches, ((gpu *)device)->index, other);
    return reaches;
}

static void cuda_flush(device *device)
{
    if (((gpu *)device)->needs_flush)
        cudaDeviceFlushGPUDirectRDMAWrites(cudaFlushGPUDirectRDMAWritesTargetCurrentDevice,
                                           cudaFlushGPUDirectRDMAWritesToOwner);
}

/* Left to itself, CUDA loads a kernel at its first launch, and to do so waits for those that are
 * running. They may be waiting for this very launch. */
static bool load_kernels(status *status)
{
    struct cudaFuncAttributes unused;
    for (int i = 0; i < TYPE_COUNT * OP_COUNT; i++) {
        const void *kernel = kernel_for((data_type)(i / OP_COUNT), (reduction)(i % OP_COUNT));
        if (!cuda_ok(cudaFuncGetAttributes(&unused, kernel), "load the kernels", status))
            return false;
    }
    return true;
}

static bool start_up(gpu *gpu, status *status)
{
    device *device = &gpu->device;
    return cuda_ok(cudaSetDevice(gpu->index), "select a GPU", status) && describe(gpu, status) &&
           load_kernels(status) &&
           cuda_ok(cudaStreamCreateWithFlags(&gpu->chores, cudaStreamNonBlocking),
                   "create a stream", status) &&
           cuda_ok(cudaEventCreateWithFlags(&gpu->last_launch, cudaEventDisableTiming),
                   "create an event", status) &&
           cuda_reserve(device, MEMORY_PROXIED, sizeof(control), (void **)&device->control, NULL,
                        status) &&
           cuda_reserve(device, MEMORY_OWN, sizeof(kernel_tally), (void **)&gpu->tally, NULL,
                        status);
}

static device *cuda_open(int index, status *status)
{
    gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        (void)out_of_memory(status);
        return NULL;
    }
    gpu->device.backend = &cuda_backend;
    gpu->index = index;
    const bool started = start_up(gpu, status);
    gpu_enrol(gpu);
    if (started)
        return &gpu->device;
    cuda_close(&gpu->device);
    return NULL;
}

static void cuda_bind(device *device)
{
    cudaSetDevice(((gpu *)device)->index);
}

/* A handle stays good for as long as its memory does. */
static void cuda_seal(device *device, void *memory)
{
    (void)device, (void)memory;
}

static bool launch(gpu *gpu, const task *task, cudaStream_t stream, status *status)
{
    int threads = KERNEL_MOST_THREADS;
    while (threads > KERNEL_FEWEST_THREADS && lanes_that_fit(gpu, threads) < task->most_lanes)
        threads /= 2;
    const dim3 grid = {(unsigned)MAX(task->program.lane_count, 1), 1, 1};
    const dim3 block = {(unsigned)threads, 1, 1};
    gpu->launched_blocks += grid.x;
    kernel_arguments arguments = {*task, gpu->device.control, gpu->tally, gpu->launched_blocks};

    /* Tasks share connections, so one on another stream must wait for the last. This handle names
     * another stream in each thread. */
    const bool follows = stream == gpu->last_stream && stream != cudaStreamPerThread;
    gpu->last_stream = stream;
    return (follows || cuda_ok(cudaStreamWaitEvent(stream, gpu->last_launch, 0), "order the stream",
                               status)) &&
           cuda_ok(cudaLaunchKernel(kernel_for(task->type, task->op), grid, block,
                                    (void *[]){&arguments}, 0, stream),
                   "launch the kernel", status) &&
           cuda_ok(cudaEventRecord(gpu->last_launch, stream), "record an event", status);
}

static bool cuda_start(device *device, const task *task, void *stream, status *status)
{
    gpu *gpu = (struct gpu *)device;
    const int before = gpu_enter(gpu->index);
    const bool launched = launch(gpu, task, stream, status);
    gpu_enter(before);
    return launched;
}

static bool cuda_check(device *device, status *status)
{
    const cudaError_t error = cudaEventQuery(((gpu *)device)->last_launch);
    return error == cudaErrorNotReady || cuda_ok(error, "run the kernel", status);
}

const backend cuda_backend = {
    .name = "cuda",
    .has_streams = true,
    .find = cuda_find,
    .open = cuda_open,
    .bind = cuda_bind,
    .apportion = cuda_apportion,
    .close = cuda_close,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .reserve = cuda_reserve,
    .seal = cuda_seal,
    .attach = cuda_attach,
    .reaches = cuda_reaches,
    .build_hub = cuda_build_hub,
    .drop_hub = cuda_drop_hub,
    .export_dma_buf = cuda_export_dma_buf,
    .flush = cuda_flush,
    .copy = cuda_copy,
    .start = cuda_start,
    .check = cuda_check,
};
