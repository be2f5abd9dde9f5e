/* The interface of a backend, host or CUDA, which allocates a rank's memory and runs its plans. */
#pragma once

#include "plan/plan.h"
#include "plan/selector.h"
#include "system/environment.h"
#include "task.h"

#include <stdlib.h>

/* What another rank of the node needs to reach some memory. */
typedef struct memory_handle {
    uint64_t words[12];
} memory_handle;

typedef enum memory_kind {
    MEMORY_OWN,     /* for the executor alone */
    MEMORY_SHARED,  /* for the executors of the node's ranks */
    MEMORY_PROXIED, /* for the executor and the proxy */
    MEMORY_EXPOSED, /* for the executor and a NIC, if the device can expose it */
} memory_kind;

/* A NIC is given whole pages, and no host has larger ones. */
enum { EXPOSED_MULTIPLE = 1 << 16 };

/* The resources of one GPU or one set of cores, which its ranks share. */
typedef struct capacity {
    uint64_t identity;
    int64_t processors, cache_bytes, memory_bytes;
    int64_t known_sharers; /* ranks on it, whatever their communicators, as far as is known */
} capacity;

/* How ranks share their devices. All ranks of a communicator get the same values: the smallest
 * capacity of any device, and the most ranks on any device or host. */
typedef struct sharing {
    struct capacity capacity;
    uint64_t communicator;  /* its id */
    int on_device, on_host; /* ranks */
    bool proxied;           /* some connections cross the network */
} sharing;

enum { AWAKE, ASLEEP };

/* A caller's stream is plain, is CUDA's per-thread stream, or is being captured in a graph. */
typedef enum stream_kind { STREAM_PLAIN, STREAM_OF_THREAD, STREAM_CAPTURING } stream_kind;

/* A reference count that a communicator and a CUDA graph share. A captured task can be replayed
 * while the graph holds it. Either holder may outlive the other. */
typedef struct capture_refcount {
    atomic_int holders;
} capture_refcount;

static inline void capture_refcount_drop(void *refcount)
{
    if (--((struct capture_refcount *)refcount)->holders == 0)
        free(refcount);
}

typedef struct backend backend;

/* A backend as one rank has opened it. The backend keeps its own state after this struct. */
typedef struct device {
    const struct backend *backend;
    char hardware[128], driver[48];
    char bus_id[16]; /* on PCI, or empty */
    struct capacity capacity;
    bool can_multicast, can_expose;
    bool needs_flush;      /* before a kernel is sure to see what a NIC has written to its memory */
    bool is_shared_fairly; /* tasks of several processes run side by side */
    struct multicast_buffer multicast_buffer;
    struct control *control;
    void *own_stream;      /* for a caller that has none, where there are streams */
    atomic_uint *doorbell; /* where the executor sleeps, if it ever does */
    memory_handle doorbell_handle;
    int wakeup_fd; /* wakes the progress thread */
    int proxy_wakeup_fd;

    /* If not NULL, the host backend calls this after each step. */
    void (*on_step)(void *context, const task *task, const lane *lane, const cursor *at,
                    double start_s);
    void *step_context;

    /* Set by divide_resources(). */
    const char *caveat;   /* what a reader of its timings must know, or NULL */
    bool spins;           /* a task keeps a core busy, and the proxy has its own */
    int64_t memory_bytes; /* this rank's part of what there is */
    bool is_on_mesh;      /* it has NVLinks of its own to each of the host's other GPUs */
    int max_lanes;        /* that can run at once */
    int usual_blocks;     /* for a kernel, unless the communicator sets fewer; 0 on the host */
    int lanes_per_block;  /* at most */
    struct preferences preferences;
    int transfer_channels;
} device;

struct backend {
    const char *name;
    bool has_streams; /* a task goes on after start() has returned */

    /* Gives the number of devices, and the index of the one that the calling thread uses. */
    bool (*find)(int *count, int *current, status *status);

    /* Returns NULL on failure. The calling thread is bound to the device. */
    device *(*open)(int index, status *status);
    void (*bind)(device *device);
    void (*divide_resources)(device *device, const sharing *sharing);
    void (*close)(device *device);

