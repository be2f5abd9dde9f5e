/* The checks of peer access and multicast in set-up, and the fallbacks. The backend is the host's,
 * with the functions of a GPU added, and one rank's can be made to go wrong. */
#include "api/internal.h"
#include "check.h"
#include "load/plugin_loader.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { RANKS = 6, FAULTY_RANK = 4, COUNT = 50000 };

/* Each rank's node. */
static const char even[] = "aaabbb", uneven[] = "aaabbc";

typedef enum fault {
    NO_FAULT,
    DOES_NOT_REACH,
    CANNOT_RESERVE,
    CANNOT_ATTACH,
    LOSES_STORES,
    FLIPS_A_BIT,
    MISPLACES_STORES,
    CANNOT_BIND,
    SWITCH_OMITS_A_RANK,
    SWITCH_MISSES_A_RANK,
} fault;

static fault present_fault;

/* A multicast address is the start of `switches`, by rank, and stands for all the node's `own`. */
static char own_memory[RANKS][64 * KIB], switches[RANKS][64 * KIB];

/* ---- The mock ---- */

static backend mock;

static int rank_of(const device *device)
{
    return (int)device->capacity.identity;
}

static bool has_fault(const device *device, fault fault)
{
    return present_fault == fault && rank_of(device) == FAULTY_RANK;
}

static device *mock_open(int index, status *status)
{
    device *device = host_backend.open(0, status);
    if (device) {
        device->backend = &mock;
        device->capacity.identity = (uint64_t)index;
        device->can_multicast = true;
    }
    return device;
}

static bool mock_reaches(device *device, const char *bus_id)
{
    (void)bus_id;
    return !has_fault(device, DOES_NOT_REACH);
}

static bool mock_reserve(device *device, memory_kind kind, size_t bytes, void **memory,
                         memory_handle *handle, status *status)
{
    return has_fault(device, CANNOT_RESERVE) && kind == MEMORY_SHARED
               ? fail(status, "no memory to share")
               : host_backend.reserve(device, kind, bytes, memory, handle, status);
}

static bool mock_attach(device *device, const memory_handle *handle, void **memory, status *status)
{
    return has_fault(device, CANNOT_ATTACH) ? fail(status, "no way to attach")
                                            : host_backend.attach(device, handle, memory, status);
}

static bool mock_build_multicast(device *device, multicast_stage stage, const memory_handle *notes,
                                 memory_handle *own, status *status)
{
    const int rank = rank_of(device);
    own->words[0] = stage == MULTICAST_CREATE ? (uint64_t)rank : own->words[0];
    if (stage == MULTICAST_ENTER && (int)notes[0].words[0] != rank - device->multicast_buffer.place)
        return fail(status, "the note is not from the node's first rank");
    if (stage == MULTICAST_BIND) {
        device->multicast_buffer.own = own_memory[rank];
        device->multicast_buffer.all = switches[rank];
    }
    return stage != MULTICAST_BIND || !has_fault(device, CANNOT_BIND) || fail(status, "no binding");
}

static void mock_drop_multicast(device *device)
{
    device->multicast_buffer = (multicast_buffer){0};
}

static void reduce_and_multicast(const device *device, size_t to, size_t from, size_t bytes)
{
    const int first = rank_of(device) - device->multicast_buffer.place;
    const int end = first + device->multicast_buffer.ranks;
    for (size_t at = 0; at < bytes; at += sizeof(float)) {
        float sum = 0, part;
        for (int rank = first + has_fault(device, SWITCH_OMITS_A_RANK); rank < end; rank++) {
            memcpy(&part, &own_memory[rank][from + at], sizeof part);
            sum += part;
        }
        for (int rank = first + has_fault(device, SWITCH_MISSES_A_RANK); rank < end; rank++)
            memcpy(&own_memory[rank][to + at], &sum, sizeof sum);
    }
}

static bool mock_copy_in_kernel(device *device, void *to, const void *from, size_t bytes,
                                bool by_multicast, status *status)
{
    (void)status;
    const char *all = device->multicast_buffer.all;
    if (by_multicast)
        reduce_and_multicast(device, (size_t)((char *)to - all), (size_t)((const char *)from - all),
                             bytes);
    else if (has_fault(device, MISPLACES_STORES))
        memcpy((char *)to + GRAIN_BYTES, from, bytes - GRAIN_BYTES);
    else if (!has_fault(device, LOSES_STORES))
        memcpy(to, from, bytes);
    if (has_fault(device, FLIPS_A_BIT))
        ((char *)to)[bytes - sizeof(float)] ^= 1;
    return true;
}

/* ---- The tests ---- */

static tutti_comm *comms[RANKS];

/* Returns what the ranks printed, which needs freeing. */
static char *set_up(const char *nodes, fault fault, bool as_application)
{
    unique_id unique_id;
    status status;
    FILE *log = tmpfile();
    const int standard_error = dup(STDERR_FILENO);
    present_fault = fault;
    memset(own_memory, 0, sizeof own_memory);
    CHECK_OK(unique_id_create_local(&unique_id, &status), &status);
    dup2(fileno(log), STDERR_FILENO);
    for (int rank = 0; rank < RANKS; rank++) {
        const char node[] = {nodes[rank], 0};
        config config;
        config_read(&config, TUTTI_OPTIONS(.node = node, .net = TUTTI_TCP, .timeout_s = 60), NULL,
                    &status);
        config.backend = &mock;
        config.gpu = rank;
        (as_application ? comm_begin : comm_create)(&comms[rank], &unique_id, rank, RANKS, &config);
    }
    for (int rank = 0; rank < RANKS; rank++)
        CHECK_EQUAL(tutti_comm_wait(comms[rank], TUTTI_DEFAULT_TIMEOUT), TUTTI_OK);
    dup2(standard_error, STDERR_FILENO);
    close(standard_error);

    char *printed = calloc(4 * KIB, 1);
    CHECK(pread(fileno(log), printed, 4 * KIB - 1, 0) >= 0);
    fclose(log);
    return printed;
}

