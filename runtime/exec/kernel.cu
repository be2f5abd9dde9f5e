/* The CUDA executor. One launch runs a whole collective: each thread block plays one lane's score.
 */
#include "kernel_exchange.cuh"

namespace
{

/* Returns when every port of the beat is ready. */
__device__ bool open_beat(const kernel_arguments &launch, const page &page, const beat &beat)
{
    const int first = beat.shape.first;
    const bool waits = threadIdx.x < beat.shape.operands && page.gates[first + threadIdx.x].watched;
    if (__syncthreads_or(waits && !await(launch, page.gates[first + threadIdx.x])))
        return false;
    if (beat.traits & WIPES) {
        wipe_slots(page, beat.shape, launch.mirror_bytes);
        __syncthreads();
    }
    return true;
}

/* The last threads announce, so that the first can already go on to the next beat. */
__device__ void close_beat(const page &page, beat_shape shape)
{
    const unsigned from_end = blockDim.x - 1 - threadIdx.x, cue = shape.first + from_end;
    if (from_end >= shape.operands || !page.bells[cue].where)
        return;
    const bell bell = page.bells[cue];
    if (page.measures[cue])
        *page.measures[cue] = page.message_bytes[cue];
    store_count(bell.where, bell.what, bell.releases || page.measures[cue]);
}

template <typename T, reduction OP>
__device__ bool play_beat(const kernel_arguments &launch, const page &page, const beat beat)
{
    if (beat.traits & WAITS && !open_beat(launch, page, beat))
        return false;
    bool gave_up = false;
    if (beat.traits & (HAS_PACKETS | HAS_HUB))
        gave_up = !exchange<T, OP>(launch, page, beat);
    else if (beat.shape.sources)
        reduce<T, OP>(&page.operands[beat.shape.first], beat,
                      beat.traits & DIVIDES ? launch.ranks : 0);
    if (__syncthreads_or(gave_up))
        return false;
    close_beat(page, beat.shape);
    return true;
}

template <typename T, reduction OP>
__device__ bool play_lane(const kernel_arguments &launch, bool has_given_up)
{
    __shared__ page page;
    for (bookmark mark = {int(blockIdx.x) * launch.lane_stride, 0}; mark.page != NO_PAGE;) {
        const page_head head = launch.entries[mark.page].head;
        const int beats = fill_in_page(launch, &launch.entries[mark.page], head, mark.round, page);
        mark = bookmark_after(&head, mark.round);
        if (__syncthreads_or(has_given_up))
            return false;
#pragma unroll 1
        for (int i = 0; i < beats; i++)
            if (!play_beat<T, OP>(launch, page, page.beats[i]))
                return false;
    }
    return true;
}

/* The launch may have overlapped the kernel before it. This one never lets the next start early:
 * blocks that wait for it could keep out the peers that it waits for. */
__device__ void await_turn(const kernel_arguments &launch)
{
    if (launch.entries && threadIdx.x < launch.lane_stride)
        asm volatile("prefetch.global.L1 [%0];"
                     :
                     : "l"(&launch.entries[blockIdx.x * launch.lane_stride + threadIdx.x]));
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
}

/* To say that it has finished, a launch would need a fence. So the next one says it for it. */
template <typename T, reduction OP>
__global__ void __launch_bounds__(KERNEL_MOST_THREADS, 1)
    play_lanes(const __grid_constant__ kernel_arguments launch)
{
    await_turn(launch);
    const bool is_last = threadIdx.x == blockDim.x - 1, has_given_up = is_last && *launch.gave_up;
    if (is_last && blockIdx.x == 0 && launch.ticket_before && !has_given_up)
        store_count(&launch.control->finished, launch.ticket_before, false);
    const bool finished = !launch.entries || play_lane<T, OP>(launch, has_given_up);
    if (threadIdx.x != 0)
        return;
    if (!finished)
        *launch.gave_up = true;
    else if (launch.ended_ns)
        atomicMax(reinterpret_cast<unsigned long long *>(launch.ended_ns), now_ns());
}

using kernel = void(kernel_arguments);

#define AS_ROW(constant, name, type, arithmetic)                                                \
    {play_lanes<arithmetic, OP_SUM>, play_lanes<arithmetic, OP_PROD>, play_lanes<type, OP_MIN>, \
     play_lanes<type, OP_MAX>, play_lanes<type, OP_AVG>},
#define AS_NARROW_ROW(constant, name, bits, exponent, mantissa, type) \
    AS_ROW(constant, name, type, type)
kernel *const kernels[TYPE_COUNT][OP_COUNT] = {FOR_EACH_PLAIN_TYPE(AS_ROW)
                                                   FOR_EACH_NARROW_TYPE(AS_NARROW_ROW)};

} // namespace

const void *kernel_for(data_type type, reduction op)
{
    return reinterpret_cast<const void *>(kernels[type][op]);
}

bool kernel_is_for_hopper()
{
    cudaFuncAttributes about;
    return cudaFuncGetAttributes(&about, kernels[0][0]) == cudaSuccess && about.ptxVersion >= 90;
}
