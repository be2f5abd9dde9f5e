/* NCCL's semantics, with one thread driving three ranks. Built WITH_CUDA, it knows only NCCL's own
 * header and libnccl.so.2. Otherwise the layer is linked in, on the host. */
#include "../check.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WITH_CUDA
#include <nccl.h>
#define HAS_NCCL_2_30 (NCCL_VERSION_CODE >= 23000)
typedef cudaStream_t stream;
#else
#include "abi.h"
#define HAS_NCCL_2_30 1
typedef void *stream;
#define NCCL_CONFIG_INITIALIZER                                                                    \
    {                                                                                              \
        sizeof(ncclConfig_t), NCCL_CONFIG_MAGIC, .blocking = NCCL_UNSET, .splitShare = NCCL_UNSET, \
                                                 .maxCTAs = NCCL_UNSET                             \
    }
#endif

enum { RANKS = 3, COUNT = 100003, ROOM = RANKS * COUNT };

#define FOR_RANKS(rank) for (int rank = 0; rank < RANKS; rank++)
#define CHECK_GIVES(call, result, words)               \
    do {                                               \
        CHECK_EQUAL(call, result);                     \
        CHECK_CONTAINS(ncclGetLastError(NULL), words); \
    } while (0)
#define CHECK_WORKS(call) \
    check_that((call) == ncclSuccess, __FILE__, __LINE__, "%s: %s", #call, ncclGetLastError(NULL))
#define TOGETHER(...)                  \
    do {                               \
        CHECK_WORKS(ncclGroupStart()); \
        FOR_RANKS (r)                  \
            CHECK_WORKS(__VA_ARGS__);  \
        CHECK_WORKS(ncclGroupEnd());   \
    } while (0)

static ncclComm_t comms[RANKS];
static stream streams[RANKS], other_streams[RANKS];
static float *in[RANKS], *out[RANKS], seen[ROOM];

static void copy(void *to, const void *from, size_t bytes)
{
#ifdef WITH_CUDA
    CHECK(!cudaDeviceSynchronize() && !cudaMemcpy(to, from, bytes, cudaMemcpyDefault) &&
          !cudaDeviceSynchronize());
#else
    memcpy(to, from, bytes);
#endif
}

/* Element i of rank r's input is 1,000,000 r + i. */
static void fill_inputs(void)
{
    FOR_RANKS (r) {
        for (int i = 0; i < ROOM; i++)
            seen[i] = (float)(1000000 * r + i);
        copy(in[r], seen, sizeof seen);
    }
}

static void set_up(void)
{
    CHECK_WORKS(ncclCommInitAll(comms, RANKS, (int[RANKS]){0}));
    fill_inputs();
}

static void tear_down(ncclComm_t *all)
{
    FOR_RANKS (r)
        CHECK_WORKS(ncclCommDestroy(all[r]));
}

/* Whether a block of a rank's output goes up from `first` by `step`. */
static bool holds(int rank, int block, int first, int step)
{
    copy(seen, out[rank] + (ptrdiff_t)block * COUNT, COUNT * sizeof(float));
    for (int i = 0; i < COUNT; i++)
        if (seen[i] != (float)(first + i * step))
            return false;
    return true;
}

static ncclResult_t sum(ncclComm_t comm, int r, ncclRedOp_t op)
{
    return ncclAllReduce(in[r], out[r], COUNT, ncclFloat32, op, comm, streams[r]);
}

static ncclResult_t settled(ncclComm_t comm)
{
    ncclResult_t state = ncclInProgress;
    ncclResult_t asked = ncclSuccess;
    while (state == ncclInProgress && asked == ncclSuccess)
        asked = ncclCommGetAsyncError(comm, &state);
    return asked ? asked : state;
}

static void every_operation(void)
{
    const ncclDataType_t type = ncclFloat32;
    set_up();
    TOGETHER(sum(comms[r], r, ncclSum));
    CHECK(holds(0, 0, 3000000, 3));
    TOGETHER(sum(comms[r], r, ncclMax));
    CHECK(holds(1, 0, 2000000, 1));
    TOGETHER(sum(comms[r], r, ncclAvg));
    CHECK(holds(2, 0, 1000000, 1));
    TOGETHER(
        ncclReduce(in[r], r == 1 ? out[r] : NULL, COUNT, type, ncclMin, 1, comms[r], streams[r]));
    CHECK(holds(1, 0, 0, 1) && holds(2, 0, 1000000, 1));
    TOGETHER(ncclBcast(out[r], COUNT, type, 1, comms[r], streams[r]));
    CHECK(holds(2, 0, 0, 1));
    TOGETHER(ncclBroadcast(in[r], out[r], COUNT, type, 2, comms[r], streams[r]));
    CHECK(holds(0, 0, 2000000, 1));
    TOGETHER(ncclReduceScatter(in[r], out[r], COUNT, type, ncclSum, comms[r], streams[r]));
    CHECK(holds(1, 0, 3000000 + 3 * COUNT, 3));
    TOGETHER(ncclAllGather(in[r], out[r], COUNT, type, comms[r], streams[r]));
    CHECK(holds(0, 2, 2000000, 1));
    TOGETHER(ncclAlltoAll(in[r], out[r], COUNT, type, comms[r], streams[r]));
    CHECK(holds(1, 2, 2000000 + COUNT, 1));
    TOGETHER(ncclGather(in[r], out[r], COUNT, type, 1, comms[r], streams[r]));
    CHECK(holds(1, 2, 2000000, 1) && holds(1, 1, 1000000, 1));
    TOGETHER(ncclScatter(in[r], out[r], COUNT, type, 2, comms[r], streams[r]));
    CHECK(holds(1, 0, 2000000 + COUNT, 1));
    TOGETHER(ncclAllReduce(NULL, NULL, 0, type, ncclSum, comms[r], streams[r]));
    tear_down(comms);
}

static void groups_nest_and_span_streams(void)
{
    set_up();
    CHECK_WORKS(ncclGroupStart());
    TOGETHER(ncclRecv(out[r], sizeof(float) * COUNT, ncclInt8, (r + 1) % RANKS, comms[r],
                      other_streams[r]));
    TOGETHER(ncclSend(in[r], COUNT, ncclFloat32, (r + 2) % RANKS, comms[r], streams[r]));
    CHECK_WORKS(ncclGroupEnd());
    CHECK(holds(0, 0, 1000000, 1) && holds(2, 0, 0, 1));
    tear_down(comms);
}

static void an_error_discards_its_group(void)
{
    set_up();
    CHECK_GIVES(ncclGroupEnd(), ncclInvalidUsage, "no ncclGroupStart");
    CHECK_GIVES(ncclSend(in[0], 1, ncclInt8, 0, comms[0], streams[0]), ncclInvalidUsage,
                "to itself");
    CHECK_WORKS(ncclGroupStart());
    CHECK_WORKS(sum(comms[0], 0, ncclProd));
    CHECK_GIVES(ncclBcast(in[1], 1, ncclInt8, 3, comms[1], streams[1]), ncclInvalidArgument,
                "no rank 3");
    CHECK_EQUAL(ncclGroupEnd(), ncclInvalidArgument);

    CHECK_WORKS(ncclGroupStart());
    CHECK_WORKS(sum(comms[0], 0, ncclProd));
    CHECK_GIVES(ncclGroupSimulateEnd(NULL), ncclInvalidUsage, "does not support");
    TOGETHER(sum(comms[r], r, ncclSum));
    CHECK(holds(0, 0, 3000000, 3));
    tear_down(comms);
}

static void a_sum_can_scale_its_input(void)
{
    ncclRedOp_t ops[RANKS];
    set_up();
    FOR_RANKS (r)
        CHECK_WORKS(
            ncclRedOpCreatePreMulSum(&ops[r], r ? &(float){(float)r} : in[0] + 2, ncclFloat32,
                                     r ? ncclScalarHostImmediate : ncclScalarDevice, comms[r]));
    TOGETHER(sum(comms[r], r, ops[r]));
    CHECK(holds(1, 0, 5000000, 2 + 1 + 2));
    CHECK_WORKS(ncclRedOpDestroy(ops[0], comms[0]));
    CHECK_GIVES(sum(comms[0], 0, ops[0]), ncclInvalidArgument, "no operator");
    tear_down(comms);
}

static void windows_are_registered_together(void)
{
    ncclWindow_t windows[RANKS][2];
    void *hint;
    set_up();
    CHECK_WORKS(ncclGroupStart());
    TOGETHER(ncclCommWindowRegister(comms[r], in[r], sizeof seen, &windows[r][0],
                                    NCCL_WIN_COLL_SYMMETRIC));
    TOGETHER(ncclCommWindowRegister(comms[r], out[r], sizeof seen, &windows[r][1],
                                    NCCL_WIN_COLL_SYMMETRIC));
    CHECK_WORKS(ncclGroupEnd());
    TOGETHER(ncclReduceScatter(in[r], out[r], COUNT, ncclFloat32, ncclSum, comms[r], streams[r]));
    CHECK(holds(2, 0, 3000000 + 6 * COUNT, 3));
    FOR_RANKS (r)
        CHECK_WORKS(ncclCommWindowDeregister(comms[r], windows[r][0]));
    CHECK_WORKS(ncclCommRegister(comms[1], in[1], sizeof seen, &hint));
    TOGETHER(sum(comms[r], r, ncclSum));
    CHECK(holds(0, 0, 3000000, 3));
    CHECK_WORKS(ncclCommDeregister(comms[1], hint));
    tear_down(comms);
}

static void *exchange_alone(void *place)
{
    static ncclResult_t results[RANKS];
    const ptrdiff_t r = (ncclComm_t *)place - comms;
    results[r] = ncclAlltoAll(in[r], out[r], COUNT, ncclFloat32, comms[r], streams[r]);
    return &results[r];
}

/* PyTorch does not poll after it, even where it has connections to open. */
static void check_a_lone_alltoall_is_launched(void)
{
    pthread_t threads[RANKS];
    FOR_RANKS (r)
        pthread_create(&threads[r], NULL, exchange_alone, &comms[r]);
    FOR_RANKS (r) {
        void *result;
        pthread_join(threads[r], &result);
        CHECK_WORKS(*(ncclResult_t *)result);
    }
}

static void a_communicator_that_does_not_block_is_polled(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclComm_t children[RANKS];
    ncclUniqueId id;
    int answer;
    config.blocking = 0;
    CHECK_WORKS(ncclGetUniqueId(&id));
    FOR_RANKS (r) {
        const ncclResult_t result = ncclCommInitRankConfig(&comms[r], RANKS, id, r, &config);
        if (r == 0 && CHECK_EQUAL(result, ncclInProgress)) {
            CHECK_GIVES(sum(comms[0], 0, ncclSum), ncclInvalidArgument, "too early");
            CHECK_EQUAL(ncclCommCount(comms[0], &answer), ncclInvalidArgument);
            CHECK_EQUAL(ncclCommDestroy(comms[0]), ncclInvalidArgument);
        }
    }
    FOR_RANKS (r)
        CHECK_WORKS(settled(comms[r]));
    check_a_lone_alltoall_is_launched();

    FOR_RANKS (r) {
        const ncclResult_t result =
            ncclCommSplit(comms[r], r == 1 ? NCCL_SPLIT_NOCOLOR : 7, -r, &children[r], NULL);
        CHECK(r > 0 || (result == ncclInProgress && !children[0]));
    }
    FOR_RANKS (r)
        CHECK_WORKS(settled(comms[r]));
    CHECK(!children[1] && !ncclCommUserRank(children[0], &answer) && answer == 1);
    for (int r = 0; r < RANKS; r += 2)
        CHECK(sum(children[r], r, ncclSum) % ncclInProgress == ncclSuccess);
    for (int r = 0; r < RANKS; r += 2)
        CHECK(!settled(children[r]) &&
              ncclCommFinalize(children[r]) % ncclInProgress == ncclSuccess);
    CHECK(!settled(children[0]) && !settled(children[2]) && holds(0, 0, 2000000, 2));
    CHECK_GIVES(ncclCommFinalize(children[0]), ncclInvalidArgument, "too late");
    tear_down(children);
    tear_down(comms);
}

static void survivors_shrink_after_an_abort(void)
{
    ncclComm_t survivors[RANKS] = {0};
    set_up();
    CHECK_WORKS(ncclCommAbort(comms[1]));
    comms[1] = NULL;
    CHECK_WORKS(settled(comms[2]));
    ncclResult_t state = sum(comms[0], 0, ncclSum);
    while (state == ncclSuccess)
        CHECK_WORKS(ncclCommGetAsyncError(comms[0], &state));
    CHECK_GIVES(state, ncclRemoteError, "rank 1 aborted");

    CHECK_WORKS(ncclGroupStart());
    for (int r = 0; r < RANKS; r += 2)
        CHECK_WORKS(ncclCommShrink(comms[r], &(int){1}, 1, &survivors[r], NULL, NCCL_SHRINK_ABORT));
    CHECK_WORKS(ncclGroupEnd());
    TOGETHER(r == 1 ? ncclSuccess : sum(survivors[r], r, ncclSum));
    CHECK(holds(2, 0, 2000000, 2));
    tear_down(survivors);
    CHECK_WORKS(ncclCommFinalize(comms[2]));
    tear_down(comms);
}

static void a_revoked_communicator_can_be_shrunk(void)
{
    ncclComm_t survivors[RANKS] = {0};
    set_up();
    CHECK_GIVES(ncclCommRevoke(comms[0], 1), ncclInvalidArgument, "no flag 1");
    FOR_RANKS (r)
        CHECK(!ncclCommRevoke(comms[r], 0) && !settled(comms[r]));
    CHECK_GIVES(sum(comms[0], 0, ncclSum), ncclInvalidUsage, "after ncclCommRevoke");
    TOGETHER(r == 1 ? ncclSuccess : ncclCommShrink(comms[r], &(int){1}, 1, &survivors[r], NULL, 0));
    TOGETHER(r == 1 ? ncclSuccess : sum(survivors[r], r, ncclSum));
    CHECK(holds(2, 0, 2000000, 2));
    tear_down(survivors);
    tear_down(comms);
}

/* A process that is no rank makes the id, and stays until `*stay` is closed. */
static pid_t start_maker(ncclUniqueId *id, int *stay)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    const pid_t maker = fork();
    if (maker == 0) {
        dup2(ends[1], STDIN_FILENO);
        close(ends[0]);
        execl("/proc/self/exe", "test_nccl", "id", NULL);
        _exit(1);
    }
    close(ends[1]);
    CHECK_EQUAL(read(*stay = ends[0], id, sizeof *id), sizeof *id);
    return maker;
}

