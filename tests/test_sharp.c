/* Reduction in the network's switches: the step, its simulation against arithmetic and published
 * runs, NCCL's choice of CollNet, and the import of its logs. */
#include "shell.h"
#include "simulation.h"

#include "formats/machine_file.h"
#include "nccl/tuning_model.h"
#include "plan/selector.h"
#include "results/row.h"
#include "verify/verify.h"

#include <stdio.h>
#include <stdlib.h>

#define REDUCES "fabric.reduces=true"

/* ---- The step ---- */

static enum {
    RIGHT,
    SHARED_SINK,
    SHARED_SOURCE,
    BOTH_ENDS,
    NO_SOURCE,
    RESERVED_TAG,
    ABSENT_NODE,
    COUNTED_TWICE,
} variant;

/* For one rank a node. Its one lane sends a whole sweep before it receives the results. */
static void write_variant(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const tutti_place network = tutti_tagged(tutti_network(), variant == RESERVED_TAG ? 9000 : 3);
    const tutti_place nobody = tutti_peer(TUTTI_NOBODY);
    (void)view;
    tutti_cut(plan, 6);
    tutti_lane(plan, 0);
    tutti_sweep(plan, 3, 2);
    if (variant != ABSENT_NODE || job->rank != 1)
        tutti_step(plan, tutti_blocks_up(0, 2),
                   TUTTI_FROM(variant == NO_SOURCE   ? nobody
                              : variant == BOTH_ENDS ? network
                                                     : tutti_input(),
                              variant == COUNTED_TWICE && job->rank == 2 ? tutti_input() : nobody),
                   TUTTI_TO(network, variant == SHARED_SINK ? tutti_output() : nobody));
    tutti_step(plan, tutti_blocks_up(0, 2),
               TUTTI_FROM(network, variant == SHARED_SOURCE ? tutti_input() : nobody),
               TUTTI_TO(tutti_output()));
}

static const tutti_algorithm variants = {.name = "variants", .all_reduce = write_variant};

static const char *verdict_on(const char *layout)
{
    static status status;
    cluster cluster = cluster_of((shape){.text = layout});
    const call call = {.ranks = cluster.view->ranks,
                       .type = TYPE_FLOAT32,
                       .count = 6000,
                       .algorithm = &variants,
                       .channels = 1};
    proof proof;
    const bool is_proved = verify(&call, cluster.view, &proof, &status);
    cluster_free(&cluster);
    return !is_proved ? status.message : proof.identical ? "identical" : "different";
}

static void the_verifier_proves_the_step_and_names_its_misuse(void)
{
    static const char *const verdicts[] = {[RIGHT] = "identical",
                                           [SHARED_SINK] = "only source or its only sink",
                                           [SHARED_SOURCE] = "only source or its only sink",
                                           [BOTH_ENDS] = "only source or its only sink",
                                           [NO_SOURCE] = "has no source",
                                           [RESERVED_TAG] = "tag 9000",
                                           [ABSENT_NODE] = "rank 1",
                                           [COUNTED_TWICE] = "rank 2's contribution is doubled"};
    for (variant = RIGHT; variant <= COUNTED_TWICE; variant++)
        CHECK_CONTAINS(verdict_on("1+1+1/1+1/1"), verdicts[variant]);
    variant = RIGHT;
    CHECK_CONTAINS(verdict_on("2+1"), "needs a rank at place 1 of every node");
}

static void the_simulator_finds_a_node_that_stays_away(void)
{
    const setup setup = {.set = {REDUCES}, single_gpus(3), 1, &variants, MIB, .channels = 1};
    status status;
    variant = ABSENT_NODE;
    CHECK(!try_predict(&setup, ENGINE_FAST, &(sim_result){0}, &status));
    CHECK_CONTAINS(status.message, "not every node both sends to and receives from");
}

static bool auto_offloads(bool has_network_reduction)
{
    cluster cluster = cluster_of((shape){NULL, 8, 4, 8});
    call call = {.ranks = 32, .type = TYPE_FLOAT32, .count = GIB};
    const preferences preferences = {8, 512 * KIB, .is_gpu = true,
                                     .has_network_reduction = has_network_reduction};
    status status;
    cluster.view->network_reduces = true;
    CHECK_OK(call_settle(&call, cluster.view, preferences, &status), &status);
    cluster_free(&cluster);
    return strstr(call.algorithm->name, "collnet") || strcmp(call.algorithm->name, "sharp") == 0;
}

