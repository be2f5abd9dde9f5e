/* Where a rank's memory lives and what runs its plans. */
#pragma once

#include "environment.h"
#include "plan/program.h"
#include "plan/selector.h"
#include "task.h"

/* What another process needs to reach some memory. */
typedef struct memory_handle {
    char bytes[64];
} memory_handle;

typedef struct backend backend;

/* One rank's hold on its backend. A backend keeps its own state behind this. */
typedef struct device {
    const backend *backend;
    const environment *environment;
    char hardware[256];
    const char *caveat;   /* what a reader of its timings must know, or NULL */
    int64_t memory_bytes; /* this rank's part of what there is */
    int most_lanes;       /* that can run at once */
    preferences preferences;
} device;

struct backend {
    const char *name;

    /* Returns NULL on failure. */
    device *(*open)(const environment *environment, status *status);
    void (*close)(device *device);

    /* The memory is zeroed. With a handle, other ranks can attach it until it is released. */
    bool (*allocate)(device *device, size_t bytes, void **memory, memory_handle *handle,
                     status *status);
    void (*release)(device *device, void *memory);
    bool (*attach)(device *device, const memory_handle *handle, void **memory, status *status);
    void (*detach)(device *device, void *memory);

    /* Between the backend's memory and the process's own, either way. */
    bool (*copy)(device *device, void *to, const void *from, size_t bytes, status *status);

    /* Tasks run in the order started. Only after `wait` are they surely over. */
    bool (*start)(device *device, const task *task, status *status);
    bool (*wait)(device *device, status *status);
};

static inline bool task_timed_out(double timeout_s, int awaited_rank, status *status)
{
    if (awaited_rank == TUTTI_NOBODY)
        return fail(status, "timed out after %g s, while still working", timeout_s);
    return fail(status, "timed out after %g s, waiting for rank %d", timeout_s, awaited_rank);
}

extern const backend host_backend, cuda_backend;
