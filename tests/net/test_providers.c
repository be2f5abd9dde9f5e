/* The ofi transport against mocks of the providers that CI has no hardware for, under
 * with-two-hosts for the right to mount. Their attributes are those in libfabric 2.6's sources. */
#include "check.h"
#include "comm/config.h"
#include "mock_fabric.h"
#include "mock_gpu.h"
#include "shell.h"

#include <rdma/fabric.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>

static const mock_provider efa = {
    "efa", FI_CONTEXT2,
    FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_HMEM, 4, GIB};
static const mock_provider cxi = {"cxi", 0,   FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_ENDPOINT,
                                  8,     GIB, .refuses_write_data = true};

/* It has neither CQ data nor keys of its own. */
static const mock_provider plain = {"plain", .max_message_bytes = MIB};

/* The kernel then shows the provider's NICs, if it is EFA's or Slingshot's, and no others. */
static void install(mock_provider provider)
{
    in_case("%s", provider.name);
    mock = (mock_fabric){provider};
    CHECK_EQUAL(shell("for top in /sys/class /sys/bus; do mount -t tmpfs tmpfs $top; done; "
                      "case %s in efa) mkdir -p /sys/bus/pci/drivers/efa/0000:10:1b.0;; "
                      "cxi) mkdir -p /sys/class/cxi/cxi0;; esac",
                      provider.name)
                    ->exit_status,
                0);
}

static void check_all_well(const mock_outcome *outcome)
{
    check_that(outcome->result == TUTTI_OK && !*mock.violation, __FILE__, __LINE__, "%s; %s",
               outcome->error, mock.violation);
    CHECK_EQUAL(outcome->wrong, 0);
    CHECK_EQUAL(mock.open_objects, 0);
}

/* Two all-reduces of two ranks each send twice the buffer. Each connection's rails are within a
 * stripe of each other. */
static void check_rails_even(int64_t buffer_bytes, int64_t stripe_bytes)
{
    for (int from = 0; from < MOCK_NICS; from++)
        for (int to = 0; to < MOCK_NICS; to++)
            CHECK_BETWEEN(mock.bytes[from][to], from == to ? buffer_bytes - 2 * stripe_bytes : 0,
                          from == to ? buffer_bytes + 2 * stripe_bytes : 0);
}

static void data_is_right_in_any_order_and_fills_the_rails_evenly(void)
{
    const mock_provider providers[] = {efa, cxi, plain};
    const struct {
        int64_t chunk_bytes, buffer_bytes;
    } sizes[] = {{KIB, 400000}, {512 * KIB, 12000004}};
    for (int i = 0; i < COUNT_OF(providers) * COUNT_OF(sizes); i++) {
        install(providers[i / COUNT_OF(sizes)]);
        const int64_t chunk_bytes = sizes[i % COUNT_OF(sizes)].chunk_bytes,
                      buffer_bytes = sizes[i % COUNT_OF(sizes)].buffer_bytes;
        const mock_outcome outcome =
            mock_job_run((mock_job){TUTTI_OFI, .algorithm = "ring", .chunk_bytes = chunk_bytes,
                                    .count = (int)(buffer_bytes / 4)});
        check_all_well(&outcome);
        CHECK(mock.overtakings > 0 && mock.refusals > 0 && !mock.flushes);
        check_rails_even(buffer_bytes, MIN(chunk_bytes, 256 * KIB));
    }
}

/* The mock shows a GPU nothing that a NIC has written until that NIC has read from it. */
static void a_gpu_sees_every_rails_stripe_before_the_stamp(void)
{
    const mock_provider providers[] = {efa, cxi};
    for (int i = 0; i < COUNT_OF(providers); i++) {
        install(providers[i]);
        const mock_outcome outcome =
            mock_job_run((mock_job){TUTTI_OFI, .has_gpus = true, .needs_flush = true,
                                    .algorithm = "tree", .chunk_bytes = MIB, .count = 3000001});
        check_all_well(&outcome);
        CHECK_EQUAL(outcome.nics.kind, i ? NIC_SLINGSHOT : NIC_EFA);
        CHECK_EQUAL(outcome.nics.count, 1);
        CHECK(outcome.reaches_device && mock.flushes > 0 && mock.polled_registrations > 0);
    }
}

