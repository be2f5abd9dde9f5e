/* What only a GPU has: streams, and graphs captured from them. */
#include "job.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { COUNT = 5000 };

#define CHECK_CUDA(call) CHECK_EQUAL(call, cudaSuccess)

static atomic_bool is_released;

static void hold_stream(void *unused)
{
    (void)unused;
    while (!is_released)
        pause_s(0.001);
    for (int i = 0; i < COUNT; i++)
        input(0)[i] = rank + i;
}

static tutti_result sum_on(tutti_comm *comm, int index, const int *from, int *to)
{
    return tutti_all_reduce(comm, from, to, COUNT, TUTTI_INT32, TUTTI_SUM, stream(index), NULL);
}

/* The second sum is on another stream, and must wait for the first all the same. */
static void calls_follow_their_streams_and_do_not_block(void)
{
    tutti_comm *comm = fresh(60);
    CHECK_WORKS(tutti_wait(start_sum(comm, 0, 1000, COUNT), 60));
    is_released = false;
    CHECK_CUDA(cudaLaunchHostFunc(stream(0), hold_stream, NULL));
    CHECK_WORKS(sum_on(comm, 0, input(0), output(0)));
    CHECK_WORKS(sum_on(comm, 1, output(0), output(1)));
    pause_s(0.05);
    CHECK(cudaStreamQuery(stream(1)) == cudaErrorNotReady);
    is_released = true;
    CHECK_CUDA(cudaStreamSynchronize(stream(1)));
    CHECK(sum_is_right(comm, 0, 15, COUNT));
    CHECK_EQUAL(output(1)[7], RANKS * (15 + RANKS * 7));
    retire(comm);
}

/* A sum, and then on a forked stream a shift of that round the ranks. */
static cudaGraphExec_t capture(tutti_comm *comm)
{
    cudaGraph_t graph = NULL;
    cudaGraphExec_t ready = NULL;
    cudaEvent_t event;
    tutti_request request;
    CHECK_CUDA(cudaEventCreate(&event));
    CHECK_CUDA(cudaStreamBeginCapture(stream(0), cudaStreamCaptureModeGlobal));
    CHECK_CUDA(cudaEventRecord(event, stream(0)));
    CHECK_CUDA(cudaStreamWaitEvent(stream(1), event, 0));
    CHECK_WORKS(tutti_all_reduce(comm, input(0), output(0), COUNT, TUTTI_INT32, TUTTI_SUM,
                                 stream(0), &request));
    tutti_group_start(comm);
    tutti_send(comm, output(0), COUNT, TUTTI_INT32, (rank + 1) % RANKS, stream(1), NULL);
    tutti_recv(comm, output(1), COUNT, TUTTI_INT32, (rank + RANKS - 1) % RANKS, stream(1), NULL);
    CHECK_WORKS(tutti_group_end(comm, NULL));
    CHECK_CUDA(cudaEventRecord(event, stream(1)));
    CHECK_CUDA(cudaStreamWaitEvent(stream(0), event, 0));
    CHECK_CUDA(cudaStreamEndCapture(stream(0), &graph));
    CHECK_CUDA(cudaGraphInstantiate(&ready, graph, 0));
    CHECK_CUDA(cudaGraphDestroy(graph));
    CHECK_CUDA(cudaEventDestroy(event));
    return ready;
}

/* An ordinary call on another stream follows each replay, with nothing of the test's between. */
static void replay(tutti_comm *comm, cudaGraphExec_t graph, int value)
{
    for (int i = 0; i < COUNT; i++)
        input(0)[i] = value + rank + i;
    CHECK_CUDA(cudaGraphLaunch(graph, stream(2)));
    CHECK_WORKS(tutti_wait(start_sum(comm, 3, -value, COUNT), 60));
    CHECK(sum_is_right(comm, 1, RANKS * value + 15, COUNT));
    CHECK(sum_is_right(comm, 3, -RANKS * value, COUNT));
}