static int be_the_maker(void)
{
    ncclUniqueId id;
    return ncclGetUniqueId(&id) || write(STDIN_FILENO, &id, sizeof id) != sizeof id ||
           read(STDIN_FILENO, &id, 1) != 0;
}

static void end_maker(pid_t maker, int stay)
{
    int how = -1;
    close(stay);
    CHECK(waitpid(maker, &how, 0) == maker && how == 0);
}

static void the_maker_of_an_id_is_needed_only_for_set_up(void)
{
    ncclUniqueId id;
    int stay;
    pid_t maker = start_maker(&id, &stay);
    fill_inputs();
    TOGETHER(ncclCommInitRank(&comms[RANKS - 1 - r], RANKS, id, RANKS - 1 - r));
    end_maker(maker, stay);
    TOGETHER(sum(comms[r], r, ncclSum));
    CHECK(holds(0, 0, 3000000, 3));
    tear_down(comms);

    maker = start_maker(&id, &stay);
    end_maker(maker, stay);
    FOR_RANKS (r)
        CHECK_GIVES(ncclCommInitRank(&comms[r], RANKS, id, r), ncclRemoteError,
                    "the process that made the id has died or left");
    tear_down(comms);
}

/* A program built with an older header has a shorter config, and with a newer one a longer. */
static void a_config_may_have_any_size(void)
{
    struct {
        ncclConfig_t known;
        char later[256];
    } config = {NCCL_CONFIG_INITIALIZER};
    ncclUniqueId id;
    memset(config.later, 1, sizeof config.later);
    config.known.netName = "carrier pigeon";
    config.known.size = sizeof config;
    CHECK_WORKS(ncclGetUniqueId(&id));
    CHECK_GIVES(ncclCommInitRankConfig(&comms[0], 1, id, 0, &config.known), ncclInvalidUsage,
                "not 'carrier pigeon'");
    config.known.size = offsetof(ncclConfig_t, cgaClusterSize);
    CHECK_WORKS(ncclCommInitRankConfig(&comms[0], 1, id, 0, &config.known));
    CHECK_WORKS(ncclCommDestroy(comms[0]));
}

