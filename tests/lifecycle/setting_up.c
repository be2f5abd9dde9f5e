/* Creating communicators, and the errors of set-up. */
#include "job.h"

#include <string.h>

static void create_returns_before_the_others_start(void)
{
    const tutti_id id = shared_id();
    tutti_comm *comm = NULL, *child;
    if (rank == 3) {
        CHECK_GIVES(tutti_comm_create(&comm, &id, rank, RANKS, OPTIONS()), TUTTI_IN_PROGRESS, "");
        CHECK_GIVES(tutti_comm_poll(comm), TUTTI_IN_PROGRESS, "");
        CHECK_GIVES(tutti_barrier(comm, NULL, NULL), TUTTI_TOO_EARLY, "barrier is too early");
        CHECK_GIVES(tutti_comm_split(&child, comm, 0, 0, NULL), TUTTI_TOO_EARLY, "still being set");
        CHECK_GIVES(tutti_comm_finalize(comm), TUTTI_TOO_EARLY, "finalize is too early");
        CHECK_GIVES(tutti_comm_destroy(comm), TUTTI_TOO_EARLY, "destroy is too early");
        CHECK(tutti_comm_size(comm) == -1 && !tutti_comm_view(comm));
    }
    keep_in_step();
    if (rank != 3)
        CHECK_WORKS(tutti_comm_create(&comm, &id, rank, RANKS, OPTIONS(.blocking = true)));
    while (tutti_comm_poll(comm) == TUTTI_IN_PROGRESS)
        continue;
    CHECK(tutti_comm_rank(comm) == rank && tutti_comm_size(comm) == RANKS);
    check_sum(comm, 15);
    retire(comm);
}

static void one_thread_drives_several_ranks(void)
{
    enum { OWN = 3 };
    tutti_id id;
    tutti_comm *comms[OWN];
    tutti_request sums[OWN];
    if (rank == 0 && CHECK_WORKS(tutti_id_create(&id))) {
        for (int i = OWN - 1; i >= 0; i--)
            tutti_comm_create(&comms[i], &id, i, OWN, OPTIONS(.node = i ? "b" : "a"));
        for (int i = 0; i < OWN; i++) {
            CHECK_WORKS(tutti_comm_wait(comms[i], 60));
            sums[i] = start_sum(comms[i], i, 10 * i, MAX_VALUES);
        }
        for (int i = 0; i < OWN; i++)
            CHECK_GIVES(tutti_comm_finalize(comms[i]), TUTTI_IN_PROGRESS, "");
        for (int i = 0; i < OWN; i++) {
            CHECK_WORKS(tutti_comm_wait(comms[i], 60));
            CHECK_WORKS(tutti_test(sums[i]));
            CHECK(sum_is_right(comms[i], i, 30, MAX_VALUES));
            CHECK_WORKS(tutti_comm_destroy(comms[i]));
        }
    }
    keep_in_step();
}

/* With five ranks, the last maker is no rank at all. Rank 0 comes first or last. */
static void any_process_can_make_the_id(void)
{
    for (int maker = 0; maker < RANKS; maker++) {
        const tutti_id id = id_made_by(maker);
        tutti_comm *comm = NULL;
        pause_s(rank == maker % 2 ? 0.02 : 0);
        if (rank < 5 &&
            CHECK_WORKS(tutti_comm_create(&comm, &id, rank, 5, OPTIONS(.blocking = true))))
            check_sum(comm, 10);
        retire(comm);
    }
}

static void a_missing_rank_is_named_whoever_made_the_id(void)
{
    static const char *const causes[] = {"rank 0 never arrived", "rank 1 never arrived"};
    for (int missing = 0; missing < COUNT_OF(causes); missing++) {
        const tutti_id id = id_made_by(5);
        tutti_comm *comm = NULL;
        keep_in_step();
        if (rank < 5 && rank != missing)
            CHECK_GIVES(
                tutti_comm_create(&comm, &id, rank, 5, OPTIONS(.blocking = true, .timeout_s = 1)),
                TUTTI_TIMED_OUT, causes[missing]);
        retire(comm);
    }
}

/* The parent grows twice, and rank 2 gets each id. */
static void new_ranks_join_a_communicator_that_grows(void)
{
    tutti_comm *parent, *child;
    CHECK_WORKS(tutti_comm_split(&parent, world, rank < 3 ? 0 : TUTTI_NO_COLOR, 0,
                                 OPTIONS(.blocking = true)));
    for (int ranks = 4; ranks <= RANKS; ranks += 2) {
        tutti_id id = {""};
        if (rank == 2)
            CHECK_WORKS(tutti_comm_grow_id(parent, &id));
        CHECK_WORKS(tutti_broadcast(world, &id, &id, sizeof id, TUTTI_UINT8, 2, NULL, NULL));
        pause_s(rank == 0 ? 0.02 : 0);
        child = NULL;
        if (parent) {
            CHECK_GIVES(tutti_comm_grow(&child, parent, 3, NULL), TUTTI_INVALID, "cannot grow");
            CHECK_WORKS(tutti_comm_grow(&child, parent, ranks, NULL));
        } else if (rank < ranks) {
            CHECK_WORKS(tutti_comm_create(&child, &id, rank, ranks, OPTIONS(.blocking = true)));
        }
        if (child && CHECK_EQUAL(tutti_comm_rank(child), rank))
            check_sum(child, ranks * (ranks - 1) / 2);
        retire(child);
    }
    if (parent)
        check_sum(parent, 3);
    retire(parent);
}

