/* The kernel with which set-up checks peer access and multicast. It waits for nothing. */
#pragma once

#include "kernel_multicast.cuh"

/* One block copies the grains. By multicast, each is first summed as floats over the node's GPUs.
 */
static __global__ void copy_grains(uint4 *to, const uint4 *from, size_t count, bool by_multicast)
{
    order_aliases();
    for (size_t i = threadIdx.x; i < count; i += blockDim.x) {
        if (by_multicast)
            store_to_all((char *)&to[i], load_reduced<float, OP_SUM>((const char *)&from[i]));
        else
            to[i] = from[i];
    }
    __threadfence_system();
    order_aliases();
}

extern "C" const void *kernel_copying(void)
{
    return (const void *)copy_grains;
}
