/* The CUDA executor. One launch runs a whole collective. Each thread block runs from one to
 * KERNEL_MAX_LANES lanes, which share nothing but the multiprocessor. */
#include "kernel_access_check.cuh"
#include "kernel_convert.cuh"
#include "kernel_ll.cuh"

namespace
{

/* The workers return when every port of the work item is ready. */
__device__ bool open_work_item(const kernel_arguments &launch, const page &page,
                               const work_item &work_item)
{
    bool gave_up = false;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < work_item.shape.operands && !gave_up; i += lane_workers()) {
        const wait_condition condition = page.wait_conditions[work_item.shape.first + i];
        gave_up = condition.watched && !await(launch, condition);
    }
    if (sync_workers(gave_up))
        return false;
    if (work_item.traits & CLEARS) {
        clear_slots(page, work_item.shape, launch.mirror_bytes);
        sync_workers();
    }
    return true;
}

/* The last warp tells the peers. */
__device__ void close_work_item(const page &page, work_item_shape shape)
{
#pragma unroll 1
    for (unsigned i = shape.first + threadIdx.x % WARP_THREADS; i < shape.first + shape.operands;
         i += WARP_THREADS) {
        const doorbell doorbell = page.doorbells[i];
        if (!doorbell.where)
            continue;
        if (page.size_words[i])
            *page.size_words[i] = page.message_bytes[i];
        store_count(doorbell.where, doorbell.what, doorbell.releases || page.size_words[i]);
    }
}

/* Returns false if the worker has given up. */
template <typename T, reduction OP>
__device__ bool move_data(const kernel_arguments &launch, const page &page,
                          const work_item &work_item)
{
    if (work_item.traits & WAITS && !open_work_item(launch, page, work_item))
        return false;
    if (work_item.traits & (HAS_PACKETS | HAS_MULTICAST))
        return exchange<T, OP>(launch, page, work_item);
    if (work_item.shape.sources)
        reduce<T, OP>(&page.operands[work_item.shape.first], work_item, launch.arithmetic);
    return true;
}

template <typename T, reduction OP>
__device__ bool run_work_item(const kernel_arguments &launch, const page &page,
                              const work_item &work_item)
{
    const bool is_worker = threadIdx.x < lane_workers();
    if (sync_lane(is_worker && !move_data<T, OP>(launch, page, work_item)))
        return false;
    if (!is_worker)
        close_work_item(page, work_item.shape);
    return true;
}

template <typename T, reduction OP>
__device__ bool run_lane(const kernel_arguments &launch, int lane, bool has_given_up)
{
    extern __shared__ page pages[];
    page &page = pages[threadIdx.y];
    for (page_position mark = {lane * launch.lane_stride, 0}; mark.page != NO_PAGE;
         mark = page.after) {
        fill_in_page(launch, mark, page);
        if (sync_lane(has_given_up))
            return false;
#pragma unroll 1
        for (int i = 0; i < page.work_item_count; i++)
            if (!run_work_item<T, OP>(launch, page, page.work_items[i]))
                return false;
    }
    return true;
}

/* The launch may have overlapped the kernel before it. This one never lets the next start early:
 * blocks that wait for it could keep out the peers that it waits for. */
__device__ void await_previous_kernel(const kernel_arguments &launch, int lane)
{
    if (lane < launch.lanes && threadIdx.x < launch.lane_stride)
        asm volatile("prefetch.global.L1 [%0];"
                     :
                     : "l"(&launch.entries[lane * launch.lane_stride + threadIdx.x]));
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
}

/* A kernel would need a fence to report its own end. So the next kernel reports it when it starts.
 */
template <typename T, reduction OP>
__global__ void __launch_bounds__(KERNEL_MAX_THREADS, 1)
    run_lanes(const __grid_constant__ kernel_arguments launch)
{
    const int lane = blockIdx.x * blockDim.y + threadIdx.y;
    await_previous_kernel(launch, lane);
    const bool is_last = threadIdx.x == blockDim.x - 1, has_given_up = is_last && *launch.gave_up;
    if (is_last && lane == 0 && launch.ticket_before && !has_given_up)
        store_count(&launch.control->finished, launch.ticket_before, false);
    const bool finished = lane >= launch.lanes || run_lane<T, OP>(launch, lane, has_given_up);
    if (threadIdx.x != 0)
        return;
    if (!finished)
        *launch.gave_up = true;
    else if (launch.ended_ns)
        atomicMax(reinterpret_cast<unsigned long long *>(launch.ended_ns), now_ns());
}

using kernel = void(kernel_arguments);

#define AS_ROW(constant, name, type, arithmetic)                                             \
    {run_lanes<arithmetic, OP_SUM>, run_lanes<arithmetic, OP_PROD>, run_lanes<type, OP_MIN>, \
     run_lanes<type, OP_MAX>, run_lanes<wide<type>, OP_AVG>},
#define AS_NARROW_ROW(constant, name, bits, exponent, mantissa, type) \
    AS_ROW(constant, name, type, type)
kernel *const kernels[TYPE_COUNT][OP_COUNT] = {FOR_EACH_PLAIN_TYPE(AS_ROW)
                                                   FOR_EACH_NARROW_TYPE(AS_NARROW_ROW)};

} // namespace

const void *kernel_for(data_type type, reduction op)
{
    return reinterpret_cast<const void *>(kernels[type][op]);
}

int kernel_lane_bytes()
{
    return sizeof(page);
}

const void *kernel_converting(data_type type, bool encodes)
{
#define AS_CONVERTERS(constant, T) \
    case constant:                 \
        return reinterpret_cast<const void *>(encodes ? convert<T, true> : convert<T, false>);
#define AS_NARROW_CONVERTERS(constant, name, bits, exponent, mantissa, T) AS_CONVERTERS(constant, T)
    switch (type) {
        AS_CONVERTERS(TYPE_FLOAT32, float)
        AS_CONVERTERS(TYPE_FLOAT64, double)
        FOR_EACH_NARROW_TYPE(AS_NARROW_CONVERTERS)
    default:
        return nullptr;
    }
}

bool kernel_is_for_hopper()
{
    cudaFuncAttributes about;
    return cudaFuncGetAttributes(&about, kernels[0][0]) == cudaSuccess && about.ptxVersion >= 90;
}
