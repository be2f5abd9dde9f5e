/* Replays of PyTorch profiler traces, against a plain model of CUDA's streams and against
 * arithmetic. */
#include "profiled_rank.h"
#include "results/row.h"
#include "shell.h"

#include <stdlib.h>

/* On `ideal`, a million bytes take 20 µs on a link, and then 1 µs. */
#define SIM "tutti sim --machine ideal --algo ring --channels 1 --chunk 4M --replay "
static const double ideal_bytes_per_us = 50e3;
enum { MILLION = 1000000 };

#define GROUP(name, ranks) \
    "\"Process Group Name\": \"" name "\", \"Process Group Ranks\": \"" ranks "\""
#define PAIR GROUP("0", "[0, 1]")

static double cell(const json_t *rows, size_t row, const char *column)
{
    return row_number(json_array_get(rows, row), column);
}

static const char *text_cell(const json_t *rows, size_t row, const char *column)
{
    const char *text = json_string_value(json_object_get(json_array_get(rows, row), column));
    return text ? text : "";
}

static profiled_rank begin_rank(int number, int world)
{
    char path[32];
    snprintf(path, sizeof path, "job/trace%d.json", number);
    profiled_rank rank = {.bytes_per_us = 1e3};
    open_trace(&rank, path, number, world);
    return rank;
}

static void clear_job(void)
{
    shell("rm -rf job tutti.db; mkdir job");
}

/* ---- One rank's streams and waits ---- */

typedef void step_program(profiled_rank *rank, int seed);

static double run_steps(step_program *step, int seed, profiled_rank rank)
{
    enum { STEPS = 3 };
    open_trace(&rank, "rank.json", 0, 2);
    for (int i = 0; i < STEPS; i++) {
        step(&rank, seed);
        end_step(&rank);
    }
    return close_trace(&rank) / STEPS;
}

/* Whether it was recorded on a faster network or a slower one, the replay takes as long as the
 * program would on `ideal`. */
static void check_program(step_program *step, int seed, bool records_waits)
{
    const double expected_us =
        run_steps(step, seed, (profiled_rank){.bytes_per_us = ideal_bytes_per_us});
    for (int is_faster = 0; is_faster < 2; is_faster++) {
        const double factor = is_faster ? 100 : 0.1;
        const double recorded_us =
            run_steps(step, seed,
                      (profiled_rank){.clock_us = 1e12,
                                      .bytes_per_us = factor * ideal_bytes_per_us,
                                      .records_waits = records_waits});
        const json_t *rows = rows_of(SIM "rank.json --recorded-times false,true");
        in_case("seed %d, recorded at %g times the rate", seed, factor);
        CHECK_NEAR(cell(rows, 0, "time_us"), expected_us, 1e-4);
        CHECK_NEAR(cell(rows, json_array_size(rows) - 1, "time_us"), recorded_us, 1e-4);
    }
}

static cuda_event broadcast(profiled_rank *rank, int producer, int bytes)
{
    return communicate(rank, producer, NCCL_STREAM, "broadcast", bytes, PAIR);
}

static void random_step(profiled_rank *rank, int seed)
{
    cuda_event events[4] = {0};
    events[0] = events[1] = events[2] = events[3] = broadcast(rank, MAIN_STREAM, MILLION);
    for (int i = 0; i < 40; i++) {
        const uint64_t bits = scramble(pair_key(seed, i));
        const int action = (int)(bits % 16), stream = MAIN_STREAM + (int)(bits >> 8 & 1),
                  amount = 1 + (int)(bits >> 16 & 31);
        cuda_event *event = &events[bits >> 24 & 3];
        if (action < 7)
            compute(rank, stream, amount);
        else if (action < 9)
            *event = broadcast(rank, stream, amount * MILLION / 8);
        else if (action < 10)
            *event = record_event(rank, stream);
        else if (action < 13)
            wait_event(rank, stream, *event);
        else if (action < 14)
            synchronize(rank, stream);
        else
            rank->now_us += amount;
    }
}

static void recorded_waits_are_followed(void)
{
    for (int seed = 0; seed < 12; seed++)
        check_program(random_step, seed, true);
}

/* Python takes this long between two things that do not belong together. */
static void run_python(profiled_rank *rank)
{
    rank->now_us += 30;
}

