/* Plans on a GPU. A plan is copied there on the stream of a launch, from pinned memory, so that the
 * host waits for nothing. Streams share hardware queues, and a copy on any other stream could sit
 * behind a kernel that waits for a peer.
 *
 * The copy takes longer than a small collective, and a plan for sizes that keep changing runs only
 * once. So a small plan's first kernel reads it in the pinned memory. */
#include "cuda_gpu.h"
#include "numbers.h"

#include <stdlib.h>

/* Pinning is slow, so staging buffers are reused, and each holds many small plans. */
static const size_t min_staging_bytes = MIB;

/* A kernel reads this much over PCI in about the time that it takes to start a copy. */
static const int64_t small_plan_bytes = 64 * KIB;

typedef struct gpu_plan {
    work_entry *on_host, *on_gpu; /* the first until it has been copied, and then the second */
    bool has_run;
} gpu_plan;

bool cuda_load(device *device, const tutti_plan *plan, task *task, status *status)
{
    (void)device;
    const program program = plan_program(plan);
    gpu_plan *loaded = task->loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return out_of_memory(status);
    work_list work_list;
    const bool written = work_list_write(&work_list, &program, status);
    loaded->on_host = work_list.entries;
    task->program =
        (struct program){.geometry = program.geometry, .lane_count = program.lane_count};
    task->loaded_bytes = work_list.count * (int64_t)sizeof(work_entry);
    task->lane_stride = work_list.lane_stride;
    task->widest_page = work_list.widest_page;
    return written;
}

void cuda_unload(device *device, void *loaded)
{
    gpu_plan *plan = loaded;
    if (!plan)
        return;
    cuda_release(device, plan->on_gpu);
    free(plan->on_host);
    free(plan);
}

/* Finds a buffer with room, or adds one. NULL on failure. */
static staging_buffer *find_staging(gpu *gpu, size_t bytes, status *status)
{
    const uint64_t finished = control_read(&gpu->device.control->finished);
    for (int i = 0; i < gpu->staging.count; i++) {
        staging_buffer *staging = &gpu->staging.items[i];
        if (staging->ticket <= finished)
            staging->used_bytes = 0;
        if (staging->bytes - staging->used_bytes >= bytes)
            return staging;
    }
    staging_buffer added = {.bytes = min_staging_bytes};
    while (added.bytes < bytes)
        added.bytes *= 2;
    return cuda_reserve(&gpu->device, MEMORY_PROXIED, added.bytes, &added.memory, NULL, status) &&
                   (array_append(&gpu->staging, added) || out_of_memory(status))
               ? &gpu->staging.items[gpu->staging.count - 1]
               : NULL;
}

/* Puts the plan in pinned memory until the task has finished. NULL on failure. */
static const work_entry *stage(gpu *gpu, const task *task, status *status)
{
    const gpu_plan *plan = task->loaded;
    const size_t bytes = (size_t)task->loaded_bytes;
    staging_buffer *staging = find_staging(gpu, bytes, status);
    if (!staging)
        return NULL;
    void *place = (char *)staging->memory + staging->used_bytes;
    staging->ticket = task->ticket;
    staging->used_bytes += bytes;
    return memcpy(place, plan->on_host, bytes);
}

static bool copy_on_stream(gpu *gpu, const task *task, cudaStream_t stream, status *status)
{
    gpu_plan *plan = task->loaded;
    const size_t bytes = (size_t)task->loaded_bytes;
    const work_entry *staged = stage(gpu, task, status);
    return staged &&
           cuda_ok(cudaMallocAsync((void **)&plan->on_gpu, bytes, stream), "allocate GPU memory",
                   status) &&
           cuda_ok(cudaMemcpyAsync(plan->on_gpu, staged, bytes, cudaMemcpyHostToDevice, stream),
                   "copy a plan to the GPU", status);
}

/* A copy on a stream that is being captured would be made again at every replay. */
static bool copy_now(gpu *gpu, const task *task, status *status)
{
    gpu_plan *plan = task->loaded;
    const size_t bytes = (size_t)task->loaded_bytes;
    return cuda_allocate(&gpu->device, bytes, (void **)&plan->on_gpu, status) &&
           cuda_copy(&gpu->device, plan->on_gpu, plan->on_host, bytes, status);
}

placed_plan place_plan(gpu *gpu, const task *task, cudaStream_t stream, bool is_captured,
                       status *status)
{
    gpu_plan *plan = task->loaded;
    if (plan->on_gpu)
        return (placed_plan){.entries = plan->on_gpu};
    if (!plan->has_run && !is_captured && task->loaded_bytes <= small_plan_bytes) {
        plan->has_run = true;
        return (placed_plan){stage(gpu, task, status), .is_on_host = true};
    }
    if (!(is_captured ? copy_now(gpu, task, status) : copy_on_stream(gpu, task, stream, status)))
        return (placed_plan){0};
    free(plan->on_host);
    plan->on_host = NULL;
    return (placed_plan){.entries = plan->on_gpu};
}
