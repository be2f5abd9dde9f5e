/* The plan format, its builder, and the shapes that the algorithms make. */
#include "../algos/include/tutti/parts/tree.h"
#include "check.h"
#include "cluster.h"
#include "plan/algorithms.h"
#include "plan/geometry.h"
#include "plan/plan.h"

#include <stdlib.h>

static void pieces_tile_the_buffer(void)
{
    for (int trial = 0; trial < 500; trial++) {
        const int bytes = draw(0, 1) ? draw(0, 300) : draw(0, 100000), chunk = draw(16, 2000);
        const int blocks = draw(1, 20), channels = draw(1, 9);
        geometry geometry = {
            .segment_bytes = bytes, .segment_blocks = blocks, .channels = channels};
        geometry_finish(&geometry, chunk, draw(1, blocks));
        in_case("%d bytes, %d blocks, %d channels, chunk %d", bytes, blocks, channels, chunk);

        int64_t next = 0;
        bool tiled = true;
        for (int64_t i = 0; i < geometry.rounds * channels * blocks; i++) {
            const int share = (int)(i / geometry.rounds);
            const int64_t block = block_extent(&geometry, share / channels).start;
            const extent piece = part_of(share_of(&geometry, share / channels, share % channels),
                                         geometry.into_pieces, i % geometry.rounds);
            tiled &= block + piece.start == next &&
                     piece.end - piece.start <= geometry.piece_bytes &&
                     (next % GRAIN_BYTES == 0 || next == bytes);
            next = block + piece.end;
        }
        CHECK(tiled);
        CHECK_EQUAL(next, bytes);
        CHECK_BETWEEN(largest_message_bytes(&geometry), 1, chunk);
    }
}

/* Adds up each port's traffic the slow way, by walking every step. */
static void walk(const tutti_plan *plan, traffic *by_port)
{
    const program program = plan_program(plan);
    for (const lane *lane = program.lanes; lane < program.lanes + program.lane_count; lane++) {
        for (cursor at = cursor_start(lane); !cursor_is_done(&program, &at);) {
            const step *step = &program.steps[at.step];
            const int *operands = cursor_operands(&program, step, &at);
            int64_t bytes = 0;
            for (int i = 0; i < cursor_pieces(&program, step, &at); i++)
                bytes += cursor_piece(&program, lane, step, &at, i).bytes;
            for (int i = 0; i < operand_count(step); i++) {
                if (operands[i] < 0)
                    continue;
                by_port[operands[i]].bytes += i < step->sources + step->sinks ? bytes : 0;
                by_port[operands[i]].messages_per_round += at.round == 0;
            }
            cursor_advance(&program, lane, step, &at);
        }
    }
}

static void check_traffic(tutti_plan *plan, const call *call, const tutti_view *view)
{
    status status;
    traffic summed[512], walked[512] = {0};
    in_case_of(call, view);
    if (!must_be_served(call, view) ||
        !CHECK_OK(plan_write(plan, call, view, draw(0, view->ranks - 1), &status), &status))
        return;
    plan_traffic(plan, summed);
    walk(plan, walked);
    for (int i = 0; i < plan->ports.count; i++) {
        CHECK_EQUAL(summed[i].bytes, walked[i].bytes);
        CHECK_EQUAL(summed[i].messages_per_round, walked[i].messages_per_round);
    }
}

static void traffic_is_what_walking_finds(void)
{
    tutti_plan plan = {0};
    for (int trial = 0; trial < 100; trial++) {
        cluster cluster = cluster_of((shape){.text = draw_layout(6, 4, trial % 2)});
        for (call call = {0}; next_pairing(&call);) {
            draw_call(&call, cluster.view->ranks, 20000);
            check_traffic(&plan, &call, cluster.view);
        }
        cluster_free(&cluster);
    }
    plan_free(&plan);
}

/* Three ranks, with root 2. For each output segment of rank 1: the rank and segment it comes from.
 */
static void collectives_mean_what_they_do_in_nccl(void)
{
    const struct {
        int inputs, outputs;
        origin origins[3];
    } meanings[] = {
        [ALL_REDUCE] = {1, 1, {{EVERY_RANK, 0}}},
        [ALL_GATHER] = {1, 3, {{0, 0}, {1, 0}, {2, 0}}},
        [REDUCE_SCATTER] = {3, 1, {{EVERY_RANK, 1}}},
        [BROADCAST] = {1, 1, {{2, 0}}},
        [REDUCE] = {1, 0},
        [ALLTOALL] = {3, 3, {{0, 1}, {1, 1}, {2, 1}}},
        [ALLTOALLV] = {3, 3, {{0, 1}, {1, 1}, {2, 1}}},
        [SENDRECV] = {1, 1, {{0, 0}}},
    };
    for (int i = 0; i < COUNT_OF(meanings); i++) {
        call call = {.collective = (collective)i, .ranks = 3, .root = 2};
        call_set_bytes(&call, 1200);
        in_case("%s", collective_name(i));
        CHECK_EQUAL(call.count * MAX(meanings[i].inputs, meanings[i].outputs), 300);
        CHECK_EQUAL(call_segments(&call, 1, BUFFER_INPUT), meanings[i].inputs);
        CHECK_EQUAL(call_segments(&call, 1, BUFFER_OUTPUT), meanings[i].outputs);
        for (int segment = 0; segment < meanings[i].outputs; segment++) {
            CHECK_EQUAL(call_origin(&call, 1, segment).rank, meanings[i].origins[segment].rank);
            CHECK_EQUAL(call_origin(&call, 1, segment).segment,
                        meanings[i].origins[segment].segment);
        }
    }
}