    bool (*allocate)(device *device, size_t bytes, void **memory, status *status);
    void (*release)(device *device, void *memory);

    /* `reserve` gives zeroed memory that lasts until the device is closed. Other ranks can `attach`
     * shared memory until it is sealed, and keep it until they `detach` or close. One thread at a
     * time may call these four. */
    bool (*reserve)(device *device, memory_kind kind, size_t bytes, void **memory,
                    memory_handle *handle, status *status);
    void (*seal)(device *device, void *memory);
    bool (*attach)(device *device, const memory_handle *handle, void **memory, status *status);
    void (*detach)(device *device, void *memory);

    /* Applications' buffers, which need no device. Offering one gives the handle of the allocation
     * that it lies in, and declines if others cannot attach that. */
    bool (*create_buffer)(size_t bytes, void **memory, status *status);
    bool (*free_buffer)(void *memory, status *status);
    bool (*offer_buffer)(device *device, void *start, size_t bytes, memory_handle *handle,
                         int64_t *offset, status *status);

    /* These three are NULL on the host. Each stage of building the multicast buffer gets the
     * handles that the node's ranks gave at the stage before. Closing the device drops the buffer
     * too. */
    bool (*reaches)(device *device, const char *bus_id);
    bool (*build_multicast)(device *device, multicast_stage stage, const memory_handle *notes,
                            memory_handle *own, status *status);
    void (*drop_multicast)(device *device);

    /* For MEMORY_EXPOSED. Returns a descriptor or NO_DESCRIPTOR. */
    int (*export_dma_buf)(device *device, void *memory, size_t bytes);

    /* Copies between the backend's memory and the process's own, in either direction. */
    bool (*copy)(device *device, void *to, const void *from, size_t bytes, status *status);

    /* Copies whole grains with the executor's own loads and stores, and returns when that is done.
     * By multicast, it loads the sum of the node's floats and stores to all. NULL on the host. */
    bool (*copy_in_kernel)(device *device, void *to, const void *from, size_t bytes,
                           bool by_multicast, status *status);

    /* Fills in the task's program and what is loaded, which needs unloading even after a failure.
     */
    bool (*load)(device *device, const tutti_plan *plan, task *task, status *status);
    void (*unload)(device *device, void *loaded);

    /* These two are NULL without streams. */
    stream_kind (*examine)(device *device, void *stream);
    bool (*is_replaying)(device *device);

    /* Tasks run in the order in which they are started. A halted task never finishes, but that is
     * not a failure of this call. For a stream that is being captured, the backend takes over one
     * reference. */
    bool (*start)(device *device, const task *task, void *stream, capture_refcount *refcount,
                  status *status);

    /* Brings `finished` in the control block up to date, which takes a microsecond or two. Fails if
     * a task has crashed. */
    bool (*check)(device *device, status *status);
};

extern const backend host_backend, cuda_backend;

static inline uint64_t control_read(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

#define control_write(word, value) __atomic_store_n(word, value, __ATOMIC_SEQ_CST)

/* A thread sets its doorbell to ASLEEP and then looks for work. Another makes work and then calls
 * this, so at least one of the two sees what the other did. */
static inline bool doorbell_needs_ringing(atomic_uint *doorbell)
{
    return doorbell && *doorbell == ASLEEP && atomic_exchange(doorbell, AWAKE) == ASLEEP;
}

static inline void device_wake(const device *device)
{
    if (doorbell_needs_ringing(device->doorbell))
        env->wake(device->doorbell);
}

/* Stops the running task and all later ones. Any thread may call this at any time. */
static inline void device_halt(const device *device)
{
    control_write(&device->control->halted, true);
    device_wake(device);
}

/* The peer that a stall report names, or TUTTI_NOBODY if the report is of another task. */
static inline int stalled_peer(const uint64_t *word, uint64_t ticket)
{
    const uint64_t seen = control_read(word);
    const int peer = (int)(seen & ((1 << STALL_PEER_BITS) - 1));
    return seen == stall_report(ticket, peer) ? peer : TUTTI_NOBODY;
}
