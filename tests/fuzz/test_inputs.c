/* Replays the inputs that are kept from fuzzing. */
#include "../check.h"
#include "targets.h"

static void each_input_has_its_outcome(void)
{
    for (const kept_input *kept = kept_inputs; kept->target; kept++) {
        in_case("input %td, %s: %.100s", kept - kept_inputs, kept->target, kept->input.data);
        status status;
        const bool accepted =
            target_try(target_named(kept->target), kept->input.data, kept->input.bytes, &status);
        if (!kept->refusal)
            CHECK_OK(accepted, &status);
        else if (CHECK(!accepted))
            CHECK_CONTAINS(status.message, kept->refusal);
    }
}

/* Under the sanitizers, this finds a reader that runs past the end. */
static void inputs_that_are_cut_short_are_survived(void)
{
    enum { CUTS = 24 };
    for (const kept_input *kept = kept_inputs; kept->target; kept++) {
        in_case("input %td, %s", kept - kept_inputs, kept->target);
        status status;
        for (size_t bytes = 0; bytes < kept->input.bytes; bytes += 1 + kept->input.bytes / CUTS)
            if (!target_try(target_named(kept->target), kept->input.data, bytes, &status))
                CHECK(status.code == STATUS_BAD_INPUT || status.code == STATUS_UNSUPPORTED);
    }
}

int main(void)
{
    return run_suite("inputs", (CU_TestInfo[]){
                                   TEST(each_input_has_its_outcome),
                                   TEST(inputs_that_are_cut_short_are_survived),
                                   CU_TEST_INFO_NULL,
                               });
}
