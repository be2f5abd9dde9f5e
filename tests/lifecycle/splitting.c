/* Splitting communicators. */
#include "job.h"

#include <pthread.h>
#include <stdatomic.h>

/* Checks a child against a plain count of the parent's colours and keys. Returns its total. */
static int check_child(tutti_comm *child, const int *colors, const int *keys)
{
    int size = 0, place = 0, total = 0;
    for (int other = 0; other < RANKS; other++) {
        const bool is_kin = colors[other] == colors[rank];
        size += is_kin;
        place += is_kin && (keys[other] == keys[rank] ? other < rank : keys[other] < keys[rank]);
        total += is_kin ? other : 0;
    }
    CHECK_EQUAL(tutti_comm_size(child), size);
    CHECK_EQUAL(tutti_comm_rank(child), place);
    check_sum(child, total);
    return total;
}

static void any_colours_and_keys(void)
{
    tutti_comm *parent = fresh(60);
    for (int trial = 0; trial < 16; trial++) {
        int colors[RANKS], keys[RANKS];
        for (int i = 0; i < RANKS; i++) {
            colors[i] = draw(TUTTI_NO_COLOR, trial % 4);
            keys[i] = draw(-1, 1);
        }
        in_case("trial %d", trial);
        const bool blocks = draw(0, 1);
        tutti_comm *child;
        CHECK_GIVES(tutti_comm_split(&child, parent, colors[rank], keys[rank],
                                     OPTIONS(.blocking = blocks, .share = draw(0, 1))),
                    blocks ? TUTTI_OK : TUTTI_IN_PROGRESS, "");
        CHECK((child == NULL) == (colors[rank] == TUTTI_NO_COLOR));
        CHECK_WORKS(tutti_comm_wait(child ? child : parent, TUTTI_DEFAULT_TIMEOUT));
        if (child)
            check_child(child, colors, keys);
        check_sum(parent, 15);
        CHECK_WORKS(tutti_comm_destroy(child));
    }
    retire(parent);
}

static void a_child_keeps_its_nodes_and_racks(void)
{
    /* In this order, the child's ranks are the world's 5, 4, 3, 1 and 0. */
    tutti_comm *parent = fresh(60), *child;
    CHECK_WORKS(tutti_comm_split(&child, parent, rank == 2 ? TUTTI_NO_COLOR : 7, -rank,
                                 OPTIONS(.blocking = true, .algorithm = "hierarchical")));
    if (child) {
        const tutti_view *view = tutti_comm_view(child);
        const int nodes[] = {0, 1, 1, 2, 2}, racks[] = {1, 1, 1, 0, 0};
        for (int i = 0; i < COUNT_OF(nodes); i++)
            CHECK(view->node_of[i] == nodes[i] && view->rack_of[nodes[i]] == racks[i]);
    }
    retire(child);
    retire(parent);
}

static void nested_children_outlive_their_parents(void)
{
    for (int share = 0; share < 4; share++) {
        in_case("sharing %d", share);
        tutti_comm *parent = fresh(60), *child, *grandchild;
        CHECK_WORKS(tutti_comm_split(&child, parent, rank / 4, 0,
                                     OPTIONS(.blocking = true, .share = share & 1)));
        CHECK_WORKS(tutti_comm_split(&grandchild, child, rank % 2, 0,
                                     OPTIONS(.blocking = true, .share = share & 2)));
        check_sum(parent, 15);
        CHECK_WORKS(tutti_comm_destroy(parent));
        check_sum(child, rank < 4 ? 6 : 9);
        CHECK_WORKS(tutti_comm_destroy(child));
        check_sum(grandchild, rank < 4 ? 2 + 2 * (rank % 2) : rank);
        CHECK_WORKS(tutti_comm_destroy(grandchild));
    }
}

static void splits_may_overlap(void)
{
    tutti_comm *parent = fresh(60), *children[3];
    for (int i = 0; i < COUNT_OF(children); i++)
        tutti_comm_split(&children[i], parent, rank % (i + 1), 0, OPTIONS(.share = i == 1));
    const int totals[] = {15, 6 + 3 * (rank % 2), 3 + 2 * (rank % 3)};
    for (int i = COUNT_OF(children) - 1; i >= 0; i--) {
        CHECK_WORKS(tutti_comm_wait(children[i], TUTTI_DEFAULT_TIMEOUT));
        check_sum(children[i], totals[i]);
        CHECK_WORKS(tutti_comm_destroy(children[i]));
    }
    retire(parent);
}

typedef struct splitter {
    pthread_t thread;
    tutti_comm *parent;
    int index, right;
} splitter;

enum { SPLITTERS = 3, ROUNDS = 5 };

static atomic_int sums_launched;

/* On a GPU, all ranks must launch the collectives of different communicators in one order. */
static tutti_request start_sum_in_turn(tutti_comm *comm, int index, int turn)
{
    while (backend == TUTTI_CUDA && sums_launched < turn)
        pause_s(1e-4);
    const tutti_request sum = start_sum(comm, index, rank, 100);
    tutti_comm_wait(comm, 60);
    sums_launched++;
    return sum;
}

static void *split_and_sum(void *context)
{
    splitter *self = context;
    for (int round = 0; round < ROUNDS; round++) {
        tutti_comm *child;
        tutti_comm_split(&child, self->parent, rank % 2, 0,
                         OPTIONS(.blocking = true, .share = round % 2));
        const tutti_request sum =
            start_sum_in_turn(child, self->index, round * SPLITTERS + self->index);
        self->right += tutti_wait(sum, 60) == TUTTI_OK &&
                       sum_is_right(child, self->index, 6 + 3 * (rank % 2), 100);
        tutti_comm_destroy(child);
    }
    return NULL;
}

static void threads_split_side_by_side(void)
{
    splitter splitters[SPLITTERS];
    for (int i = 0; i < COUNT_OF(splitters); i++)
        splitters[i] = (splitter){.parent = fresh(60), .index = i};
    for (int i = 0; i < COUNT_OF(splitters); i++)
        CHECK(pthread_create(&splitters[i].thread, NULL, split_and_sum, &splitters[i]) == 0);
    for (int i = 0; i < COUNT_OF(splitters); i++) {
        pthread_join(splitters[i].thread, NULL);
        CHECK_EQUAL(splitters[i].right, ROUNDS);
        retire(splitters[i].parent);
    }
}

CU_TestInfo splitting[] = {
    TEST(any_colours_and_keys),
    TEST(a_child_keeps_its_nodes_and_racks),
    TEST(nested_children_outlive_their_parents),
    TEST(splits_may_overlap),
    TEST(threads_split_side_by_side),
    CU_TEST_INFO_NULL,
};