static void finalize_waits_for_everyone(void)
{
    tutti_comm *comm = fresh(60);
    if (rank != 4) {
        CHECK_GIVES(tutti_comm_finalize(comm), TUTTI_IN_PROGRESS, "");
        CHECK_GIVES(tutti_barrier(comm, NULL, NULL), TUTTI_INVALID, "too late");
        CHECK_GIVES(tutti_comm_destroy(comm), TUTTI_TOO_EARLY, "still being finalized");
        pause_s(0.05);
        CHECK_GIVES(tutti_comm_poll(comm), TUTTI_IN_PROGRESS, "");
    }
    keep_in_step();
    if (rank == 4)
        tutti_comm_finalize(comm);
    CHECK_WORKS(tutti_comm_wait(comm, TUTTI_DEFAULT_TIMEOUT));
    CHECK_WORKS(tutti_comm_destroy(comm));
}

static void the_view_does_not_depend_on_who_arrives_first(void)
{
    const char *const nodes[RANKS] = {"x", "x", "y", "z", "z", "w"};
    const char *const racks[RANKS] = {"r10", "r10", "r9", "r9", "r9", "r10"};
    for (int trial = 0; trial < 4; trial++) {
        const tutti_id id = shared_id();
        tutti_comm *comm;
        pause_s(0.005 * ((5 * rank + trial) % RANKS));
        CHECK_WORKS(
            tutti_comm_create(&comm, &id, rank, RANKS,
                              OPTIONS(.blocking = true, .node = nodes[rank], .rack = racks[rank])));
        const tutti_view *view = tutti_comm_view(comm);
        CHECK(view->nodes == 4 && view->racks == 2);
        CHECK(memcmp(view->node_of, (int[]){0, 0, 1, 2, 2, 3}, RANKS * sizeof(int)) == 0);
        CHECK(memcmp(view->rack_of, (int[]){1, 0, 0, 1}, 4 * sizeof(int)) == 0);
        retire(comm);
    }
}

static void check_set_up_fails(int own_rank, int ranks, int channels, const char *words)
{
    const tutti_id id = shared_id();
    tutti_comm *comm;
    CHECK_GIVES(tutti_comm_create(&comm, &id, own_rank, ranks,
                                  OPTIONS(.blocking = true, .channels = channels)),
                TUTTI_MISMATCH, words);
    retire(comm);
}

static void ranks_that_disagree_on_set_up_are_named(void)
{
    check_set_up_fails(rank == 5 ? 2 : rank, RANKS, 0, "two ranks say that they are rank 2");
    check_set_up_fails(rank == 5 ? 0 : rank, RANKS, 0, "two ranks say that they are rank 0");
    check_set_up_fails(rank, RANKS + (rank == 4), 0, "rank 4 says that there are 7 ranks");
    check_set_up_fails(rank, RANKS, rank == 1 ? 2 : 1, "the options of rank 1 differ");
}

static void bad_arguments_are_refused(void)
{
    tutti_id id = {"hello"};
    tutti_comm *comm;
    CHECK_GIVES(tutti_comm_create(&comm, &id, 0, 1, NULL), TUTTI_INVALID, "the id is not one");
    CHECK_WORKS(tutti_id_create(&id));
    CHECK_GIVES(tutti_comm_create(&comm, &id, 1, 1, NULL), TUTTI_INVALID, "no rank 1 among 1");
    CHECK_GIVES(tutti_comm_create(&comm, &id, 0, 1, &(tutti_options){0}), TUTTI_INVALID, "size");
    CHECK_GIVES(tutti_comm_create(&comm, &id, 0, 1, OPTIONS(.algorithm = "rng")), TUTTI_INVALID,
                "ring");
    CHECK(comm == NULL);

    CHECK_WORKS(tutti_comm_create(&comm, &id, 0, 1, OPTIONS(.blocking = true)));
    check_sum(comm, rank);
    CHECK_WORKS(tutti_comm_destroy(comm));
    CHECK_GIVES(tutti_comm_create(&comm, &id, 0, 1, OPTIONS(.blocking = true)), TUTTI_RANK_LOST,
                "the id has been used");
    CHECK_WORKS(tutti_comm_destroy(comm));
}

CU_TestInfo setting_up[] = {
    TEST(create_returns_before_the_others_start),
    TEST(one_thread_drives_several_ranks),
    TEST(any_process_can_make_the_id),
    TEST(a_missing_rank_is_named_whoever_made_the_id),
    TEST(new_ranks_join_a_communicator_that_grows),
    TEST(finalize_waits_for_everyone),
    TEST(the_view_does_not_depend_on_who_arrives_first),
    TEST(ranks_that_disagree_on_set_up_are_named),
    TEST(bad_arguments_are_refused),
    CU_TEST_INFO_NULL,
};
