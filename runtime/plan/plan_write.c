/* Running an algorithm, and what Tutti adds so that no algorithm need write it. */
#include "builder.h"
#include "child_monitor.h"
#include "geometry.h"
#include "links.h"
#include "numbers.h"

static void copy_alone(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)view;
    for (int channel = 0; channel < job->channels && !job->in_place; channel++) {
        tutti_lane(plan, channel);
        tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_input()), TUTTI_TO(tutti_output()));
    }
}

/* ---- The plan ---- */

static void begin(tutti_plan *plan, const call *call, const tutti_view *view, int rank,
                  bool in_place)
{
    plan->lanes.count = plan->steps.count = plan->operands.count = 0;
    plan->ports.count = plan->spans.count = plan->lists.count = plan->lines.count = 0;
    index_map_clear(&plan->port_numbers);
    plan->view = view;
    plan->call = call;
    plan->job = (tutti_job){rank,     call->channels,          call->root, call_bytes(call),
                            in_place, call_may_be_direct(call)};
    plan->widest = 1;
    plan->adding_own = plan->picks_channels = plan->has_averaging_lanes = false;
    plan->pipeline_hops = plan->relay_hops = plan->blocks_per_chunk = plan->sweep.first_step = 0;
    plan->preferred_chunk_bytes = 0;
    plan->own_tour.given = NULL;
    plan->status.code = STATUS_OK;

    const int inputs = call_segments(call, rank, BUFFER_INPUT);
    const int outputs = call_segments(call, rank, BUFFER_OUTPUT);
    plan->geometry =
        (geometry){.segment_bytes = call_largest_count(call) * type_bytes(call_plan_type(call)),
                   .segment_blocks = 1,
                   .blocks = MAX(inputs, outputs),
                   .buffer_blocks = {inputs, outputs},
                   .channels = call->channels,
                   .is_sliced = call->is_sliced};
}

static bool finish_geometry(tutti_plan *plan, status *status)
{
    const call *call = plan->call;
    const int blocks = MAX(plan->blocks_per_chunk, 1);
    if (call->chunk_bytes / blocks < GRAIN_BYTES && blocks > 1)
        return decline(status,
                       "%s: a message must hold %d of its blocks, so use a chunk of at least %lld "
                       "bytes",
                       call->algorithm->name, blocks, (long long)blocks * GRAIN_BYTES);
    geometry_finish(&plan->geometry, call->chunk_bytes / blocks, plan->widest);
    if (call->protocol == PROTOCOL_LL)
        plan->geometry.pieces_per_message =
            (int)MIN(plan->geometry.pieces_per_message,
                     plan_flagged_bytes(plan) / plan->geometry.piece_bytes);
    if (plan->blocks_per_chunk)
        plan->geometry.pieces_per_message = plan->blocks_per_chunk;
    return true;
}

static bool is_flipped(mixture mixture, const call *call, int rank)
{
    return mixture.root_differs ? rank != call->root
                                : rank < 32 && mixture.flipped_ranks >> rank & 1;
}

bool plan_write(tutti_plan *plan, const call *call, const tutti_view *view, int rank,
                status *status)
{
    return plan_write_mixed(plan, call, (mixture){0}, view, rank, status);
}

bool plan_write_either_mode(tutti_plan *plan, call call, const tutti_view *view, int rank,
                            status *status)
{
    const bool in_place = call.in_place;
    call.in_place = false;
    if (plan_write(plan, &call, view, rank, in_place ? &(struct status){0} : status))
        return true;
    call.in_place = true;
    return in_place && plan_write(plan, &call, view, rank, status);
}

static void run_writer(tutti_plan *plan)
{
    const call *call = plan->call;
    tutti_writer *write =
        plan->view->ranks == 1 ? copy_alone : algorithm_writer(call->algorithm, call->collective);
    child_monitor_begin("%s wrote the plan of rank %d", call->algorithm->name, plan->job.rank);
    write(plan, &plan->job, plan->view);
    child_monitor_end();
    link_session_end(plan);
    close_lane(plan);
}

bool plan_write_mixed(tutti_plan *plan, const call *call, mixture mixture, const tutti_view *view,
                      int rank, status *status)
{
    if (!call_check(call, status))
        return false;
    const bool in_place = call->in_place != is_flipped(mixture, call, rank);
    begin(plan, call, view, rank, in_place);
    if (!lay_out_pair_blocks(plan))
        return out_of_memory(status);

    run_writer(plan);
    if (call_averages(call) && plan->status.code == STATUS_OK && !divide_on_writing(plan)) {
        begin(plan, call, view, rank, in_place);
        plan->has_averaging_lanes = true;
        run_writer(plan);
        add_averaging_lanes(plan);
    }
    if (plan->status.code != STATUS_OK) {
        *status = plan->status;
        return add_context(status, "%s", call->algorithm->name);
    }
    return finish_geometry(plan, status);
}