/* Buckets overlap the backward pass, and the optimizer waits for them all. */
static void ddp_step(profiled_rank *rank, int layer_us)
{
    cuda_event buckets[4];
    for (int i = 0; i < COUNT_OF(buckets); i++) {
        compute(rank, MAIN_STREAM, layer_us);
        buckets[i] = broadcast(rank, MAIN_STREAM, 4 * MILLION);
    }
    run_python(rank);
    for (int i = 0; i < COUNT_OF(buckets); i++)
        wait_event(rank, MAIN_STREAM, buckets[i]);
    compute(rank, MAIN_STREAM, 50);
    synchronize(rank, MAIN_STREAM);
}

/* Each layer's weights are fetched while the layer before computes. */
static void prefetching_step(profiled_rank *rank, int layer_us)
{
    compute(rank, SIDE_STREAM, 5);
    cuda_event next = broadcast(rank, SIDE_STREAM, 4 * MILLION);
    for (int layer = 0; layer < 4; layer++) {
        const cuda_event own = next;
        if (layer < 3) {
            compute(rank, SIDE_STREAM, 5);
            next = broadcast(rank, SIDE_STREAM, 4 * MILLION);
        }
        run_python(rank);
        wait_event(rank, MAIN_STREAM, own);
        compute(rank, MAIN_STREAM, layer_us);
    }
    synchronize(rank, MAIN_STREAM);
}

/* The host waits for a collective that the GPU has waited for, and then works by itself. */
static void blocking_step(profiled_rank *rank, int layer_us)
{
    compute(rank, MAIN_STREAM, layer_us);
    const cuda_event done = broadcast(rank, MAIN_STREAM, 4 * MILLION);
    run_python(rank);
    wait_event(rank, MAIN_STREAM, done);
    synchronize(rank, MAIN_STREAM);
    rank->now_us += 100;
}

static void waits_are_inferred_even_where_they_held_nothing_up(void)
{
    for (const int *layer_us = (const int[]){10, 60, 200, 0}; *layer_us; layer_us++) {
        check_program(ddp_step, *layer_us, false);
        check_program(prefetching_step, *layer_us, false);
        check_program(blocking_step, *layer_us, false);
    }
}

/* Each step has 100 µs of computing and a broadcast of 21, with 1 µs before each. */
static void the_step_is_the_gpus_when_the_host_runs_ahead(void)
{
    clear_job();
    profiled_rank rank = begin_rank(0, 2);
    compute(&rank, MAIN_STREAM, 5000); /* which is left from before the first step */
    rank.step_us = ++rank.now_us;
    for (int step = 0; step < 2; step++) {
        compute(&rank, MAIN_STREAM, 100);
        communicate(&rank, MAIN_STREAM, MAIN_STREAM, "broadcast", MILLION, PAIR);
        end_step(&rank);
    }
    rank.now_us += 5;
    end_step(&rank); /* and this is what follows the last */
    close_trace(&rank);
    const json_t *rows = rows_of(SIM "job");
    CHECK_NEAR(cell(rows, 0, "time_us"), 123, 0.005);
    CHECK_CONTAINS(text_cell(rows, 0, "params"), "steps=2");
    CHECK_EQUAL(cell(rows, 1, "calls"), 1);
}

/* The host is held back by a full queue, and so must not be taken to be as slow as that. */
static void a_full_queue_is_not_the_hosts_own_time(void)
{
    enum { CALLS = 2000, QUEUE = 512 };
    static double ends_us[CALLS];
    clear_job();
    profiled_rank rank = begin_rank(0, 2);
    for (int i = 0; i < CALLS; i++) {
        const double called_us = rank.now_us;
        call_cuda(&rank, "cudaLaunchKernel", i < QUEUE ? 0 : ends_us[i - QUEUE]);
        describe_call(&rank, called_us, "broadcast", MILLION, PAIR);
        run_kernel(&rank, "ncclKernel", MAIN_STREAM, 1000);
        ends_us[i] = rank.free_us[MAIN_STREAM];
    }
    end_step(&rank);
    close_trace(&rank);
    CHECK_NEAR(cell(rows_of(SIM "job"), 0, "time_us"), CALLS * 22, 0.005);
}

/* ---- Several ranks ---- */

/* Launches NCCL's kernel for the calls so far, which ends at that time. */
static void launch_until(profiled_rank *rank, double end_us)
{
    call_cuda(rank, "cuLaunchKernelEx", 0);
    run_kernel(rank, "ncclDevKernel", MAIN_STREAM,
               end_us - MAX(rank->now_us, rank->free_us[MAIN_STREAM]) - 1);
}

