/* Proofs before use: which shapes they take, and what libtutti does with a wrong plan. With the
 * argument `rank` this program is one rank of an application, which the tests launch. */
#include "check.h"
#include "cluster.h"
#include "comm/comm.h"
#include "comm/planning.h"
#include "load/plugin_proof.h"
#include "load/smaller_shapes.h"
#include "plan/algorithms.h"
#include "plan/selector.h"
#include "plan/summary.h"
#include "plan/view.h"
#include "shell.h"
#include "verify/in_place_mixtures.h"
#include "verify/verify.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- A ring that goes wrong on request ---- */

typedef enum flaw {
    RIGHT,
    HALF,
    SKIPS_OWN,
    OWN_TWICE,
    UNPAIRED,
    WRONG_BLOCKS,
    ONE_WRONG_BLOCK
} flaw;

static struct {
    enum flaw flaw;
    int flawed_from_ranks, declines_below_ranks;
    int64_t flawed_from_bytes;
    bool reverses;        /* which is right too, if all ranks do it */
    bool shifts_in_place; /* each rank starts one block later, which is right if all do */
    bool declines_in_place;
    bool has_second_lane; /* which writes to scratch */
    bool uses_scratch;    /* so that it is no plain ring */
    int plans_written;
} ring_setting;

static void write_ring(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const bool is_flawed = view->ranks >= ring_setting.flawed_from_ranks &&
                           job->bytes >= ring_setting.flawed_from_bytes;
    const flaw flaw = is_flawed ? ring_setting.flaw : RIGHT;
    ring_setting.plans_written++;
    if (view->ranks < ring_setting.declines_below_ranks)
        tutti_decline(plan, "too few ranks");
    if (job->in_place && ring_setting.declines_in_place)
        tutti_decline(plan, "not in place");
    const bool is_shifted = flaw == WRONG_BLOCKS ? job->rank >= view->ranks - 2
                                                 : job->in_place && ring_setting.shifts_in_place;
    tutti_cut(plan, view->ranks);
    tutti_reserve(plan, 1);
    for (int channel = 0; channel < job->channels; channel++) {
        const int at = job->rank + is_shifted, others = view->ranks - 2,
                  turn = ring_setting.reverses ? 1 : -1;
        const tutti_place input = tutti_input(), output = tutti_output();
        const tutti_place nobody = tutti_peer(TUTTI_NOBODY);
        const tutti_place from = tutti_peer(tutti_wrap(job->rank + turn, view->ranks));
        const tutti_place to = tutti_peer(tutti_wrap(job->rank - turn, view->ranks));
        const bool is_culprit = job->rank == 5, is_last = channel == job->channels - 1;
        if (ring_setting.has_second_lane) {
            tutti_lane(plan, channel);
            tutti_step(plan, tutti_block(0), TUTTI_FROM(input), TUTTI_TO(tutti_scratch()));
        }
        tutti_lane(plan, channel);
        if (ring_setting.uses_scratch)
            tutti_step(plan, tutti_block(0), TUTTI_FROM(input), TUTTI_TO(tutti_scratch()));
        tutti_step(plan, tutti_block(at + turn), TUTTI_FROM(input), TUTTI_TO(to));
        tutti_step(plan, (tutti_blocks){at + 2 * turn, turn, others}, TUTTI_FROM(input, from),
                   TUTTI_TO(to));
        tutti_step(plan, tutti_block(at),
                   TUTTI_FROM(flaw == SKIPS_OWN && is_culprit ? nobody : input, from,
                              flaw == OWN_TWICE && is_culprit ? input : nobody),
                   TUTTI_TO(output, flaw == HALF ? nobody : to));
        if (flaw == HALF)
            continue;
        tutti_step(plan, (tutti_blocks){at + turn, turn, others}, TUTTI_FROM(from),
                   TUTTI_TO(output, to));
        tutti_step(plan, tutti_block(at - turn), TUTTI_FROM(from),
                   TUTTI_TO(output, flaw == UNPAIRED && is_culprit ? to : nobody));
        if (flaw == ONE_WRONG_BLOCK && is_culprit && is_last)
            tutti_step(plan, tutti_block(77), TUTTI_FROM(input), TUTTI_TO(output));
    }
}

