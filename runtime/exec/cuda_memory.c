/* The CUDA backend's memory.
 *
 * Freeing memory waits for every kernel of the process, and another communicator's kernel may be
 * waiting for a rank that will never come. So a closed GPU keeps its memory until a later close
 * finds no kernel of Tutti's running. */
#include "cuda_gpu.h"
#include "numbers.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

/* A halted kernel ends within a millisecond, unless its stream has not come to it yet. */
static const double halted_kernel_s = 0.25;

typedef struct holding {
    enum { ON_GPU, ON_HOST, OF_PROCESS, OF_RANK } kind;
    void *memory;
    gpu *lender; /* the rank of this process that owns it */
} holding;

typedef struct exported {
    cudaIpcMemHandle_t ipc;
    int64_t process;
    void *memory;
    int gpu;
    bool is_buffer; /* an application's, which sees to its life */
} exported;
static_assert(sizeof(exported) <= sizeof(memory_handle), "a handle must fit");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gpu *gpus; /* open and closed */

void gpu_enrol(gpu *gpu)
{
    pthread_mutex_lock(&lock);
    gpu->next = gpus;
    gpus = gpu;
    pthread_mutex_unlock(&lock);
}

static void let_go(const holding *holding)
{
    if (holding->kind == ON_GPU)
        cudaFree(holding->memory);
    else if (holding->kind == ON_HOST)
        cudaFreeHost(holding->memory);
    else if (holding->kind == OF_PROCESS)
        cudaIpcCloseMemHandle(holding->memory);
}

static bool hold(gpu *gpu, holding holding, status *status)
{
    pthread_mutex_lock(&lock);
    const bool held = array_append(&gpu->holdings, holding);
    pthread_mutex_unlock(&lock);
    if (!held)
        let_go(&holding);
    return held || out_of_memory(status);
}

static bool is_running(const gpu *gpu)
{
    return gpu->last_launch && cudaEventQuery(gpu->last_launch) == cudaErrorNotReady;
}