static void add_to_batch(profiled_rank *rank, const char *name, int bytes, const char *more)
{
    describe_call(rank, rank->now_us++, name, bytes, more);
}

static void call_until(profiled_rank *rank, const char *name, int bytes, const char *more,
                       double end_us)
{
    add_to_batch(rank, name, bytes, more);
    launch_until(rank, end_us);
}

static void end_rank(profiled_rank *rank)
{
    synchronize(rank, MAIN_STREAM);
    end_step(rank);
    close_trace(rank);
}

/* Rank 1 computes for longer before the broadcast, and rank 0 after it. Rank 0 also began 500 µs
 * earlier, and only waited the longer for it. */
static void a_collective_waits_for_its_last_rank_whatever_the_clocks_say(void)
{
    for (int clock_s = -60; clock_s <= 60; clock_s += 60) {
        clear_job();
        for (int number = 0; number < 2; number++) {
            profiled_rank rank = begin_rank(number, 2);
            rank.clock_us = 1e9 + number * clock_s * 1e6;
            rank.now_us = rank.step_us = 500 * number;
            compute(&rank, MAIN_STREAM, number ? 300 : 100);
            call_until(&rank, "broadcast", MILLION, PAIR, 2000);
            compute(&rank, MAIN_STREAM, number ? 10 : 50);
            end_rank(&rank);
        }
        const json_t *rows = rows_of(SIM "job");
        CHECK_NEAR(cell(rows, 0, "time_us"), 2 + 300 + 1 + 21 + 1 + 50 + 1, 1e-6);
        CHECK_CONTAINS(text_cell(rows, 0, "detail"), "the recorded step took 1.55 ms");
    }
}

/* Two stages of two ranks. The first computes, sends and gets a reply, and then each stage has a
 * broadcast of its own. */
static void record_stage(int number)
{
    const bool is_first = number < 2;
    const char *pipeline = number % 2 ? GROUP("4", "[1, 3]") : GROUP("3", "[0, 2]");
    profiled_rank rank = begin_rank(number, 4);
    if (is_first)
        compute(&rank, MAIN_STREAM, 100);
    call_until(&rank, is_first ? "send" : "recv", 2 * MILLION, pipeline, 1000);
    if (!is_first)
        compute(&rank, MAIN_STREAM, 200);
    call_until(&rank, is_first ? "recv" : "send", 2 * MILLION, pipeline, 2000);
    call_until(&rank, "broadcast", MILLION, is_first ? GROUP("1", "[0, 1]") : GROUP("2", "[2, 3]"),
               3000);
    end_rank(&rank);
}

static void a_pipeline_needs_a_rank_of_each_stage(void)
{
    for (int traced = 1; traced < 16; traced++) {
        in_case("ranks %#x", traced);
        clear_job();
        for (int number = 0; number < 4; number++)
            if (traced >> number & 1)
                record_stage(number);
        if (!(traced & 3) || !(traced & 12)) {
            check_rejected(SIM "job", "which has no trace", "a rank of each pipeline stage");
            continue;
        }
        const json_t *rows = rows_of(SIM "job --nodes-per-rack 2");
        CHECK_NEAR(cell(rows, 0, "time_us"), 2 + 100 + 1 + 41 + 1 + 200 + 1 + 41 + 1 + 21 + 1,
                   1e-6);
        CHECK_EQUAL(cell(rows, 0, "cross_rack_bytes"), 4 * 2 * MILLION);
        CHECK_EQUAL(strstr(text_cell(rows, 0, "detail"), "in for the rest") != NULL, traced != 15);
    }
}

/* Middle stages make the same calls, but at other points of their schedules. */
static void a_middle_stage_does_not_stand_in_for_another(void)
{
    clear_job();
    for (int number = 0; number < 4; number++) {
        char peers[2][128];
        for (int i = 0; i < 2; i++)
            snprintf(peers[i], sizeof peers[i], "%s, \"Rank\": %d", GROUP("0", "[0, 1, 2, 3]"),
                     number - 1 + 2 * i);
        profiled_rank rank = begin_rank(number, 4);
        if (number > 0)
            call_until(&rank, "recv", 2 * MILLION, peers[0], 100 * number);
        if (number < 3)
            call_until(&rank, "send", 2 * MILLION, peers[1], 100 * (number + 1));
        end_rank(&rank);
    }
    CHECK_NEAR(cell(rows_of(SIM "job"), 0, "time_us"), 3 + 3 * (41 + 1), 1e-6);
    shell("rm job/trace2.json");
    check_rejected(SIM "job", "rank 1 sends to rank 2", "a rank of each pipeline stage");
}