#ifdef WITH_CUDA
/* Set-up checks peer access with kernels of its own. */
static void set_up_finishes_beside_a_kernel_that_waits(void)
{
    ncclComm_t others[RANKS];
    set_up();
    TOGETHER(sum(comms[r], r, ncclSum));
    CHECK(holds(0, 0, 3000000, 3));
    CHECK_WORKS(sum(comms[0], 0, ncclSum));
    CHECK_WORKS(ncclCommInitAll(others, RANKS, (int[RANKS]){0}));
    CHECK_EQUAL(cudaStreamQuery(streams[0]), cudaErrorNotReady);
    TOGETHER(r ? sum(comms[r], r, ncclSum) : ncclSuccess);
    TOGETHER(sum(others[r], r, ncclMax));
    CHECK(holds(1, 0, 2000000, 1));
    tear_down(others);
    tear_down(comms);
}
#endif

#if HAS_NCCL_2_30
static void a_communicator_grows(void)
{
    ncclComm_t parents[RANKS] = {0};
    ncclUniqueId id;
    fill_inputs();
    CHECK_WORKS(ncclCommInitAll(parents, 2, (int[2]){0}));
    CHECK_WORKS(ncclCommGetUniqueId(parents[1], &id));
    CHECK_GIVES(ncclCommGrow(parents[0], RANKS, NULL, 0, &comms[0], NULL), ncclInvalidArgument,
                "must give -1");
    TOGETHER(ncclCommGrow(parents[r], RANKS, r ? &id : NULL, parents[r] ? -1 : r, &comms[r], NULL));
    tear_down(parents);
    TOGETHER(ncclAllGather(in[r], out[r], COUNT, ncclFloat32, comms[r], streams[r]));
    CHECK(holds(0, 2, 2000000, 1) && holds(2, 1, 1000000, 1));
    tear_down(comms);
}

