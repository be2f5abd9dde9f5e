/* A hub, as a CUDA multicast object. The node's first rank creates it and hands it round, each adds
 * its GPU, and then each binds memory of its own to it. */
#include "cuda_gpu.h"
#include "numbers.h"
#include "system/courier.h"

#include <errno.h>
#include <stdlib.h>

/* Whatever is not 0, or NO_DESCRIPTOR, has to be released. */
typedef struct multicast {
    int courier;
    size_t bytes, granule;
    CUmemGenericAllocationHandle object, memory;
    bool is_bound;
    struct window {
        CUdeviceptr start;
        bool is_mapped;
    } own, all;
} multicast;

static const CUmemAllocationHandleType by_descriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

static bool driver_ok(CUresult result, const char *action, status *status)
{
    const char *cause = "unknown error";
    if (result != CUDA_SUCCESS)
        driver(cuGetErrorString, result, &cause);
    return result == CUDA_SUCCESS || fail(status, "cannot %s: %s", action, cause);
}

static CUmulticastObjectProp shape_of(const gpu *gpu)
{
    return (CUmulticastObjectProp){.numDevices = (unsigned)gpu->device.hub.ranks,
                                   .size = gpu->multicast->bytes,
                                   .handleTypes = by_descriptor};
}

static bool announce(gpu *gpu, memory_handle *own, status *status)
{
    multicast *multicast = gpu->multicast = calloc(1, sizeof *multicast);
    if (!multicast)
        return out_of_memory(status);
    multicast->bytes = (size_t)hub_bytes(&gpu->device.hub);
    multicast->courier = courier_open(&own->words[0]);
    if (multicast->courier == NO_DESCRIPTOR)
        return fail(status, "cannot open a socket: %s", strerror(errno));
    const CUmulticastObjectProp shape = shape_of(gpu);
    if (!driver_ok(driver(cuMulticastGetGranularity, &multicast->granule, &shape,
                          CU_MULTICAST_GRANULARITY_MINIMUM),
                   "size a multicast object", status))
        return false;
    multicast->bytes = (size_t)round_up((int64_t)multicast->bytes, (int64_t)multicast->granule);
    return true;
}

static bool create(gpu *gpu, const memory_handle *notes, status *status)
{
    multicast *multicast = gpu->multicast;
    const CUmulticastObjectProp shape = shape_of(gpu);
    int exported = NO_DESCRIPTOR;
    bool created = driver_ok(driver(cuMulticastCreate, &multicast->object, &shape),
                             "create a multicast object", status) &&
                   driver_ok(driver(cuMemExportToShareableHandle, &exported, multicast->object,
                                    by_descriptor, 0),
                             "export a multicast object", status);
    for (int place = 1; created && place < gpu->device.hub.ranks; place++)
        created = courier_send(multicast->courier, notes[place].words[0], exported) ||
                  fail(status, "cannot hand a multicast object on: %s", strerror(errno));
    descriptor_close(&exported);
    return created;
}

static bool import(multicast *multicast, const memory_handle *creator, status *status)
{
    int exported = courier_receive(multicast->courier, creator->words[0]);
    if (exported == NO_DESCRIPTOR)
        return fail(status, "the multicast object has not arrived: %s", strerror(errno));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how CUDA takes a descriptor */
    void *handle = (void *)(intptr_t)exported;
    const CUresult result =
        driver(cuMemImportFromShareableHandle, &multicast->object, handle, by_descriptor);
    descriptor_close(&exported);
    return driver_ok(result, "import a multicast object", status);
}

static bool enter(gpu *gpu, const memory_handle *notes, status *status)
{
    multicast *multicast = gpu->multicast;
    const bool has_object = multicast->object || import(multicast, &notes[0], status);
    descriptor_close(&multicast->courier);
    return has_object && driver_ok(driver(cuMulticastAddDevice, multicast->object, gpu->index),
                                   "add the GPU to a multicast object", status);
}

static bool map(const gpu *gpu, CUmemGenericAllocationHandle handle, struct window *window,
                char **address, status *status)
{
    const size_t bytes = gpu->multicast->bytes;
    const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, gpu->index},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    window->is_mapped =
        driver_ok(driver(cuMemAddressReserve, &window->start, bytes, gpu->multicast->granule, 0, 0),
                  "reserve addresses", status) &&
        driver_ok(driver(cuMemMap, window->start, bytes, 0, handle, 0), "map a hub", status);
    memcpy(address, &window->start, sizeof *address);
    return window->is_mapped && driver_ok(driver(cuMemSetAccess, window->start, bytes, &access, 1),
                                          "open a hub to its GPU", status);
}

static bool bind_memory(gpu *gpu, status *status)
{
    multicast *multicast = gpu->multicast;
    hub *hub = &gpu->device.hub;
    const CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes = by_descriptor,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu->index}};
    multicast->is_bound =
        driver_ok(driver(cuMemCreate, &multicast->memory, multicast->bytes, &kind, 0),
                  "allocate a hub", status) &&
        driver_ok(driver(cuMulticastBindMem, multicast->object, 0, multicast->memory, 0,
                         multicast->bytes, 0),
                  "bind memory to a multicast object", status);
    return multicast->is_bound && map(gpu, multicast->memory, &multicast->own, &hub->own, status) &&
           map(gpu, multicast->object, &multicast->all, &hub->all, status);
}

bool cuda_build_hub(device *device, hub_stage stage, const memory_handle *notes, memory_handle *own,
                    status *status)
{
    gpu *gpu = (struct gpu *)device;
    if (stage == HUB_ANNOUNCE)
        return announce(gpu, own, status);
    *own = notes[device->hub.place];
    if (stage == HUB_CREATE)
        return device->hub.place != 0 || create(gpu, notes, status);
    return stage == HUB_ENTER ? enter(gpu, notes, status) : bind_memory(gpu, status);
}

static void unmap(struct window window, size_t bytes)
{
    if (window.is_mapped)
        driver(cuMemUnmap, window.start, bytes);
    if (window.start)
        driver(cuMemAddressFree, window.start, bytes);
}

void cuda_drop_hub(device *device)
{
    gpu *gpu = (struct gpu *)device;
    multicast *multicast = gpu->multicast;
    device->hub = (hub){0};
    if (!multicast)
        return;
    descriptor_close(&multicast->courier);
    unmap(multicast->all, multicast->bytes);
    if (multicast->is_bound)
        driver(cuMulticastUnbind, multicast->object, gpu->index, 0, multicast->bytes);
    unmap(multicast->own, multicast->bytes);
    if (multicast->memory)
        driver(cuMemRelease, multicast->memory);
    if (multicast->object)
        driver(cuMemRelease, multicast->object);
    free(multicast);
    gpu->multicast = NULL;
}