/* All four pairs {i, i + 4} cross the racks, and a slow rank holds up the others in its pair. */
static void untraced_ranks_load_the_network_and_can_have_faults(void)
{
    clear_job();
    profiled_rank rank = begin_rank(5, 8);
    compute(&rank, MAIN_STREAM, 999);
    call_until(&rank, "broadcast", MILLION, GROUP("7", "[1, 5]"), 2000);
    end_rank(&rank);
    const json_t *rows = rows_of(SIM "job --nodes-per-rack 4");
    CHECK_EQUAL(cell(rows, 0, "ranks"), 8);
    CHECK_EQUAL(cell(rows, 0, "cross_rack_bytes"), 4 * MILLION);
    CHECK_CONTAINS(text_cell(rows, 0, "detail"), "only 1 of 8 ranks was traced (5)");
    const double healthy_us = cell(rows, 0, "time_us");
    CHECK_NEAR(cell(rows_of(SIM "job --nodes-per-rack 4 --fault rank2:slow=2"), 0, "time_us"),
               healthy_us + 1000, 1e-4);
}

static void a_batch_is_one_kernel_and_a_ring_goes_round(void)
{
    clear_job();
    profiled_rank rank = begin_rank(0, 4);
    add_to_batch(&rank, "send", 2 * MILLION, GROUP("0", "[0, 1, 2, 3]") ", \"Dst Rank\": 1");
    add_to_batch(&rank, "recv", 2 * MILLION, GROUP("0", "[0, 1, 2, 3]") ", \"Src Rank\": 3");
    launch_until(&rank, 1000);
    end_rank(&rank);
    const json_t *rows = rows_of(SIM "job --nodes-per-rack 1");
    CHECK_NEAR(cell(rows, 0, "time_us"), 4 + 41 + 1, 1e-6);
    CHECK_EQUAL(cell(rows, 0, "cross_rack_bytes"), 4 * 2 * MILLION);
}

/* Each rank sends before it receives, which works while NCCL's buffers hold the message. */
static void buffered_sends_go_ahead_of_their_receives(void)
{
    for (int bytes = MILLION; bytes <= 2 * MILLION; bytes += MILLION) {
        clear_job();
        for (int number = 0; number < 2; number++) {
            profiled_rank rank = begin_rank(number, 2);
            call_until(&rank, "send", bytes, PAIR, 100);
            call_until(&rank, "recv", bytes, PAIR, 200);
            end_rank(&rank);
        }
        CHECK_NEAR(cell(rows_of(SIM "job"), 0, "time_us"), 3 + bytes / 50e3 + 1 + 1 + 1, 1e-6);
    }
}

/* ---- Sizes ---- */

static const json_t *replay_call(const char *name, const char *more)
{
    clear_job();
    profiled_rank rank = begin_rank(0, 64);
    call_until(&rank, name, 6400, more, 100);
    end_rank(&rank);
    return rows_of("tutti sim --machine ideal --replay job");
}

static void calls_have_the_sizes_of_nccl_tests(void)
{
    const struct {
        const char *name, *collective;
        int bytes;
    } cases[] = {
        {"allreduce", "all_reduce", 6400},
        {"allreduce_coalesced", "all_reduce", 6400},
        {"_allgather_base", "all_gather", 4 * 6400},
        {"allgather_into_tensor_coalesced", "all_gather", 4 * 6400},
        {"_reduce_scatter_base", "reduce_scatter", 6400},
        {"reduce", "reduce", 6400},
        {"all_to_allv", "alltoall", 6400},
        {"gather", "alltoallv", 4 * 6400},
        {"scatter", "alltoallv", 6400},
        {"barrier", "all_reduce", 2},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case("%s", cases[i].name);
        const json_t *rows = replay_call(cases[i].name, GROUP("1", "[0, 1, 2, 3]"));
        CHECK(strcmp(text_cell(rows, 1, "collective"), cases[i].collective) == 0);
        CHECK(strcmp(text_cell(rows, 1, "dtype"), "float16") == 0);
        CHECK_EQUAL(cell(rows, 1, "bytes"), cases[i].bytes);
    }
}

