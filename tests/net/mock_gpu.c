/* The host backend with a GPU's attributes, and with its faults. */
#include "mock_gpu.h"

#include "api/introspection.h"
#include "check.h"
#include "comm/comm.h"
#include "plan/link_source.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 2, ALL_REDUCES = 2 };

static mock_job running;
static backend mock_backend;
static atomic_int exposed_regions;

/* The last region of this thread's rank, which is the check's when it copies. */
static _Thread_local region exposed;

static device *mock_open(int index, status *status)
{
    device *device = host_backend.open(index, status);
    if (device) {
        device->backend = &mock_backend;
        snprintf(device->bus_id, sizeof device->bus_id, "00ff:ff:00.0");
        device->can_expose = true;
        device->needs_flush = running.needs_flush;
    }
    return device;
}

static bool mock_reserve(device *device, memory_kind kind, size_t bytes, void **memory,
                         memory_handle *handle, status *status)
{
    if (!host_backend.reserve(device, kind, bytes, memory, handle, status))
        return false;
    if (kind == MEMORY_EXPOSED) {
        exposed = (region){*memory, bytes, NO_DESCRIPTOR};
        exposed_regions++;
    }
    return true;
}

static int mock_export_dma_buf(device *device, void *memory, size_t bytes)
{
    (void)device, (void)memory, (void)bytes;
    return NO_DESCRIPTOR;
}

static bool mock_copy(device *device, void *to, const void *from, size_t bytes, status *status)
{
    const bool is_exposed = (uintptr_t)from - (uintptr_t)exposed.start < exposed.bytes;
    const bool copied = host_backend.copy(device, to, from, bytes, status);
    if (is_exposed && running.fault == GPU_FLIPS_A_BIT)
        ((char *)to)[bytes - 1] ^= 1;
    if (is_exposed && running.fault == GPU_SEES_NOTHING)
        memset(to, 0, bytes);
    return copied;
}

static tutti_result create_comms(tutti_comm *comms[RANKS])
{
    mock_backend = host_backend;
    mock_backend.open = mock_open;
    mock_backend.reserve = mock_reserve;
    mock_backend.export_dma_buf = mock_export_dma_buf;
    mock_backend.copy = mock_copy;
    unique_id id;
    status status;
    if (!CHECK_OK(unique_id_create_local(&id, &status), &status))
        return TUTTI_SYSTEM_ERROR;
    for (int rank = 0; rank < RANKS; rank++) {
        config config;
        const tutti_options *options =
            TUTTI_OPTIONS(.node = rank ? "b" : "a", .net = running.net, .timeout_s = 60,
                          .algorithm = running.algorithm, .chunk_bytes = running.chunk_bytes);
        if (!CHECK_OK(config_read(&config, options, NULL, &status), &status))
            return TUTTI_SYSTEM_ERROR;
        config.backend = running.has_gpus ? &mock_backend : &host_backend;
        comm_create(&comms[rank], &id, rank, RANKS, &config);
    }
    tutti_result result = TUTTI_OK;
    for (int rank = 0; !result && rank < RANKS; rank++)
        result = tutti_comm_wait(comms[rank], TUTTI_DEFAULT_TIMEOUT);
    return result;
}

static tutti_result all_reduce(tutti_comm *comms[RANKS], uint32_t *buffers, uint32_t seed,
                               int *wrong)
{
    const size_t count = (size_t)running.count;
    tutti_request requests[RANKS] = {0};
    for (size_t i = 0; i < RANKS * count; i++)
        buffers[i] = (uint32_t)scramble(seed + i);
    for (size_t rank = 0; rank < RANKS; rank++)
        tutti_all_reduce(comms[rank], &buffers[rank * count], &buffers[rank * count], count,
                         TUTTI_UINT32, TUTTI_SUM, NULL, &requests[rank]);
    tutti_result result = TUTTI_OK;
    for (int rank = 0; !result && rank < RANKS; rank++)
        result = tutti_wait(requests[rank], TUTTI_DEFAULT_TIMEOUT);
    for (size_t i = 0; !result && i < RANKS * count; i++)
        *wrong += buffers[i] !=
                  (uint32_t)(scramble(seed + i % count) + scramble(seed + count + i % count));
    return result;
}

