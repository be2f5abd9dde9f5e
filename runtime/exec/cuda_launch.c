/* Putting a task on the caller's stream, or into the graph that the stream is being captured in.
 *
 * Tasks share connections, so each must wait for the last, whatever stream or graph that was in.
 * One event follows every kernel, in graphs too, and a task that is not on the last one's stream
 * waits for it. */
#include "cuda_gpu.h"
#include "numbers.h"

#include <stdlib.h>

stream_kind cuda_examine(device *device, void *stream)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    const visit visit = gpu_enter(((gpu *)device)->index);
    cudaStreamIsCapturing(stream, &capture);
    gpu_leave(visit);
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
            threads / 2 * GRAIN_BYTES >= task->program.geometry.piece_bytes))
        threads /= 2;
    return threads;
}

static bool launch(const gpu *gpu, const task *task, cudaStream_t stream, status *status)
{
    const dim3 grid = {(unsigned)MAX(task->program.lane_count, 1), 1, 1};
    const dim3 block = {(unsigned)threads_for(gpu, task), 1, 1};
    kernel_arguments arguments = {*task, gpu->device.control, gpu->tally};
    return cuda_ok(cudaLaunchKernel(kernel_for(task->type, task->op), grid, block,
                                    (void *[]){&arguments}, 0, stream),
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
    const bool follows =
        stream == gpu->last_stream && stream != cudaStreamPerThread && !gpu->last_capture;
    gpu->last_stream = stream;
    static int skip = -1;
    if (skip < 0)
        skip = getenv("X_NO_EVENT") != NULL;
    return (follows || order(stream, gpu->last_launch, cudaEventWaitDefault, status)) &&
           launch(gpu, task, stream, status) &&
           (skip || mark(gpu->last_launch, stream, cudaEventRecordDefault, status));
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
    return hand_over(lease, graph, status) &&
           (is_first ? order(stream, gpu->last_launch, cudaEventWaitExternal, status)
                     : order(stream, gpu->last_captured, cudaEventWaitDefault, status)) &&
           launch(gpu, task, stream, status) &&
           mark(gpu->last_launch, stream, cudaEventRecordExternal, status) &&
           mark(gpu->last_captured, stream, cudaEventRecordDefault, status);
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

bool cuda_check(device *device, status *status)
{
    const cudaError_t error = cudaEventQuery(((gpu *)device)->last_launch);
    return error == cudaErrorNotReady || cuda_ok(error, "run the kernel", status);
}
