/* Choosing the passes and copies of an average of floats. */
#include "average.h"

#include "numbers.h"

/* Copies start at a multiple of this, where a GPU reads fastest. */
enum { COPY_ALIGNMENT = 512 };

/* At most 1 / (2 · ranks), so that not even rounding up takes a sum out of range. */
static float scale_for(int ranks)
{
    float scale = 0.5F;
    for (int64_t covered = 1; covered < ranks; covered *= 2)
        scale /= 2;
    return scale;
}

/* Lays out the copies after the plan's own scratch, and returns where they end. */
static int64_t place_copies(average *average, const tutti_plan *plan)
{
    const call *call = plan->call;
    const int64_t element_bytes = type_bytes(call_plan_type(call));
    const int64_t input_start = round_up(plan_scratch_bytes(plan), COPY_ALIGNMENT);
    const int64_t input_end = input_start + average->counts[BUFFER_INPUT] * element_bytes;
    const int64_t output_start =
        call->in_place
            ? input_start + call_shared_segment(call, plan->job.rank) * call->count * element_bytes
            : round_up(input_end, COPY_ALIGNMENT);
    average->copy_starts[BUFFER_INPUT] = input_start;
    average->copy_starts[BUFFER_OUTPUT] = output_start;
    return MAX(input_end, output_start + average->counts[BUFFER_OUTPUT] * element_bytes);
}

int64_t average_prepare(task *task, const tutti_plan *plan)
{
    const call *call = plan->call;
    const bool reduces = collective_reduces(call->collective) && call->ranks > 1;
    task->arithmetic = (arithmetic){call_plan_type(call), reduces ? call->op : OP_SUM, call->ranks,
                                    0, 1.0 / call->ranks};
    if (!call_averages(call) || !type_is_float(call->type))
        return plan_scratch_bytes(plan);

    average *average = &task->average;
    *average = (struct average){.type = call->type, .uses_copies = call_averages_a_copy(call)};
    task->arithmetic.scale = scale_for(call->ranks);
    task->encodes_inputs = !average->uses_copies && (!call->in_place || !plan->has_averaging_lanes);
    if (task->encodes_inputs)
        return plan_scratch_bytes(plan);
    for (buffer b = BUFFER_INPUT; b <= BUFFER_OUTPUT; b++)
        average->counts[b] = call_segments(call, plan->job.rank, b) * call->count;
    return average->uses_copies ? place_copies(average, plan) : plan_scratch_bytes(plan);
}

void average_bind(task *task)
{
    const average *average = &task->average;
    char *const input = task->buffers[BUFFER_INPUT], *const output = task->buffers[BUFFER_OUTPUT];
    for (buffer b = BUFFER_INPUT; average->uses_copies && b <= BUFFER_OUTPUT; b++)
        task->buffers[b] = task->buffers[BUFFER_SCRATCH] + average->copy_starts[b];
    task->before = (conversion){.type = average->type,
                                .encodes = true,
                                .source = input,
                                .sink = task->buffers[BUFFER_INPUT],
                                .count = average->counts[BUFFER_INPUT],
                                .scale = task->arithmetic.scale};
    task->after = (conversion){.type = average->type,
                               .source = task->buffers[BUFFER_OUTPUT],
                               .sink = output,
                               .count = average->uses_copies ? average->counts[BUFFER_OUTPUT] : 0};
}