static int plan_size(const tutti_algorithm *algorithm, int nodes, int64_t count)
{
    cluster cluster = cluster_of((shape){.nodes = nodes, .gpus_per_node = 8, .nodes_per_rack = 4});
    const call call = {.ranks = 8 * nodes,
                       .count = count,
                       .algorithm = algorithm,
                       .channels = 2,
                       .chunk_bytes = 64 * KIB};
    tutti_plan plan = {0};
    status status;
    CHECK_OK(plan_write(&plan, &call, cluster.view, 16, &status), &status);
    const int size = plan.steps.count + plan.operands.count;
    plan_free(&plan);
    cluster_free(&cluster);
    return size;
}

static void plans_grow_with_neither_size_nor_ranks(void)
{
    const char *const names[] = {"ring", "rack_ring", "tree", "nvls_tree"};
    for (int i = 0; i < COUNT_OF(names); i++)
        CHECK_EQUAL(plan_size(algorithm_named(names[i]), 4096, 16 * GIB),
                    plan_size(algorithm_named(names[i]), 8, 1));
}

static void the_tree_of_eight_is_nccls(void)
{
    const int parents[] = {TUTTI_NOBODY, 2, 4, 2, 0, 6, 4, 6};
    for (int member = 0; member < 8; member++)
        CHECK_EQUAL(binary_tree(member, 8).parent, parents[member]);
}

static void the_two_trees_share_the_work(void)
{
    for (int size = 2; size <= 70; size++) {
        in_case("%d members", size);
        int roots = 0, children = 0;
        for (int member = 0; member < size; member++) {
            int edges = 0;
            for (int channel = 0; channel < 2; channel++) {
                const tree t = double_tree(member, size, channel);
                edges += (t.parent != TUTTI_NOBODY) + t.child_count;
                roots += t.parent == TUTTI_NOBODY;
                for (int i = 0; i < t.child_count; i++)
                    children += double_tree(t.children[i], size, channel).parent == member;
            }
            CHECK_BETWEEN(edges, 2, 4);
        }
        CHECK_EQUAL(roots, 2);
        CHECK_EQUAL(children, 2 * (size - 1));
    }
}

static int mistake;

static void write_mistake(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const tutti_place input = tutti_input(), peer = tutti_peer(1);
    const tutti_place wrong_sinks[] = {input,
                                       tutti_peer(view->ranks),
                                       tutti_peer(TUTTI_NOBODY),
                                       tutti_tagged(peer, -1),
                                       tutti_via_switch(tutti_peer(2)),
                                       tutti_scratch(),
                                       tutti_shifted(tutti_output(), 1)};
    tutti_cut(plan, 2);
    tutti_lane(plan, 0);
    tutti_step(plan, tutti_block(0), TUTTI_FROM(input), TUTTI_TO(peer));
    if (mistake < COUNT_OF(wrong_sinks))
        tutti_step(plan, tutti_block(0), TUTTI_FROM(input), TUTTI_TO(wrong_sinks[mistake]));
    else if (mistake == 7)
        tutti_step(plan, tutti_block(0), TUTTI_FROM(input), TUTTI_TO(peer, peer));
    else if (mistake == 8)
        tutti_cut(plan, 2);
    tutti_lane(plan, mistake == 9 ? job->channels : 0);
    tutti_step(plan, tutti_block(0), TUTTI_FROM(input), TUTTI_TO(peer));
}

static void mistakes_are_named(void)
{
    const char *const messages[] = {
        "rank 0, lane 0, step 1: the input is read-only",
        "there is no rank 4",
        "sources but no sink",
        "tag -1",
        "rank 2 is not on this node's switch",
        "out of bounds: no scratch",
        "out of bounds: a shift by 1",
        "sends to rank 1 twice",
        "before the first lane",
        "channel 1, but the job has 1",
        "lane 0 already sends to rank 1",
    };
    cluster cluster = cluster_of((shape){.text = "2+2"});
    const call call = {.ranks = 4,
                       .algorithm =
                           &(tutti_algorithm){.name = "mistaken", .all_reduce = write_mistake},
                       .channels = 1,
                       .chunk_bytes = KIB};
    tutti_plan plan = {0};
    for (mistake = 0; mistake < COUNT_OF(messages); mistake++) {
        status status = {0};
        CHECK(!plan_write(&plan, &call, cluster.view, 0, &status));
        CHECK_CONTAINS(status.message, messages[mistake]);
    }
    plan_free(&plan);
    cluster_free(&cluster);
}

int main(void)
{
    return run_suite("plan", (CU_TestInfo[]){
                                 TEST(pieces_tile_the_buffer),
                                 TEST(traffic_is_what_walking_finds),
                                 TEST(collectives_mean_what_they_do_in_nccl),
                                 TEST(plans_grow_with_neither_size_nor_ranks),
                                 TEST(the_tree_of_eight_is_nccls),
                                 TEST(the_two_trees_share_the_work),
                                 TEST(mistakes_are_named),
                                 CU_TEST_INFO_NULL,
                             });
}
