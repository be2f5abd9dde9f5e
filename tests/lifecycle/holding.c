/* What communicators hold, and give back. */
#include "job.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

static int count_entries(const char *path, bool only_sockets)
{
    int count = 0;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat about;
        count += fstatat(dirfd(folder), entry->d_name, &about, 0) == 0 &&
                 (!only_sockets || S_ISSOCK(about.st_mode));
    }
    if (CHECK(folder != NULL) && folder)
        closedir(folder);
    return count;
}

/* Thread stacks and the allocator's arenas, which the C library keeps for later, are private. */
static int64_t count_shared_bytes(void)
{
    int64_t bytes = 0;
    char line[512], *end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps)) {
        const int64_t start = strtoll(line, &end, 16);
        bytes += strstr(line, "memfd:tutti") ? strtoll(end + 1, NULL, 16) - start : 0;
    }
    if (CHECK(maps != NULL) && maps)
        fclose(maps);
    return bytes;
}

static int64_t count_gpu_bytes(void)
{
    size_t unused = 0, total = 0;
#ifdef WITH_CUDA
    if (backend == TUTTI_CUDA)
        CHECK(cudaMemGetInfo(&unused, &total) == cudaSuccess);
#endif
    return (int64_t)(total - unused);
}

resources measure_resources(void)
{
    /* A thread that has been joined, or a stream that has said goodbye, lingers for a moment. */
    pause_s(0.3);
    const struct mallinfo2 heap = mallinfo2();
    return (resources){.descriptors = count_entries("/proc/self/fd", false),
                       .sockets = count_entries("/proc/self/fd", true),
                       .threads = count_entries("/proc/self/task", false),
                       .heap_bytes = (int64_t)heap.uordblks,
                       .mapped_bytes = count_shared_bytes(),
                       .gpu_bytes = count_gpu_bytes()};
}

resources measure_resources_together(void)
{
    keep_in_step();
    const resources resources = measure_resources();
    keep_in_step();
    return resources;
}

static void cycle(int number)
{
    const tutti_id id = shared_id();
    tutti_comm *parent, *child = NULL;
    tutti_comm_create(&parent, &id, rank, RANKS, OPTIONS(.blocking = number % 8 != 0));
    tutti_comm_split(&child, parent, rank / 3, 0,
                     OPTIONS(.blocking = number % 8 != 1, .share = number / 8 % 2));
    if (child && number % 8 > 2)
        start_sum(child, 1, rank, 100);
    if (number % 8 == 7)
        check_sum(parent, 15);
    if (number % 8 > 3)
        keep_in_step();
    tutti_comm *order[] = {parent, child, parent};
    for (int i = 0; i < 2; i++) {
        tutti_comm *comm = order[i + number / 16 % 2];
        CHECK(!comm ||
              (tutti_comm_abort(comm) == TUTTI_OK && tutti_comm_destroy(comm) == TUTTI_OK));
    }
}

static void cycles_of_create_split_abort_and_destroy_leak_nothing(void)
{
    const char *wanted = getenv("CYCLES");
    const int warm_up = 32, cycles = wanted ? (int)strtol(wanted, NULL, 10) : 1000;
    for (int i = 0; i < warm_up; i++)
        cycle(i);
    const resources before = measure_resources_together();
    for (int i = 0; i < cycles; i++)
        cycle(i);
    const resources after = measure_resources_together();
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.threads, before.threads);
    CHECK_EQUAL(after.mapped_bytes, before.mapped_bytes);
    CHECK_BETWEEN(after.gpu_bytes - before.gpu_bytes, -GIB, 64 * MIB);
    /* The allocator caches some freed blocks. The leak sanitizer looks more closely. */
    CHECK_BETWEEN(after.heap_bytes - before.heap_bytes, -MIB, 256 * KIB);
}

/* Nobody waits, so the communicator needs all its threads. */
static void sum_unattended(tutti_comm *comm)
{
    const tutti_request request = start_sum(comm, 0, rank, MAX_VALUES);
    while (tutti_test(request) == TUTTI_IN_PROGRESS)
        pause_s(0.001);
    CHECK(sum_is_right(comm, 0, 15, MAX_VALUES));
}

static resources cost_of_child(tutti_comm *parent, bool share)
{
    const resources before = measure_resources_together();
    tutti_comm *child;
    CHECK_WORKS(tutti_comm_split(&child, parent, 0, 0, OPTIONS(.blocking = true, .share = share)));
    sum_unattended(child);
    const resources after = measure_resources_together();
    retire(child);
    const resources cost = {.descriptors = after.descriptors - before.descriptors,
                            .sockets = after.sockets - before.sockets,
                            .threads = after.threads - before.threads,
                            .mapped_bytes = after.mapped_bytes - before.mapped_bytes,
                            .gpu_bytes = after.gpu_bytes - before.gpu_bytes};
    if (rank == 0)
        printf("\n    %s: %d sockets, %d threads, %lld KiB shared, %lld MiB of the GPU ",
               share ? "sharing" : "on its own", cost.sockets, cost.threads,
               (long long)(cost.mapped_bytes / KIB), (long long)(cost.gpu_bytes / MIB));
    return cost;
}

static void a_child_that_shares_costs_next_to_nothing(void)
{
    tutti_comm *parent = fresh(60);
    sum_unattended(parent);
    CHECK_BETWEEN(tutti_comm_memory(parent), MIB, GIB);
    const resources alone = cost_of_child(parent, false), sharing = cost_of_child(parent, true);
    CHECK(alone.threads > 0 && sharing.threads == 0);
    CHECK(sharing.descriptors <= 1 && sharing.mapped_bytes == 0);
    retire(parent);
}

CU_TestInfo holding[] = {
    TEST(a_child_that_shares_costs_next_to_nothing),
    TEST(cycles_of_create_split_abort_and_destroy_leak_nothing),
    CU_TEST_INFO_NULL,
};