static void a_graph_outlasts_the_cache_of_plans(void)
{
    tutti_comm *comm = fresh(60);
    cudaGraphExec_t graph = capture(comm);
    for (int count = 1; count < 300; count++)
        CHECK_WORKS(tutti_wait(start_sum(comm, 3, rank, count), 60));
    for (int value = 0; value < 20; value++)
        replay(comm, graph, value);

    /* Nor may destroy take away what a late replay uses. */
    pause_s(rank == 3 ? 0.5 : 0);
    output(1)[0] = -1;
    CHECK_CUDA(cudaGraphLaunch(graph, stream(2)));
    CHECK_WORKS(tutti_comm_destroy(comm));
    CHECK_EQUAL(output(1)[0], RANKS * 19 + 15);
    CHECK_CUDA(cudaGraphExecDestroy(graph));
}

/* The counts are exchanged during the capture, and every replay uses them. */
static void an_alltoallv_that_forwards_can_be_captured(void)
{
    const tutti_id id = shared_id();
    tutti_comm *comm;
    CHECK_WORKS(tutti_comm_create(&comm, &id, rank, RANKS,
                                  OPTIONS(.blocking = true, .algorithm = "rails")));
    size_t sent[RANKS], received[RANKS], offsets[RANKS];
    for (int peer = 0; peer < RANKS; peer++) {
        sent[peer] = 1 + (size_t)(rank + 2 * peer);
        received[peer] = 1 + (size_t)(peer + 2 * rank);
        offsets[peer] = 100 * (size_t)peer;
    }
    cudaGraph_t graph = NULL;
    cudaGraphExec_t ready = NULL;
    CHECK_CUDA(cudaStreamBeginCapture(stream(0), cudaStreamCaptureModeGlobal));
    CHECK_WORKS(tutti_alltoallv(comm, input(0), sent, offsets, output(0), received, offsets,
                                TUTTI_INT32, stream(0), NULL));
    CHECK_CUDA(cudaStreamEndCapture(stream(0), &graph));
    CHECK_CUDA(cudaGraphInstantiate(&ready, graph, 0));
    for (int value = 1; value < 4; value++) {
        for (int i = 0; i < 100 * RANKS; i++)
            input(0)[i] = 1000 * value * (rank + 1) + i;
        CHECK_CUDA(cudaGraphLaunch(ready, stream(0)));
        CHECK_CUDA(cudaStreamSynchronize(stream(0)));
        for (int peer = 0; peer < RANKS; peer++)
            CHECK_EQUAL(output(0)[offsets[peer] + received[peer] - 1],
                        1000 * value * (peer + 1) + 100 * rank + peer + 2 * rank);
    }
    CHECK_CUDA(cudaGraphExecDestroy(ready));
    CHECK_CUDA(cudaGraphDestroy(graph));
    retire(comm);
}

/* The driver itself keeps some 200 bytes for each graph that it is asked to report the end of. */
static void watch_an_empty_graph(tutti_comm *comm, int round)
{
    (void)comm, (void)round;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaUserObject_t object;
    CHECK_CUDA(cudaGraphCreate(&graph, 0));
    CHECK_CUDA(cudaGraphAddMemsetNode(&(cudaGraphNode_t){0}, graph, NULL, 0,
                                      &(struct cudaMemsetParams){output(0), 0, 0, 1, 1, 1}));
    CHECK_CUDA(cudaUserObjectCreate(&object, malloc(1), free, 1, cudaUserObjectNoDestructorSync));
    CHECK_CUDA(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
    CHECK_CUDA(cudaGraphInstantiate(&ready, graph, 0));
    CHECK_CUDA(cudaGraphLaunch(ready, stream(2)));
    CHECK_CUDA(cudaStreamSynchronize(stream(2)));
    CHECK_CUDA(cudaGraphExecDestroy(ready));
    CHECK_CUDA(cudaGraphDestroy(graph));
}

static void capture_replay_and_destroy(tutti_comm *comm, int round)
{
    cudaGraphExec_t graph = capture(comm);
    replay(comm, graph, round);
    replay(comm, graph, -round);
    CHECK_CUDA(cudaGraphExecDestroy(graph));
}

/* Returns how much the heap grows. */
static int64_t play_rounds(tutti_comm *comm, void (*play)(tutti_comm *, int))
{
    const int warm_up = 50;
    resources before = {0};
    for (int round = -warm_up; round < 1000; round++) {
        if (round == 0)
            before = measure_resources_together();
        play(comm, round);
    }
    const resources after = measure_resources_together();
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.gpu_bytes, before.gpu_bytes);
    return after.heap_bytes - before.heap_bytes;
}