static const tutti_algorithm own_ring = {.name = "own", .all_reduce = write_ring};

/* ---- Which proofs a call gets ---- */

static tutti_view *even_view(int nodes, int ranks_each)
{
    int *numbers = calloc(2 * (size_t)nodes, sizeof(int));
    for (int node = 0; numbers && node < nodes; node++) {
        numbers[node] = ranks_each;
        numbers[nodes + node] = node / 16;
    }
    tutti_view *view = numbers ? view_create(nodes, numbers, numbers + nodes, &(status){0}) : NULL;
    free(numbers);
    return view;
}

static call_proof prove_own_ring(int nodes, int channels, int64_t bytes, status *status)
{
    tutti_view *view = even_view(nodes, 4);
    call call = {.ranks = view->ranks,
                 .type = TYPE_FLOAT32,
                 .algorithm = &own_ring,
                 .protocol = PROTOCOL_SIMPLE,
                 .channels = channels,
                 .chunk_bytes = 64 * KIB};
    call_set_bytes(&call, bytes);
    *status = (struct status){0};
    CHECK(require_proof(&own_ring, status));
    const bool proved = call_prove(&call, view, status);
    CHECK(proved == (status->code == STATUS_OK));
    free(view);
    return call.proof;
}

static void reset_ring(void)
{
    memset(&ring_setting, 0, sizeof ring_setting);
}

static void a_plan_is_proved_once_for_all_sizes(void)
{
    status status;
    reset_ring();
    CHECK_EQUAL(prove_own_ring(3, 2, MIB, &status).extent, PROOF_REAL_SHAPE);
    CHECK(ring_setting.plans_written >= 2 * 12);

    ring_setting.plans_written = 0;
    CHECK_EQUAL(prove_own_ring(3, 2, 1000, &status).extent, PROOF_REAL_SHAPE);
    CHECK_EQUAL(ring_setting.plans_written, 12);

    ring_setting.flaw = OWN_TWICE;
    ring_setting.flawed_from_bytes = GIB;
    CHECK_EQUAL(prove_own_ring(3, 2, 512 * MIB, &status).extent, PROOF_REAL_SHAPE);
    CHECK_EQUAL(prove_own_ring(3, 2, GIB, &status).extent, PROOF_FAULT);
    CHECK_CONTAINS(status.message, "rank 5's contribution is doubled");
}

static void a_large_shape_is_proved_as_far_as_its_row_says(void)
{
    status status;
    reset_ring();
    CHECK_EQUAL(prove_own_ring(8192, 2, GIB, &status).extent, PROOF_REAL_SHAPE);
    ring_setting.reverses = true;
    CHECK_EQUAL(prove_own_ring(8192, 2, GIB, &status).extent, PROOF_REAL_SHAPE);

    ring_setting.uses_scratch = true;
    CHECK_EQUAL(prove_own_ring(288, 16, GIB, &status).extent, PROOF_REAL_SHAPE);
    const call_proof proof = prove_own_ring(8192, 1, GIB, &status);
    CHECK(proof.extent == PROOF_SKIPPED && proof.smaller_ranks == 512);

    ring_setting.declines_below_ranks = 32768;
    CHECK_EQUAL(prove_own_ring(8192, 1, GIB, &status).extent, PROOF_NONE);
    CHECK_EQUAL(status.code, STATUS_UNSUPPORTED);
    CHECK_CONTAINS(status.message, "cannot be proved");
}

