/* The CUDA executor. One launch runs a whole collective: each thread block walks one lane. */
#include "kernel.h"
#include "kernel_hub.cuh"

namespace
{

/* The clock and the control block are slow to read, so a waiting thread looks at them only this
 * often: every few hundred microseconds. */
constexpr unsigned POLLS_BETWEEN_CHECKS = 1024;

/* Counts are read and written at system scope, because the peer may be another GPU. */
__device__ uint64_t load_acquire(const uint64_t *count)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(count) : "memory");
    return value;
}

__device__ void store_release(uint64_t *count, uint64_t value)
{
    asm volatile("st.release.sys.global.u64 [%0], %1;" : : "l"(count), "l"(value) : "memory");
}

__device__ uint64_t now_ns()
{
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__device__ bool await(const kernel_arguments &launch, const endpoint &endpoint, uint64_t signature,
                      uint64_t start_ns)
{
    volatile control *control = launch.control;
    const uint64_t *watched = endpoint_watched(&endpoint);
    for (unsigned polls = 1;; polls++) {
        const uint64_t seen = load_acquire(watched);
        if (endpoint_is_ready(&endpoint, seen, signature))
            return true;
        if (polls % POLLS_BETWEEN_CHECKS)
            continue;
        if (endpoint_is_contradicted(&endpoint, seen))
            control->contradicted = hold_up(launch.task.ticket, endpoint.peer);
        if (endpoint.peer != launch.task.self)
            control->awaited = hold_up(launch.task.ticket, endpoint.peer);
        if (control->halted || now_ns() - start_ns > control->patience_ns)
            return false;
    }
}

/* What the threads of a block share about the run of a step that they are on. */
struct stage {
    char *addresses[MOST_OPERANDS];
    announcement announcements[MOST_OPERANDS];
    uint8_t roles[MOST_OPERANDS];
    int64_t bytes;
    uint64_t start_ns;
};

/* Each of a step's operands has one thread, which finds its address for a piece. */
__device__ void locate(const task &task, const lane &lane, const step &step, const cursor &at,
                       int index, int operand, char *slot, stage &stage)
{
    const piece piece = cursor_piece(&task.program, &lane, &step, &at, index);
    stage.addresses[threadIdx.x] = task_address(&task, &piece, index, operand, slot);
    if (threadIdx.x == 0)
        stage.bytes = piece.bytes;
}

template <typename T, reduction OP>
__device__ bool run_step(const kernel_arguments &launch, const lane &lane, const step &step,
                         const cursor &at, stage &stage)
{
    const task &task = launch.task;
    const unsigned operands = operand_count(&step);
    const bool has_operand = threadIdx.x < operands;
    int operand = 0;
    char *slot = nullptr;
    bool gave_up = false;

    if (has_operand) {
        operand = cursor_operands(&task.program, &step, &at)[threadIdx.x];
        const endpoint endpoint = operand >= 0 ? task.endpoints[operand] : (struct endpoint){};
        const uint64_t signature = task_signature(&task, &step);
        slot = endpoint_slot(&endpoint);
        stage.roles[threadIdx.x] = endpoint.role;
        locate(task, lane, step, at, 0, operand, slot, stage);
        stage.announcements[threadIdx.x] =
            operand >= 0 ? endpoint_announcement(&endpoint, signature) : announcement{};
        if (operand >= 0) {
            task.endpoints[operand].count = endpoint.count + 1;
            gave_up = !await(launch, endpoint, signature, stage.start_ns);
        }
        if (endpoint.proxied && endpoint.sends)
            endpoint_measure(&endpoint, &task.program, &lane, &step, &at);
    }
    if (__syncthreads_or(gave_up))
        return false;

    /* The last threads announce, so that the first can already wait for the next step. */
    const unsigned from_end = blockDim.x - 1 - threadIdx.x;
    const announcement mine = from_end < operands ? stage.announcements[from_end] : announcement{};

    const bool is_head = task.uses_hub && __syncthreads_or(has_operand && stage.roles[threadIdx.x]);
    for (int piece = 0;;) {
        if (OP == OP_AVG && step.divides)
            divide<T>(stage.addresses[0], task.ranks, stage.bytes);
        else if (is_head)
            reduce_as_head<T, OP>(stage.addresses, stage.roles, step.sources, step.sinks,
                                  stage.bytes);
        else
            reduce<T, OP>(stage.addresses, step.sources, step.sinks, stage.bytes);
        __syncthreads();
        if (++piece == cursor_pieces(&task.program, &step, &at))
            break;
        if (has_operand)
            locate(task, lane, step, at, piece, operand, slot, stage);
        __syncthreads();
    }
    if (mine.where)
        store_release(mine.where, mine.what);
    return true;
}

template <typename T, reduction OP>
__device__ bool run_lane(const kernel_arguments &launch, const lane lane, stage &stage)
{
    const program &program = launch.task.program;
    for (cursor at = cursor_start(&lane); !cursor_is_done(&program, &at);) {
        const step &step = program.steps[at.step];
        if (!run_step<T, OP>(launch, lane, step, at, stage))
            return false;
        cursor_advance(&program, &lane, &step, &at);
    }
    return true;
}

/* A block that gives up is never counted, so neither its launch nor a later one finishes. */
__device__ void report(const kernel_arguments &launch)
{
    if (atomicAdd(&launch.tally->finished_blocks, 1) + 1 != launch.launched_blocks)
        return;
    if (launch.task.ended_ns)
        *launch.task.ended_ns = now_ns();
    *static_cast<volatile uint64_t *>(&launch.control->finished) = launch.task.ticket;
}

template <typename T, reduction OP>
__global__ void __launch_bounds__(KERNEL_MOST_THREADS, 1)
    run_lanes(const __grid_constant__ kernel_arguments launch)
{
    __shared__ stage stage;
    const program &program = launch.task.program;
    const lane lane = program.lane_count ? program.lanes[blockIdx.x] : (struct lane){};
    if (threadIdx.x == 0)
        stage.start_ns = now_ns();
    if (__syncthreads_or(threadIdx.x == 0 && launch.tally->gave_up))
        return;

    const bool finished = program.lane_count == 0 || run_lane<T, OP>(launch, lane, stage);
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    __threadfence_system();
    if (finished)
        report(launch);
    else
        launch.tally->gave_up = true;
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
