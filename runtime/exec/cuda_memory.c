/* The CUDA backend's memory.
 *
 * Freeing memory waits for every kernel of the process, and another communicator's kernel may be
 * waiting for a rank that will never come. So a closed GPU keeps its memory until a later close
 * finds no kernel of Tutti's running. Tutti launches none until that close has freed the memory,
 * but it cannot hold back a graph that the program replays meanwhile. */
#include "cuda_gpu.h"
#include "numbers.h"

#include <stdlib.h>
#include <unistd.h>

/* A halted kernel ends within a millisecond, unless its stream has not come to it yet. */
static const double halted_kernel_s = 0.25;

typedef struct allocation {
    enum { ON_GPU, ON_HOST, MAPPED, BY_IPC } kind;
    void *memory;
    struct mapping mapping;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gpu *gpus; /* open and closed */

/* Launches share this lock, and a close that frees memory has it alone. */
static pthread_rwlock_t freeing_lock = PTHREAD_RWLOCK_INITIALIZER;

void gpu_forbid_freeing(void)
{
    pthread_rwlock_rdlock(&freeing_lock);
}

void gpu_allow_freeing(void)
{
    pthread_rwlock_unlock(&freeing_lock);
}

void gpu_track(gpu *gpu)
{
    pthread_mutex_lock(&lock);
    gpu->next = gpus;
    gpus = gpu;
    pthread_mutex_unlock(&lock);
}

static void free_allocation(const allocation *allocation)
{
    if (allocation->kind == ON_GPU)
        cudaFree(allocation->memory);
    else if (allocation->kind == ON_HOST)
        cudaFreeHost(allocation->memory);
    else if (allocation->kind == MAPPED)
        mapping_free(&allocation->mapping);
    else
        cudaIpcCloseMemHandle(allocation->memory);
}

static bool keep_allocation(gpu *gpu, allocation allocation, status *status)
{
    pthread_mutex_lock(&lock);
    const bool held = array_append(&gpu->allocations, allocation);
    pthread_mutex_unlock(&lock);
    if (!held)
        free_allocation(&allocation);
    return held || out_of_memory(status);
}

static bool is_running(const gpu *gpu)
{
    for (int i = LAST_COLLECTIVE; i <= LAST_REPLAY; i++)
        if (gpu->events[i] && cudaEventQuery(gpu->events[i]) == cudaErrorNotReady)
            return true;
    return false;
}

/* Takes the closed devices off the list, unless some kernel is still running. */
static gpu *take_unused(void)
{
    for (const gpu *gpu = gpus; gpu; gpu = gpu->next)
        if (is_running(gpu))
            return NULL;
    gpu *unused = NULL;
    for (gpu **at = &gpus; *at;) {
        gpu *gpu = *at;
        if (gpu->closed) {
            *at = gpu->next;
            gpu->next = unused;
            unused = gpu;
        } else {
            at = &gpu->next;
        }
    }
    return unused;
}

static void free_gpu(gpu *gpu)
{
    const device_guard device_guard = gpu_enter(gpu->index);
    gpu_free_multicast(gpu);
    for (int i = gpu->allocations.count - 1; i >= 0; i--)
        free_allocation(&gpu->allocations.items[i]);
    for (int i = 0; i < EVENTS && gpu->events[i]; i++)
        cudaEventDestroy(gpu->events[i]);
    if (gpu->setup_stream)
        cudaStreamDestroy(gpu->setup_stream);
    if (gpu->device.own_stream)
        cudaStreamDestroy(gpu->device.own_stream);
    gpu_leave(device_guard);
    free(gpu->allocations.items);
    free(gpu->staging.items);
    free(gpu);
}

/* A launch can block behind a waiting kernel, so a close leaves its memory rather than wait for
 * one. Closes take turns, so that the last of them frees everything. */
static void free_unused(void)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    if (pthread_rwlock_trywrlock(&freeing_lock) == 0) {
        pthread_mutex_lock(&lock);
        gpu *unused = take_unused();
        pthread_mutex_unlock(&lock);
        for (gpu *next; unused; unused = next) {
            next = unused->next;
            free_gpu(unused);
        }
        pthread_rwlock_unlock(&freeing_lock);
    }
    pthread_mutex_unlock(&turn);
}

