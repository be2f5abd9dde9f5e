/* mpi_all_reduce BYTES CALLS: prints the microseconds that MPI takes, timed as `tutti run` is. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UPS = 8 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const size_t count = argc == 3 ? strtoul(argv[1], NULL, 10) / sizeof(float) : 0;
    float *input = count ? malloc(2 * count * sizeof(float)) : NULL;
    if (!input)
        return MPI_Abort(MPI_COMM_WORLD, 2);
    for (size_t i = 0; i < count; i++)
        input[i] = (float)(i % 100);

    const long calls = strtol(argv[2], NULL, 10);
    double start_s = 0;
    for (long i = -WARM_UPS; i < calls; i++) {
        if (i == 0) {
            MPI_Barrier(MPI_COMM_WORLD);
            start_s = MPI_Wtime();
        }
        MPI_Allreduce(input, input + count, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }
    double time_us = 1e6 * (MPI_Wtime() - start_s) / (double)calls;
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Allreduce(MPI_IN_PLACE, &time_us, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%.3f\n", time_us / ranks);
    free(input);
    return MPI_Finalize();
}