static void a_plan_that_is_wrong_only_when_large_is_caught(void)
{
    static const struct {
        flaw flaw;
        int nodes;
        const char *fault;
    } cases[] = {
        {HALF, 400, "block 1 of rank 0's output is wrong"},
        {SKIPS_OWN, 288, "block 5 of rank 0's output is wrong"},
        {UNPAIRED, 288, "rank 5 sends 2303 messages a round to rank 6, which receives 2302"},
        {WRONG_BLOCKS, 288, "but is given another"},
        {OWN_TWICE, 48, "rank 5's contribution is doubled"},
        {ONE_WRONG_BLOCK, 48, "rank 5, lane 15, step 5 leaves block 77 of the output wrong"},
        {ONE_WRONG_BLOCK, 288, "on channel 15, block 77 of rank 5's output is wrong"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        status status;
        reset_ring();
        ring_setting.flaw = cases[i].flaw;
        ring_setting.flawed_from_ranks = 4 * cases[i].nodes;
        CHECK_EQUAL(prove_own_ring(cases[i].nodes, 16, GIB, &status).extent, PROOF_FAULT);
        CHECK_CONTAINS(status.message, cases[i].fault);
    }
}

/* Its two lanes write one block of scratch, which does the data no harm. */
static void a_race_is_sought_on_smaller_shapes_if_the_real_one_is_too_large(void)
{
    status status;
    reset_ring();
    ring_setting.has_second_lane = ring_setting.uses_scratch = true;
    CHECK_EQUAL(prove_own_ring(640, 1, GIB, &status).extent, PROOF_FAULT);
    CHECK_CONTAINS(status.message, "a smaller shape like the real one: own: race");
}

static void send_to_each_rank(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    tutti_lane(plan, 0);
    tutti_step(plan, tutti_block(0), TUTTI_FROM(job->rank ? tutti_peer(0) : tutti_input()),
               TUTTI_TO(tutti_output()));
    for (int peer = 1; job->rank == 0 && peer < view->ranks; peer++)
        tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_input()), TUTTI_TO(tutti_peer(peer)));
}

static void a_busy_root_does_not_make_a_plan_too_large(void)
{
    static const tutti_algorithm flat = {.name = "flat", .broadcast = send_to_each_rank};
    tutti_view *view = even_view(1024, 8);
    call call = {BROADCAST, view->ranks, .algorithm = &flat, .channels = 1, .chunk_bytes = KIB};
    status status;
    CHECK_OK(require_proof(&flat, &status) && call_prove(&call, view, &status), &status);
    CHECK_EQUAL(call.proof.extent, PROOF_REAL_SHAPE);
    free(view);
}

/* With registered buffers, each channel gets a lane that divides its output. */
static void the_channels_of_an_average_share_a_proof(void)
{
    tutti_view *view = even_view(2, 4);
    proof_attempt attempt = {{ALL_REDUCE, view->ranks, .op = OP_AVG, .registered = true,
                              .algorithm = &own_ring, .channels = 16, .chunk_bytes = KIB},
                             .max_work = MAX_WORK};
    status status;
    reset_ring();
    CHECK_OK(prove(&attempt, view, &status), &status);
    CHECK_EQUAL(attempt.survey.distinct_channels, 1);
    free(view);
}

/* An all-to-all-v on two ranks that forgets each rank's own block. */
static void swap_only(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const int other = view->ranks - 1 - job->rank;
    tutti_lane(plan, 0);
    tutti_step(plan, tutti_block(other), TUTTI_FROM(tutti_input()), TUTTI_TO(tutti_peer(other)));
    tutti_step(plan, tutti_block(other), TUTTI_FROM(tutti_peer(other)), TUTTI_TO(tutti_output()));
}

static void a_proof_for_some_counts_is_not_used_for_others(void)
{
    static const tutti_algorithm forgetful = {.name = "forgetful", .alltoallv = swap_only};
    tutti_view *view = even_view(1, 2);
    counts *counts = calloc(1, sizeof *counts + 4 * sizeof(int64_t));
    CHECK(require_proof(&forgetful, &(status){0}));
    for (int64_t own = 0; counts && own <= 100; own += 100) {
        *counts = (struct counts){2, 100, 100 + own};
        memcpy(counts->from_to, (int64_t[]){own, 100, 100, own}, 4 * sizeof(int64_t));
        call call = {ALLTOALLV,         2, .counts = counts, .algorithm = &forgetful, .channels = 1,
                     .chunk_bytes = KIB};
        CHECK(call_prove(&call, view, &(status){0}) == (own == 0));
    }
    free(counts);
    free(view);
}

static void write_unsteady_ring(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    ring_setting.flaw = ring_setting.plans_written < view->ranks ? HALF : RIGHT;
    write_ring(plan, job, view);
}

