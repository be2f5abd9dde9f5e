/* lifecycle host|cuda [SUITE] */
#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

tutti_comm *world;
int rank;
tutti_backend backend = TUTTI_HOST;

static void *streams[STREAMS];
static int (*buffers)[2][MAX_VALUES];

bool check_result(tutti_result result, tutti_result expected, const char *words, const char *file,
                  int line)
{
    return check_that(result == expected && strstr(tutti_error(), words), file, line,
                      "rank %d got %d (\"%s\"), not %d (\"%s\")", rank, result, tutti_error(),
                      expected, words);
}

double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void pause_s(double seconds)
{
    usleep((useconds_t)(1e6 * seconds));
}

void keep_in_step(void)
{
    CHECK_WORKS(tutti_barrier(world, NULL, NULL));
}

tutti_id id_made_by(int maker)
{
    tutti_id id = {""};
    if (rank == maker)
        CHECK_WORKS(tutti_id_create(&id));
    CHECK_WORKS(tutti_broadcast(world, &id, &id, sizeof id, TUTTI_UINT8, maker, NULL, NULL));
    return id;
}

tutti_id shared_id(void)
{
    return id_made_by(0);
}

tutti_comm *fresh(double timeout_s)
{
    const tutti_id id = shared_id();
    tutti_comm *comm;
    tutti_comm_create(&comm, &id, rank, RANKS, OPTIONS(.timeout_s = timeout_s));
    CHECK_WORKS(tutti_comm_wait(comm, 60));
    keep_in_step();
    return comm;
}

void retire(tutti_comm *comm)
{
    keep_in_step();
    CHECK_WORKS(tutti_comm_destroy(comm));
}

tutti_result await_failure(tutti_comm *comm)
{
    tutti_result result;
    for (const double until_s = now_s() + 10;
         (result = tutti_comm_poll(comm)) <= TUTTI_IN_PROGRESS && now_s() < until_s;)
        pause_s(0.005);
    return result;
}

void *stream(int index)
{
    return streams[index];
}

int *input(int index)
{
    return buffers[index][0];
}

int *output(int index)
{
    return buffers[index][1];
}

tutti_request start_sum(tutti_comm *comm, int index, int value, int count)
{
    for (int i = 0; i < count; i++) {
        input(index)[i] = value + i;
        output(index)[i] = -1;
    }
    tutti_request request = {comm, 0};
    tutti_all_reduce(comm, input(index), output(index), (size_t)count, TUTTI_INT32, TUTTI_SUM,
                     stream(index), &request);
    return request;
}

bool sum_is_right(tutti_comm *comm, int index, int total, int count)
{
    const int ranks = tutti_comm_size(comm);
    for (int i = 0; i < count; i++)
        if (output(index)[i] != total + ranks * i)
            return false;
    return true;
}

void check_sum(tutti_comm *comm, int total)
{
    CHECK_WORKS(tutti_wait(start_sum(comm, 0, rank, 1000), 60));
    CHECK(sum_is_right(comm, 0, total, 1000));
}

void check_culprit(tutti_comm *comm, int culprit)
{
    const tutti_group culprits = tutti_comm_culprits(comm);
    if (CHECK_EQUAL(culprits.size, 1))
        CHECK_EQUAL(culprits.members[0], culprit);
}

static bool open_gpu(void)
{
    backend = TUTTI_CUDA;
#ifdef WITH_CUDA
    bool opened = cudaMallocHost((void **)&buffers, STREAMS * sizeof *buffers) == cudaSuccess;
    for (int i = 0; opened && i < STREAMS; i++)
        opened = cudaStreamCreateWithFlags((cudaStream_t *)&streams[i], cudaStreamNonBlocking) ==
                 cudaSuccess;
    return opened;
#else
    return false;
#endif
}

int main(int argc, char **argv)
{
    static int on_host[STREAMS][2][MAX_VALUES];
    buffers = on_host;
    if (argc > 1 && strcmp(argv[1], "cuda") == 0 && !open_gpu()) {
        puts("skipped: there is no GPU, or no CUDA in this build");
        return 0;
    }
    if (tutti_comm_join(&world, TUTTI_OPTIONS(.blocking = true, .timeout_s = 120)) != TUTTI_OK ||
        tutti_comm_size(world) != RANKS) {
        fprintf(stderr, "this needs `tutti launch --layout 2+1/2+1`. %s\n", tutti_error());
        return 1;
    }
    rank = tutti_comm_rank(world);

    const struct {
        const char *name;
        CU_TestInfo *tests;
    } suites[] = {
        {"setting_up", setting_up},
        {"splitting", splitting},
        {"operating", operating},
        {"averaging", averaging},
        {"failing", failing},
        {"shrinking", shrinking},
        {"destroying", destroying},
        {"holding", holding},
#ifdef WITH_CUDA
        {"streaming", backend == TUTTI_CUDA ? streaming : NULL},
#endif
    };
    int failed = 0;
    for (int i = 0; i < COUNT_OF(suites); i++)
        if (suites[i].tests && (argc < 3 || strcmp(argv[2], suites[i].name) == 0))
            failed |= (rank ? run_suite_quietly : run_suite)(suites[i].name, suites[i].tests);
    failed |= tutti_comm_finalize(world) != TUTTI_OK;
    tutti_comm_destroy(world);
    return failed;
}
