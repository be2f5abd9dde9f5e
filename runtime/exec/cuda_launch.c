/* Putting a task on the caller's stream, or into the graph that the stream is being captured in.
 *
 * Tasks share connections, so each must wait for the last, whatever stream or graph that was in.
 * An event follows every kernel, in graphs too, and a task that is not on the last one's stream
 * waits for those. */
#include "cuda_gpu.h"
#include "numbers.h"

stream_kind cuda_examine(device *device, void *stream)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    (void)device;
    if (stream && stream != cudaStreamLegacy)
        cudaStreamIsCapturing(stream, &capture);
    return capture != cudaStreamCaptureStatusNone ? STREAM_CAPTURING
           : stream == cudaStreamPerThread        ? STREAM_OF_THREAD
                                                  : STREAM_PLAIN;
}

/* A lane has all the threads that its block can give it, unless they would have nothing to do.
 * Where ranks share a GPU, small pieces go faster with half of them. */
static int threads_for(const gpu *gpu, const task *task, int lanes_per_block)
{
    const bool is_halved = gpu->sharers > 1 && task->program.geometry.piece_bytes <= 32 * KIB;
    int workers = KERNEL_MAX_THREADS / (is_halved ? 2 : 1);
    while (workers > KERNEL_FEWEST_THREADS &&
           (int64_t)workers / 2 * GRAIN_BYTES >= task->program.geometry.piece_bytes)
        workers /= 2;
    return MIN(workers + WARP_THREADS,
               KERNEL_MAX_THREADS / lanes_per_block / WARP_THREADS * WARP_THREADS);
}

static bool launch_conversion(const task *task, conversion pass, cudaStream_t stream,
                              status *status)
{
    const int64_t blocks = MIN(divide_up(pass.count, KERNEL_MAX_THREADS), task->max_blocks);
    return !pass.count ||
           cuda_ok(cudaLaunchKernel(kernel_converting(pass.type, pass.encodes),
                                    (dim3){(unsigned)blocks, 1, 1},
                                    (dim3){KERNEL_MAX_THREADS, 1, 1}, (void *[]){&pass}, 0, stream),
                   "launch a conversion", status);
}

static bool launch_lanes(const gpu *gpu, const task *task, placed_plan plan, int lanes_per_block,
                         cudaStream_t stream, status *status)
{
    const int lanes = task->program.lane_count;
    const dim3 grid = {(unsigned)MAX(divide_up(lanes, lanes_per_block), 1), 1, 1};
    const dim3 block = {(unsigned)threads_for(gpu, task, lanes_per_block),
                        (unsigned)lanes_per_block, 1};
    kernel_arguments arguments = {.entries = plan.entries,
                                  .endpoints = task->endpoints,
                                  .gave_up = gpu->gave_up,
                                  .lanes = lanes,
                                  .lane_stride = task->lane_stride,
                                  .widest_page = task->widest_page,
                                  .mirror_bytes = (int)task->mirror_bytes,
                                  .signature = task->signature,
                                  .lanes_share_blocks = task->lanes_share_blocks,
                                  .arithmetic = task->arithmetic,
                                  .encodes_inputs = task->encodes_inputs,
                                  .self = task->self,
                                  .control = gpu->device.control,
                                  .ended_ns = task->ended_ns,
                                  .ticket = task->ticket,
                                  .ticket_before = task->replay_timeout_ns ? 0 : gpu->last_ticket,
                                  .replay_timeout_ns = task->replay_timeout_ns};
    memcpy(arguments.buffers, task->buffers, sizeof arguments.buffers);
    memcpy(arguments.peers, task->peers, sizeof arguments.peers);
    /* The launch is prepared while the kernel before it runs. Under MPS that saves a microsecond
     * for every rank on the GPU. A plan in the host's memory may share a cache line with the last,
     * and only a launch that overlaps nothing is sure to see it afresh. */
    cudaLaunchAttribute overlap = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                   .val.programmaticStreamSerializationAllowed = true};
    const cudaLaunchConfig_t config = {
        grid,   block,    (size_t)lanes_per_block * (size_t)kernel_lane_bytes(),
        stream, &overlap, gpu->is_hopper && !task->replay_timeout_ns && !plan.is_on_host};
    return cuda_ok(cudaLaunchKernelExC(&config,
                                       kernel_for(task->arithmetic.type, task->arithmetic.op),
                                       (void *[]){&arguments}),
                   "launch the kernel", status);
}

static bool order(cudaStream_t stream, cudaEvent_t after, unsigned flags, status *status)
{
    return cuda_ok(cudaStreamWaitEvent(stream, after, flags), "order the stream", status);
}

static bool mark(cudaEvent_t event, cudaStream_t stream, unsigned flags, status *status)
{
    return cuda_ok(cudaEventRecordWithFlags(event, stream, flags), "record an event", status);
}

