/* The verifier against executors, on generated plans and on mutants of the built-in ones. Whatever
 * it proves must give right data at every chunk, and what it rejects should really go wrong.
 * `test_soundness N` tries N times the usual number of plans. */
#include "bench/benchmark.h"
#include "check.h"
#include "cluster.h"
#include "generated.h"
#include "interpreter.h"
#include "mutants.h"
#include "plan/algorithms.h"
#include "plan/plan.h"
#include "text.h"
#include "verify/in_place_mixtures.h"
#include "verify/prove.h"
#include "verify/ring_proof.h"
#include "verify/verify.h"

#include <stdio.h>
#include <stdlib.h>

static int multiple = 1;

typedef struct scores {
    int proved, rejected, rejected_and_failed;
} scores;

static void print_scores(const scores *scores)
{
    printf("%d proved and right; %d rejected, of which %d failed ... ", scores->proved,
           scores->rejected, scores->rejected_and_failed);
}

/* A chunk of n shares puts n of a sweep's blocks in a message, up to the widest sweep. */
typedef struct packings {
    int64_t share_bytes;
    int widest;
} packings;

static packings packings_of(call call, const tutti_view *view)
{
    packings packings = {GRAIN_BYTES, 1};
    tutti_plan plan = {0};
    call.chunk_bytes = TIB;
    for (int rank = 0; rank < call.ranks && plan_write(&plan, &call, view, rank, &(status){0});
         rank++)
        packings = (struct packings){plan.geometry.piece_bytes, MAX(packings.widest, plan.widest)};
    plan_free(&plan);
    return packings;
}

/* With a packing of 0, it takes several rounds. */
static call packed(call call, packings packings, int packing)
{
    call.chunk_bytes =
        MAX(packing ? packing * packings.share_bytes : packings.share_bytes / 3, GRAIN_BYTES);
    return call;
}

static call draw_sum(call call, int ranks, int max_count)
{
    draw_call(&call, ranks, 0);
    call.count = draw(max_count / 2, max_count);
    call.type = TYPE_INT32;
    call.op = OP_SUM;
    return call;
}

static call draw_generated(int ranks, int max_count)
{
    call call = {0};
    generate(&call, draw(0, INT32_MAX));
    call = draw_sum(call, ranks, max_count);
    call.channels = draw(1, 2);
    return call;
}

static void name_case(const call *call, int packing)
{
    in_case("%s %s, parameters %d and %d, %d ranks, %lld elements, packing %d",
            call->algorithm->name, collective_name((int)call->collective), call->parameters[0],
            call->parameters[1], call->ranks, (long long)call->count, packing);
}

static bool prove_on(proof_method method, const call *call, const tutti_view *view,
                     plan_survey *survey, status *status)
{
    proof_attempt attempt = {*call, .method = method, .max_work = MAX_WORK};
    const bool proved = prove(&attempt, view, status);
    *survey = attempt.survey;
    return proved;
}

/* ---- In the interpreter ---- */

static void interpret_proved(call call, const tutti_view *view)
{
    status status;
    /* The proof is for every size, including those that leave some blocks empty. A plan that sees
     * its counts is proved only for those. */
    call.count = draw(0, 1) || call_shows_counts(&call) ? call.count : draw(0, (int)call.count);
    const packings packings = packings_of(call, view);
    for (int packing = 0; packing <= packings.widest; packing++) {
        const struct call run = packed(call, packings, packing);
        name_case(&run, packing);
        for (int i = 0; i < 3; i++)
            CHECK_OK(interpret(&run, view, (uint64_t)draw(0, INT32_MAX), &status), &status);
        if (packing == 1 || packing == packings.widest)
            CHECK_OK(prove_on(ON_NUMBERS, &run, view, &(plan_survey){0}, &status), &status);
    }
}

static void judge_in_interpreter(const call *call, const tutti_view *view, scores *scores)
{
    enum { SCHEDULES = 200 };
    proof proof;
    status status;
    if (verify_in_process(call, view, &proof, &status)) {
        scores->proved++;
        interpret_proved(proof.call, view);
        return;
    }
    bool is_right = true;
    for (uint64_t seed = 0; is_right && seed < SCHEDULES; seed++)
        is_right = interpret(&proof.call, view, seed, &status);
    scores->rejected++;
    scores->rejected_and_failed += !is_right;
}

static void generated_plans_are_right_in_any_order_if_proved(void)
{
    const int plans = 2000 * multiple;
    scores scores = {0};
    for (int i = 0; i < plans; i++) {
        cluster cluster = cluster_of((shape){.text = i % 3 ? "2" : "3"});
        const call call = draw_generated(cluster.view->ranks, 400);
        judge_in_interpreter(&call, cluster.view, &scores);
        cluster_free(&cluster);
    }
    print_scores(&scores);
    CHECK_BETWEEN(scores.proved, 0.3 * plans, 0.7 * plans);
    /* The rest are races that did no harm, or that no schedule hit. */
    CHECK_BETWEEN(scores.rejected_and_failed, 0.9 * scores.rejected, scores.rejected);
}

