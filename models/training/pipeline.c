/* 1F1B and its interleaved form, as in Narayanan et al. (SC21), and the zero-bubble schedule ZB-H1
 * of Qi et al. (ICLR 2024). In that, no stage holds more microbatches than 1F1B's first does.
 *
 * A stage first runs some forward passes, to fill the pipeline, and then one forward and one
 * backward in turn. With virtual stages the microbatches go in rounds: a round passes through all
 * of a stage's chunks before the next one starts. */
#include "pipeline.h"

#include "numbers.h"

/* A round has at least a microbatch for each stage, if there are so many. */
static int count_rounds(const training *training)
{
    return MAX(training->microbatches / training->pipeline, 1);
}

/* The first rounds take one each of the microbatches that are left over. */
static pass pass_at(const training *training, pass_kind kind, int index)
{
    const int chunks = training->virtual_stages, rounds = count_rounds(training),
              size = training->microbatches / rounds,
              in_longer_rounds = training->microbatches % rounds * (size + 1);
    const bool is_longer = index < in_longer_rounds * chunks;
    const int round_size = size + is_longer, skipped = is_longer ? 0 : in_longer_rounds,
              rest = index - skipped * chunks, chunk = rest / round_size % chunks;
    return (pass){kind, skipped + rest / (round_size * chunks) * round_size + rest % round_size,
                  kind == FORWARD_PASS ? chunk : chunks - 1 - chunk};
}

static int warm_up_passes(const training *training, int stage)
{
    const int later_stages = training->pipeline - 1 - stage,
              longest_round = (int)divide_up(training->microbatches, count_rounds(training));
    return training->virtual_stages == 1
               ? later_stages
               : 2 * later_stages + (training->virtual_stages - 1) * longest_round;
}

bool pipeline_next_pass(const training *training, int stage, const int done[PASS_KINDS], pass *next)
{
    const int passes = training->microbatches * training->virtual_stages,
              backward = done[BACKWARD_PASS];
    /* Each stage puts off one more weight pass than the stage before it. */
    const bool owes_weights = training->schedule == SCHEDULE_ZERO_BUBBLE &&
                              (done[WEIGHT_PASS] < backward - stage || backward == passes);
    const bool can_go_forward =
        done[FORWARD_PASS] < MIN(backward + warm_up_passes(training, stage) + 1, passes);
    const pass_kind kind = owes_weights     ? WEIGHT_PASS
                           : can_go_forward ? FORWARD_PASS
                                            : BACKWARD_PASS;
    *next = pass_at(training, kind, done[kind]);
    return done[kind] < passes;
}
