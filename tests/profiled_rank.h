/* A plain model of a rank under PyTorch's profiler: a host that launches work onto CUDA's streams.
 * It writes the trace of what it does, and knows how long that took. Times are in microseconds. */
#pragma once

#include "check.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAIN_STREAM = 7, SIDE_STREAM, NCCL_STREAM, OTHER_NCCL_STREAM, STREAMS };

typedef struct profiled_rank {
    FILE *file;
    double clock_us;         /* what its clock reads at the start */
    double bytes_per_us;     /* of its network, which also takes 1 µs for each message */
    bool records_waits;      /* as with enable_cuda_sync_events */
    double now_us, step_us;  /* on the host, and when its step began */
    double free_us[STREAMS]; /* when each stream will have done its work */
    int calls, steps;
} profiled_rank;

typedef struct cuda_event {
    int stream, call;
    double at_us;
} cuda_event;

__attribute__((format(printf, 6, 7))) static void put_event(const profiled_rank *rank,
                                                            const char *category, const char *name,
                                                            double start_us, double end_us,
                                                            const char *args, ...)
{
    va_list values;
    va_start(values, args);
    fprintf(rank->file,
            "{\"ph\": \"X\", \"cat\": \"%s\", \"name\": \"%s\", \"tid\": 1, \"ts\": %.3f, "
            "\"dur\": %.3f, \"args\": {",
            category, name, rank->clock_us + start_us, end_us - start_us);
    vfprintf(rank->file, args, values);
    fputs("}},\n", rank->file);
    va_end(values);
}

static void open_trace(profiled_rank *rank, const char *path, int number, int world)
{
    rank->file = fopen(path, "w");
    fprintf(rank->file,
            "{\"distributedInfo\": {\"rank\": %d, \"world_size\": %d}, \"traceEvents\": [\n",
            number, world);
}

/* Returns when the host and the GPU had done everything. */
static double close_trace(const profiled_rank *rank)
{
    fputs("{\"ph\": \"i\"}]}\n", rank->file);
    fclose(rank->file);
    double end_us = rank->now_us;
    for (int stream = 0; stream < STREAMS; stream++)
        end_us = MAX(end_us, rank->free_us[stream]);
    return end_us;
}

static void end_step(profiled_rank *rank)
{
    char name[32];
    snprintf(name, sizeof name, "ProfilerStep#%d", ++rank->steps);
    put_event(rank, "user_annotation", name, rank->step_us, rank->now_us, " ");
    rank->step_us = rank->now_us;
}

/* The call returns 1 µs after `until_us`, or after it was made. */
static void call_cuda(profiled_rank *rank, const char *name, double until_us)
{
    const double return_us = MAX(rank->now_us, until_us) + 1;
    put_event(rank, "cuda_runtime", name, rank->now_us, return_us, "\"correlation\": %d",
              ++rank->calls);
    rank->now_us = return_us;
}

/* The kernel of the last call starts 1 µs after it could. */
static void run_kernel(profiled_rank *rank, const char *name, int stream, double length_us)
{
    const double start_us = MAX(rank->now_us, rank->free_us[stream]) + 1;
    rank->free_us[stream] = start_us + length_us;
    put_event(rank, "kernel", name, start_us, start_us + length_us,
              "\"stream\": %d, \"correlation\": %d", stream, rank->calls);
}

static void compute(profiled_rank *rank, int stream, double length_us)
{
    call_cuda(rank, "cudaLaunchKernel", 0);
    run_kernel(rank, "gemm", stream, length_us);
}

static cuda_event record_event(profiled_rank *rank, int stream)
{
    call_cuda(rank, "cudaEventRecord", 0);
    return (cuda_event){stream, rank->calls, rank->free_us[stream]};
}

static void put_sync(const profiled_rank *rank, int stream, cuda_event awaited)
{
    if (rank->records_waits)
        put_event(rank, "cuda_sync", "Sync", rank->now_us, rank->now_us,
                  "\"stream\": %d, \"correlation\": %d, \"wait_on_stream\": %d, "
                  "\"wait_on_cuda_event_record_corr_id\": %d",
                  stream, rank->calls, awaited.stream, awaited.call);
}

static void wait_event(profiled_rank *rank, int stream, cuda_event awaited)
{
    call_cuda(rank, "cudaStreamWaitEvent", 0);
    put_sync(rank, stream, awaited);
    rank->free_us[stream] = MAX(rank->free_us[stream], awaited.at_us);
}

static void synchronize(profiled_rank *rank, int stream)
{
    call_cuda(rank, "cudaStreamSynchronize", rank->free_us[stream]);
    put_sync(rank, stream, (cuda_event){-1, -1});
}

/* `more` has the group, and whatever else is recorded of the call. */
static void describe_call(const profiled_rank *rank, double since_us, const char *name, int bytes,
                          const char *more)
{
    put_event(rank, "cpu_op", "record_param_comms", since_us, rank->now_us,
              "\"Collective name\": \"%s\", \"dtype\": \"Half\", \"In msg nelems\": %d, %s", name,
              bytes / 2, more);
}

/* As PyTorch makes a call: on a stream of its own, after the work so far on `producer`. */
static cuda_event communicate(profiled_rank *rank, int producer, int stream, const char *name,
                              int bytes, const char *more)
{
    const double called_us = rank->now_us;
    wait_event(rank, stream, record_event(rank, producer));
    call_cuda(rank, "cuLaunchKernelEx", 0);
    run_kernel(rank, "ncclDevKernel_Generic", stream, bytes / rank->bytes_per_us + 1);
    const cuda_event done = record_event(rank, stream);
    describe_call(rank, called_us, name, bytes, more);
    return done;
}