static void a_proof_of_other_plans_than_were_hashed_is_not_kept(void)
{
    static const tutti_algorithm unsteady = {.name = "unsteady", .all_reduce = write_unsteady_ring};
    tutti_view *view = even_view(1, 5);
    call call = {ALL_REDUCE, 5, .algorithm = &unsteady, .channels = 1, .chunk_bytes = KIB};
    status status;
    reset_ring();
    CHECK(require_proof(&unsteady, &status) && !call_prove(&call, view, &status));
    CHECK_CONTAINS(status.message, "different plans for the same job");
    free(view);
}

/* Ranks are dealt to nodes of a few sizes, and nodes to racks, in no order. */
static tutti_view *draw_view(int nodes)
{
    enum { MAX_TESTED_NODES = 64, MAX_NODE_RANKS = 4 };
    int rank_nodes[MAX_TESTED_NODES * MAX_NODE_RANKS], node_racks[MAX_TESTED_NODES], ranks = 0;
    const int racks = draw(1, (nodes + 1) / 2), least = draw(1, MAX_NODE_RANKS);
    for (int node = 0; node < nodes; node++)
        node_racks[node] = node % racks;
    for (int place = 0; place < MAX_NODE_RANKS; place++)
        for (int node = 0; node < nodes; node++)
            if (place < least || draw(0, 7) == 0)
                rank_nodes[ranks++] = node;
    return view_of_hardware(ranks, rank_nodes, node_racks, (interconnect)draw(0, 2), &(status){0});
}

static void check_tour(const tutti_view *view, const tutti_order *order, int tour)
{
    int node_changes = 0;
    for (int position = 0; position < view->ranks; position++) {
        const int rank = order->tours[tour].members[position];
        CHECK_EQUAL(order->positions[tour][rank], position);
        node_changes +=
            view->node_of[rank] != view->node_of[tutti_member(order->tours[tour], position + 1)];
    }
    CHECK_EQUAL(node_changes, view->nodes);
}

static void smaller_shapes_resemble_the_real_one(void)
{
    CHECK(similar_count(1024, 15) == 8 && similar_count(1000, 16) == 14 &&
          similar_count(127, 16) == 15 && similar_count(6, 4) == 0);
    for (int i = 0; i < 200; i++) {
        tutti_view *real = draw_view(draw(9, 64));
        const int nodes = draw(4, 8), real_root = draw(0, real->ranks - 1);
        int root = real_root;
        tutti_view *view = smaller_shape(real, nodes, &root, &(status){0});
        in_case("shape %d", i);
        CHECK_EQUAL(view->nodes, nodes);
        CHECK(view->smallest_node == real->smallest_node &&
              view->largest_node == real->largest_node);
        CHECK((view->racks > 1) == (real->racks > 1));
        CHECK(view->switch_reduces == real->switch_reduces);
        CHECK_EQUAL(view->place_of[root], real->place_of[real_root]);
        for (int tour = 0; tour < view->by_rack->tour_count; tour++) {
            check_tour(view, view->by_number, tour);
            check_tour(view, view->by_rack, tour);
        }
        free(view);
        free(real);
    }
}

/* libtutti does not prove a built-in algorithm's mixtures, so this test has to. */
static void built_in_algorithms_are_right_whichever_ranks_are_in_place(void)
{
    int proved = 0;
    for (int i = 0; i < 12; i++) {
        tutti_view *view = i < 8 ? even_view(1 + i % 2, 2 + i / 2) : draw_view(draw(3, 7));
        for (call call = {0}; next_pairing(&call);) {
            call = (struct call){call.collective,      view->ranks,   .algorithm = call.algorithm,
                                 .type = TYPE_FLOAT32, .count = 1000, .channels = 1 + i % 2,
                                 .chunk_bytes = KIB};
            if (!ranks_can_differ(&call) || isinf(estimate_proof_work(&call, view)))
                continue;
            in_case_of(&call, view);
            proved += CHECK(prove_every_mixture(&call, view, i % 2 ? ON_NUMBERS : ON_SYMBOLS));
        }
        free(view);
    }
    CHECK(proved > 200);
}