static void groups_are_found_in_each_form(void)
{
    CHECK_EQUAL(
        cell(replay_call("allreduce", GROUP("1", "[0, 2, 4, ..., 62]") ", \"Group size\": 32"), 1,
             "ranks"),
        32);
    CHECK_EQUAL(cell(replay_call("allreduce", "\"Group size\": 8, \"Global rank start\": 0, "
                                              "\"Global rank stride\": 8"),
                     1, "ranks"),
                8);
    CHECK_EQUAL(cell(replay_call("allreduce", GROUP("0", "[]") ", \"Group size\": 64"), 1, "ranks"),
                64);
}

/* Splits count rows. Rank 0 sends three quarters of its 4 MB to rank 1, which keeps all its own. */
static void an_all_to_all_keeps_its_splits(void)
{
    clear_job();
    for (int number = 0; number < 2; number++) {
        profiled_rank rank = begin_rank(number, 2);
        call_until(&rank, "all_to_allv", 4 * MILLION,
                   number ? PAIR ", \"In split size\": \"[0, 4]\""
                          : PAIR ", \"In split size\": \"[1, 3]\"",
                   1000);
        end_rank(&rank);
    }
    const json_t *rows = rows_of(SIM "job --nodes-per-rack 1");
    CHECK_EQUAL(cell(rows, 1, "cross_rack_bytes"), 3 * MILLION);
    CHECK_NEAR(cell(rows, 1, "time_us"), 61, 0.02);
}

/* The sizes rise from 1 to 2 MB, which is 35 steps of 2%. */
static void many_sizes_share_rows_within_two_percent(void)
{
    enum { CALLS = 1000 };
    clear_job();
    profiled_rank rank = begin_rank(0, 2);
    for (int i = 0; i < CALLS; i++)
        call_until(&rank, "broadcast", MILLION + 1000 * i, PAIR, 100 * (i + 1));
    end_rank(&rank);
    const json_t *rows = rows_of(SIM "job");
    CHECK_BETWEEN(json_array_size(rows), 100, 140);
    CHECK_NEAR(cell(rows, 0, "time_us"), CALLS * (30 + 1 + 1), 0.02);
    CHECK_CONTAINS(text_cell(rows, 0, "detail"), "calls within 2% of each other");
}

static void record_old_call(int stream, const char *shape)
{
    clear_job();
    profiled_rank rank = begin_rank(0, 2);
    for (int i = 0; i < 2; i++) {
        call_cuda(&rank, "cudaLaunchKernel", 0);
        put_event(&rank, "user_annotation", "nccl:all_reduce", rank.now_us - 1, rank.now_us, "%s",
                  shape);
        run_kernel(&rank, "ncclKernel_AllReduce", i ? stream : NCCL_STREAM, 100);
    }
    close_trace(&rank);
}

static void old_traces_have_sizes_only_as_shapes(void)
{
    const char shape[] = "\"Input Dims\": [[100, 8]], \"Input type\": [\"long int\"]";
    record_old_call(NCCL_STREAM, shape);
    const json_t *rows = rows_of(SIM "job");
    CHECK_EQUAL(cell(rows, 1, "bytes"), 6400);
    CHECK_EQUAL(cell(rows, 1, "calls"), 2);
    CHECK_CONTAINS(text_cell(rows, 0, "detail"), "the whole trace is one step");
    CHECK_CONTAINS(text_cell(rows, 0, "detail"), "collectives span all ranks");
    record_old_call(OTHER_NCCL_STREAM, shape);
    check_rejected(SIM "job", "does not say which ranks", "PyTorch 2.5 or later");
    shell("sed -i '1s/2}/2, \"pg_config\": [{\"pg_name\": \"0\", \"pg_size\": 2}]}/' job/*");
    CHECK_EQUAL(cell(rows_of(SIM "job"), 1, "calls"), 2);
    record_old_call(NCCL_STREAM, "");
    check_rejected(SIM "job", "all_reduce has no size", "record_shapes=True");
}

/* `operands` are the shapes of the operator's two buffers, or of what stands for them. */
static void record_shapes(const char *name, const char *operands, const char *sent)
{
    const char *const format = "\"Input Dims\": [%s], \"Input type\": [\"%s\"]";
    char operator[64], annotation[64];
    snprintf(operator, sizeof operator, "c10d::%s_", name);
    snprintf(annotation, sizeof annotation, "nccl:%s", name);
    clear_job();
    profiled_rank rank = begin_rank(0, 4);
    call_cuda(&rank, "cudaLaunchKernel", 0);
    put_event(&rank, "cpu_op", operator, 0, 2, format, operands,
              operands[1] == ']' ? "TensorList" : "float");
    put_event(&rank, "user_annotation", annotation, 0, 1, format, sent, "float");
    run_kernel(&rank, "ncclKernel", NCCL_STREAM, 100);
    close_trace(&rank);
}