static void check_all_agree(bool has_peer_access, bool has_multicast)
{
    for (int rank = 0; rank < RANKS - 1; rank++) {
        const worker *worker = comms[rank]->worker;
        const int neighbour = rank < 3 ? (rank + 1) % 3 : 7 - rank;
        CHECK_EQUAL(worker->connections.peers[neighbour].shares_memory, has_peer_access);
        CHECK_EQUAL(worker->device->multicast_buffer.all != NULL, has_multicast);
    }
}

static void check_sum(const char *algorithm)
{
    static int values[RANKS][COUNT];
    call call = {ALL_REDUCE, RANKS, .type = TYPE_INT32, .op = OP_SUM, true, .count = COUNT};
    tutti_request requests[RANKS];
    status status;
    CHECK_OK(algorithm_find(algorithm, &call.algorithm, &status), &status);
    for (int rank = 0; rank < RANKS; rank++) {
        for (int i = 0; i < COUNT; i++)
            values[rank][i] = rank * i;
        CHECK_EQUAL(comm_run(comms[rank], &call, values[rank], values[rank], &requests[rank]),
                    TUTTI_OK);
    }
    int wrong = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        CHECK_EQUAL(tutti_wait(requests[rank], TUTTI_DEFAULT_TIMEOUT), TUTTI_OK);
        for (int i = 0; i < COUNT; i++)
            wrong += values[rank][i] != 15 * i;
    }
    CHECK_EQUAL(wrong, 0);
}

static void tear_down(char *printed)
{
    for (int rank = 0; rank < RANKS; rank++)
        CHECK_EQUAL(tutti_comm_destroy(comms[rank]), TUTTI_OK);
    free(printed);
}

static void paths_that_work_are_used_in_silence(void)
{
    char *printed = set_up(uneven, NO_FAULT, false);
    check_that(!*printed, __FILE__, __LINE__, "%s", printed);
    check_all_agree(true, true);
    check_sum("ring");
    tear_down(printed);
}

static void every_rank_falls_back_from_one_ranks_fault(void)
{
    static const struct {
        fault fault;
        const char *cause;
    } cases[] = {
        {CANNOT_RESERVE, "no memory to share"},
        {CANNOT_ATTACH, "no way to attach"},
        {LOSES_STORES, "1024 of the 1024 values that rank 4 wrote to rank 3 are wrong"},
        {FLIPS_A_BIT, ": 1 of the 1024 values that rank 4 wrote to rank 3 are wrong"},
        {MISPLACES_STORES, "values that rank 4 wrote to rank 3 are wrong"},
        {CANNOT_BIND, "no binding"},
        {SWITCH_OMITS_A_RANK, "1024 of the 1024 values that rank 4 wrote to rank 3 are wrong"},
        {SWITCH_MISSES_A_RANK, "1024 of the 1024 values that rank 4 wrote to rank 3 are wrong"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const bool is_of_multicast = cases[i].fault >= CANNOT_BIND;
        in_case("fault %d", cases[i].fault);
        char *printed = set_up(even, cases[i].fault, false);
        CHECK_CONTAINS(printed, is_of_multicast ? "multicast does not work"
                                                : "peer access between GPUs does not work");
        CHECK_CONTAINS(printed, cases[i].cause);
        CHECK(strchr(printed, '\n') == strrchr(printed, '\n'));
        check_all_agree(is_of_multicast, false);
        check_sum("nvls_tree");
        tear_down(printed);
    }
}

static void gpus_without_peer_access_are_no_fault(void)
{
    char *printed = set_up(uneven, DOES_NOT_REACH, false);
    CHECK(!*printed);
    check_all_agree(false, false);
    check_sum("auto");
    tear_down(printed);
}

static void an_application_gets_a_multicast_buffer_only_if_it_may_use_one(void)
{
    static const char *const settings[][2] = {
        {"TUTTI_MULTICAST", ""}, {"TUTTI_MULTICAST", "on"}, {"TUTTI_ALGO", "nvls_tree"}};
    for (int i = 0; i < COUNT_OF(settings); i++) {
        setenv(settings[i][0], settings[i][1], true);
        char *printed = set_up(even, NO_FAULT, true);
        check_all_agree(true, *settings[i][1]);
        tear_down(printed);
        unsetenv(settings[i][0]);
    }
}

int main(void)
{
    mock = host_backend;
    mock.open = mock_open;
    mock.reaches = mock_reaches;
    mock.reserve = mock_reserve;
    mock.attach = mock_attach;
    mock.build_multicast = mock_build_multicast;
    mock.drop_multicast = mock_drop_multicast;
    mock.copy_in_kernel = mock_copy_in_kernel;
    return run_suite("peer_access",
                     (CU_TestInfo[]){
                         TEST(paths_that_work_are_used_in_silence),
                         TEST(every_rank_falls_back_from_one_ranks_fault),
                         TEST(gpus_without_peer_access_are_no_fault),
                         TEST(an_application_gets_a_multicast_buffer_only_if_it_may_use_one),
                         CU_TEST_INFO_NULL,
                     });
}