/* A real run may be told of such a network too, but it has only peers to do the work. */
static void auto_offloads_only_in_a_simulation(void)
{
    CHECK(auto_offloads(true));
    CHECK(!auto_offloads(false));
}

/* ---- Against arithmetic ---- */

static setup one_message(int nodes)
{
    return (setup){.set = {REDUCES},
                   .shape = single_gpus(nodes),
                   .algorithm = algorithm_named("sharp"),
                   .bytes = MIB,
                   .chunk_bytes = MIB,
                   .channels = 1};
}

static void a_message_crosses_each_link_once_for_any_number_of_nodes(void)
{
    const int sizes[] = {2, 7, 1000};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        setup setup = one_message(sizes[i]);
        in_case("%d nodes", sizes[i]);
        CHECK_BOTH_ENGINES(setup, MIB / bytes_per_us + latency_us, 1e-6);
    }
}

static void the_trees_latency_is_up_to_its_root_and_down(void)
{
    setup setup = one_message(16);
    setup.set[1] = "fabric.hop=3us";
    setup.set[2] = "pod.racks=2";
    setup.shape.nodes_per_rack = 4;
    CHECK_BOTH_ENGINES(setup, MIB / bytes_per_us + latency_us + 2 * 3, 1e-6);
    setup.fabric = "three-tier";
    CHECK_BOTH_ENGINES(setup, MIB / bytes_per_us + latency_us + 4 * 3, 1e-6);
    CHECK_EQUAL(predict(&setup, ENGINE_FAST).cross_rack_bytes, 4 * MIB);
}

static void overheads_and_the_efficiency_count(void)
{
    setup setup = one_message(8);
    setup.set[1] = "fabric.reduce_efficiency=0.8";
    setup.set[2] = "fabric.reduce_scaling=0.5";
    setup.set[3] = "nic.message_cost=7us";
    CHECK_BOTH_ENGINES(setup, MIB / (bytes_per_us * 0.8 / 4) + latency_us + 7, 1e-6);
}

/* A rack's uplinks carry one copy, so they matter only once they are slower than one node's NICs.
 */
static void oversubscription_counts_once_it_is_past_a_racks_nodes(void)
{
    setup setup = one_message(12);
    setup.shape.nodes_per_rack = 4;
    for (setup.routing = ADAPTIVE; setup.routing <= ECMP; setup.routing++) {
        setup.oversubscription = 4;
        CHECK_BOTH_ENGINES(setup, MIB / bytes_per_us + latency_us, 1e-6);
        setup.oversubscription = 12;
        CHECK_BOTH_ENGINES(setup, 3 * MIB / bytes_per_us + latency_us, 1e-6);
    }
}

/* Four GPUs a node, whose only cost is a NIC of 50 GB/s each. A healthy NIC is busy for 1000 µs. */
#define FOUR_RAILS                                                                                \
    "tutti sim --machine ideal --set node.gpus=4 --set " REDUCES " --nodes 6 --nodes-per-rack 2 " \
    "--size 200000000 --chunk 4M --channels 4 "

static void faults_and_shared_nics_count(void)
{
    static const struct {
        const char *flags;
        double time_us;
    } cases[] = {
        {"--fabric rails", 1000},
        {"--fabric leaf-spine --routing ecmp --oversubscription 2", 1000},
        {"--fabric dragonfly", 1000},
        {"--fabric rail-only", 1000},
        {"--set nic.gpus=2", 2000},
        {"--fault node3.nic1:slow=4", 4000},
        {"--fabric rails --fault node3.nic1:down", 2000},
        {"--fabric rails --fault leaf1.2:down", 2000},
        {"--fabric rails --routing ecmp --fault leaf1.0/spine/0:down", 1000},
        {"--fabric rail-only --fault node3.nic1:down", 2000},
        {"--fabric rail-only --fault node3.nic1:down+node4.nic2:down", 3000},
        {"--fault node3.nic1:slow=3@500us", 2000},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char command[512];
        snprintf(command, sizeof command,
                 FOUR_RAILS "--algo sharp,collnet_chain --engine exact,fast %s", cases[i].flags);
        in_case("%s", cases[i].flags);
        const json_t *rows = rows_of(command);
        CHECK_EQUAL(json_array_size(rows), 4);
        for (size_t row = 0; row < json_array_size(rows); row++)
            CHECK_NEAR(row_number(json_array_get(rows, row), "time_us"), cases[i].time_us, 0.02);
    }
}