static void shapes_give_the_whole_size_and_show_a_smaller_group(void)
{
    record_shapes("allreduce_coalesced", "[]", "[10, 10], [], [899]");
    CHECK_EQUAL(cell(rows_of(SIM "job"), 1, "bytes"), 4000);
    record_shapes("scatter", "[]", "[100]");
    CHECK_EQUAL(cell(rows_of(SIM "job"), 1, "bytes"), 1600);
    record_shapes("_all_gather_base", "[400], [100]", "[100]");
    CHECK_EQUAL(cell(rows_of(SIM "job"), 1, "bytes"), 1600);

    shell("sed -i '1s/4}/4, \"pg_config\": [{\"pg_name\": \"1\", \"pg_size\": 2}]}/' job/*");
    check_rejected(SIM "job", "groups that have only some ranks", "PyTorch 2.5 or later");
    record_shapes("_all_gather_base", "[200], [100]", "[100]");
    check_rejected(SIM "job", "only some ranks take part", "PyTorch 2.5 or later");
    record_shapes("_reduce_scatter_base", "[100], [200]", "[200]");
    check_rejected(SIM "job", "only some ranks take part", "PyTorch 2.5 or later");
}

/* PyTorch records each rank's call as if every part were as long as its own. */
static void uneven_parts_add_up_to_the_whole(void)
{
    for (int gathers = 0; gathers < 2; gathers++) {
        clear_job();
        for (int number = 0; number < 2; number++) {
            profiled_rank rank = begin_rank(number, 2);
            const int part = number ? 3000 : 1000;
            communicate(&rank, MAIN_STREAM, NCCL_STREAM, gathers ? "all_gather" : "reduce_scatter",
                        gathers ? part : 2 * part, PAIR);
            end_rank(&rank);
        }
        CHECK_EQUAL(cell(rows_of(SIM "job"), 1, "bytes"), 4000);
    }
}

/* One record around two launches is one call. A second launch that only an annotation describes is
 * another call, whose size is missing. */
static void a_call_may_take_two_kernels(void)
{
    for (int is_one_call = 0; is_one_call < 2; is_one_call++) {
        clear_job();
        profiled_rank rank = begin_rank(0, 2);
        launch_until(&rank, 100);
        if (!is_one_call) {
            describe_call(&rank, 0, "broadcast", MILLION, PAIR);
            put_event(&rank, "user_annotation", "nccl:all_reduce", 1, 2, " ");
        }
        launch_until(&rank, 200);
        if (is_one_call)
            describe_call(&rank, 0, "broadcast", MILLION, PAIR);
        end_rank(&rank);
        if (is_one_call)
            CHECK_NEAR(cell(rows_of(SIM "job"), 0, "time_us"), 2 + 21 + 1, 1e-6);
        else
            check_rejected(SIM "job", "NCCL's kernel 101 µs into", "no size or process group");
    }
}

static void record_graph(const char *second_kernel)
{
    clear_job();
    profiled_rank rank = begin_rank(0, 2);
    call_cuda(&rank, "cudaGraphLaunch", 0);
    run_kernel(&rank, "gemm", MAIN_STREAM, 100);
    run_kernel(&rank, second_kernel, MAIN_STREAM, 200);
    call_until(&rank, "broadcast", MILLION, PAIR, 1000);
    end_rank(&rank);
}

static void a_cuda_graph_may_compute_but_not_communicate(void)
{
    record_graph("gemm");
    CHECK_NEAR(cell(rows_of(SIM "job"), 0, "time_us"), 1 + 101 + 201 + 22 + 1, 1e-6);
    record_graph("ncclDevKernel_AllReduce");
    check_rejected(SIM "job", "part of a CUDA graph", "without CUDA graphs");
}

/* ---- Files ---- */

static void record_steps(int number, int first, int steps, int bytes)
{
    profiled_rank rank = begin_rank(number, 2);
    rank.steps = first - 1;
    for (int step = first; step < first + steps; step++) {
        compute(&rank, MAIN_STREAM, 100 * step);
        call_until(&rank, "broadcast", bytes, PAIR, rank.step_us + 1000);
        synchronize(&rank, MAIN_STREAM);
        end_step(&rank);
    }
    close_trace(&rank);
}

