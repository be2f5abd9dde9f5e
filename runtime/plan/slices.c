/* Finds the plans whose lanes would be idle while a message travels. */
#include "slices.h"

#include "numbers.h"

/* Up to this size, a second step costs more than it overlaps. NCCL's least slice is the same. */
static const int64_t max_whole_bytes = 32 * KIB;

/* Whether a lane waits for a peer's message after it has sent one. It is then idle until the
 * peer has had time to answer. */
static bool lane_awaits_replies(const tutti_plan *plan, const lane *lane)
{
    bool has_sent = false;
    for (int i = lane->first_step; i < lane->end_step; i++) {
        const step *step = &plan->steps.items[i];
        bool sends = false, receives = false;
        for (int j = 0; j < operand_count(step); j++) {
            const int operand = plan->operands.items[step->first_operand + j];
            const port *port = operand < 0 ? NULL : &plan->ports.items[operand];
            if (port && port->kind == CONNECTION_MESSAGES && port->sender != port->receiver)
                *(port->sends ? &sends : &receives) = true;
        }
        if (receives && has_sent)
            return true;
        has_sent |= sends;
    }
    return false;
}

/* Slices cost twice the slots. They gain nothing where a channel has several lanes to cover each
 * other's waits, and the switch's slots are fixed. An algorithm that has chosen its chunk has
 * already sized its pipeline, which slices would make twice as slow to fill. */
static bool gains_by_slices(const tutti_plan *plan)
{
    if (plan->preferred_chunk_bytes || plan_uses_switch(plan))
        return false;
    int waiting = 0;
    for (int i = 0; i < plan->lanes.count; i++)
        waiting += lane_awaits_replies(plan, &plan->lanes.items[i]);
    return waiting > 0 && waiting <= SLICES * plan->geometry.channels;
}

void choose_slices(call *call, const tutti_view *view, bool is_chunk_open, tutti_plan *plan)
{
    enum { MANY_CHANNELS = 16 };
    if (view->nodes == 1 || call->protocol != PROTOCOL_SIMPLE ||
        !plan_write_either_mode(plan, *call, view, 0, &(status){0}) || !gains_by_slices(plan))
        return;
    const geometry *geometry = &plan->geometry;
    call->is_sliced = geometry->rounds > 1;
    if (!is_chunk_open || geometry->pieces_per_message > 1 ||
        geometry->piece_bytes <= max_whole_bytes)
        return;
    if (geometry->channels > MANY_CHANNELS || !call->is_sliced)
        call->chunk_bytes /= 2;
    while (!call->is_sliced && call->chunk_bytes >= geometry->piece_bytes)
        call->chunk_bytes /= 2;
    call->is_sliced = true;
}
