/* The CUDA executor. One launch runs a whole collective: each thread block walks one lane. */
#include "kernel_exchange.cuh"

namespace
{

/* What the threads of a block find out about a beat, each from one cue. */
enum : unsigned { GAVE_UP = 1, NOT_PLAIN = 2, NEEDS_WIPING = 4, NOT_GRAINS = 8, NOT_WORDS = 16 };

__device__ unsigned take_cue(const kernel_arguments &launch, const score &score, const beat &beat)
{
    const int cue = beat.first_cue + threadIdx.x;
    const endpoint &end = score.ends[cue];
    const bool moves_data = threadIdx.x < beat.sources + beat.sinks;
    const bool opens = end.inbox && beat.piece == 0;
    unsigned findings = end.access != ACCESS_PLAIN ? NOT_PLAIN : 0;
    const uintptr_t address = moves_data ? reinterpret_cast<uintptr_t>(score.addresses[cue]) : 0;
    findings |= (address % GRAIN_BYTES ? NOT_GRAINS : 0) | (address % 4 ? NOT_WORDS : 0);
    if (opens && endpoint_needs_wiping(&end))
        findings |= NEEDS_WIPING;
    if (opens && endpoint_waits(&end, &launch.task) && !await(launch, end, beat.signature))
        findings |= GAVE_UP;
    if (end.proxied && end.sends && beat.is_last)
        endpoint_measure(&end, &launch.task.program.geometry, beat.piece, beat.bytes);
    return findings;
}

/* Returns when every port of the beat is ready. */
__device__ unsigned open_beat(const kernel_arguments &launch, const score &score, const beat &beat)
{
    __shared__ unsigned by_warp[KERNEL_FEWEST_THREADS / 32];
    const unsigned warps = (beat.operands + 31) / 32;
    if (threadIdx.x / 32 < warps)
        by_warp[threadIdx.x / 32] =
            __reduce_or_sync(~0U, threadIdx.x < beat.operands ? take_cue(launch, score, beat) : 0);
    __syncthreads();
    unsigned findings = 0;
#pragma unroll 1
    for (unsigned warp = 0; warp < warps; warp++)
        findings |= by_warp[warp];
    if ((findings & (NEEDS_WIPING | GAVE_UP)) == NEEDS_WIPING) {
        for (int cue = beat.first_cue; cue < beat.first_cue + beat.operands; cue++)
            if (endpoint_needs_wiping(&score.ends[cue]))
                wipe(score.ends[cue]);
        __syncthreads();
    }
    return findings;
}

/* The last threads announce, so that the first can already wait for the next beat. */
__device__ void close_beat(const score &score, const beat &beat)
{
    const unsigned from_end = blockDim.x - 1 - threadIdx.x;
    if (!beat.is_last || from_end >= beat.operands)
        return;
    const endpoint &end = score.ends[beat.first_cue + from_end];
    if (end.inbox)
        announce(endpoint_announcement(&end, beat.signature), end.access);
}

template <typename T, reduction OP>
__device__ bool run_beat(const kernel_arguments &launch, const score &score, const beat &beat)
{
    const unsigned findings = open_beat(launch, score, beat);
    bool gave_up = findings & GAVE_UP;
    if (!gave_up && findings & NOT_PLAIN)
        gave_up = !exchange<T, OP>(launch, score, beat);
    else if (!gave_up && beat.sources)
        reduce<T, OP>({&score.addresses[beat.first_cue], beat.sources, beat.sinks,
                       beat.divides ? launch.task.ranks : 0},
                      beat.bytes,
                      findings & NOT_WORDS    ? 1
                      : findings & NOT_GRAINS ? 4
                                              : GRAIN_BYTES);
    if (__syncthreads_or(gave_up))
        return false;
    close_beat(score, beat);
    return true;
}

/* The tables lead one to the next, and this way take one trip to the memory and not three. */
__device__ void prefetch_tables(const task &task)
{
    constexpr unsigned LINE_BYTES = 32;
    const char *line =
        reinterpret_cast<const char *>(task.program.lanes) + threadIdx.x * LINE_BYTES;
    if (threadIdx.x * LINE_BYTES < task.table_bytes)
        asm volatile("prefetch.global.L1 [%0];" : : "l"(line));
}

template <typename T, reduction OP> __device__ bool run_lane(const kernel_arguments &launch)
{
    __shared__ score score;
    const task &task = launch.task;
    const bool has_given_up = launch.tally->gave_up;
    if (task.program.lane_count == 0)
        return !has_given_up;
    prefetch_tables(task);
    const lane &lane = task.program.lanes[blockIdx.x];
    for (bookmark from = {cursor_start(&lane)}; !cursor_is_done(&task.program, &from.at);
         from = score.next) {
        read_ahead(task, lane, from, score);
        if (__syncthreads_or(has_given_up))
            return false;
#pragma unroll 1
        for (int i = 0; i < score.beat_count; i++)
            if (!run_beat<T, OP>(launch, score, score.beats[i]))
                return false;
    }
    return true;
}

/* A block that gives up is never counted, so neither its launch nor a later one finishes. */
__device__ void report(const kernel_arguments &launch)
{
    if (gridDim.x > 1) {
        __threadfence();
        if (atomicInc(&launch.tally->finished_blocks, gridDim.x - 1) != gridDim.x - 1)
            return;
    }
    if (launch.task.ended_ns)
        *launch.task.ended_ns = now_ns();
    store_count(&launch.control->finished, launch.task.ticket, true);
}

template <typename T, reduction OP>
__global__ void __launch_bounds__(KERNEL_MOST_THREADS, 1)
    run_lanes(const __grid_constant__ kernel_arguments launch)
{
    const bool finished = run_lane<T, OP>(launch);
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    if (!finished)
        launch.tally->gave_up = true;
    else if (!launch.task.replay_timeout_ns)
        report(launch);
}

using kernel = void(kernel_arguments);

#define AS_ROW(constant, name, type, arithmetic)                                             \
    {run_lanes<arithmetic, OP_SUM>, run_lanes<arithmetic, OP_PROD>, run_lanes<type, OP_MIN>, \
     run_lanes<type, OP_MAX>, run_lanes<type, OP_AVG>},
#define AS_NARROW_ROW(constant, name, bits, exponent, mantissa, type) \
    AS_ROW(constant, name, type, type)
kernel *const kernels[TYPE_COUNT][OP_COUNT] = {FOR_EACH_PLAIN_TYPE(AS_ROW)
                                                   FOR_EACH_NARROW_TYPE(AS_NARROW_ROW)};

} // namespace

const void *kernel_for(data_type type, reduction op)
{
    return reinterpret_cast<const void *>(kernels[type][op]);
}

bool kernel_has_multimem()
{
    cudaFuncAttributes about;
    return cudaFuncGetAttributes(&about, kernels[0][0]) == cudaSuccess && about.ptxVersion >= 90;
}