static void record_pair(void)
{
    clear_job();
    record_steps(0, 1, 1, MILLION);
    record_steps(1, 1, 1, MILLION);
}

static void folders_may_hold_other_things(void)
{
    const char *const changes[] = {
        "true",
        "gzip job/trace0.json",
        "gzip -k job/*",
        "echo '{\"layers\": 2}' >job/config.json; echo '{' >job/bad.json",
        "date >job/log; mkdir job/a",
        "sed -i 's/\\(: [0-9]*\\)\\([,}]\\)/\\1.0\\2/g' job/*",
        "mkdir -p job/a/0 job/a/1; mv job/trace0.json job/a/0; mv job/trace1.json job/a/1",
        "sed -i 's/$/\\r/; 1s/^/\\xef\\xbb\\xbf/' job/*; mv job/trace1.json job/one",
        "sed -i 's/\"rank\": 1, //' job/trace1.json; mv job/trace1.json job/rank-1.json",
    };
    for (int i = 0; i < COUNT_OF(changes); i++) {
        in_case("%s", changes[i]);
        record_pair();
        CHECK_EQUAL(shell("%s", changes[i])->exit_status, 0);
        const json_t *rows = rows_of(SIM "job");
        CHECK_NEAR(cell(rows, 0, "time_us"), 125, 1e-6);
        CHECK(strcmp(text_cell(rows, 0, "detail"), "the recorded step took 1 ms") == 0);
    }
}

static void a_trace_may_come_through_a_pipe(void)
{
    record_pair();
    CHECK_NEAR(cell(rows_of("gzip <job/trace1.json | " SIM "/dev/stdin"), 0, "time_us"), 125, 1e-6);
}

/* NCCL's launch is the driver's, which some versions leave out. */
static void launches_may_be_missing(void)
{
    const double expected_us =
        run_steps(ddp_step, 60, (profiled_rank){.bytes_per_us = ideal_bytes_per_us});
    run_steps(ddp_step, 60, (profiled_rank){.bytes_per_us = 1e3});
    shell("sed -i /cuLaunchKernelEx/d rank.json");
    CHECK_NEAR(cell(rows_of(SIM "rank.json"), 0, "time_us"), expected_us, 1e-4);
    record_pair();
    shell(
        "sed -i '/cuda_runtime/d; /nccl\\|param_comms/s/\"args\": {/&\"External id\": 5, /' job/*");
    const json_t *rows = rows_of(SIM "job");
    CHECK_NEAR(cell(rows, 0, "time_us"), 125, 1e-6);
    CHECK_CONTAINS(text_cell(rows, 0, "detail"), "with no launches traced");
}

static void the_latest_steps_that_all_ranks_have_are_used(void)
{
    record_pair();
    shell("mv job/trace0.json job/early0.json; mv job/trace1.json job/early1.json");
    record_steps(0, 3, 3, MILLION);
    record_steps(1, 4, 3, MILLION);
    const json_t *rows = rows_of(SIM "job");
    CHECK_NEAR(cell(rows, 0, "time_us"), 450 + 25, 1e-6);
    CHECK_CONTAINS(text_cell(rows, 0, "detail"), "the latest is used");
}