static void forwarding_plans_are_right_in_any_order_if_proved(void)
{
    const int plans = 400 * multiple;
    scores scores = {0};
    for (int i = 0; i < plans; i++) {
        cluster cluster = cluster_of((shape){.text = i % 2 ? "3" : "2+2"});
        call call = {0};
        generate_forwarding(&call, draw(0, INT32_MAX));
        call = draw_sum(call, cluster.view->ranks, 200);
        call.channels = 1;
        judge_in_interpreter(&call, cluster.view, &scores);
        cluster_free(&cluster);
    }
    print_scores(&scores);
    CHECK_BETWEEN(scores.proved, 0.3 * plans, 0.7 * plans);
    /* The rest mostly keep a block where another pair's belongs, which these counts let pass. */
    CHECK_BETWEEN(scores.rejected_and_failed, 0.7 * scores.rejected, scores.rejected);
}

/* Two proofs usually stand for all the mixtures, so this proves each by itself. */
static void every_mixture_of_modes_is_right_if_they_are_said_to_mix(void)
{
    int mixing = 0;
    for (int i = 0; i < 600 * multiple; i++) {
        cluster cluster = cluster_of((shape){.text = i % 2 ? "2" : "3"});
        call call = draw_generated(cluster.view->ranks, 400);
        call.registered = false;
        call.chunk_bytes = KIB;
        const bool mixes = prove_every_mixture(&call, cluster.view, ON_SYMBOLS);
        name_case(&call, 0);
        for (uint32_t ranks = 0; mixes && ranks < 1U << call.ranks; ranks++) {
            proof_attempt attempt = {call, {.flipped_ranks = ranks}, .max_work = MAX_WORK};
            status status;
            CHECK_OK(prove(&attempt, cluster.view, &status), &status);
        }
        mixing += mixes;
        cluster_free(&cluster);
    }
    CHECK_BETWEEN(mixing, 100, 600 * multiple);
}

/* ---- The quicker proofs ---- */

static call draw_mutant(call pairing, const tutti_view *view)
{
    call call = draw_sum(pairing, view->ranks, 4000);
    call.channels = draw(1, 3);
    call.chunk_bytes = GRAIN_BYTES << draw(0, 12);
    in_case_of(&call, view);
    mutate(&call, draw(0, INT32_MAX));
    return call;
}

/* A mutant usually differs on only one of its channels, which must then not count as like another.
 * Its blocks differ in size, so the interpreter also sees a step on a block at the wrong place. */
static void plans_that_cannot_race_are_right_if_numbers_say_so(void)
{
    scores scores = {0};
    int repeated_channels = 0;
    for (int round = 0; round < 12 * multiple; round++) {
        cluster cluster =
            cluster_of((shape){.text = (const char *[]){"5", "2+2", "2/2+2"}[round % 3]});
        for (call pairing = {0}; next_pairing(&pairing);) {
            if (pairing.collective == BARRIER || pairing.collective == ALLTOALLV ||
                !must_be_served(&pairing, cluster.view))
                continue;
            const call call = draw_mutant(pairing, cluster.view);
            plan_survey survey;
            status status;
            const bool proved = prove_on(ON_NUMBERS, &call, cluster.view, &survey, &status);
            if (proved && !survey.can_race)
                CHECK_OK(interpret(&call, cluster.view, 1, &status), &status);
            if (!proved)
                CHECK(!prove_on(ON_SYMBOLS, &call, cluster.view, &survey, &status));
            ++*(proved ? &scores.proved : &scores.rejected);
            repeated_channels += survey.channels - survey.distinct_channels;
        }
        cluster_free(&cluster);
    }
    CHECK(scores.proved > 50 && scores.rejected > 50 && repeated_channels > 50);
}

/* Rings of more than 8 ranks can fill their slots. */
static void the_proof_of_a_ring_agrees_with_symbols(void)
{
    const tutti_algorithm *ring = built_in_algorithms[name_index("ring", algorithm_name)];
    scores scores = {0};
    for (int round = 0; round < 4; round++) {
        cluster cluster =
            cluster_of((shape){.text = (const char *[]){"2", "5", "2+3/2", "4+4+4"}[round]});
        for (int i = 0; i < 300 * multiple; i++) {
            const collective kinds[] = {ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER};
            call call = draw_mutant((struct call){kinds[i % 3], .algorithm = ring}, cluster.view);
            const bool is_unchanged = i < 12;
            call.algorithm = is_unchanged ? ring : call.algorithm;
            const bool proved = prove_ring(&call, cluster.view, &(uint64_t){0});
            status status = {0};
            if (proved || is_unchanged)
                CHECK_OK(proved &&
                             prove_on(ON_SYMBOLS, &call, cluster.view, &(plan_survey){0}, &status),
                         &status);
            ++*(proved ? &scores.proved : &scores.rejected);
        }
        cluster_free(&cluster);
    }
    CHECK(scores.proved > 100 && scores.rejected > 100);
}

