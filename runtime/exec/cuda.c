/* The CUDA backend: one kernel launch for each collective, on the caller's stream. */
#include "cuda_gpu.h"
#include "files.h"
#include "numbers.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>

enum { CUDA_OLDEST = 12050 };

/* A slot is read soon after it is written. While the messages in flight, one for each channel, fit
 * in half the rank's part of the cache, those reads never reach the memory. */
static preferences preferences_for(const sharing *sharing, int usual_blocks)
{
    /* NCCL's usual most channels, and the size of its slots. They are enough to fill NVLink, but
     * ranks on one GPU have its memory to fill, and two lanes in a block cover each other's waits.
     */
    const bool is_crowded = sharing->on_device > 1 && !sharing->proxied;
    preferences best = {.channels = MIN(2 * usual_blocks, is_crowded ? MAX_CHANNELS : 32),
                        .chunk_bytes = 512 * KIB,
                        .is_gpu = true};
    best.lanes_pair_up = is_crowded;
    best.shares_device = sharing->on_device > 1;
    const int64_t cache_bytes = sharing->capacity.cache_bytes / sharing->on_device;
    const int64_t least_chunk_bytes = 32 * KIB; /* below this, waiting outweighs moving */
    while (best.chunk_bytes > least_chunk_bytes &&
           best.channels * best.chunk_bytes > cache_bytes / 2)
        best.chunk_bytes /= 2;
    return best;
}

static void cuda_divide_resources(device *device, const sharing *sharing)
{
    const int max_transfer_channels = 8; /* each costs a connection to every peer */
    residency_divide_resources((gpu *)device, sharing);
    if (sharing->on_device > 1)
        device->caveat = device->is_shared_fairly
                             ? "ranks share a GPU, so this says nothing about NVLink"
                             : "ranks take turns on a GPU, which is very slow; start MPS "
                               "(nvidia-cuda-mps-control -d)";
    device->memory_bytes = sharing->capacity.memory_bytes / sharing->on_device;
    device->preferences = preferences_for(sharing, device->usual_blocks);
    device->transfer_channels = max_transfer_channels;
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

/* Returns 0 if the driver does not know the attribute. */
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

/* Boards of up to four GPUs link them pair by pair, and larger ones have a switch. Only NVLink
 * carries atomic operations between GPUs. Part of a larger board may be taken for a mesh, which
 * costs nothing, since a switch serves any ring equally well. */
static bool is_on_mesh(const gpu *gpu)
{
    enum { LEAST_MESH_GPUS = 3, MOST_MESH_GPUS = 4 };
    int count = 0;
    cudaGetDeviceCount(&count);
    int is_linked = count >= LEAST_MESH_GPUS && count <= MOST_MESH_GPUS;
    for (int other = 0; is_linked && other < count; other++)
        if (other != gpu->index &&
            cudaDeviceGetP2PAttribute(&is_linked, cudaDevP2PAttrNativeAtomicSupported, gpu->index,
                                      other) != cudaSuccess)
            return false;
    return is_linked;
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
                                  (int64_t)properties.totalGlobalMem, 0};
    device->is_on_mesh = is_on_mesh(gpu);
    gpu->is_hopper = kernel_is_for_hopper();
    device->can_multicast =
        gpu->is_hopper && attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
    device->is_shared_fairly = attribute(gpu, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
    device->needs_flush = attribute(gpu, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) <
                          CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
    /* On Grace, a flag in host memory comes by the coherent link and can overtake data on PCI. */
    device->can_expose = attribute(gpu, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) &&
                         !properties.pageableMemoryAccessUsesHostPageTables;
    return true;
}

/* A GPU that this process cannot see is left for the driver to try. */
static bool cuda_reaches(device *device, const char *bus_id)
{
    int other, reaches = 0;
    if (strcmp(bus_id, device->bus_id) == 0 ||
        cudaDeviceGetByPCIBusId(&other, bus_id) != cudaSuccess)
        return true;
    cudaDeviceCanAccessPeer(&reaches, ((gpu *)device)->index, other);
    return reaches;
}

/* CUDA would load each kernel at its first launch, and wait for running kernels to do so. Those may
 * be waiting for that very launch, so all are loaded now. */
static bool load_kernels(status *status)
{
    cudaError_t error = cudaFuncGetAttributes(&(struct cudaFuncAttributes){0}, kernel_copying());
    for (int i = 0; !error && i < TYPE_COUNT * OP_COUNT; i++)
        error = cudaFuncSetAttribute(
            kernel_for((data_type)(i / OP_COUNT), (reduction)(i % OP_COUNT)),
            cudaFuncAttributeMaxDynamicSharedMemorySize, KERNEL_MAX_LANES * kernel_lane_bytes());
    for (int i = 0; !error && i < 2 * TYPE_COUNT; i++) {
        const void *kernel = kernel_converting((data_type)(i / 2), i % 2);
        if (kernel)
            error = cudaFuncGetAttributes(&(struct cudaFuncAttributes){0}, kernel);
    }
    return cuda_ok(error, "load the kernels", status);
}

static bool create_events(gpu *gpu, status *status)
{
    for (int i = 0; i < EVENTS; i++)
        if (!cuda_ok(cudaEventCreateWithFlags(&gpu->events[i], cudaEventDisableTiming),
                     "create an event", status))
            return false;
    return true;
}

static bool create_streams(gpu *gpu, status *status)
{
    cudaStream_t own = NULL;
    cudaError_t error = cudaStreamCreateWithFlags(&gpu->setup_stream, cudaStreamNonBlocking);
    error = error ? error : cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
    gpu->device.own_stream = own;
    return cuda_ok(error, "create a stream", status);
}

static bool start_up(gpu *gpu, status *status)
{
    device *device = &gpu->device;
    gpu_enter(gpu->index);
    return cuda_ok(cudaSetDevice(gpu->index), "select a GPU", status) && describe(gpu, status) &&
           load_kernels(status) && create_streams(gpu, status) && create_events(gpu, status) &&
           cuda_reserve(device, MEMORY_PROXIED, sizeof(control), (void **)&device->control, NULL,
                        status) &&
           cuda_reserve(device, MEMORY_OWN, sizeof *gpu->gave_up, (void **)&gpu->gave_up, NULL,
                        status) &&
           residency_join(gpu, status);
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
    gpu_track(gpu);
    if (started)
        return &gpu->device;
    cuda_close(&gpu->device);
    return NULL;
}

static void cuda_bind(device *device)
{
    cudaSetDevice(gpu_enter(((gpu *)device)->index).index);
}

const backend cuda_backend = {
    .name = "cuda",
    .has_streams = true,
    .find = cuda_find,
    .open = cuda_open,
    .bind = cuda_bind,
    .divide_resources = cuda_divide_resources,
    .close = cuda_close,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .reserve = cuda_reserve,
    .seal = cuda_seal,
    .attach = cuda_attach,
    .detach = cuda_detach,
    .create_buffer = cuda_create_buffer,
    .free_buffer = cuda_free_buffer,
    .offer_buffer = cuda_offer_buffer,
    .reaches = cuda_reaches,
    .build_multicast = cuda_build_multicast,
    .drop_multicast = cuda_drop_multicast,
    .export_dma_buf = cuda_export_dma_buf,
    .copy = cuda_copy,
    .copy_in_kernel = cuda_copy_in_kernel,
    .load = cuda_load,
    .unload = cuda_unload,
    .examine = cuda_examine,
    .is_replaying = cuda_is_replaying,
    .start = cuda_start,
    .check = cuda_check,
};