static void bad_traces_say_where_and_why(void)
{
    const char *const cases[][3] = {
        {"truncate -s 300 job/trace1.json", "trace1.json: truncated at line 3", "byte 300"},
        {"gzip job/*; truncate -s 99 job/trace1*", "trace1.json.gz: truncated", "byte 99"},
        {"sed -i '3s/:/;/' job/trace1.json", "trace1.json: line 3", "not JSON"},
        {"sed -i '2s/\"dur\": 1.000/\"dur\": 1e99/' job/trace1.json", "line 2", "for a time"},
        {"sed 's/1001/1002/' job/trace1.json >job/again.json", "again.json", "both rank 1"},
        {"sed -i 's/\"world_size\": 2/\"world_size\": 3/' job/trace1.json", "of 2 ranks", "of 3"},
        {"sed -i s/500000/500001/ job/trace1.json", "1000002 bytes on rank 1", "of one run"},
        {"sed -i '/nccl\\|param_comms/d' job/trace1.json", "no match on rank 1", "of one run"},
        {"sed -i /nccl/d job/trace1.json", "broadcast that was called", "has no kernel"},
        {"sed -i '/\"kernel\"/d' job/*", "no work on a GPU", "ProfilerActivity.CUDA"},
        {"sed -i s/Half/Quaternion/ job/*", "Quaternion", "whose size"},
        {"sed -i 's/\\[0, 1\\]/[1, 1]/' job/*", "trace0.json", "a rank twice"},
        {"rm job/*", "job has no traces", "*.et"},
        {"rm -r job", "job", "No such file"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case("%s", cases[i][0]);
        record_pair();
        shell("%s", cases[i][0]);
        check_rejected(SIM "job", cases[i][1], cases[i][2]);
    }
}

/* ---- The other commands ---- */

static void stored_rows_follow_the_traces_contents(void)
{
    record_pair();
    CHECK_EQUAL(cell(rows_of(SIM "job"), 1, "bytes"), MILLION);
    record_steps(0, 1, 1, 2 * MILLION);
    record_steps(1, 1, 1, 2 * MILLION);
    CHECK_EQUAL(cell(rows_of(SIM "job"), 1, "bytes"), 2 * MILLION);
    CHECK_CONTAINS(shell(SIM "job --nodes 3")->err, "a job with 2 ranks, and this cluster has 3");
}

static void the_manuals_examples_work(void)
{
    record_pair();
    const transcript *run = shell("mv job traces; grep '^tutti ' $SOURCE/docs/replay.md | sh -ex");
    check_that(run->exit_status == 0, __FILE__, __LINE__, "%s", run->err);
    CHECK_CONTAINS(run->err, "tutti run --replay");
}

static void a_replay_can_be_explained_drawn_and_run(void)
{
    clear_job();
    for (int number = 0; number < 3; number++)
        record_stage(number);
    CHECK_CONTAINS(shell("tutti explain --machine ideal --replay job")->out, "group.send.1");
    CHECK_EQUAL(shell(SIM "job --trace timeline.json")->exit_status, 0);
    CHECK_CONTAINS(shell("cat timeline.json")->out, "stream 7");
    CHECK_EQUAL(shell("tutti report")->exit_status, 0);
    const json_t *rows = rows_of("tutti run --replay job --scale 0.01");
    CHECK_EQUAL(json_array_size(rows), 4);
    CHECK(strcmp(text_cell(rows, 0, "status"), "ok") == 0);
    CHECK_EQUAL(cell(rows, 1, "bytes"), 0.02 * MILLION);
}

int main(void)
{
    return run_shell_suite("replay",
                           (CU_TestInfo[]){
                               TEST(recorded_waits_are_followed),
                               TEST(waits_are_inferred_even_where_they_held_nothing_up),
                               TEST(the_step_is_the_gpus_when_the_host_runs_ahead),
                               TEST(a_full_queue_is_not_the_hosts_own_time),
                               TEST(a_collective_waits_for_its_last_rank_whatever_the_clocks_say),
                               TEST(a_pipeline_needs_a_rank_of_each_stage),
                               TEST(a_middle_stage_does_not_stand_in_for_another),
                               TEST(untraced_ranks_load_the_network_and_can_have_faults),
                               TEST(a_batch_is_one_kernel_and_a_ring_goes_round),
                               TEST(buffered_sends_go_ahead_of_their_receives),
                               TEST(calls_have_the_sizes_of_nccl_tests),
                               TEST(groups_are_found_in_each_form),
                               TEST(an_all_to_all_keeps_its_splits),
                               TEST(many_sizes_share_rows_within_two_percent),
                               TEST(old_traces_have_sizes_only_as_shapes),
                               TEST(shapes_give_the_whole_size_and_show_a_smaller_group),
                               TEST(uneven_parts_add_up_to_the_whole),
                               TEST(a_call_may_take_two_kernels),
                               TEST(a_cuda_graph_may_compute_but_not_communicate),
                               TEST(folders_may_hold_other_things),
                               TEST(a_trace_may_come_through_a_pipe),
                               TEST(launches_may_be_missing),
                               TEST(the_latest_steps_that_all_ranks_have_are_used),
                               TEST(bad_traces_say_where_and_why),
                               TEST(stored_rows_follow_the_traces_contents),
                               TEST(the_manuals_examples_work),
                               TEST(a_replay_can_be_explained_drawn_and_run),
                               CU_TEST_INFO_NULL,
                           });
}