/* Takes off the list those that can be freed now. */
static gpu *take_unused(void)
{
    for (const gpu *gpu = gpus; gpu; gpu = gpu->next)
        if (is_running(gpu))
            return NULL;
    for (const gpu *gpu = gpus; gpu; gpu = gpu->next) {
        for (int i = 0; gpu->closed && i < gpu->holdings.count; i++) {
            holding *holding = &gpu->holdings.items[i];
            if (holding->lender)
                holding->lender->borrowers--;
            holding->lender = NULL;
        }
    }
    gpu *unused = NULL;
    for (gpu **at = &gpus; *at;) {
        gpu *gpu = *at;
        if (gpu->closed && !gpu->borrowers) {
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
    const visit visit = gpu_enter(gpu->index);
    cuda_drop_hub(&gpu->device);
    for (int i = gpu->holdings.count - 1; i >= 0; i--)
        let_go(&gpu->holdings.items[i]);
    if (gpu->last_launch)
        cudaEventDestroy(gpu->last_launch);
    if (gpu->last_captured)
        cudaEventDestroy(gpu->last_captured);
    if (gpu->chores)
        cudaStreamDestroy(gpu->chores);
    gpu_leave(visit);
    free(gpu->holdings.items);
    free(gpu);
}

void cuda_close(device *device)
{
    gpu *closing = (gpu *)device;
    const visit visit = gpu_enter(closing->index);
    const double until_s = env->now_s() + halted_kernel_s;
    while (is_running(closing) && env->now_s() < until_s)
        env->yield();

    pthread_mutex_lock(&lock);
    closing->closed = true;
    gpu *unused = take_unused();
    pthread_mutex_unlock(&lock);
    for (gpu *next; unused; unused = next) {
        next = unused->next;
        free_gpu(unused);
    }
    gpu_leave(visit);
}

bool cuda_allocate(device *device, size_t bytes, void **memory, status *status)
{
    const gpu *gpu = (struct gpu *)device;
    const visit visit = gpu_enter(gpu->index);
    const bool allocated =
        cuda_ok(cudaMallocAsync(memory, MAX(bytes, 1), gpu->chores), "allocate GPU memory",
                status) &&
        cuda_ok(cudaStreamSynchronize(gpu->chores), "allocate GPU memory", status);
    gpu_leave(visit);
    return allocated;
}

void cuda_release(device *device, void *memory)
{
    gpu *gpu = (struct gpu *)device;
    const visit visit = gpu_enter(gpu->index);
    /* A halted kernel is never heard of again, so it may yet read the memory. */
    if (memory && control_read(&device->control->halted))
        hold(gpu, (holding){.kind = ON_GPU, .memory = memory}, &(status){0});
    else if (memory)
        cudaFreeAsync(memory, gpu->chores);
    gpu_leave(visit);
}

static bool reserve_on_host(gpu *gpu, size_t bytes, void **memory, status *status)
{
    if (!cuda_ok(cudaHostAlloc(memory, bytes, cudaHostAllocMapped), "allocate pinned memory",
                 status))
        return false;
    memset(*memory, 0, bytes);
    return hold(gpu, (holding){.kind = ON_HOST, .memory = *memory}, status);
}

static bool export(const gpu *gpu, void *memory, bool is_buffer, memory_handle *handle,
                   status *status)
{
    exported exported = {.process = getpid(), memory, gpu->index, is_buffer};
    const cudaError_t error = cudaIpcGetMemHandle(&exported.ipc, memory);
    memcpy(handle, &exported, sizeof exported);
    return cuda_ok(error, "share GPU memory", status);
}

bool cuda_reserve(device *device, memory_kind kind, size_t bytes, void **memory,
                  memory_handle *handle, status *status)
{
    gpu *gpu = (struct gpu *)device;
    if (kind == MEMORY_PROXIED)
        return reserve_on_host(gpu, bytes, memory, status);

    /* CUDA packs smaller allocations together, and would share their neighbours too. */
    const size_t total = kind != MEMORY_OWN ? (size_t)round_up((int64_t)bytes, 2 * MIB) : bytes;
    if (!cuda_ok(cudaMalloc(memory, total), "allocate GPU memory", status) ||
        !hold(gpu, (holding){.kind = ON_GPU, .memory = *memory}, status) ||
        !cuda_ok(cudaMemsetAsync(*memory, 0, total, gpu->chores), "clear GPU memory", status) ||
        !cuda_ok(cudaStreamSynchronize(gpu->chores), "clear GPU memory", status))
        return false;
    if (kind == MEMORY_EXPOSED)
        driver(cuPointerSetAttribute, &(unsigned){true}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
               (CUdeviceptr)*memory);
    if (kind != MEMORY_SHARED)
        return true;
    return export(gpu, *memory, false, handle, status);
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

static gpu *lender_of(const void *memory)
{
    for (gpu *gpu = gpus; gpu; gpu = gpu->next)
        for (int i = 0; !gpu->closed && i < gpu->holdings.count; i++)
            if (gpu->holdings.items[i].memory == memory && gpu->holdings.items[i].kind == ON_GPU)
                return gpu;
    return NULL;
}

/* A process cannot open its own handles, and has no need to. */
static bool borrow(gpu *gpu, void *memory, status *status)
{
    pthread_mutex_lock(&lock);
    struct gpu *lender = lender_of(memory);
    const bool borrowed =
        lender && array_append(&gpu->holdings, (holding){OF_RANK, memory, lender});
    if (borrowed)
        lender->borrowers++;
    pthread_mutex_unlock(&lock);
    return borrowed || fail(status, "cannot attach the GPU memory of a rank that has gone");
}

static bool attach(gpu *gpu, const exported *exported, void **memory, status *status)
{
    if (exported->process != getpid())
        return cuda_ok(cudaIpcOpenMemHandle(memory, exported->ipc, cudaIpcMemLazyEnablePeerAccess),
                       "attach a peer's GPU memory", status) &&
               hold(gpu, (holding){.kind = OF_PROCESS, .memory = *memory}, status);
    *memory = exported->memory;
    if (!exported->is_buffer && !borrow(gpu, exported->memory, status))
        return false;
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
    const visit visit = gpu_enter(gpu->index);
    const bool attached = attach(gpu, &exported, memory, status);
    gpu_leave(visit);
    return attached;
}

void cuda_detach(device *device, void *memory)
{
    gpu *gpu = (struct gpu *)device;
    bool is_held = false;
    pthread_mutex_lock(&lock);
    for (int i = 0; !is_held && !control_read(&device->control->halted) && i < gpu->holdings.count;
         i++) {
        holding *holding = &gpu->holdings.items[i];
        is_held = holding->kind == OF_PROCESS && holding->memory == memory;
        if (is_held)
            *holding = gpu->holdings.items[--gpu->holdings.count];
    }
    pthread_mutex_unlock(&lock);
    const visit visit = gpu_enter(gpu->index);
    if (is_held)
        cudaIpcCloseMemHandle(memory);
    gpu_leave(visit);
}

bool cuda_create_buffer(size_t bytes, void **memory, status *status)
{
    return cuda_ok(cudaMalloc(memory, bytes), "allocate GPU memory", status);
}

bool cuda_free_buffer(void *memory, status *status)
{
    return cuda_ok(cudaFree(memory), "free GPU memory", status);
}

bool cuda_offer_buffer(device *device, void *start, size_t bytes, memory_handle *handle,
                       int64_t *offset, status *status)
{
    const gpu *gpu = (struct gpu *)device;
    const visit visit = gpu_enter(gpu->index);
    CUdeviceptr base = 0;
    size_t total = 0;
    driver(cuMemGetAddressRange, &base, &total, (CUdeviceptr)start);
    *offset = (int64_t)((CUdeviceptr)start - base);
    const bool offered = base && bytes <= total - (size_t)*offset &&
                         export(gpu, (char *)start - *offset, true, handle, status);
    gpu_leave(visit);
    return offered || decline(status, "it does not lie in one allocation from cudaMalloc()");
}

bool cuda_copy(device *device, void *to, const void *from, size_t bytes, status *status)
{
    const gpu *gpu = (struct gpu *)device;
    const visit visit = gpu_enter(gpu->index);
    const bool copied =
        cuda_ok(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu->chores), "copy", status) &&
        cuda_ok(cudaStreamSynchronize(gpu->chores), "copy", status);
    gpu_leave(visit);
    return copied;
}
