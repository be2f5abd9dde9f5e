/* Destroy when a peer is slow to answer. One process has all the ranks, so that a test can hold up
 * a rank's progress thread by taking its worker's lock. */
#include "check.h"
#include "comm/comm.h"

#include <pthread.h>
#include <unistd.h>

enum { RANKS = 6 };

static void create_ranks(tutti_comm *comms[RANKS])
{
    const tutti_options *options =
        TUTTI_OPTIONS(.backend = TUTTI_HOST, .timeout_s = 10, .connect_peers = 1);
    tutti_id id;
    CHECK_EQUAL(tutti_id_create(&id), TUTTI_OK);
    for (int rank = 0; rank < RANKS; rank++)
        tutti_comm_create(&comms[rank], &id, rank, RANKS, options);
    for (int rank = 0; rank < RANKS; rank++)
        CHECK_EQUAL(tutti_comm_wait(comms[rank], 60), TUTTI_OK);
}

static void send_to_rank_0(tutti_comm *comms[RANKS], int sender)
{
    int received = 0;
    tutti_request request;
    CHECK_EQUAL(tutti_send(comms[sender], &sender, 1, TUTTI_INT32, 0, NULL, &request), TUTTI_OK);
    CHECK_EQUAL(tutti_recv(comms[0], &received, 1, TUTTI_INT32, sender, NULL, NULL), TUTTI_OK);
    CHECK_EQUAL(tutti_wait(request, 60), TUTTI_OK);
    CHECK_EQUAL(received, sender);
}

static void *destroy(void *comm)
{
    CHECK_EQUAL(tutti_comm_destroy(comm), TUTTI_OK);
    return NULL;
}

/* Rank 0 has no stream to ranks 3 and 4, and opens one at a time. So its word to rank 4 must wait
 * until rank 3 has read its own. */
static void a_receiver_that_leaves_first_confirms_every_sender(void)
{
    tutti_comm *comms[RANKS];
    create_ranks(comms);
    send_to_rank_0(comms, 3);
    send_to_rank_0(comms, 4);
    usleep(100000); /* for the streams of their handshakes to close */

    pthread_t thread;
    worker_lock(comms[3]->worker);
    CHECK_EQUAL(pthread_create(&thread, NULL, destroy, comms[0]), 0);
    usleep((useconds_t)(2 * LINGER_S * 1e6));
    worker_unlock(comms[3]->worker);
    pthread_join(thread, NULL);
    for (int rank = 1; rank < RANKS; rank++)
        destroy(comms[rank]);
}

static void *receive_late(void *comm)
{
    int received = 0;
    usleep((useconds_t)(3 * TICK_S * 1e6));
    tutti_recv(comm, &received, 1, TUTTI_INT32, 3, NULL, NULL);
    return received == 7 ? comm : NULL;
}

/* The receiver makes no call after its receive until the sender's destroy has returned. */
static void a_sender_waits_for_a_late_receiver(void)
{
    tutti_comm *comms[RANKS];
    create_ranks(comms);
    send_to_rank_0(comms, 3);
    CHECK_EQUAL(tutti_send(comms[3], &(int){7}, 1, TUTTI_INT32, 0, NULL, NULL), TUTTI_OK);

    pthread_t thread;
    void *has_data = NULL;
    CHECK_EQUAL(pthread_create(&thread, NULL, receive_late, comms[0]), 0);
    destroy(comms[3]);
    pthread_join(thread, &has_data);
    CHECK(has_data);
    for (int rank = 0; rank < RANKS; rank++)
        destroy(rank == 3 ? NULL : comms[rank]);
}

int main(void)
{
    return run_suite("destroy",
                     (CU_TestInfo[]){TEST(a_receiver_that_leaves_first_confirms_every_sender),
                                     TEST(a_sender_waits_for_a_late_receiver), CU_TEST_INFO_NULL});
}
