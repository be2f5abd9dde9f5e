/* The host backend's memory. It has no name in any file system, so nothing is left behind however
 * a rank ends, and only the same user's processes can attach it. */
#pragma once

#include "backend.h"

bool host_allocate(device *device, size_t bytes, void **memory, memory_handle *handle,
                   status *status);
void host_release(device *device, void *memory);
bool host_attach(device *device, const memory_handle *handle, void **memory, status *status);
void host_detach(device *device, void *memory);
