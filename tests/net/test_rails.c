/* How connections share a rank's NICs, by arithmetic. */
#include "check.h"
#include "net/rdma_connection.h"
#include "plan/algorithms.h"
#include "plan/view.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>

static network unopened;

static void stripes_cover_a_message_once_on_different_rails(void)
{
    const net_endpoint endpoint = {.sends = true, .slot_bytes = 4 * MIB, .slot_count = SLOTS};
    for (int rails = 1; rails <= MAX_RAILS; rails++) {
        rdma_connection connection = rdma_connection_of(&unopened, &endpoint, rails);
        for (uint64_t count = 0; count < 1000; count++) {
            const size_t bytes = (size_t)draw(0, 1 << draw(0, 22));
            const striping striping = rdma_connection_stripe(&connection, count, bytes);
            const uint64_t start = count % SLOTS * 4 * MIB;
            uint64_t end = start;
            unsigned used = 0;
            for (const stripe *at = striping.stripes; at < striping.stripes + striping.count;
                 at++) {
                CHECK(at->offset == end && (at->bytes || !bytes) && at->rail < rails);
                end += at->bytes;
                used |= at->bytes ? 1U << at->rail : 0;
            }
            CHECK(end == start + bytes && used == striping.rails);
            CHECK_EQUAL(__builtin_popcount(used), bytes ? striping.count : 0);
        }
    }
}

/* Sends what a port carries through a connection, in messages of equal size. */
static void add_load(const tutti_plan *plan, const port *port, traffic traffic, int rails,
                     double loads[MAX_RAILS])
{
    const net_endpoint endpoint = {.sends = true, .slot_bytes = GIB, .slot_count = SLOTS};
    rdma_connection connection = rdma_connection_of(&unopened, &endpoint, rails);
    const int64_t each_bytes = port_message_bytes(plan, port);
    for (int64_t left = traffic.bytes; left > 0; left -= each_bytes) {
        const striping striping =
            rdma_connection_stripe(&connection, 0, (size_t)MIN(left, each_bytes));
        for (int i = 0; i < striping.count; i++)
            loads[striping.stripes[i].rail] += (double)striping.stripes[i].bytes;
    }
}

/* Returns whether the rank sends to another node. */
static bool check_even(const tutti_plan *plan, const tutti_view *view, int rails)
{
    traffic *by_port = calloc((size_t)plan->ports.count + 1, sizeof *by_port);
    if (!by_port)
        return CHECK(by_port);
    plan_traffic(plan, by_port);
    unopened = (network){0};
    double loads[MAX_RAILS] = {0}, all_bytes = 0;
    for (int i = 0; i < plan->ports.count; i++) {
        const port *port = &plan->ports.items[i];
        if (!port->sends || view->node_of[port->sender] == view->node_of[port->receiver])
            continue;
        add_load(plan, port, by_port[i], rails, loads);
        all_bytes += (double)by_port[i].bytes;
    }
    for (int rail = 0; rail < rails; rail++)
        CHECK_NEAR(loads[rail], all_bytes / rails, 0.05);
    free(by_port);
    return all_bytes > 0;
}

/* It holds for each rank alone, and so for any ranks that share the NICs. */
static int check_ranks(call call, const tutti_view *view)
{
    const int rail_counts[] = {2, 3, 4, 8};
    tutti_plan plan = {0};
    int senders = 0;
    status status;
    call_set_bytes(&call, GIB);
    const preferences of_gpu = {.channels = 32, .chunk_bytes = 512 * KIB, .is_gpu = true};
    if (!CHECK_OK(call_settle(&call, view, of_gpu, &status), &status))
        return 0;
    for (int rank = 0; rank < view->ranks; rank++)
        if (CHECK_OK(plan_write(&plan, &call, view, rank, &status), &status))
            senders += check_even(&plan, view, rail_counts[rank % COUNT_OF(rail_counts)]);
    plan_free(&plan);
    return senders;
}