void cuda_close(device *device)
{
    gpu *closing = (gpu *)device;
    const device_guard device_guard = gpu_enter(closing->index);
    residency_leave(closing);
    const double until_s = env->now_s() + halted_kernel_s;
    while (is_running(closing) && env->now_s() < until_s)
        env->yield();

    pthread_mutex_lock(&lock);
    closing->closed = true;
    pthread_mutex_unlock(&lock);
    free_unused();
    gpu_leave(device_guard);
}

bool cuda_allocate(device *device, size_t bytes, void **memory, status *status)
{
    const gpu *gpu = (struct gpu *)device;
    const device_guard device_guard = gpu_enter(gpu->index);
    const bool allocated =
        cuda_ok(cudaMallocAsync(memory, MAX(bytes, 1), gpu->setup_stream), "allocate GPU memory",
                status) &&
        cuda_ok(cudaStreamSynchronize(gpu->setup_stream), "allocate GPU memory", status);
    gpu_leave(device_guard);
    return allocated;
}

void cuda_release(device *device, void *memory)
{
    gpu *gpu = (struct gpu *)device;
    const device_guard device_guard = gpu_enter(gpu->index);
    /* Nothing reports the end of a halted kernel, so it may still read the memory. */
    if (memory && control_read(&device->control->halted))
        keep_allocation(gpu, (allocation){.kind = ON_GPU, .memory = memory}, &(status){0});
    else if (memory)
        cudaFreeAsync(memory, gpu->setup_stream);
    gpu_leave(device_guard);
}

static bool reserve_on_host(gpu *gpu, size_t bytes, void **memory, status *status)
{
    if (!cuda_ok(cudaHostAlloc(memory, bytes, cudaHostAllocMapped), "allocate pinned memory",
                 status))
        return false;
    memset(*memory, 0, bytes);
    return keep_allocation(gpu, (allocation){.kind = ON_HOST, .memory = *memory}, status);
}

/* Maps the memory if it has been created, and keeps it for the close either way. */
static bool map(gpu *gpu, mapping mapping, bool is_made, void **memory, status *status)
{
    *memory = NULL;
    const bool mapped = is_made && mapping_map(&mapping, gpu->index, 0, memory, status);
    return keep_allocation(gpu, (allocation){MAPPED, *memory, mapping}, status) && mapped;
}

static bool reserve_shared(gpu *gpu, size_t bytes, void **memory, memory_handle *handle,
                           status *status)
{
    mapping mapping;
    const bool is_made =
        mapping_create(&mapping, gpu->index, bytes, status) && mapping_offer(&mapping, status);
    memcpy(handle, &(exported){.bytes = mapping.bytes, .claim = mapping.claim}, sizeof(exported));
    return map(gpu, mapping, is_made, memory, status);
}

static bool reserve_own(gpu *gpu, bool is_exposed, size_t bytes, void **memory, status *status)
{
    /* CUDA packs smaller allocations together, and a NIC would get their neighbours too. */
    const size_t total = is_exposed ? (size_t)round_up((int64_t)bytes, 2 * MIB) : bytes;
    if (!cuda_ok(cudaMalloc(memory, total), "allocate GPU memory", status))
        return false;
    if (is_exposed)
        driver(cuPointerSetAttribute, &(unsigned){true}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
               (CUdeviceptr)*memory);
    return keep_allocation(gpu, (allocation){.kind = ON_GPU, .memory = *memory}, status);
}

bool cuda_reserve(device *device, memory_kind kind, size_t bytes, void **memory,
                  memory_handle *handle, status *status)
{
    gpu *gpu = (struct gpu *)device;
    if (kind == MEMORY_PROXIED)
        return reserve_on_host(gpu, bytes, memory, status);
    return (kind == MEMORY_SHARED
                ? reserve_shared(gpu, bytes, memory, handle, status)
                : reserve_own(gpu, kind == MEMORY_EXPOSED, bytes, memory, status)) &&
           cuda_ok(cudaMemsetAsync(*memory, 0, bytes, gpu->setup_stream), "clear GPU memory",
                   status) &&
           cuda_ok(cudaStreamSynchronize(gpu->setup_stream), "clear GPU memory", status);
}