/* ---- On the host ---- */

/* Each run makes several calls in a row, on connections and scratch that earlier plans have used.
 */
static bool run_on_host(runner *runner, const call *call, const tutti_view *view, double timeout_s,
                        status *status)
{
    outcome outcome;
    benchmark_run(runner, view, (runner_options){&host_backend, timeout_s},
                  &(benchmark_request){*call, 2}, &outcome);
    *status = outcome.status;
    return status->code == STATUS_OK;
}

/* A rejected plan is expected to fail, so a rank that is merely slow does no harm. */
static const double patient_s = 60, brief_s = 0.1;

static void generated_plans_are_right_on_the_host_if_proved(void)
{
    for (int round = 0; round < 2 * multiple; round++) {
        cluster cluster = cluster_of((shape){.text = round % 2 ? "3" : "2"});
        runner runner = {0};
        status status = {0};
        for (int proved = 0; proved < 40;) {
            call call = draw_generated(cluster.view->ranks, 1 << draw(3, 15));
            if (!verify_in_process(&call, cluster.view, &(proof){0}, &status))
                continue;
            proved++;
            const packings packings = packings_of(call, cluster.view);
            const int tried[] = {draw(0, 1), 2, draw(2, MAX(packings.widest, 2))};
            for (int i = 0; i < COUNT_OF(tried); i++) {
                call = packed(call, packings, tried[i]);
                name_case(&call, tried[i]);
                CHECK_OK(run_on_host(&runner, &call, cluster.view, patient_s, &status), &status);
            }
            /* An average must divide each sum once, wherever the plan has kept it on the way. */
            call.op = is_mutated(&call) ? OP_SUM : OP_AVG;
            call.type = TYPE_FLOAT32;
            CHECK_OK(run_on_host(&runner, &call, cluster.view, patient_s, &status), &status);
        }
        runner_stop(&runner);
        cluster_free(&cluster);
    }
}

static void try_mutant(const call *call, const tutti_view *view, runner *runner, scores *scores)
{
    proof proof;
    status status;
    if (verify_in_process(call, view, &proof, &status)) {
        scores->proved++;
        CHECK_OK(run_on_host(runner, call, view, patient_s, &status), &status);
        interpret_proved(proof.call, view);
        return;
    }
    scores->rejected++;
    scores->rejected_and_failed +=
        !run_on_host(runner, call, view, brief_s, &status) && status.code == STATUS_FAILED;
}

static void no_mutant_that_fails_is_proved(void)
{
    scores scores = {0};
    for (int round = 0; round < 6 * multiple; round++) {
        cluster cluster =
            cluster_of((shape){.text = (const char *[]){"3", "2+2", "2/2+2", "2+1/2"}[round % 4]});
        runner runner = {0};
        for (call pairing = {0}; next_pairing(&pairing);) {
            if (pairing.collective == BARRIER || pairing.collective == ALLTOALLV ||
                !must_be_served(&pairing, cluster.view))
                continue;
            for (int i = 0; i < 4; i++) {
                call call = draw_sum(pairing, cluster.view->ranks, 400 << draw(0, 3));
                in_case_of(&call, cluster.view);
                mutate(&call, draw(0, INT32_MAX));
                try_mutant(&call, cluster.view, &runner, &scores);
            }
        }
        runner_stop(&runner);
        cluster_free(&cluster);
    }
    print_scores(&scores);
    CHECK_BETWEEN(scores.rejected, 100, INT32_MAX);
    /* The rest are races that happened to go well. */
    CHECK_BETWEEN(scores.rejected_and_failed, 0.9 * scores.rejected, scores.rejected);
}

int main(int argc, char **argv)
{
    multiple = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1;
    return run_suite("soundness", (CU_TestInfo[]){
                                      TEST(generated_plans_are_right_in_any_order_if_proved),
                                      TEST(forwarding_plans_are_right_in_any_order_if_proved),
                                      TEST(every_mixture_of_modes_is_right_if_they_are_said_to_mix),
                                      TEST(plans_that_cannot_race_are_right_if_numbers_say_so),
                                      TEST(the_proof_of_a_ring_agrees_with_symbols),
                                      TEST(generated_plans_are_right_on_the_host_if_proved),
                                      TEST(no_mutant_that_fails_is_proved),
                                      CU_TEST_INFO_NULL,
                                  });
}
