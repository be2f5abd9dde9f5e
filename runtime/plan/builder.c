/* The functions of <tutti/plan.h>: they check what an algorithm writes and store it as a plan. */
#include "geometry.h"
#include "numbers.h"
#include "plan.h"

#include <stdarg.h>
#include <stdio.h>

static bool is_sound(const tutti_plan *plan)
{
    return plan->status.code == STATUS_OK;
}

/* Remembers the algorithm's first mistake, unless `holds`. */
__attribute__((format(printf, 3, 4))) static bool require(tutti_plan *plan, bool holds,
                                                          const char *format, ...)
{
    if (holds || !is_sound(plan))
        return holds;
    char cause[sizeof plan->status.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (plan->lanes.count == 0)
        return fail(&plan->status, "invalid plan: rank %d: %s", plan->job.rank, cause);
    const int lane = plan->lanes.count - 1;
    return fail(&plan->status, "invalid plan: rank %d, lane %d, step %d: %s", plan->job.rank, lane,
                plan->steps.count - plan->lanes.items[lane].first_step, cause);
}

static bool stored(tutti_plan *plan, bool had_memory)
{
    return had_memory || out_of_memory(&plan->status);
}

void tutti_decline(tutti_plan *plan, const char *reason)
{
    if (is_sound(plan))
        status_set(&plan->status, STATUS_UNSUPPORTED, "%s", reason);
}

void tutti_cut(tutti_plan *plan, int blocks)
{
    if (require(plan, blocks >= 1, "a cut into %d blocks", blocks) &&
        require(plan, plan->lanes.count == 0, "the cut must come before the first lane"))
        plan->blocks = blocks;
}

void tutti_pipeline(tutti_plan *plan, int hops)
{
    plan->pipeline_hops = hops;
}

/* ---- Lanes and sweeps ---- */

static void next_sweep(tutti_plan *plan, int width, int stride)
{
    const int steps = plan->steps.count - plan->sweep.first_step;
    if (steps > 0)
        plan->steps.items[plan->steps.count - 1].loop_steps = steps;
    plan->sweep.first_step = plan->steps.count;
    plan->sweep.width = width;
    plan->sweep.stride = tutti_wrap(stride, plan->blocks);
    plan->widest = MAX(plan->widest, width);
}

void tutti_sweep(tutti_plan *plan, int width, int stride)
{
    if (require(plan, width >= 0 && width <= plan->blocks, "a sweep over %d of the %d blocks",
                width, plan->blocks))
        next_sweep(plan, width, stride);
}

static void close_lane(tutti_plan *plan)
{
    next_sweep(plan, 1, 0);
    if (plan->lanes.count == 0)
        return;
    lane *last = &plan->lanes.items[plan->lanes.count - 1];
    last->end_step = plan->steps.count;
    if (last->end_step == last->first_step)
        plan->lanes.count--;
}

void tutti_lane(tutti_plan *plan, int channel)
{
    close_lane(plan);
    if (require(plan, channel >= 0 && channel < plan->job.channels,
                "a lane on channel %d, but the job has %d", channel, plan->job.channels))
        stored(plan, array_append(&plan->lanes,
                                  (lane){.channel = channel, .first_step = plan->steps.count}));
}

/* ---- Steps ---- */

/* One row of a step's operands, while it is being written. */
typedef struct row {
    tutti_plan *plan;
    int repeat;
    int first_operand;
} row;

static bool add_port(const row *row, connection_kind kind, int peer, int tag, bool sends)
{
    tutti_plan *plan = row->plan;
    const int rank = plan->job.rank, lane = plan->lanes.count - 1;
    if (!require(plan, peer >= 0 && peer < plan->view->ranks, "there is no rank %d", peer))
        return false;
    if (kind == CONNECTION_REDUCTION || kind == CONNECTION_MULTICAST) {
        const int node = plan->view->node_of[rank];
        if (!plan->view->switch_reduces && plan->view->ranks_of[node].size > 1)
            tutti_decline(plan, "it needs a switch that reduces, and this machine has none");
        require(plan, plan->view->node_of[peer] == node, "rank %d is not on this node's switch",
                peer);
    }

    const port port = {.kind = kind,
                       .sender = sends ? rank : peer,
                       .receiver = sends ? peer : rank,
                       .channel = plan->lanes.items[lane].channel,
                       .tag = tag,
                       .sends = sends,
                       .lane = lane};
    const int index = numbering_get(&plan->port_numbers, 2 * port_connection_key(&port) + sends);
    if (!stored(plan,
                index >= 0 && (index < plan->ports.count || array_append(&plan->ports, port))))
        return false;

    const char *verb = sends ? "sends to" : "receives from";
    require(plan, plan->ports.items[index].lane == lane,
            "lane %d already %s rank %d on this channel; give one of them a tag",
            plan->ports.items[index].lane, verb, peer);
    for (int i = row->first_operand; i < plan->operands.count; i++)
        if (plan->operands.items[i] == index)
            require(plan, false, "it %s rank %d twice", verb, peer);
    return is_sound(plan) && stored(plan, array_append(&plan->operands, index));
}

static bool add_peers(const row *row, connection_kind kind, const tutti_place *place, bool sends)
{
    const tutti_group group = place->group;
    if (!require(row->plan, place->tag >= 0 && place->tag < MOST_TAGS, "tag %d is not in 0 to %d",
                 place->tag, MOST_TAGS - 1) ||
        !require(row->plan, !group.ranks || group.size > 0, "a group has no members"))
        return false;
    for (int i = 0; i < place->count; i++) {
        const int64_t position = place->first + (int64_t)row->repeat * place->step + i;
        const int peer =
            group.ranks ? tutti_member(group, (int)(position % group.size)) : place->first;
        if (!add_port(row, kind, peer, place->tag, sends))
            return false;
    }
    return true;
}

static bool add_place(const row *row, const tutti_place *place, bool is_sink)
{
    tutti_plan *plan = row->plan;
    switch (place->kind) {
    case TUTTI_PLACE_INPUT:
        return require(plan, !is_sink, "the input is read-only") &&
               stored(plan, array_append(&plan->operands, OPERAND_INPUT));
    case TUTTI_PLACE_OUTPUT:
        return stored(plan, array_append(&plan->operands, OPERAND_OUTPUT));
    case TUTTI_PLACE_PEERS:
        return add_peers(row, CONNECTION_MESSAGES, place, is_sink);
    case TUTTI_PLACE_SIGNALS:
        return add_peers(row, CONNECTION_SIGNALS, place, is_sink);
    case TUTTI_PLACE_HEADS:
        return add_peers(row, is_sink ? CONNECTION_REDUCTION : CONNECTION_MULTICAST, place,
                         is_sink);
    case TUTTI_PLACE_SWITCH: {
        const tutti_group node = plan->view->ranks_of[plan->view->node_of[plan->job.rank]];
        const tutti_place legs = tutti_tagged(tutti_peers(node, 0, node.size), place->tag);
        return add_peers(row, is_sink ? CONNECTION_MULTICAST : CONNECTION_REDUCTION, &legs,
                         is_sink);
    }
    }
    return require(plan, false, "a source or sink of unknown kind %d", place->kind);
}

/* Adds either the signals among `places` or all the rest, and returns how many operands it made. */
static int add_places(const row *row, tutti_places places, bool are_sinks, bool signals)
{
    const int before = row->plan->operands.count;
    for (int i = 0; i < places.count && is_sound(row->plan); i++)
        if ((places.places[i].kind == TUTTI_PLACE_SIGNALS) == signals)
            add_place(row, &places.places[i], are_sinks);
    return row->plan->operands.count - before;
}

static void add_row(tutti_plan *plan, step *step, int repeat, tutti_places from, tutti_places to)
{
    const row row = {plan, repeat, plan->operands.count};
    const int sources = add_places(&row, from, false, false);
    const int sinks = add_places(&row, to, true, false);
    int signals = add_places(&row, from, false, true);
    signals += add_places(&row, to, true, true);

    if (sources + sinks + signals > MOST_OPERANDS && is_sound(plan))
        status_set(&plan->status, STATUS_UNSUPPORTED,
                   "a step has %d sources and sinks, past the limit of %d",
                   sources + sinks + signals, MOST_OPERANDS);
    require(plan, sources || !sinks, "it has sinks but no source");
    require(plan, sinks || !sources, "it has sources but no sink");
    step->sources = (uint8_t)sources;
    step->sinks = (uint8_t)sinks;
    step->signals = (uint8_t)signals;
}

static bool any_rotates(tutti_places places)
{
    for (int i = 0; i < places.count; i++)
        if (places.places[i].step)
            return true;
    return false;
}

void tutti_step(tutti_plan *plan, tutti_blocks blocks, tutti_places sources, tutti_places sinks)
{
    require(plan, plan->lanes.count > 0, "a step before the first lane");
    require(plan, blocks.count >= 0, "it runs %d times", blocks.count);
    if (!is_sound(plan) || blocks.count == 0 || plan->sweep.width == 0)
        return;

    step step = {.repeats = blocks.count,
                 .first_block = tutti_wrap(blocks.first, plan->blocks),
                 .block_step = tutti_wrap(blocks.step, plan->blocks),
                 .width = plan->sweep.width,
                 .stride = plan->sweep.stride,
                 .first_operand = plan->operands.count,
                 .rotates = any_rotates(sources) || any_rotates(sinks)};
    for (int repeat = 0; repeat < step_rows(&step) && is_sound(plan); repeat++)
        add_row(plan, &step, repeat, sources, sinks);
    if (is_sound(plan) && operand_count(&step) > 0)
        stored(plan, array_append(&plan->steps, step));
}

/* ---- Running an algorithm ---- */

static void copy_alone(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    (void)view;
    for (int channel = 0; channel < job->channels && !job->in_place; channel++) {
        tutti_lane(plan, channel);
        tutti_step(plan, tutti_block(0), TUTTI_FROM(tutti_input()), TUTTI_TO(tutti_output()));
    }
}

bool plan_write(tutti_plan *plan, const call *call, const tutti_view *view, int rank,
                status *status)
{
    plan->lanes.count = plan->steps.count = plan->operands.count = plan->ports.count = 0;
    numbering_clear(&plan->port_numbers);
    plan->view = view;
    plan->job = (tutti_job){rank, call->channels, call_bytes(call), call->in_place};
    plan->blocks = plan->widest = 1;
    plan->pipeline_hops = plan->sweep.first_step = 0;
    plan->status.code = STATUS_OK;

    tutti_writer *write = view->ranks == 1 ? copy_alone : call->algorithm->all_reduce;
    write(plan, &plan->job, view);
    close_lane(plan);
    if (!is_sound(plan)) {
        *status = plan->status;
        return blame(status, "%s", call->algorithm->name);
    }
    plan->geometry =
        geometry_of(plan->job.bytes, plan->blocks, call->channels, call->chunk_bytes, plan->widest);
    return true;
}