/* The caller holds the lock. Returns NULL if no allocation starts there. */
static allocation *allocation_of(const gpu *gpu, const void *memory)
{
    for (int i = gpu->allocations.count - 1; i >= 0; i--)
        if (gpu->allocations.items[i].memory == memory)
            return &gpu->allocations.items[i];
    return NULL;
}

void cuda_seal(device *device, void *memory)
{
    pthread_mutex_lock(&lock);
    const allocation *allocation = allocation_of((gpu *)device, memory);
    if (allocation)
        fd_passing_withdraw(allocation->mapping.claim);
    pthread_mutex_unlock(&lock);
}

int cuda_export_dma_buf(device *device, void *memory, size_t bytes)
{
    (void)device;
    int buffer = NO_DESCRIPTOR;
    return driver(cuMemGetHandleForAddressRange, &buffer, (CUdeviceptr)memory, bytes,
                  CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) == CUDA_SUCCESS
               ? buffer
               : NO_DESCRIPTOR;
}

static bool attach(gpu *gpu, const exported *exported, void **memory, status *status)
{
    if (!exported->process) {
        mapping mapping;
        const bool is_made = mapping_import(&mapping, exported->claim, exported->bytes, status);
        return map(gpu, mapping, is_made, memory, status);
    }
    if (exported->process != getpid())
        return cuda_ok(cudaIpcOpenMemHandle(memory, exported->ipc, cudaIpcMemLazyEnablePeerAccess),
                       "attach a peer's GPU memory", status) &&
               keep_allocation(gpu, (allocation){.kind = BY_IPC, .memory = *memory}, status);
    /* A process cannot open its own handles, and has no need to. */
    memcpy(memory, &exported->start, sizeof *memory);
    const cudaError_t error =
        exported->gpu == gpu->index ? cudaSuccess : cudaDeviceEnablePeerAccess(exported->gpu, 0);
    return error == cudaErrorPeerAccessAlreadyEnabled ||
           cuda_ok(error, "reach another GPU's memory", status);
}

bool cuda_attach(device *device, const memory_handle *handle, void **memory, status *status)
{
    gpu *gpu = (struct gpu *)device;
    exported exported;
    memcpy(&exported, handle, sizeof exported);
    const device_guard device_guard = gpu_enter(gpu->index);
    const bool attached = attach(gpu, &exported, memory, status);
    gpu_leave(device_guard);
    return attached;
}

/* A halted kernel may yet use the memory, which is then left for the close. */
void cuda_detach(device *device, void *memory)
{
    gpu *gpu = (struct gpu *)device;
    pthread_mutex_lock(&lock);
    allocation *found = control_read(&device->control->halted) ? NULL : allocation_of(gpu, memory);
    const allocation taken = found ? *found : (allocation){0};
    if (found)
        *found = gpu->allocations.items[--gpu->allocations.count];
    pthread_mutex_unlock(&lock);
    const device_guard device_guard = gpu_enter(gpu->index);
    if (found)
        free_allocation(&taken);
    gpu_leave(device_guard);
}

bool cuda_copy(device *device, void *to, const void *from, size_t bytes, status *status)
{
    const gpu *gpu = (struct gpu *)device;
    const device_guard device_guard = gpu_enter(gpu->index);
    const bool copied =
        cuda_ok(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu->setup_stream), "copy",
                status) &&
        cuda_ok(cudaStreamSynchronize(gpu->setup_stream), "copy", status);
    gpu_leave(device_guard);
    return copied;
}

/* One block fits beside any of Tutti's kernels, which leave some multiprocessors free. */
bool cuda_copy_in_kernel(device *device, void *to, const void *from, size_t bytes,
                         bool by_multicast, status *status)
{
    const gpu *gpu = (struct gpu *)device;
    const dim3 blocks = {1, 1, 1}, threads = {256, 1, 1};
    size_t grains = bytes / GRAIN_BYTES;
    void *arguments[] = {&to, &from, &grains, &by_multicast};
    const device_guard device_guard = gpu_enter(gpu->index);
    const bool copied =
        cuda_ok(
            cudaLaunchKernel(kernel_copying(), blocks, threads, arguments, 0, gpu->setup_stream),
            "launch a copy", status) &&
        cuda_ok(cudaStreamSynchronize(gpu->setup_stream), "copy in a kernel", status);
    gpu_leave(device_guard);
    return copied;
}
