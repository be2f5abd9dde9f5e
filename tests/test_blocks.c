/* The choice of channels under a limit on thread blocks or NICs, for a device described here. */
#include "check.h"
#include "cluster.h"
#include "comm/comm.h"
#include "comm/found_nics.h"
#include "plan/link_source.h"

/* An H100 with one rank. */
static device hopper = {.max_lanes = 528,
                        .usual_blocks = 32,
                        .lanes_per_block = 4,
                        .preferences = {.channels = 32, .chunk_bytes = 512 * KIB, .is_gpu = true},
                        .transfer_channels = 8};
static worker on_hopper = {.device = &hopper};

static tutti_comm comm_of(const cluster *cluster, int max_blocks)
{
    return (tutti_comm){.worker = &on_hopper,
                        .config = {.max_blocks = max_blocks},
                        .ranks = cluster->view->ranks,
                        .view = cluster->view};
}

static int count_max_lanes(const call *call, const tutti_view *view)
{
    tutti_plan plan = {0};
    status status;
    int most = 0;
    for (int rank = 0; rank < view->ranks; rank++)
        if (CHECK_OK(plan_write(&plan, call, view, rank, &status), &status))
            most = MAX(most, plan.lanes.count);
    plan_free(&plan);
    return most;
}

static void check_transfers(const tutti_comm *comm, int lanes)
{
    transfer transfers[2 * 32];
    for (int i = 0; i < 2 * comm->ranks; i++)
        transfers[i] = (transfer){i % 2, i / 2, .address = 16, .bytes = 64 * MIB};
    tutti_plan plan = {0};
    status status;
    CHECK_OK(plan_transfers(&plan, transfers, 2 * comm->ranks, comm->view, 0,
                            comm_transfer_terms(comm, 0), &status),
             &status);
    CHECK_BETWEEN(plan.lanes.count, 3, lanes);
    plan_free(&plan);
}

static void every_default_fits_any_limit(void)
{
    const char *const layouts[] = {"2", "8", "1+1+1+1+1", "8+8/8+8", "3+2/4"};
    const int limits[] = {0, 1, 2, 5};
    for (int i = 0; i < COUNT_OF(layouts) * COUNT_OF(limits); i++) {
        cluster cluster = cluster_of((shape){.text = layouts[i / COUNT_OF(limits)]});
        tutti_comm comm = comm_of(&cluster, limits[i % COUNT_OF(limits)]);
        const int lanes = 4 * (comm.config.max_blocks ? comm.config.max_blocks : 32);
        for (int j = 0; j < 3 * COLLECTIVE_COUNT; j++) {
            call call = {(collective)(j / 3), comm.ranks, .op = OP_AVG};
            call_set_bytes(&call, KIB << 10 * (j % 3));
            status status;
            in_case("%s on %s in %d lanes", collective_name(j / 3), layouts[i / COUNT_OF(limits)],
                    lanes);
            if (CHECK_OK(comm_settle(&comm, &call, &status), &status))
                CHECK_BETWEEN(count_max_lanes(&call, cluster.view), 1, lanes);
        }
        check_transfers(&comm, lanes);
        cluster_free(&cluster);
    }
}

static void channels_give_way_only_to_a_limit(void)
{
    cluster cluster = cluster_of((shape){.text = "8"});
    const call asked = {
        ALL_REDUCE,     8, .op = OP_AVG, .count = GIB, .algorithm = algorithm_named("ring"),
        .channels = 100};
    const int expected[][2] = {{0, 100}, {4, 16}};
    for (int i = 0; i < COUNT_OF(expected); i++) {
        tutti_comm comm = comm_of(&cluster, expected[i][0]);
        call call = asked;
        status status;
        CHECK_OK(comm_settle(&comm, &call, &status), &status);
        CHECK_EQUAL(call.channels, expected[i][1]);
    }
    cluster_free(&cluster);
}

static void lanes_that_were_asked_for_are_refused_past_the_limit(void)
{
    cluster cluster = cluster_of((shape){.text = "8"});
    tutti_comm comm = comm_of(&cluster, 1);
    call call = {ALLTOALL,
                 8,
                 .in_place = true,
                 .count = MIB,
                 .algorithm = algorithm_named("pairwise"),
                 .has_parameter = {true},
                 .parameters = {8}};
    status status;
    CHECK(!comm_settle(&comm, &call, &status));
    CHECK_CONTAINS(status.message, "8 lanes, which take 2 thread blocks, but the limit is 1");
    cluster_free(&cluster);
}

/* Each group of `sharers` ranks of an 8-GPU node is nearest to `ports` ports of 200 Gb/s. */
static void channels_follow_the_ports_that_ranks_divide(void)
{
    static const struct {
        int sharers, ports, nics, gigabits;
    } nodes[] = {
        {1, 1, 8, 200}, /* as a DGX H100 */
        {2, 2, 8, 200}, /* as a DGX A100, whose PCI switches have two of each */
        {8, 8, 8, 200}, /* a virtual machine that hides its PCI switches */
        {2, 1, 4, 200}, {1, 4, 8, 800}, {8, 32, 8, 800}, {8, 3, 3, 200},
    };
    cluster cluster = cluster_of((shape){.text = "4+8+8"});
    for (int i = 0; i < COUNT_OF(nodes); i++) {
        rank_nic by_rank[20];
        for (int rank = 0; rank < COUNT_OF(by_rank); rank++)
            by_rank[rank] = (rank_nic){(uint64_t)(cluster.view->place_of[rank] / nodes[i].sharers),
                                       25e3, nodes[i].ports};
        in_case("%d ranks near %d ports", nodes[i].sharers, nodes[i].ports);
        cluster.view->link_source->nics = nics_from_ports(cluster.view, by_rank);
        CHECK_EQUAL(cluster.view->link_source->nics.bytes_per_us, 125 * nodes[i].gigabits);

        tutti_comm comm = comm_of(&cluster, 0);
        call call = {BROADCAST, comm.ranks};
        status status;
        call_set_bytes(&call, GIB);
        CHECK_OK(comm_settle(&comm, &call, &status), &status);
        CHECK_EQUAL(call.channels, 2 * nodes[i].nics);
    }
    cluster_free(&cluster);
}

int main(void)
{
    return run_suite(
        "blocks",
        (CU_TestInfo[]){TEST(every_default_fits_any_limit), TEST(channels_give_way_only_to_a_limit),
                        TEST(lanes_that_were_asked_for_are_refused_past_the_limit),
                        TEST(channels_follow_the_ports_that_ranks_divide), CU_TEST_INFO_NULL});
}