static void rounds_of_capture_replay_and_destroy_leak_nothing(void)
{
    tutti_comm *comm = fresh(60);
    const int64_t drivers_bytes = play_rounds(comm, watch_an_empty_graph);
    /* The smallest block, lost in each round, would come to 32,000. */
    CHECK_BETWEEN(play_rounds(comm, capture_replay_and_destroy) - drivers_bytes, -MIB, 24 * KIB);
    retire(comm);
}

static void check_gpu_is_usable(void)
{
    tutti_comm *comm = fresh(60);
    check_sum(comm, 15);
    retire(comm);
}

static void a_replay_that_a_rank_misses_times_out(void)
{
    tutti_comm *comm = fresh(2);
    cudaGraphExec_t graph = capture(comm);
    keep_in_step();
    if (rank != 1) {
        CHECK_CUDA(cudaGraphLaunch(graph, stream(2)));
        CHECK_CUDA(cudaStreamSynchronize(stream(2)));
        CHECK_GIVES(tutti_comm_poll(comm), TUTTI_TIMED_OUT, "a replay of all_reduce(5000 int32");
    }
    CHECK_EQUAL(await_failure(comm), TUTTI_TIMED_OUT);
    retire(comm);
    CHECK_CUDA(cudaGraphExecDestroy(graph));
    check_gpu_is_usable();
}

static void an_abort_ends_a_waiting_kernel(void)
{
    const char *const protocols[] = {"simple", "ll"};
    for (int i = 0; i < COUNT_OF(protocols); i++) {
        tutti_comm *parent = fresh(60), *comm;
        CHECK_WORKS(tutti_comm_split(&comm, parent, 0, 0,
                                     OPTIONS(.blocking = true, .protocol = protocols[i])));
        CHECK_WORKS(tutti_wait(start_sum(comm, 0, rank, COUNT), 60));
        if (rank != 1) {
            CHECK_WORKS(sum_on(comm, 0, input(0), output(0)));
            pause_s(0.1);
            CHECK(cudaStreamQuery(stream(0)) == cudaErrorNotReady);
        }
        keep_in_step();
        if (rank == 1)
            CHECK_WORKS(tutti_comm_abort(comm));
        CHECK_CUDA(cudaStreamSynchronize(stream(0)));
        CHECK_GIVES(tutti_comm_poll(comm), TUTTI_ABORTED, "rank 1 aborted");
        retire(comm);
        check_sum(parent, 15);
        retire(parent);
    }
}

static void *destroy(void *comm)
{
    tutti_comm_destroy(comm);
    return NULL;
}

/* Rank 0 launches a sum at some point of another thread's destroy, and the other ranks launch
 * theirs only when that destroy has returned. */
static void a_destroy_waits_for_no_kernel_of_another_thread(void)
{
    const int rounds = 40;
    tutti_comm *parent = fresh(10), *child;
    double destroy_s = 0;
    for (int round = 0; round < rounds && tutti_comm_poll(parent) == TUTTI_OK; round++) {
        check_sum(parent, 15);
        CHECK_WORKS(tutti_comm_split(&child, parent, 0, 0, OPTIONS(.blocking = true)));
        check_sum(child, 15);
        keep_in_step();

        const double start_s = now_s();
        const bool is_early = rank == 0 && round > 0;
        tutti_request sum;
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, destroy, child) == 0);
        if (is_early) {
            pause_s(destroy_s * round / rounds);
            sum = start_sum(parent, 0, rank, COUNT);
        }
        pthread_join(thread, NULL);
        destroy_s = round ? destroy_s : now_s() - start_s;

        keep_in_step();
        CHECK_WORKS(tutti_wait(is_early ? sum : start_sum(parent, 0, rank, COUNT), 10));
        CHECK(sum_is_right(parent, 0, 15, COUNT));
    }
    retire(parent);
}

CU_TestInfo streaming[] = {
    TEST(calls_follow_their_streams_and_do_not_block),
    TEST(a_graph_outlasts_the_cache_of_plans),
    TEST(an_alltoallv_that_forwards_can_be_captured),
    TEST(rounds_of_capture_replay_and_destroy_leak_nothing),
    TEST(a_replay_that_a_rank_misses_times_out),
    TEST(an_abort_ends_a_waiting_kernel),
    TEST(a_destroy_waits_for_no_kernel_of_another_thread),
    CU_TEST_INFO_NULL,
};