static void gpudirect_checks_itself(void)
{
    install(efa);
    check_gpudirect_and_its_fallback(TUTTI_OFI);

    install(cxi);
    mock.loses_gpu_writes = true;
    const mock_outcome outcome =
        mock_job_run((mock_job){TUTTI_OFI, .has_gpus = true, .needs_flush = true, .count = 1000});
    check_all_well(&outcome);
    CHECK_CONTAINS(outcome.printed, "rank 1: GPUDirect RDMA on nic0,nic1,nic2,nic3 failed");
}

static void a_provider_that_would_call_cuda_gets_host_memory(void)
{
    install(cxi);
    mock.provider.needs_cuda = true;
    const mock_outcome outcome =
        mock_job_run((mock_job){TUTTI_OFI, .has_gpus = true, .count = 1000});
    check_all_well(&outcome);
    CHECK(!outcome.reaches_device && !outcome.has_failed_check && !*outcome.printed);
    CHECK_CONTAINS(outcome.path, "cannot keep libfabric from calling CUDA");
}

static void errors_name_the_nic_and_leave_nothing_open(void)
{
    install(efa);
    mock_outcome outcome =
        mock_job_run((mock_job){TUTTI_OFI, .count = 100000, .meanwhile = mock_fabric_cut});
    CHECK_EQUAL(outcome.result, TUTTI_RANK_LOST);
    CHECK_CONTAINS(outcome.error, "says: No route to host");
    CHECK(!mock.open_objects && !*mock.violation);

    install(plain);
    outcome = mock_job_run((mock_job){TUTTI_OFI, .chunk_bytes = 4 * MIB, .count = 4000000});
    CHECK_CONTAINS(outcome.error, "nic0 writes at most 1048576 bytes at a time");
    CHECK(!mock.open_objects && !*mock.violation);
}

static const char *chosen_net(void)
{
    static mock_outcome outcome;
    outcome = mock_job_run((mock_job){.count = 10});
    check_all_well(&outcome);
    CHECK(!*outcome.printed);
    return outcome.net;
}

static void auto_takes_only_efa_and_slingshot(void)
{
    install(efa);
    CHECK_CONTAINS(chosen_net(), "ofi");
    CHECK(getenv("FI_EFA_FORK_SAFE") != NULL);
    install(cxi);
    CHECK_CONTAINS(chosen_net(), "ofi");
    install(plain);
    CHECK_CONTAINS(chosen_net(), "tcp");

    /* Containers set these two whatever they run on. */
    install(efa);
    setenv("NCCL_IB_HCA", "mlx5", true);
    CHECK_CONTAINS(chosen_net(), "ofi");
    setenv("NCCL_IB_DISABLE", "1", true);
    CHECK_CONTAINS(chosen_net(), "ofi");
    unsetenv("NCCL_IB_HCA");
    unsetenv("NCCL_IB_DISABLE");
}

static void efa_without_its_provider_is_reported(void)
{
    install(efa);
    mock.provider = plain;
    const mock_outcome outcome = mock_job_run((mock_job){.count = 10});
    check_all_well(&outcome);
    CHECK_CONTAINS(outcome.net, "tcp");
    CHECK_CONTAINS(outcome.printed, "cannot use ofi (rank 0: libfabric has no provider efa");
}

int main(void)
{
    /* The tests cover parts of /sys, which no other process must see. */
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0) {
        puts("skipped: it needs the right to make a mount namespace");
        return EXIT_SKIPPED;
    }
    return run_shell_suite("providers",
                           (CU_TestInfo[]){
                               TEST(auto_takes_only_efa_and_slingshot),
                               TEST(efa_without_its_provider_is_reported),
                               TEST(data_is_right_in_any_order_and_fills_the_rails_evenly),
                               TEST(a_gpu_sees_every_rails_stripe_before_the_stamp),
                               TEST(gpudirect_checks_itself),
                               TEST(a_provider_that_would_call_cuda_gets_host_memory),
                               TEST(errors_name_the_nic_and_leave_nothing_open),
                               CU_TEST_INFO_NULL,
                           });
}
