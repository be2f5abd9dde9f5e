/* empty_kernel: prints how many microseconds each of many back-to-back launches of nothing takes.
 */
#include <chrono>
#include <cstdio>

__global__ void do_nothing()
{
}

int main()
{
    constexpr int LAUNCHES = 30, TRIES = 20;
    double best_us = 1e9;
    for (int i = 0; i < TRIES; i++) {
        const auto start = std::chrono::steady_clock::now();
        for (int launch = 0; launch < LAUNCHES; launch++)
            do_nothing<<<1, 1>>>();
        if (const cudaError_t error = cudaDeviceSynchronize(); error || cudaPeekAtLastError()) {
            fprintf(stderr, "empty_kernel: %s\n", cudaGetErrorString(cudaGetLastError()));
            return 1;
        }
        const std::chrono::duration<double, std::micro> time =
            std::chrono::steady_clock::now() - start;
        best_us = std::min(best_us, time.count() / LAUNCHES);
    }
    printf("%.1f\n", best_us);
}