/* As when PyTorch's ranks differ. The choices must not, or their messages would not fit. */
static void auto_chooses_alike_in_place_and_out_of_place(void)
{
    tutti_view *view = even_view(1, 4);
    const preferences on_gpu = {32, 512 * KIB, .is_gpu = true};
    for (call pairing = {0}; next_pairing(&pairing);) {
        for (int64_t bytes = MIB; bytes < 8 * MIB; bytes += 256 * KIB) {
            call apart = {pairing.collective, 4, .algorithm = pairing.algorithm};
            call_set_bytes(&apart, bytes);
            call in_place = apart;
            in_place.in_place = true;
            in_case_of(&apart, view);
            if (call_settle(&apart, view, on_gpu, &(status){0}) &&
                call_settle(&in_place, view, on_gpu, &(status){0}))
                CHECK(apart.protocol == in_place.protocol && apart.channels == in_place.channels &&
                      apart.chunk_bytes == in_place.chunk_bytes);
        }
    }
    free(view);
}

/* Both modes use the connections alike, but in place the second message holds the sum, and out of
 * place rank 1's input. */
static void reply_from_input(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const tutti_place peer = tutti_peer(view->ranks - 1 - job->rank), input = tutti_input();
    const tutti_place none = tutti_peer(TUTTI_NOBODY);
    tutti_lane(plan, 0);
    if (job->rank == 0) {
        tutti_step(plan, tutti_block(0), TUTTI_FROM(input), TUTTI_TO(peer));
        tutti_step(plan, tutti_block(0), TUTTI_FROM(peer, job->in_place ? none : input),
                   TUTTI_TO(tutti_output()));
    } else {
        tutti_step(plan, tutti_block(0), TUTTI_FROM(peer, input), TUTTI_TO(tutti_output()));
        tutti_step(plan, tutti_block(0), TUTTI_FROM(input), TUTTI_TO(peer));
    }
}

static void verify_says_when_ranks_must_be_in_one_mode(void)
{
    static const tutti_algorithm aliasing = {.name = "aliasing", .all_reduce = reply_from_input};
    tutti_view *view = even_view(1, 2);
    for (int i = 0; i < 3; i++) {
        reset_ring();
        ring_setting.shifts_in_place = i == 1;
        const call call = {ALL_REDUCE, 2, .algorithm = i < 2 ? &own_ring : &aliasing,
                           .channels = 1};
        proof proof;
        status status;
        CHECK_OK(verify_algorithm(&call, view, &proof, &status), &status);
        CHECK(strcmp(proof_caveat(&proof), i ? "only with all ranks in place or none" : "") == 0);
    }
    free(view);
}

/* ---- In an application ---- */

static bool is_set(const char *name)
{
    return variable(name);
}

/* Prints what came of two all-reduces of different sizes. Odd ranks are in place, unless
 * $IN_PLACE or $APART says that all or none are. */
static int be_a_rank(void)
{
    tutti_comm *comm;
    if (tutti_comm_join(&comm, TUTTI_OPTIONS(.blocking = true, .backend = TUTTI_HOST)))
        return puts(tutti_error()), EXIT_FAILURE;
    const int rank = tutti_comm_rank(comm), ranks = tutti_comm_size(comm);
    const bool is_own = !is_set("TUTTI_ALGO") && !is_set("TUTTI_TUNING");
    if (is_own && require_proof(&own_ring, &(status){0}))
        comm->config.algorithm = &own_ring;
    ring_setting.flaw = is_set("HALF") ? HALF : RIGHT;
    ring_setting.reverses = is_set("REVERSE_ONE") && rank == 1;
    ring_setting.shifts_in_place = is_set("SHIFT_IN_PLACE");
    ring_setting.declines_in_place = is_set("DECLINE_IN_PLACE");
    const bool is_in_place = is_set("IN_PLACE") || (!is_set("APART") && rank % 2);

    enum { COUNT = 256 };
    int input[COUNT], room[COUNT] = {0}, *output = is_in_place ? input : room;
    tutti_result result = TUTTI_OK;
    int wrong = 0;
    for (int count = COUNT / 2; !result && count <= COUNT; count *= 2) {
        for (int i = 0; i < count; i++)
            input[i] = i + rank;
        result = tutti_all_reduce(comm, input, output, (size_t)count, TUTTI_INT32, TUTTI_SUM, NULL,
                                  NULL);
        for (int i = 0; i < count; i++)
            wrong += output[i] != ranks * i + ranks * (ranks - 1) / 2;
    }
    printf("%s\n", result ? tutti_error() : wrong ? "wrong data" : "right data");
    fflush(stdout);
    /* A rank that was declined makes no other call, and stays until it hears of a failure. */
    while (result == TUTTI_UNSUPPORTED && !is_set("IN_PLACE") && tutti_comm_poll(comm) == TUTTI_OK)
        usleep(1000);
    if (!result)
        tutti_comm_finalize(comm);
    tutti_comm_destroy(comm);
    return EXIT_SUCCESS;
}