static void memory_and_windows_can_be_asked_about(void)
{
    uint64_t before, after, suspendable;
    ncclWindow_t window;
    void *buffer;
    set_up();
    CHECK_WORKS(ncclCommMemStats(comms[0], ncclStatGpuMemTotal, &before));
    TOGETHER(sum(comms[r], r, ncclSum));
    CHECK_WORKS(ncclCommMemStats(comms[0], ncclStatGpuMemTotal, &after));
    CHECK_WORKS(ncclCommMemStats(comms[0], ncclStatGpuMemSuspend, &suspendable));
    CHECK(before > 0 && after > before && suspendable == 0);

    CHECK_WORKS(ncclCommWindowRegister(comms[1], in[1], sizeof seen, &window, 0));
    CHECK(!ncclWinGetUserPtr(comms[1], window, &buffer) && buffer == in[1]);
    CHECK_GIVES(ncclWinGetUserPtr(comms[0], window, &buffer), ncclInvalidArgument, "no such");
    CHECK_WORKS(ncclCommWindowDeregister(comms[1], window));
    tear_down(comms);
}
#endif

#ifndef WITH_CUDA /* NCCL declares these for C++ only, or from 2.31 */
ncclResult_t ncclPutSignal(void);

static void properties_say_that_there_is_no_device_api(void)
{
    /* NCCL 2.29.2's struct ends before nLsaTeams. */
    ncclCommProperties_t properties = {offsetof(ncclCommProperties_t, nLsaTeams), NCCL_CONFIG_MAGIC,
                                       .deviceApiSupport = true, .nLsaTeams = 77};
    set_up();
    CHECK_WORKS(ncclCommQueryProperties(comms[2], &properties));
    CHECK(properties.rank == 2 && properties.nRanks == RANKS && !properties.deviceApiSupport);
    CHECK_EQUAL(properties.nLsaTeams, 77);
    CHECK_EQUAL(ncclTeamLsa(comms[2]).nRanks * ncclTeamRail(comms[2]).nRanks, RANKS);
    CHECK_EQUAL(ncclTeamRankToWorld(comms[2], ncclTeamLsa(comms[2]), 0), 2);
    tear_down(comms);
}

