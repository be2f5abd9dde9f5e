/* device_copy BYTES: prints how many microseconds one copy within the GPU's memory takes. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UPS = 3, COPIES = 20 };

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "device_copy: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    const size_t bytes = argc == 2 ? strtoull(argv[1], NULL, 10) : 0;
    if (bytes == 0) {
        fputs("Usage: device_copy BYTES\n", stderr);
        return 2;
    }
    void *from, *to;
    cudaEvent_t start, end;
    check(cudaMalloc(&from, bytes));
    check(cudaMalloc(&to, bytes));
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));

    for (int i = -WARM_UPS; i < COPIES; i++) {
        if (i == 0)
            check(cudaEventRecord(start, NULL));
        check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, NULL));
    }
    float time_ms;
    check(cudaEventRecord(end, NULL));
    check(cudaEventSynchronize(end));
    check(cudaEventElapsedTime(&time_ms, start, end));
    printf("%.1f\n", 1e3 * time_ms / COPIES);
    return 0;
}