/* Planning needs only a view and a device, so the communicator has no other ranks behind it. */
static void the_library_refuses_a_plan_that_is_too_large_to_prove(void)
{
    tutti_view *view = even_view(8192, 4);
    worker worker = {.sync.lock = PTHREAD_MUTEX_INITIALIZER, .device = &(device){.max_lanes = 1}};
    tutti_comm comm = {.worker = &worker, .ranks = view->ranks, .view = view};
    reset_ring();
    ring_setting.uses_scratch = true;
    CHECK(require_proof(&own_ring, &(status){0}));
    for (int skips_proof = 0; skips_proof < 2; skips_proof++) {
        call call = {ALL_REDUCE,    view->ranks,        .algorithm = &own_ring,
                     .channels = 1, .chunk_bytes = KIB, .skips_proof = skips_proof};
        tutti_plan plan = {0};
        status status = {0};
        worker_lock(&worker);
        CHECK_EQUAL(comm_plan(&comm, &call, &plan, &status), skips_proof);
        worker_unlock(&worker);
        CHECK_EQUAL(status.code, skips_proof ? STATUS_OK : STATUS_UNSUPPORTED);
        CHECK_CONTAINS(status.message, skips_proof ? "" : "too large to prove on 32768 ranks");
        plan_free(&plan);
    }
    free(view);
}

static tutti_comm *planning_comm;

/* This stands for another thread, which aborts while a long search is under way. */
static void abort_and_write_ring(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    tutti_comm_abort(planning_comm);
    write_ring(plan, job, view);
}

static void an_abort_does_not_wait_for_an_algorithm(void)
{
    static const tutti_algorithm slow = {.name = "slow", .all_reduce = abort_and_write_ring};
    tutti_id id;
    tutti_comm *comms[2];
    reset_ring();
    CHECK_EQUAL(tutti_id_create(&id), TUTTI_OK);
    for (int rank = 0; rank < 2; rank++)
        tutti_comm_create(&comms[rank], &id, rank, 2, TUTTI_OPTIONS(.backend = TUTTI_HOST));
    for (int rank = 0; rank < 2; rank++)
        CHECK_EQUAL(tutti_comm_wait(comms[rank], 60), TUTTI_OK);
    planning_comm = comms[0];
    planning_comm->config.algorithm = &slow;
    int data = 0;
    CHECK_EQUAL(tutti_all_reduce(comms[0], &data, &data, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL),
                TUTTI_ABORTED);
    for (int rank = 0; rank < 2; rank++)
        tutti_comm_destroy(comms[rank]);
}

/* How many ranks print the text. */
static long ranks_saying(const char *text, const char *variables, const char *layout)
{
    shell("%s tutti launch --layout %s \"$BUILD/tests/test_plugin_proof\" rank >said", variables,
          layout);
    return strtol(shell("grep -c '%s' said", text)->out, NULL, 10);
}

static void the_library_runs_only_what_it_has_proved(void)
{
    CHECK_EQUAL(ranks_saying("right data", "", "2+1"), 3);
    CHECK_EQUAL(ranks_saying("the proof fails: own: ", "HALF=1", "2+1"), 3);
    CHECK_EQUAL(ranks_saying("wrong data", "HALF=1 TUTTI_VERIFY=off", "2+1"), 3);
    CHECK_EQUAL(ranks_saying("TUTTI_VERIFY", "TUTTI_VERIFY=perhaps", "2"), 2);

    shell("cp \"$SOURCE/tests/data/two_gpus.xml\" . && "
          "sed 's/depid=\"1\" deps=\"1\"/depid=\"-1\" deps=\"-1\"/' two_gpus.xml >racy.xml");
    write_file("table", "all_reduce * * * racy.xml auto auto auto\n");
    CHECK_EQUAL(ranks_saying("right data", "IN_PLACE=1 TUTTI_ALGO=two_gpus.xml", "2"), 2);
    CHECK_EQUAL(
        ranks_saying("the proof fails: racy.xml: race", "IN_PLACE=1 TUTTI_ALGO=racy.xml", "2"), 2);
    CHECK_EQUAL(
        ranks_saying("the proof fails: racy.xml: race", "IN_PLACE=1 TUTTI_TUNING=table", "2"), 2);
}