static void what_cannot_reduce_says_why(void)
{
    static const char *const cases[][2] = {
        {"--algo sharp --op prod", "fabric.reduces"},
        {"--algo collnet_direct --dtype float8_e4m3", "fabric.reduces"},
        {"--algo sharp --fabric torus", "torus"},
        {"--algo nccl:collnet_chain --fabric torus", "torus"},
        {"--algo sharp --fault 'node3.nic*:down'", "through one tree of switches"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK_CONTAINS(shell(FOUR_RAILS "%s", cases[i][0])->err, cases[i][1]);
    CHECK_CONTAINS(shell("tutti sim --nodes 2 --size 1M --algo sharp")->err, "fabric.reduces");
    CHECK_CONTAINS(shell("tutti sim --nodes 2 --size 1M --algo nccl:collnet_direct")->err,
                   "fabric.reduces");
}

/* NCCL's all-gather only comes down the tree, and its reduce-scatter only goes up. */
static void nccls_gathers_and_scatters_load_one_direction(void)
{
    setup setup = one_message(4);
    setup.algorithm = algorithm_named("collnet_direct");
    setup.follows_nccl = true;
    setup.set[1] = "nic.message_cost=7us"; /* which only a sender's NIC is held for */
    setup.collective = ALL_GATHER;
    CHECK_NEAR(predict(&setup, ENGINE_EXACT).bound_us, MIB / bytes_per_us, 1e-6);
    setup.collective = REDUCE_SCATTER;
    CHECK_NEAR(predict(&setup, ENGINE_EXACT).bound_us, MIB / bytes_per_us + 7, 1e-6);
}

/* ---- NCCL ---- */

/* Measured on DGX B200s, at 32 GiB. tests/bench/published/sharp/ has the source. */
static void published_runs_are_met_and_the_ring_is_beaten_by_half(void)
{
    setup setup = {
        "dgx-b200", {REDUCES}, {NULL, 4, 8, 32}, .bytes = 32 * GIB, .follows_nccl = true};
    setup.algorithm = algorithm_named("collnet_chain");
    CHECK_NEAR(predict(&setup, ENGINE_FAST).time_us, 123265, 0.05);
    setup.algorithm = algorithm_named("collnet_direct");
    CHECK_NEAR(predict(&setup, ENGINE_FAST).time_us, 109873, 0.05);
    setup.shape.nodes = 64;
    CHECK_NEAR(predict(&setup, ENGINE_FAST).time_us, 125667, 0.05);

    setup.shape.nodes = 4;
    setup.follows_nccl = false;
    setup.algorithm = algorithm_named("ring");
    const double ring_us = predict(&setup, ENGINE_FAST).time_us;
    setup.algorithm = algorithm_named("sharp");
    CHECK_BETWEEN(ring_us / predict(&setup, ENGINE_FAST).time_us, 1.5, 2);
}

/* Worked out from the costs in NCCL's graph/tuning.cc and the rules in its enqueue.cc. */
static void nccl_chooses_collnet_by_its_rules(void)
{
    static const struct {
        const char *machine;
        int nodes, gpus;
        nccl_pattern pattern;
        int64_t bytes;
        const char *choice;
    } cases[] = {
        {"dgx-h100", 16, 8, NCCL_ALL_REDUCE, GIB, "nvls 16 131072"},
        {"dgx-h100", 2, 8, NCCL_ALL_REDUCE, 4 * GIB, "nvls_tree 16 131072"},
        {"dgx-b200", 16, 8, NCCL_ALL_REDUCE, 4 * GIB, "collnet_chain 24 262144"},
        {"dgx-b200", 16, 8, NCCL_ALL_REDUCE, 4 * MIB, "collnet_direct 6 32768"},
        {"dgx-a100", 16, 8, NCCL_ALL_REDUCE, 16 * GIB, "collnet_direct 24 524288"},
        {"dgx-h100", 16, 1, NCCL_ALL_REDUCE, GIB, "collnet_chain 4 262144"},
        {"dgx-h100", 16, 8, NCCL_ALL_GATHER, 256 * MIB, "collnet_direct 16 131072"},
        {"dgx-h100", 16, 8, NCCL_REDUCE_SCATTER, 16 * GIB, "ring 16 1048576"},
        {"dgx-h100", 16, 8, NCCL_ROOTED, GIB, "ring 16 0"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        machine machine;
        status status;
        CHECK_OK(machine_load(&machine, cases[i].machine, &status), &status);
        const nccl_request request = {cases[i].pattern,
                                      cases[i].bytes,
                                      .ranks = cases[i].nodes * cases[i].gpus,
                                      .nodes = cases[i].nodes,
                                      .smallest_node = cases[i].gpus,
                                      .largest_node = cases[i].gpus,
                                      .nics = cases[i].gpus,
                                      .can_use_switch = machine.switch_reduces && cases[i].gpus > 1,
                                      .can_use_network = true,
                                      .protocol = NCCL_PROTOCOLS};
        const nccl_choice choice = nccl_choose(&machine, &request);
        char text[64];
        snprintf(text, sizeof text, "%s %d %lld", choice.algorithm, choice.channels,
                 (long long)choice.chunk_bytes);
        in_case("case %d", i);
        CHECK_CONTAINS(text, cases[i].choice);
    }
}

static void tune_offers_the_network_only_to_nccl(void)
{
    shell("tutti tune --machine dgx-b200 --set " REDUCES
          " --nodes 4 --size 1G --channels 16 --chunk 128K "
          "--proto simple --algo ring,sharp,collnet_direct --db tune.db");
    CHECK_CONTAINS(shell("awk '$4 == \"1G\" {print $5}' tuning.txt | head -1")->out, "ring");
    CHECK_CONTAINS(
        shell("tutti explain --set " REDUCES " --nodes 2 --algo sharp --size 1M --plan")->out,
        "the network");
}

/* What `compare` simulates for a log of one all-reduce on 4 nodes of 8, or why it skips it. */
static const char *compared(const char *log_line, const char *flags)
{
    in_case("%s %s", log_line, flags);
    const transcript *run = shell(
        "rm -f v.db; printf '%%s\\n' '%s' '+ all_reduce_perf -b 1G' "
        "'1073741824 268435456 float sum -1 4000 268.44 520.09 0 4000 268.44 520.09 0' >v.log; "
        "tutti import v.log --nodes 4 --gpus-per-node 8 --db v.db >v.out 2>&1; "
        "tutti compare --machine dgx-h100 --engine fast %s --db v.db",
        log_line, flags);
    return run->exit_status
               ? run->err
               : query("v.db", "SELECT '<' || algo || '>' FROM results WHERE backend = 'sim'");
}

static void logs_of_collnet_runs_are_compared_with_collnet(void)
{
    const char *const enabled = "a:1:1 [0] NCCL INFO NCCL_COLLNET_ENABLE set by environment to 1.";
    CHECK_CONTAINS(compared(enabled, "--set " REDUCES), "<nvls>");
    CHECK_CONTAINS(compared(enabled, "--set fabric.reduces=false"), "<nvls_tree>");
    CHECK_CONTAINS(compared(enabled, ""), "--set fabric.reduces=true or false");
    CHECK_CONTAINS(compared("export NCCL_COLLNET_ENABLE=0", "--set " REDUCES), "<nvls_tree>");
    CHECK_CONTAINS(compared("export NCCL_ALGO=CollnetChain", "--set " REDUCES), "<collnet_chain>");
    CHECK_CONTAINS(
        compared("export NCCL_ALGO=^NVLS,NVLSTree,Ring,Tree,CollnetChain", "--set " REDUCES),
        "<collnet_direct>");
}

int main(void)
{
    return run_shell_suite("sharp",
                           (CU_TestInfo[]){
                               TEST(the_verifier_proves_the_step_and_names_its_misuse),
                               TEST(the_simulator_finds_a_node_that_stays_away),
                               TEST(auto_offloads_only_in_a_simulation),
                               TEST(a_message_crosses_each_link_once_for_any_number_of_nodes),
                               TEST(the_trees_latency_is_up_to_its_root_and_down),
                               TEST(overheads_and_the_efficiency_count),
                               TEST(oversubscription_counts_once_it_is_past_a_racks_nodes),
                               TEST(faults_and_shared_nics_count),
                               TEST(what_cannot_reduce_says_why),
                               TEST(nccls_gathers_and_scatters_load_one_direction),
                               TEST(published_runs_are_met_and_the_ring_is_beaten_by_half),
                               TEST(nccl_chooses_collnet_by_its_rules),
                               TEST(tune_offers_the_network_only_to_nccl),
                               TEST(logs_of_collnet_runs_are_compared_with_collnet),
                               CU_TEST_INFO_NULL,
                           });
}
