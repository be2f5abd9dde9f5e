/* Ranks that make their last calls and destroy the communicator, with no finalize. */
#include "job.h"

/* With its connections open, so that a rank that only sends need wait for nobody. */
static tutti_comm *connected_for(double timeout_s)
{
    tutti_comm *comm = fresh(timeout_s);
    for (int root = 0; root < RANKS; root++)
        CHECK_WORKS(
            tutti_broadcast(comm, input(0), output(0), 8, TUTTI_INT32, root, stream(0), NULL));
    check_sum(comm, 15);
    keep_in_step();
    return comm;
}

static tutti_comm *connected(void)
{
    return connected_for(60);
}

static tutti_result broadcast(tutti_comm *comm, size_t count, int root)
{
    return tutti_broadcast(comm, input(0), output(0), count, TUTTI_INT32, root, stream(0), NULL);
}

/* The error may come from the call or from destroy, but must come from one. */
static void check_ends(tutti_comm *comm, tutti_result of_call, tutti_result expected,
                       const char *words)
{
    const tutti_result of_destroy = tutti_comm_destroy(comm);
    CHECK_GIVES(of_call ? of_call : of_destroy, expected, words);
}

static void every_rank_hears_of_a_disagreement_on_the_last_call(void)
{
    const char *const words = "ranks disagree on call #8";
    tutti_comm *comm = connected();
    check_ends(comm, broadcast(comm, 8, rank), TUTTI_MISMATCH, words);

    comm = connected();
    check_ends(comm, broadcast(comm, 8, rank == 4 ? 4 : 0), TUTTI_MISMATCH, words);

    comm = connected();
    pause_s(rank == 3 ? 0.2 : 0);
    check_ends(comm, broadcast(comm, rank == 3 ? 9 : 8, 0), TUTTI_MISMATCH, words);

    comm = connected();
    check_ends(comm,
               tutti_reduce(comm, input(0), output(0), 8, TUTTI_INT32, TUTTI_SUM,
                            (rank + 1) % RANKS, stream(0), NULL),
               TUTTI_MISMATCH, words);

    /* The communicator has failed by the time of destroy, but no call has said so. */
    comm = connected();
    const tutti_result result = broadcast(comm, 8, rank);
    pause_s(0.4);
    check_ends(comm, result, TUTTI_MISMATCH, words);
}

static void a_root_waits_for_a_rank_that_is_seconds_late(void)
{
    tutti_comm *comm = connected();
    pause_s(rank == 5 ? 2.3 : 0);
    check_ends(comm, broadcast(comm, 8, rank == 5 ? 5 : 0), TUTTI_MISMATCH,
               "ranks disagree on call #8");
}

static void a_root_times_out_if_the_others_never_make_its_last_call(void)
{
    tutti_comm *comm = connected_for(2);
    if (rank == 0)
        check_ends(comm, broadcast(comm, 8, 0), TUTTI_TIMED_OUT, "ranks 1-5 never arrived");
    retire(rank == 0 ? NULL : comm);
}

static void a_skipped_last_call_is_an_error(void)
{
    tutti_comm *comm = connected();
    const tutti_result result = rank == 0 ? broadcast(comm, 8, 0) : TUTTI_OK;
    pause_s(rank == 0 ? 0 : 0.5);
    check_ends(comm, result, TUTTI_MISMATCH, "destroyed the communicator after call #7");

    comm = connected();
    if (rank != 0)
        check_ends(comm, TUTTI_OK, TUTTI_OK, "");
    keep_in_step();
    if (rank == 0)
        check_ends(comm, broadcast(comm, 8, 0), TUTTI_RANK_LOST, "");
}

static tutti_result pass(tutti_comm *comm, size_t sent, size_t received)
{
    return rank == 1   ? tutti_send(comm, input(0), sent, TUTTI_INT32, 2, stream(0), NULL)
           : rank == 2 ? tutti_recv(comm, output(0), received, TUTTI_INT32, 1, stream(0), NULL)
                       : TUTTI_OK;
}

static void a_sender_hears_that_its_last_send_was_not_received(void)
{
    for (int skips = 0; skips < 2; skips++) {
        tutti_comm *comm = fresh(60);
        CHECK_WORKS(pass(comm, 8, 8));
        keep_in_step();
        const tutti_result result = rank == 2 && skips ? TUTTI_OK : pass(comm, 8, 9);
        pause_s(rank == 2 && skips ? 0.5 : 0);
        if (rank == 1 || rank == 2)
            check_ends(comm, result, TUTTI_MISMATCH,
                       skips ? "after receiving 1 of rank 1's 2 sends" : "receive differs");
        else
            tutti_comm_destroy(comm);
    }
}

static void healthy_ranks_destroy_one_after_another(void)
{
    for (int first = 0; first < RANKS; first += 2) {
        tutti_comm *comm = connected();
        CHECK_WORKS(pass(comm, 8, 8));
        CHECK_WORKS(broadcast(comm, 8, 3));
        for (int turn = 0; turn < RANKS; turn++) {
            if (rank == (first + turn) % RANKS)
                CHECK_WORKS(tutti_comm_destroy(comm));
            keep_in_step();
        }
    }
}

/* The receiver is still there, but idle, when the sender gives up. Or it aborts, or all finalize.
 */
static void a_small_send_that_nobody_receives_is_an_error(void)
{
    enum { IS_IDLE, ABORTS, FINALIZES };
    for (int way = IS_IDLE; way <= FINALIZES; way++) {
        tutti_comm *comm = fresh(way == IS_IDLE ? 1 : 60);
        CHECK_WORKS(pass(comm, 1, 1));
        CHECK_WORKS(rank == 1 ? pass(comm, 1, 1) : TUTTI_OK);
        keep_in_step();
        if (way == ABORTS && rank == 2)
            tutti_comm_abort(comm);
        if (way == FINALIZES) {
            tutti_comm_finalize(comm);
            CHECK_GIVES(tutti_comm_wait(comm, 60), TUTTI_MISMATCH, "1 of their sends not received");
        } else if (rank == 1) {
            CHECK_GIVES(tutti_comm_destroy(comm), way == ABORTS ? TUTTI_ABORTED : TUTTI_TIMED_OUT,
                        way == ABORTS ? "rank 2 aborted"
                                      : "rank 2 has not received all of rank 1's sends");
            comm = NULL;
        }
        retire(comm);
    }
}

CU_TestInfo destroying[] = {
    TEST(every_rank_hears_of_a_disagreement_on_the_last_call),
    TEST(a_root_waits_for_a_rank_that_is_seconds_late),
    TEST(a_root_times_out_if_the_others_never_make_its_last_call),
    TEST(a_skipped_last_call_is_an_error),
    TEST(a_sender_hears_that_its_last_send_was_not_received),
    TEST(healthy_ranks_destroy_one_after_another),
    TEST(a_small_send_that_nobody_receives_is_an_error),
    CU_TEST_INFO_NULL,
};