static void every_algorithm_loads_a_ranks_nics_within_a_twentieth(void)
{
    const int channel_counts[] = {0, 1, 2, 3, 8}; /* the first is the default */
    tutti_view *view = view_create(3, (int[]){4, 4, 4}, (int[]){0, 0, 1}, &(status){0});
    int senders = 0;
    for (const tutti_algorithm *const *algorithm = built_in_algorithms; *algorithm; algorithm++) {
        for (int i = 0; i < COLLECTIVE_COUNT * COUNT_OF(channel_counts); i++) {
            const call call = {.collective = (collective)(i % COLLECTIVE_COUNT),
                               .ranks = view->ranks,
                               .algorithm = *algorithm,
                               .channels = channel_counts[i / COLLECTIVE_COUNT]};
            struct call probe = call;
            call_set_bytes(&probe, GIB);
            in_case("%s, %s, %d channels", call.algorithm->name,
                    collective_name((int)call.collective), call.channels);
            if (algorithm_writer(call.algorithm, call.collective) &&
                collective_moves_data(call.collective) &&
                call_settle(&probe, view, (preferences){1, MIB}, &(status){0}))
                senders += check_ranks(call, view);
        }
    }
    CHECK(senders > 1000);
    free(view);
}

/* Ranks at one place have the same NICs, and a rank's rail i talks to its peer's rail i. */
static void check_tour(const tutti_view *view, tutti_group tour)
{
    for (int i = 0; i < tour.size; i++) {
        const int from = tour.members[i], to = tutti_member(tour, i + 1);
        if (view->node_of[from] != view->node_of[to])
            CHECK_EQUAL(view->place_of[from], view->place_of[to]);
    }
}

/* A ring over an odd number of nodes of two ranks cannot: each node takes it to the other place. */
static void a_ring_enters_a_node_on_the_rail_by_which_it_left_the_last(void)
{
    for (int nodes = 2; nodes <= 7; nodes++) {
        for (int size = nodes % 2 ? 3 : 1; size <= 8; size++) {
            in_case("%d nodes of %d", nodes, size);
            const int sizes[] = {size, size, size, size, size, size, size};
            tutti_view *view =
                view_create(nodes, sizes, (int[]){0, 1, 0, 1, 0, 0, 1}, &(status){0});
            for (int tour = 0; tour < view->by_number->tour_count; tour++) {
                check_tour(view, view->by_number->tours[tour]);
                check_tour(view, view->by_rack->tours[tour]);
            }
            free(view);
        }
    }
}

static const char *rails_of(int count, int place)
{
    static char names[256];
    rdma_port host_ports[32] = {0};
    for (int i = 0; i < count; i++)
        snprintf(host_ports[i].name, sizeof host_ports[i].name, "n%d", count - 1 - i);
    port_list ports = {host_ports, count, count};
    ports_keep_rails(&ports, place);
    *names = 0;
    for (int i = 0; i < ports.count; i++)
        text_append(names, sizeof names, "%s ", ports.items[i].name);
    return names;
}

static void ranks_divide_more_nics_than_one_can_use(void)
{
    CHECK(strcmp(rails_of(4, 3), "n0 n1 n2 n3 ") == 0);
    CHECK(strcmp(rails_of(32, 5), "n8 n9 n10 n11 n12 n13 n14 n15 ") == 0);
    CHECK(strcmp(rails_of(9, 0), "n0 n1 n2 n3 ") == 0);
    CHECK(strcmp(rails_of(9, 1), "n4 n5 n6 n7 n8 ") == 0);
}

int main(void)
{
    return run_suite("rails", (CU_TestInfo[]){
                                  TEST(stripes_cover_a_message_once_on_different_rails),
                                  TEST(every_algorithm_loads_a_ranks_nics_within_a_twentieth),
                                  TEST(a_ring_enters_a_node_on_the_rail_by_which_it_left_the_last),
                                  TEST(ranks_divide_more_nics_than_one_can_use),
                                  CU_TEST_INFO_NULL,
                              });
}
