/* Takes the place of cuda.c in a build without CUDA. */
#include "backend.h"

static bool cuda_find(int *count, int *current, status *status)
{
    *count = *current = 0;
    return decline(status, "this Tutti was built without CUDA; install the CUDA toolkit (12.5 or "
                           "later), put nvcc on the PATH, and build afresh");
}

const backend cuda_backend = {.name = "cuda", .find = cuda_find};
