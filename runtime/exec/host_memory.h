/* The host backend's lasting memory. It has no name in any file system, so nothing is left behind
 * however a rank ends, and only the same user's processes can attach it. */
#pragma once

#include "array.h"
#include "backend.h"

typedef ARRAY(struct mapping) mappings;

bool mappings_reserve(mappings *mappings, bool shared, size_t bytes, void **memory,
                      memory_handle *handle, status *status);
void mappings_seal(mappings *mappings, const void *memory);
bool mappings_attach(mappings *mappings, const memory_handle *handle, void **memory,
                     status *status);
void mappings_free(mappings *mappings);
