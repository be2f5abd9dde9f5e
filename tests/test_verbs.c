/* The verbs transport, and the ofi transport over verbs, under with-soft-roce. */
#include "check.h"
#include "mock_gpu.h"
#include "runs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RUN "tutti run --backend host --net verbs --iters 1 "

static void every_algorithm_and_collective(void)
{
    const json_t *row = check_all_right(
        RUN "--layout 2+1/2 --algo all --collective all --size 40000 --chunk 1K", 20);
    CHECK_CONTAINS(text_in(row, "net"), "verbs");
    check_all_right(RUN "--layout 2+2 --algo nvls_tree,rack_nvls_tree --size 0,40000", 4);
}

static double number_in_file(const char *path)
{
    return strtod(shell("cat %s", path)->out, NULL);
}

/* The veth pair carries only what goes from one rail to the other. */
#define CROSSING_PACKETS "/sys/class/net/rail0/statistics/tx_packets"
#define PACKETS_OF(nic) "/sys/class/infiniband/" nic "/ports/1/hw_counters/sent_pkts"

/* All the ranks share both NICs. Credits take the first, which therefore has more packets. */
static void check_rails(const char *command, int least_rows)
{
    const char *const counters[] = {PACKETS_OF("rxe0"), PACKETS_OF("rxe1"), CROSSING_PACKETS};
    double packets[COUNT_OF(counters)];
    for (int i = 0; i < COUNT_OF(counters); i++)
        packets[i] = -number_in_file(counters[i]);
    CHECK_CONTAINS(text_in(check_all_right(command, least_rows), "nics"), "rxe0,rxe1");
    for (int i = 0; i < COUNT_OF(counters); i++)
        packets[i] += number_in_file(counters[i]);
    in_case("%s", command);
    CHECK(packets[0] > 500);
    CHECK_BETWEEN(packets[1], 0.75 * packets[0], 1.1 * packets[0]);
    CHECK_BETWEEN(packets[2], 0, 50);
}

static void shared_nics_are_used_evenly_and_rails_are_kept(void)
{
    check_rails("TUTTI_QUEUE_PAIRS=3 " RUN "--layout 2+2 --algo ring --size 2M --chunk 512K", 1);
    const double before = number_in_file(PACKETS_OF("rxe0"));
    const json_t *row =
        check_all_right("TUTTI_NICS=rxe1:1 TUTTI_GID_INDEX=0 " RUN "--layout 1+1 --size 1M", 1);
    CHECK(strcmp(text_in(row, "nics"), "rxe1") == 0 &&
          number_in_file(PACKETS_OF("rxe0")) == before);
}

/* `sh crossed LAYOUT FLAG...` gives neighbours different NICs, so that packets cross the veth pair.
 * Each rank leaves its process id in a file. */
static const char crossed[] =
    "layout=$1; shift; exec tutti launch --layout $layout sh -c 'echo $$ >rank$TUTTI_RANK; "
    "TUTTI_NICS=rxe$((TUTTI_RANK % 2)) exec tutti run --backend host \"$@\"' rank \"$@\"\n";

static void check_loss(const char *command, int least_rows)
{
    write_file("crossed", crossed);
    shell("tc qdisc add dev rail0 root netem loss 1%%; tc qdisc add dev rail1 root netem loss 1%%");
    check_all_right(command, least_rows);
    const char *dropped = strstr(shell("tc -s qdisc show dev rail0")->out, "dropped ");
    CHECK(dropped && strtol(dropped + strlen("dropped "), NULL, 10) > 0);
    shell("tc qdisc del dev rail0 root; tc qdisc del dev rail1 root");
}

static void lost_packets_are_sent_again(void)
{
    check_loss("TUTTI_QUEUE_PAIRS=2 sh crossed 1+1+1 --net verbs --iters 1 --algo ring,tree "
               "--size 1M",
               2);
}

#define CUT "tc qdisc add dev rail0 root netem loss 100%"

