/* Takes the place of cuda.c in a build without CUDA. */
#include "backend.h"

static device *cuda_open(const environment *environment, status *status)
{
    (void)environment;
    status_set(status, STATUS_UNSUPPORTED,
               "this Tutti was built without CUDA; install the CUDA toolkit (12.3 or later), "
               "put nvcc on the PATH, and build afresh");
    return NULL;
}

const backend cuda_backend = {.name = "cuda", .open = cuda_open};