static void a_refusal_says_why_and_fails_its_group(void)
{
    set_up();
    CHECK_WORKS(ncclGroupStart());
    CHECK_WORKS(sum(comms[0], 0, ncclProd));
    CHECK_GIVES(ncclPutSignal(), ncclInvalidUsage, "does not support ncclPutSignal: it has no one");
    CHECK_EQUAL(ncclGroupEnd(), ncclInvalidUsage);
    CHECK_GIVES(ncclAllReduceConfig(in[0], out[0], 1, ncclInt8, ncclSum, comms[0], NULL, seen),
                ncclInvalidUsage, "give ncclAllReduceConfig NULL");
    TOGETHER(ncclAllReduceConfig(in[r], out[r], COUNT, ncclFloat32, ncclSum, comms[r], NULL, NULL));
    CHECK(holds(0, 0, 3000000, 3));
    tear_down(comms);
}
#endif

static CU_TestInfo tests[] = {
    TEST(every_operation),
    TEST(groups_nest_and_span_streams),
    TEST(an_error_discards_its_group),
    TEST(a_sum_can_scale_its_input),
    TEST(windows_are_registered_together),
    TEST(a_communicator_that_does_not_block_is_polled),
    TEST(survivors_shrink_after_an_abort),
    TEST(a_revoked_communicator_can_be_shrunk),
    TEST(the_maker_of_an_id_is_needed_only_for_set_up),
    TEST(a_config_may_have_any_size),
#if HAS_NCCL_2_30
    TEST(a_communicator_grows),
    TEST(memory_and_windows_can_be_asked_about),
#endif
#ifdef WITH_CUDA
    TEST(set_up_finishes_beside_a_kernel_that_waits),
#else
    TEST(properties_say_that_there_is_no_device_api),
    TEST(a_refusal_says_why_and_fails_its_group),
#endif
    CU_TEST_INFO_NULL,
};

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "id") == 0)
        return be_the_maker();
    FOR_RANKS (r) {
        if (ncclMemAlloc((void **)&in[r], sizeof seen) ||
            ncclMemAlloc((void **)&out[r], sizeof seen)) {
            printf("skipped: %s\n", ncclGetLastError(NULL));
            return EXIT_SKIPPED;
        }
#ifdef WITH_CUDA
        cudaStreamCreateWithFlags(&streams[r], cudaStreamNonBlocking);
        cudaStreamCreateWithFlags(&other_streams[r], cudaStreamNonBlocking);
#endif
    }
    setenv("TUTTI_TIMEOUT", "20s", false);
    return run_suite("nccl", tests);
}