/* Runs the shell command `action` once data is flowing between two ranks. */
static void check_crossed_run_fails(const char *flags, const char *action, const char *cause)
{
    write_file("crossed", crossed);
    const transcript *run =
        shell("sh crossed 1+1 %s --size 1M --iters 1000000 & sent() { cat " CROSSING_PACKETS "; }; "
              "enough=$(($(sent) + 500)); "
              "until [ $(sent) -gt $enough ]; do kill -0 $! || exit; sleep 0.2; done; "
              "%s; wait $! || echo failed; tc qdisc del dev rail0 root 2>/dev/null",
              flags, action);
    CHECK_CONTAINS(run->out, "failed\n");
    CHECK_CONTAINS(run->err, cause);
}

static void a_lost_peer_or_rail_is_named(void)
{
    check_run_fails("--net verbs --size 1M", "kill -KILL $RANK2", "rank 2 died");
    check_crossed_run_fails("--net verbs --timeout 8s", "kill -STOP $(cat rank1)",
                            "1 does not answer");
    check_crossed_run_fails("--net verbs", CUT, "retry counter exceeded");
}

static void bad_settings_say_what_to_mend(void)
{
    const char *const cases[][2] = {{"TUTTI_NICS=mlx5_0", "This host has rxe0, rxe1"},
                                    {"NCCL_IB_HCA=^rxe", "NCCL_IB_HCA=^rxe matches no port"},
                                    {"TUTTI_GID_INDEX=9", "rxe1: it has no GID 9"},
                                    {"TUTTI_PKEY_INDEX=0x", "TUTTI_PKEY_INDEX"},
                                    {"TUTTI_QUEUE_PAIRS=99", "TUTTI_QUEUE_PAIRS"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const transcript *run = shell("%s " RUN "--layout 1+1 --size 1K", cases[i][0]);
        CHECK(run->exit_status != 0);
        CHECK_CONTAINS(run->err, cases[i][1]);
    }
}

static void verbs_is_the_default_where_all_ranks_have_it(void)
{
    const char *report = shell("tutti doctor")->out;
    CHECK_CONTAINS(report, "GID 1 (RoCE v2, IPv4)");
    CHECK_CONTAINS(report, "--net verbs");
    CHECK_CONTAINS(text_in(check_all_right("tutti run --layout 1+1 --size 1K", 1), "net"), "verbs");
    const json_t *row = check_all_right("NCCL_IB_HCA=^=rxe0 tutti run --layout 1+1 --size 1K", 1);
    CHECK(strcmp(text_in(row, "nics"), "rxe1") == 0);

    const transcript *run =
        shell("tutti launch --layout 1+1 sh -c 'NCCL_IB_GID_INDEX=$((TUTTI_RANK * 9)) tutti run "
              "--size 1K,2K --format json'");
    const char *said = strstr(run->err, "using TCP between nodes");
    CHECK(run->exit_status == 0 && said && !strstr(said + 1, "using TCP"));
    CHECK_CONTAINS(run->err, "rxe0: it has no GID 9; change or unset NCCL_IB_GID_INDEX");
    CHECK_CONTAINS(run->out, "tcp");
}

/* Sends one message from a NIC to itself, and returns how many packets that took. Host memory
 * stands in for a GPU's. */
static double packets_for_one_message(bool needs_flush)
{
    enum { SLOT_BYTES = 64, STAMP = 77 };
    const char *const count = "/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts";
    static _Alignas(EXPOSED_MULTIPLE) char slots[2][SLOTS * SLOT_BYTES];
    mailbox inboxes[2] = {0};
    net_endpoint endpoints[2];
    net_endpoint_address addresses[2];
    device device = {.needs_flush = needs_flush};
    status status;
    network *network = verbs_transport.open(&(network_config){.device = &device}, &status);
    if (!CHECK_OK(network, &status) || !network)
        return 0;
    network->reaches_device = true;
    for (int i = 0; i < 2; i++) {
        endpoints[i] = (net_endpoint){.sends = i == 0,
                                      .region = {slots[0], sizeof slots, NO_DESCRIPTOR},
                                      .slots = slots[i],
                                      .slot_bytes = SLOT_BYTES,
                                      .slot_count = SLOTS,
                                      .inbox = &inboxes[i]};
        CHECK_OK(verbs_transport.register_region(network, endpoints[i].region, &status), &status);
        CHECK_OK(verbs_transport.offer(network, &endpoints[i], &addresses[i], &status), &status);
        memset(slots[i], i ? 0 : 'x', SLOT_BYTES);
    }
    for (int i = 0; i < 2; i++)
        CHECK_OK(verbs_transport.join(network, &endpoints[i], &addresses[!i], &status), &status);

    const double before = number_in_file(count), until_s = env->now_s() + 20;
    verbs_transport.send(network, &endpoints[0], 0, STAMP, SLOT_BYTES);
    while (!(inboxes[1].words[0] && verbs_transport.is_flushed(network)) && env->now_s() < until_s)
        verbs_transport.serve(network, NULL);
    CHECK(inboxes[1].words[0] == STAMP && slots[1][SLOT_BYTES - 1] == 'x');
    verbs_transport.close(network);
    return number_in_file(count) - before;
}

/* A read is a request and a response. */
static void a_message_that_needs_a_flush_is_read_back_first(void)
{
    CHECK_EQUAL(packets_for_one_message(true), packets_for_one_message(false) + 2);
}

/* hwloc sees no PCI switch here. */
static void gpudirect_checks_itself(void)
{
    setenv("TUTTI_GPUDIRECT", "on", true);
    check_gpudirect_and_its_fallback(TUTTI_VERBS);
    unsetenv("TUTTI_GPUDIRECT");
}

static void an_application_lives_its_life(void)
{
    const transcript *run =
        shell("TUTTI_TEST='@(a_group*|a_send*|*shares*)' tutti launch --layout 2+1/2+1 "
              "$BUILD/tests/lifecycle host");
    check_that(run->exit_status == 0, __FILE__, __LINE__, "%s%s", run->out, run->err);
}

/* ---- Through libfabric's verbs provider ---- */

static bool has_ofi(void)
{
    status status;
    const bool has = ofi_transport.open;
    if (!has && ofi_transport.availability(&status) != TRANSPORT_USABLE)
        printf("skipped: %s ", status.message);
    return has;
}

static void ofi_uses_both_rails_and_keeps_to_them(void)
{
    if (has_ofi())
        check_rails("tutti run --backend host --net ofi --iters 1 --layout 1+1 --algo ring,tree "
                    "--size 4,600K --chunk 256K",
                    4);
}

static void ofi_meets_the_same_faults(void)
{
    if (!has_ofi())
        return;
    check_loss("sh crossed 1+1 --net ofi --iters 1 --algo ring --size 400K", 1);
    check_crossed_run_fails("--net ofi", "kill -KILL $(cat rank1)", "rank 1 died");
    check_crossed_run_fails("--net ofi --timeout 8s", "kill -STOP $(cat rank1)",
                            "1 does not answer");
    /* The provider asks for 7 tries, which Soft-RoCE takes to mean for ever. */
    check_crossed_run_fails("--net ofi --timeout 8s", CUT, "timed out after 8 s");
}

int main(void)
{
    /* By default, libfabric makes queues longer than Soft-RoCE allows, and slow to register. */
    setenv("FI_PROVIDER", "verbs", true);
    setenv("FI_UNIVERSE_SIZE", "8", true);
    setenv("FI_OFI_RXM_MSG_RX_SIZE", "32", true);
    setenv("FI_OFI_RXM_BUFFER_SIZE", "1024", true);
    setenv("TUTTI_VERBS_TIMEOUT", "14", true);
    return run_shell_suite("verbs", (CU_TestInfo[]){
                                        TEST(every_algorithm_and_collective),
                                        TEST(shared_nics_are_used_evenly_and_rails_are_kept),
                                        TEST(lost_packets_are_sent_again),
                                        TEST(a_lost_peer_or_rail_is_named),
                                        TEST(bad_settings_say_what_to_mend),
                                        TEST(verbs_is_the_default_where_all_ranks_have_it),
                                        TEST(a_message_that_needs_a_flush_is_read_back_first),
                                        TEST(gpudirect_checks_itself),
                                        TEST(an_application_lives_its_life),
                                        TEST(ofi_uses_both_rails_and_keeps_to_them),
                                        TEST(ofi_meets_the_same_faults),
                                        CU_TEST_INFO_NULL,
                                    });
}
