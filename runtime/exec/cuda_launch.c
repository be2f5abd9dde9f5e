/* Putting a task on the caller's stream, or into the graph that the stream is being captured in.
 *
 * Tasks share connections, so each must wait for the last, whatever stream or graph that was in.
 * An event follows every kernel, in graphs too, and a task that is not on the last one's stream
 * waits for those. */
#include "cuda_gpu.h"
#include "numbers.h"

#include <stdlib.h>

bool cuda_load(device *device, const tutti_plan *plan, task *task, status *status)
{
    const program program = plan_program(plan);
    score score;
    const bool written = score_write(&score, &program, status);
    const size_t bytes = (size_t)score.count * sizeof(entry);
    const bool loaded = written && cuda_allocate(device, bytes, &task->loaded, status) &&
                        cuda_copy(device, task->loaded, score.entries, bytes, status);
    task->program =
        (struct program){.geometry = program.geometry, .lane_count = program.lane_count};
    task->loaded_bytes = (int64_t)bytes;
    task->lane_stride = score.lane_stride;
    free(score.entries);
    return loaded;
}

stream_kind cuda_examine(device *device, void *stream)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    (void)device;
    if (stream && stream != cudaStreamLegacy)
        cudaStreamIsCapturing(stream, &capture);
    return capture != cudaStreamCaptureStatusNone ? STREAM_RECORDS
           : stream == cudaStreamPerThread        ? STREAM_OF_THREAD
                                                  : STREAM_PLAIN;
}

/* A lone rank's blocks are as large as will fit, unless threads would have nothing to do. */
static int threads_for(const gpu *gpu, const task *task)
{
    int threads = gpu->fixed_threads ? gpu->fixed_threads : KERNEL_MOST_THREADS;
    while (!gpu->fixed_threads && threads > KERNEL_FEWEST_THREADS &&
           (gpu->blocks * (KERNEL_MOST_THREADS / threads) < task->program.lane_count ||
            (int64_t)threads / 2 * GRAIN_BYTES >= task->program.geometry.piece_bytes))
        threads /= 2;
    return threads;
}

static bool launch(const gpu *gpu, const task *task, cudaStream_t stream, status *status)
{
    const dim3 grid = {(unsigned)MAX(task->program.lane_count, 1), 1, 1};
    const dim3 block = {(unsigned)threads_for(gpu, task), 1, 1};
    kernel_arguments arguments = {.entries = task->program.lane_count ? task->loaded : NULL,
                                  .endpoints = task->endpoints,
                                  .gave_up = gpu->gave_up,
                                  .lane_stride = task->lane_stride,
                                  .mirror_bytes = (int)task->mirror_bytes,
                                  .signature = task->signature,
                                  .lanes_mingle = task->lanes_mingle,
                                  .ranks = task->ranks,
                                  .self = task->self,
                                  .control = gpu->device.control,
                                  .ended_ns = task->ended_ns,
                                  .ticket = task->ticket,
                                  .ticket_before = task->replay_timeout_ns ? 0 : gpu->last_ticket,
                                  .replay_timeout_ns = task->replay_timeout_ns};
    memcpy(arguments.buffers, task->buffers, sizeof arguments.buffers);
    memcpy(arguments.peers, task->peers, sizeof arguments.peers);
    /* The launch is prepared while the kernel before it runs. Under MPS that saves a microsecond
     * for every rank on the GPU. */
    cudaLaunchAttribute overlap = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                   .val.programmaticStreamSerializationAllowed = true};
    const cudaLaunchConfig_t config = {
        grid, block, 0, stream, &overlap, gpu->is_hopper && !task->replay_timeout_ns};
    return cuda_ok(
        cudaLaunchKernelExC(&config, kernel_for(task->type, task->op), (void *[]){&arguments}),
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

static bool run(gpu *gpu, const task *task, cudaStream_t stream, status *status)
{
    /* The per-thread handle names another stream in each thread. */
    const bool follows = stream == gpu->last_stream && stream != cudaStreamPerThread;
    const cudaEvent_t *events = gpu->events;
    gpu->last_stream = stream;
    const bool started =
        (follows || order(stream, events[LAST_RUN], cudaEventWaitDefault, status)) &&
        (!gpu->last_capture || order(stream, events[LAST_REPLAY], cudaEventWaitDefault, status)) &&
        launch(gpu, task, stream, status) &&
        mark(events[LAST_RUN], stream, cudaEventRecordDefault, status);
    if (started)
        gpu->last_ticket = task->ticket;
    return started;
}

/* CUDA drops the lease when the graph, and every copy of it, has been destroyed and has ended. */
static bool hand_over(lease *lease, cudaGraph_t graph, status *status)
{
    cudaUserObject_t object;
    if (!cuda_ok(
            cudaUserObjectCreate(&object, lease, lease_drop, 1, cudaUserObjectNoDestructorSync),
            "watch the graph", status)) {
        lease_drop(lease);
        return false;
    }
    if (cuda_ok(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove),
                "watch the graph", status))
        return true;
    cudaUserObjectRelease(object, 1);
    return false;
}

static bool record(gpu *gpu, const task *task, cudaStream_t stream, lease *lease, status *status)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    CUgraph graph = NULL;
    __typeof__(cuStreamGetCaptureInfo_v3) *ask = driver_function("cuStreamGetCaptureInfo");
    if (!ask || ask(stream, &capture, &id, &graph, NULL, NULL, NULL) != CUDA_SUCCESS ||
        capture != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        lease_drop(lease);
        return fail(status, "cannot capture the kernel: the capture has been invalidated");
    }
    const bool is_first = id + 1 != gpu->last_capture;
    gpu->last_capture = id + 1;
    const cudaEvent_t *events = gpu->events;
    return hand_over(lease, graph, status) &&
           (is_first ? order(stream, events[LAST_RUN], cudaEventWaitExternal, status) &&
                           order(stream, events[LAST_REPLAY], cudaEventWaitExternal, status)
                     : order(stream, events[LAST_CAPTURED], cudaEventWaitDefault, status)) &&
           launch(gpu, task, stream, status) &&
           mark(events[LAST_REPLAY], stream, cudaEventRecordExternal, status) &&
           mark(events[LAST_CAPTURED], stream, cudaEventRecordDefault, status);
}

bool cuda_start(device *device, const task *task, void *stream, lease *lease, status *status)
{
    gpu *gpu = (struct gpu *)device;
    const visit visit = gpu_enter(gpu->index);
    const bool started =
        lease ? record(gpu, task, stream, lease, status) : run(gpu, task, stream, status);
    gpu_leave(visit);
    return started;
}

bool cuda_is_replaying(device *device)
{
    const gpu *gpu = (struct gpu *)device;
    const visit visit = gpu_enter(gpu->index);
    const cudaError_t error = cudaEventQuery(gpu->events[LAST_REPLAY]);
    gpu_leave(visit);
    return error == cudaErrorNotReady;
}

/* The event is that of the ticket or of a later one. A kernel that gave up has said so by then. */
bool cuda_check(device *device, status *status)
{
    const gpu *gpu = (struct gpu *)device;
    control *control = device->control;
    const uint64_t ticket = gpu->last_ticket;
    const visit visit = gpu_enter(gpu->index);
    const cudaError_t error = cudaEventQuery(gpu->events[LAST_RUN]);
    gpu_leave(visit);
    if (error == cudaSuccess && !control_read(&control->abandoned) &&
        ticket > control_read(&control->finished))
        control_write(&control->finished, ticket);
    return error == cudaErrorNotReady || cuda_ok(error, "run the kernel", status);
}
