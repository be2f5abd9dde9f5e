/* libfabric itself. It is loaded only when it is wanted, since it and the libraries of its
 * providers can take half a second to start. */
#pragma once

#include "status.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

/* The functions that are not reached through an object's own tables. */
typedef struct ofi_library {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
} ofi_library;

/* It is filled in once ofi_query() has succeeded. */
extern ofi_library libfabric;

/* The kinds of endpoint that could carry Tutti's messages, best first, for libfabric.freeinfo() to
 * release. With `reaches_device`, only those that take a GPU's memory. NULL if there are none. */
struct fi_info *ofi_query(bool reaches_device, status *status);
