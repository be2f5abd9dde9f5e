/* A multicast buffer, as a CUDA multicast object. The node's first rank creates it and offers it,
 * each adds its GPU, and then each binds memory of its own to it. */
#include "cuda_gpu.h"
#include "numbers.h"

#include <stdlib.h>

typedef struct multicast_object {
    size_t granule;
    mapping own, all;
    bool is_bound;
} multicast_object;

static bool create(gpu *gpu, memory_handle *note, status *status)
{
    const multicast_buffer *multicast_buffer = &gpu->device.multicast_buffer;
    multicast_object *multicast = gpu->multicast = calloc(1, sizeof *multicast);
    CUmulticastObjectProp shape = {.numDevices = (unsigned)multicast_buffer->ranks,
                                   .size = (size_t)multicast_bytes(multicast_buffer),
                                   .handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
    if (!multicast)
        return out_of_memory(status);
    if (!driver_ok(driver(cuMulticastGetGranularity, &multicast->granule, &shape,
                          CU_MULTICAST_GRANULARITY_MINIMUM),
                   "size a multicast object", status))
        return false;
    multicast->all.bytes = shape.size =
        (size_t)round_up((int64_t)shape.size, (int64_t)MAX(multicast->granule, 1));
    const bool created = multicast_buffer->place != 0 ||
                         (driver_ok(driver(cuMulticastCreate, &multicast->all.handle, &shape),
                                    "create a multicast object", status) &&
                          mapping_offer(&multicast->all, status));
    memcpy(note, &multicast->all.claim, sizeof(claim));
    return created;
}

static bool enter(gpu *gpu, const memory_handle *creator, status *status)
{
    mapping *all = &gpu->multicast->all;
    claim claim;
    memcpy(&claim, creator, sizeof claim);
    return (all->handle || mapping_import(all, claim, all->bytes, status)) &&
           driver_ok(driver(cuMulticastAddDevice, all->handle, gpu->index),
                     "add the GPU to a multicast object", status);
}

static bool bind_memory(gpu *gpu, status *status)
{
    multicast_object *multicast = gpu->multicast;
    mapping *own = &multicast->own, *all = &multicast->all;
    multicast_buffer *multicast_buffer = &gpu->device.multicast_buffer;
    fd_passing_withdraw(all->claim);
    multicast->is_bound =
        mapping_create(own, gpu->index, all->bytes, status) &&
        driver_ok(driver(cuMulticastBindMem, all->handle, 0, own->handle, 0, all->bytes, 0),
                  "bind memory to a multicast object", status);
    return multicast->is_bound &&
           mapping_map(own, gpu->index, multicast->granule, (void **)&multicast_buffer->own,
                       status) &&
           mapping_map(all, gpu->index, multicast->granule, (void **)&multicast_buffer->all,
                       status);
}

bool cuda_build_multicast(device *device, multicast_stage stage, const memory_handle *notes,
                          memory_handle *own, status *status)
{
    gpu *gpu = (struct gpu *)device;
    return stage == MULTICAST_CREATE  ? create(gpu, own, status)
           : stage == MULTICAST_ENTER ? enter(gpu, &notes[0], status)
                                      : bind_memory(gpu, status);
}

/* Unmapping may wait for running kernels, so the memory stays until the close. */
void cuda_drop_multicast(device *device)
{
    const multicast_object *multicast = ((gpu *)device)->multicast;
    device->multicast_buffer = (multicast_buffer){0};
    if (multicast)
        fd_passing_withdraw(multicast->all.claim);
}

void gpu_free_multicast(gpu *gpu)
{
    multicast_object *multicast = gpu->multicast;
    if (!multicast)
        return;
    if (multicast->is_bound)
        driver(cuMulticastUnbind, multicast->all.handle, gpu->index, 0, multicast->all.bytes);
    mapping_free(&multicast->all);
    mapping_free(&multicast->own);
    free(multicast);
}