static int count_inherited_slots(worker *worker)
{
    worker_lock(worker);
    const pid_t child = fork();
    if (child == 0) {
        int count = 0;
        for (int i = 0; i < worker->connections.all.count; i++) {
            const net_endpoint *endpoint = &worker->connections.all.items[i]->net_endpoint;
            count += endpoint->outbox && endpoint->slot_bytes &&
                     msync(endpoint->region.start, 1, MS_ASYNC) == 0;
        }
        _exit(count);
    }
    worker_unlock(worker);
    int ending = 0;
    CHECK(waitpid(child, &ending, 0) == child && WIFEXITED(ending));
    return WEXITSTATUS(ending);
}

static void run(mock_outcome *outcome)
{
    tutti_comm *comms[RANKS] = {0};
    uint32_t *buffers = calloc(RANKS * (size_t)running.count, sizeof *buffers);
    outcome->result = buffers ? create_comms(comms) : TUTTI_SYSTEM_ERROR;
    if (outcome->result == TUTTI_OK) {
        const network *network = proxy_network(comms[0]->worker->connections.proxy);
        outcome->reaches_device = network->reaches_device;
        outcome->has_failed_check = network->has_failed_check;
        outcome->nics = comms[0]->view->link_source->nics;
        snprintf(outcome->net, sizeof outcome->net, "%s", network->transport->name);
        snprintf(outcome->path, sizeof outcome->path, "%s", network->path);
    }
    for (uint32_t i = 0; buffers && !outcome->result && i < ALL_REDUCES; i++) {
        if (i)
            outcome->inherited_slots = count_inherited_slots(comms[0]->worker);
        if (i && running.meanwhile)
            running.meanwhile();
        outcome->result = all_reduce(comms, buffers, i << 30, &outcome->wrong);
    }
    snprintf(outcome->error, sizeof outcome->error, "%s", outcome->result ? tutti_error() : "");
    for (int rank = 0; rank < RANKS; rank++) {
        const tutti_result result = tutti_comm_destroy(comms[rank]);
        outcome->result = outcome->result ? outcome->result : result;
    }
    free(buffers);
}

mock_outcome mock_job_run(mock_job job)
{
    mock_outcome outcome = {0};
    running = job;
    exposed_regions = 0;
    const int printed = memfd_create("stderr", 0), standard_error = dup(STDERR_FILENO);
    dup2(printed, STDERR_FILENO);
    run(&outcome);
    dup2(standard_error, STDERR_FILENO);
    CHECK(pread(printed, outcome.printed, sizeof outcome.printed - 1, 0) >= 0);
    close(printed);
    close(standard_error);
    outcome.exposed_regions = exposed_regions;
    return outcome;
}

/* Each rank reserves one region for its check. */
void check_gpudirect_and_its_fallback(tutti_net net)
{
    const char *const findings[] = {[GPU_FLIPS_A_BIT] = "failed its check: 1 of 65536 words",
                                    [GPU_SEES_NOTHING] = "failed its check: 65536 of 65536 words"};
    for (gpu_fault fault = GPU_SOUND; fault <= GPU_SEES_NOTHING; fault++) {
        in_case("fault %d", fault);
        const mock_outcome outcome = mock_job_run((mock_job){
            net, .has_gpus = true, .needs_flush = true, .fault = fault, .count = 100000});
        check_that(outcome.result == TUTTI_OK, __FILE__, __LINE__, "%s", outcome.error);
        CHECK_EQUAL(outcome.wrong, 0);
        CHECK(outcome.reaches_device == !fault && outcome.has_failed_check == !!fault);
        if (fault) {
            CHECK_EQUAL(outcome.exposed_regions, RANKS);
            CHECK_EQUAL(outcome.inherited_slots, 0);
            CHECK_CONTAINS(outcome.path, "pinned host memory");
            CHECK_CONTAINS(outcome.printed, findings[fault]);
        } else {
            CHECK(outcome.exposed_regions > RANKS && !*outcome.printed);
            CHECK(strstr(outcome.path, "GPUDirect RDMA") == outcome.path);
        }
    }
}
