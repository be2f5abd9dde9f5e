/* The order in which a stage of a pipeline takes its microbatches forward and backward. */
#pragma once

#include "training.h"

/* The zero-bubble schedule leaves the weights' gradients to a pass of their own. Under the others,
 * the backward pass includes them. */
typedef enum pass_kind { FORWARD_PASS, BACKWARD_PASS, WEIGHT_PASS, PASS_KINDS } pass_kind;

/* One microbatch's way through one chunk. */
typedef struct pass {
    pass_kind kind;
    int microbatch, virtual_stage;
} pass;

/* Gives the stage's next pass, from how many of each kind it has done. False if it has none left.
 */
bool pipeline_next_pass(const training *training, int stage, const int done[PASS_KINDS],
                        pass *next);

/* The kind of pass after which a microbatch's gradients are whole. */
static inline pass_kind pipeline_last_pass(const training *training)
{
    return training->schedule == SCHEDULE_ZERO_BUBBLE ? WEIGHT_PASS : BACKWARD_PASS;
}