bool gpu_follow(const gpu *gpu, bool follows_all, cudaStream_t stream, uint64_t capture,
                status *status)
{
    const cudaEvent_t *events = gpu->events;
    if (capture && capture == gpu->last_capture)
        return order(stream, events[LAST_CAPTURED], cudaEventWaitDefault, status);
    const unsigned flags = capture ? cudaEventWaitExternal : cudaEventWaitDefault;
    /* A graph waits for whatever has been launched by the time that it is replayed. */
    const bool follows_transfers = follows_all && (capture || gpu->last_event == LAST_TRANSFER);
    return order(stream, events[LAST_COLLECTIVE], flags, status) &&
           (!follows_transfers || order(stream, events[LAST_TRANSFER], flags, status)) &&
           (!(capture || gpu->last_capture) || order(stream, events[LAST_REPLAY], flags, status));
}

static bool mark_launch(gpu *gpu, const task *task, cudaStream_t stream, uint64_t capture,
                        status *status)
{
    const cudaEvent_t *events = gpu->events;
    if (capture) {
        gpu->last_capture = capture;
        return mark(events[LAST_REPLAY], stream, cudaEventRecordExternal, status) &&
               mark(events[LAST_CAPTURED], stream, cudaEventRecordDefault, status);
    }
    const int event = task->is_transfer ? LAST_TRANSFER : LAST_COLLECTIVE;
    if (!mark(events[event], stream, cudaEventRecordDefault, status))
        return false;
    gpu->last_stream = stream;
    gpu->last_event = event;
    gpu->last_ticket = task->ticket;
    return true;
}

static bool launch(gpu *gpu, const task *task, cudaStream_t stream, uint64_t capture,
                   status *status)
{
    /* The per-thread handle names another stream in each thread. */
    const bool follows = !capture && !gpu->last_capture && stream == gpu->last_stream &&
                         stream != cudaStreamPerThread;
    const placed_plan plan = place_plan(gpu, task, stream, capture, status);
    if (!plan.entries || (!follows && !gpu_follow(gpu, true, stream, capture, status)) ||
        !launch_conversion(task, task->before, stream, status))
        return false;
    int lanes_per_block = 1;
    const bool launched =
        residency_begin_launch(gpu, task, stream, capture, &lanes_per_block, status) &&
        launch_lanes(gpu, task, plan, lanes_per_block, stream, status) &&
        launch_conversion(task, task->after, stream, status) &&
        mark_launch(gpu, task, stream, capture, status);
    residency_end_launch(gpu);
    return launched;
}

/* CUDA drops its reference when the graph, and every copy of it, has been destroyed and has ended.
 */
static bool hand_over(capture_refcount *refcount, cudaGraph_t graph, status *status)
{
    cudaUserObject_t object;
    if (!cuda_ok(cudaUserObjectCreate(&object, refcount, capture_refcount_drop, 1,
                                      cudaUserObjectNoDestructorSync),
                 "watch the graph", status)) {
        capture_refcount_drop(refcount);
        return false;
    }
    if (cuda_ok(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove),
                "watch the graph", status))
        return true;
    cudaUserObjectRelease(object, 1);
    return false;
}

static bool record(gpu *gpu, const task *task, cudaStream_t stream, capture_refcount *refcount,
                   status *status)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    CUgraph graph = NULL;
    __typeof__(cuStreamGetCaptureInfo_v3) *ask = driver_function("cuStreamGetCaptureInfo");
    if (!ask || ask(stream, &capture, &id, &graph, NULL, NULL, NULL) != CUDA_SUCCESS ||
        capture != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        capture_refcount_drop(refcount);
        return fail(status, "cannot capture the kernel: the capture has been invalidated");
    }
    return hand_over(refcount, graph, status) && launch(gpu, task, stream, id + 1, status);
}

bool cuda_start(device *device, const task *task, void *stream, capture_refcount *refcount,
                status *status)
{
    gpu *gpu = (struct gpu *)device;
    const device_guard device_guard = gpu_enter(gpu->index);
    gpu_forbid_freeing();
    const bool started = refcount ? record(gpu, task, stream, refcount, status)
                                  : launch(gpu, task, stream, 0, status);
    gpu_allow_freeing();
    gpu_leave(device_guard);
    return started;
}

bool cuda_is_replaying(device *device)
{
    const gpu *gpu = (struct gpu *)device;
    const device_guard device_guard = gpu_enter(gpu->index);
    const cudaError_t error = cudaEventQuery(gpu->events[LAST_REPLAY]);
    gpu_leave(device_guard);
    return error == cudaErrorNotReady;
}

/* The event follows the task with that ticket, or a later one. A kernel that gave up has reported
 * it before its event. */
bool cuda_check(device *device, status *status)
{
    const gpu *gpu = (struct gpu *)device;
    control *control = device->control;
    const uint64_t ticket = gpu->last_ticket;
    const device_guard device_guard = gpu_enter(gpu->index);
    const cudaError_t error = cudaEventQuery(gpu->events[gpu->last_event]);
    gpu_leave(device_guard);
    if (error == cudaSuccess && !control_read(&control->abandoned) &&
        ticket > control_read(&control->finished))
        control_write(&control->finished, ticket);
    return error == cudaErrorNotReady || cuda_ok(error, "run the kernel", status);
}