/* Each rank's plans are right by themselves, but one rank's ring runs the other way round. */
static void ranks_whose_plugins_write_other_plans_get_an_error(void)
{
    CHECK_EQUAL(ranks_saying("disagree", "REVERSE_ONE=1", "3"), 3);
    CHECK_EQUAL(ranks_saying("disagree", "REVERSE_ONE=1", "1+1+1"), 3);
}

static void ranks_whose_modes_do_not_mix_get_an_error(void)
{
    CHECK_EQUAL(ranks_saying("disagree", "SHIFT_IN_PLACE=1", "3"), 3);
    CHECK_EQUAL(ranks_saying("right data", "SHIFT_IN_PLACE=1 IN_PLACE=1", "3"), 3);
    CHECK_EQUAL(ranks_saying("right data", "SHIFT_IN_PLACE=1 APART=1", "3"), 3);
    CHECK_EQUAL(ranks_saying("disagree", "DECLINE_IN_PLACE=1", "2+1"), 2);
    CHECK_EQUAL(ranks_saying("not in place", "DECLINE_IN_PLACE=1 IN_PLACE=1", "3"), 3);
}

/* The schedules are for two ranks in place, and the racy one shows when its row is reached. */
static void a_row_that_declines_leaves_the_call_to_the_next(void)
{
    shell("cp \"$SOURCE/tests/data/two_gpus.xml\" . && sed 's/4194304/128/' "
          "two_gpus.xml >tiny.xml && "
          "sed 's/depid=\"1\" deps=\"1\"/depid=\"-1\" deps=\"-1\"/' two_gpus.xml >racy.xml");
    write_file("table", "all_reduce * * 1G tiny.xml auto auto auto\n"
                        "all_reduce * * 1G ring ll128 auto auto\n"
                        "all_reduce * * * racy.xml auto auto auto\n");
    CHECK_EQUAL(ranks_saying("racy.xml: race", "IN_PLACE=1 TUTTI_TUNING=table", "2"), 2);
    CHECK_EQUAL(ranks_saying("right data", "APART=1 TUTTI_TUNING=table", "2"), 2);
    CHECK_EQUAL(ranks_saying("right data", "TUTTI_TUNING=table", "3"), 3);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "rank") == 0)
        return be_a_rank();
    return run_shell_suite(
        "plugin_proof", (CU_TestInfo[]){
                            TEST(a_plan_is_proved_once_for_all_sizes),
                            TEST(a_large_shape_is_proved_as_far_as_its_row_says),
                            TEST(a_race_is_sought_on_smaller_shapes_if_the_real_one_is_too_large),
                            TEST(a_plan_that_is_wrong_only_when_large_is_caught),
                            TEST(a_busy_root_does_not_make_a_plan_too_large),
                            TEST(the_channels_of_an_average_share_a_proof),
                            TEST(smaller_shapes_resemble_the_real_one),
                            TEST(the_library_runs_only_what_it_has_proved),
                            TEST(ranks_whose_plugins_write_other_plans_get_an_error),
                            TEST(a_proof_for_some_counts_is_not_used_for_others),
                            TEST(a_proof_of_other_plans_than_were_hashed_is_not_kept),
                            TEST(built_in_algorithms_are_right_whichever_ranks_are_in_place),
                            TEST(auto_chooses_alike_in_place_and_out_of_place),
                            TEST(verify_says_when_ranks_must_be_in_one_mode),
                            TEST(ranks_whose_modes_do_not_mix_get_an_error),
                            TEST(a_row_that_declines_leaves_the_call_to_the_next),
                            TEST(the_library_refuses_a_plan_that_is_too_large_to_prove),
                            TEST(an_abort_does_not_wait_for_an_algorithm),
                            CU_TEST_INFO_NULL,
                        });
}
