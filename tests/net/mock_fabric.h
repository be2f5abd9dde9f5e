/* A libfabric for one process, which takes every liberty that the manual pages allow a provider,
 * and notes any that its caller takes. Operations land and complete in random order, and only while
 * their target is being polled. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOCK_NICS = 4 };

typedef struct mock_provider {
    const char *name;
    uint64_t mode;
    int mr_mode;
    size_t cq_data_bytes, max_message_bytes;
    bool refuses_write_data; /* though it has CQ data */
    bool needs_cuda;         /* to reach a GPU's memory */
} mock_provider;

typedef struct mock_fabric {
    mock_provider provider;
    bool is_cut;           /* every operation fails */
    bool loses_gpu_writes; /* with no error */

    char violation[256]; /* the first, or empty */
    int open_objects;
    int overtakings, refusals, flushes;
    int polled_registrations;             /* of a GPU's memory, during which the proxy went on */
    uint64_t bytes[MOCK_NICS][MOCK_NICS]; /* written, by the NICs at the two ends */
} mock_fabric;

/* Set the whole of it while no endpoint is open. */
extern mock_fabric mock;
void mock_fabric_cut(void);
