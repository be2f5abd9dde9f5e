/* The functions of <tutti/plan.h>: they check what an algorithm writes and store it as a plan. */
#include "builder.h"

#include "geometry.h"
#include "numbers.h"
#include "text.h"
#include "view.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

static_assert(TUTTI_MAX_CHANNELS == MAX_CHANNELS, "algorithms are told the limit");

bool note_mistake(tutti_plan *plan, const char *format, ...)
{
    if (!is_sound(plan))
        return false;
    char cause[sizeof plan->status.message];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (plan->lanes.count == 0)
        return fail(&plan->status, "invalid plan: rank %d: %s", plan->job.rank, cause);
    const int lane = plan->lanes.count - 1;
    return fail(&plan->status, "invalid plan: rank %d, lane %d, step %d: %s", plan->job.rank, lane,
                plan->steps.count - plan->lanes.items[lane].first_step, cause);
}

void tutti_decline(tutti_plan *plan, const char *reason)
{
    if (is_sound(plan))
        status_set(&plan->status, STATUS_UNSUPPORTED, "%s", reason);
}

static bool cut_segments(tutti_plan *plan, int blocks)
{
    geometry *geometry = &plan->geometry;
    if (!require(plan, blocks >= 1 && blocks <= MAX_BLOCKS / geometry->blocks,
                 "a cut into %d blocks", blocks) ||
        !require(plan, plan->lanes.count == 0, "the cut must come before the first lane") ||
        !require(plan, blocks == 1 || !collective_has_counts(plan->call->collective),
                 "an all-to-all-v cannot be cut"))
        return false;
    geometry->blocks *= blocks;
    geometry->buffer_blocks[BUFFER_INPUT] *= blocks;
    geometry->buffer_blocks[BUFFER_OUTPUT] *= blocks;
    return true;
}

void tutti_cut(tutti_plan *plan, int blocks)
{
    if (cut_segments(plan, blocks))
        plan->geometry.segment_blocks *= blocks;
}

void tutti_cut_exactly(tutti_plan *plan, int blocks)
{
    geometry *geometry = &plan->geometry;
    if (!require(plan, geometry->segment_blocks == 1, "an exact cut must come before any other") ||
        !cut_segments(plan, blocks))
        return;
    const int element_bytes = type_bytes(call_plan_type(plan->call));
    if (geometry->segment_bytes / element_bytes % blocks != 0 && is_sound(plan))
        status_set(&plan->status, STATUS_UNSUPPORTED, "the size must be a multiple of %lld bytes",
                   (long long)geometry->blocks * type_bytes(plan->call->type));
    geometry->segment_bytes /= blocks;
}

void tutti_reserve(tutti_plan *plan, int blocks)
{
    if (require(plan, blocks >= 0 && blocks <= MAX_BLOCKS, "a scratch buffer of %d blocks",
                blocks) &&
        require(plan, plan->lanes.count == 0, "scratch must be reserved before the first lane") &&
        !collective_has_counts(plan->call->collective))
        plan->geometry.buffer_blocks[BUFFER_SCRATCH] = blocks;
}

void tutti_share(tutti_plan *plan, int channels, const int *weights)
{
    geometry *geometry = &plan->geometry;
    if (!require(plan, channels >= 1 && channels <= MAX_CHANNELS,
                 "it asks for %d channels, which is not in 1 to %d", channels, MAX_CHANNELS) ||
        !require(plan, plan->lanes.count == 0, "the shares must come before the first lane"))
        return;
    bool are_equal = true;
    for (int i = 0; weights && i < channels; i++) {
        if (!require(plan, weights[i] >= 1 && weights[i] <= TUTTI_MAX_WEIGHT,
                     "channel %d has a weight of %d, which is not in 1 to %d", i, weights[i],
                     TUTTI_MAX_WEIGHT))
            return;
        are_equal &= weights[i] == weights[0];
    }
    geometry->channels = plan->job.channels = channels;
    plan->picks_channels = true;
    geometry->is_weighted = !are_equal;
    memset(geometry->weight_before, 0, sizeof geometry->weight_before);
    for (int i = 0; !are_equal && i < channels; i++)
        geometry->weight_before[i + 1] = geometry->weight_before[i] + weights[i];
}

int tutti_parameter(tutti_plan *plan, const char *name)
{
    const int index = algorithm_parameter_index(plan->call->algorithm, name);
    if (index >= 0)
        return call_parameter(plan->call, index);
    note_mistake(plan, "it declares no parameter '%s'", name);
    return 2; /* which is safe to divide by, and to count up in powers of */
}

void tutti_pipeline(tutti_plan *plan, int hops)
{
    plan->pipeline_hops = hops;
}

void tutti_relay(tutti_plan *plan, int hops)
{
    plan->relay_hops = hops;
}

void tutti_prefer_chunk(tutti_plan *plan, int64_t bytes)
{
    if (require(plan, bytes > 0, "it prefers a chunk of %lld bytes", (long long)bytes))
        plan->preferred_chunk_bytes = bytes;
}

/* ---- Lanes and sweeps ---- */

static void next_sweep(tutti_plan *plan, int width, int stride)
{
    const int steps = plan->steps.count - plan->sweep.first_step;
    if (steps > 0)
        plan->steps.items[plan->steps.count - 1].loop_steps = steps;
    plan->sweep.first_step = plan->steps.count;
    plan->sweep.width = width;
    plan->sweep.stride = tutti_wrap(stride, plan->geometry.blocks);
    plan->sweep.offsets = NO_TABLE;
    plan->widest = MAX(plan->widest, width);
}

/* Copies a list, wrapping it round `blocks`, and returns its index, or NO_TABLE on failure. */
static int add_list(tutti_plan *plan, const int *list, int count, int blocks)
{
    const int first = plan->lists.count;
    if (count > MAX_PLAN_OPERANDS - first && is_sound(plan))
        status_set(&plan->status, STATUS_UNSUPPORTED, "a plan lists more than %d blocks in all",
                   MAX_PLAN_OPERANDS);
    for (int i = 0; i < count && is_sound(plan); i++)
        stored(plan, array_append(&plan->lists, tutti_wrap(list[i], blocks)));
    return is_sound(plan) ? first : NO_TABLE;
}

void tutti_sweep(tutti_plan *plan, int width, int stride)
{
    /* A list of scratch blocks may be longer than the input and the output. */
    const int blocks = MAX(plan->geometry.blocks, plan->geometry.buffer_blocks[BUFFER_SCRATCH]);
    if (require(plan, width >= 0 && width <= blocks, "a sweep over %d of the %d blocks", width,
                blocks))
        next_sweep(plan, width, stride);
}

void tutti_sweep_over(tutti_plan *plan, const int *offsets, int width)
{
    tutti_sweep(plan, width, 0);
    if (require(plan, offsets || width == 0, "a sweep's offsets are NULL"))
        plan->sweep.offsets = add_list(plan, offsets, width, plan->geometry.blocks);
}

void close_lane(tutti_plan *plan)
{
    next_sweep(plan, 1, 0);
    if (plan->lanes.count == 0)
        return;
    lane *last = &plan->lanes.items[plan->lanes.count - 1];
    if (last->end_step > 0)
        return;
    if (plan->steps.count == last->first_step) {
        plan->lanes.count--;
        return;
    }
    if (plan->has_averaging_lanes)
        signal_to_average(plan);
    next_sweep(plan, 1, 0);
    last->end_step = plan->steps.count;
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
            tutti_decline(plan, "it needs a switch that reduces, and this machine has none for "
                                "this type and operator");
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
    const int index = plan_port(plan, &port);
    if (!stored(plan, index >= 0))
        return false;

    plan->ports.items[index].widest = MAX(plan->ports.items[index].widest, plan->sweep.width);
    const char *verb = sends ? "sends to" : "receives from";
    require(plan, plan->ports.items[index].lane == lane,
            "lane %d already %s rank %d on this channel; give one of them a tag",
            plan->ports.items[index].lane, verb, peer);
    for (int i = row->first_operand; i < plan->operands.count; i++)
        if (plan->operands.items[i] == index)
            note_mistake(plan, "it %s rank %d twice", verb, peer);
    return is_sound(plan) && stored(plan, array_append(&plan->operands, index));
}

static bool check_group(tutti_plan *plan, const tutti_place *place)
{
    return require(plan, !place->group.members || place->group.size > 0 || place->count == 0,
                   "a group has no members");
}

static int peer_in(const row *row, const tutti_place *place, int index)
{
    const int64_t position = place->first + (int64_t)row->repeat * place->step + index;
    return place->group.members ? tutti_member(place->group, (int)(position % place->group.size))
                                : place->first;
}

static bool add_peers(const row *row, connection_kind kind, const tutti_place *place, bool sends)
{
    tutti_plan *plan = row->plan;
    const int tags = plan->adding_own ? 2 * MAX_TAGS : MAX_TAGS;
    if (!require(plan, place->tag >= 0 && place->tag < tags, "tag %d is not in 0 to %d", place->tag,
                 tags - 1) ||
        !check_group(plan, place))
        return false;
    for (int i = 0; i < place->count; i++)
        if (!add_port(row, kind, peer_in(row, place, i), place->tag, sends))
            return false;
    return true;
}

static bool add_listed(tutti_plan *plan, buffer buffer, const tutti_place *place)
{
    const geometry *geometry = &plan->geometry;
    const tutti_group list = place->group;
    if (!require(plan, list.members && !place->shift, "a list of blocks is NULL, or is shifted") ||
        !require(plan, list.size == plan->sweep.width, "it lists %d blocks in a sweep of %d",
                 list.size, plan->sweep.width) ||
        !require(plan, buffer == BUFFER_SCRATCH || geometry->segment_blocks == 1,
                 "out of bounds: tutti_cut() made blocks of different sizes, so only scratch can "
                 "be listed; use tutti_sweep_over()"))
        return false;
    const int first = add_list(plan, list.members, list.size, geometry->buffer_blocks[buffer]);
    return first != NO_TABLE &&
           stored(plan, array_append(&plan->operands, make_operand(buffer, ADDRESS_LISTED, first)));
}

/* Blocks wrap round, so these are the only ways in which a step could go out of bounds. */
static bool add_buffer(tutti_plan *plan, buffer buffer, const tutti_place *place)
{
    const geometry *geometry = &plan->geometry;
    const int blocks = geometry->buffer_blocks[buffer], shift = place->shift;
    if (!require(plan, blocks > 0, "out of bounds: %s",
                 buffer != BUFFER_SCRATCH ? "only the root of a reduce has an output"
                 : collective_has_counts(plan->call->collective)
                     ? "no scratch was reserved with tutti_reserve_for()"
                     : "no scratch was reserved"))
        return false;
    if (place->group.members || place->group.size)
        return add_listed(plan, buffer, place);
    return require(plan, buffer == BUFFER_SCRATCH || shift % geometry->segment_blocks == 0,
                   "out of bounds: a shift by %d leads to a block of another size", shift) &&
           stored(plan,
                  array_append(&plan->operands, buffer_operand(buffer, tutti_wrap(shift, blocks))));
}

static bool add_direct(const row *row, buffer buffer, const tutti_place *place)
{
    tutti_plan *plan = row->plan;
    const tutti_view *view = plan->view;
    if (!plan->job.registered)
        tutti_decline(plan, "it needs registered buffers and the simple protocol");
    if (!check_group(plan, place) || !require(plan, !place->shift, "a peer's block has no shift"))
        return false;
    for (int i = 0; i < place->count && is_sound(plan); i++) {
        const int owner = peer_in(row, place, i);
        if (require(plan, owner >= 0 && owner < view->ranks, "there is no rank %d", owner) &&
            require(plan, view->node_of[owner] == view->node_of[plan->job.rank],
                    "rank %d's buffers are on another node", owner))
            stored(plan, array_append(&plan->operands,
                                      owner == plan->job.rank
                                          ? buffer_operand(buffer, 0)
                                          : make_operand(buffer, ADDRESS_DIRECT, owner)));
    }
    return is_sound(plan);
}

static bool add_place(const row *row, const tutti_place *place, bool is_sink)
{
    tutti_plan *plan = row->plan;
    const bool is_input = place->kind == TUTTI_PLACE_INPUT || place->kind == TUTTI_PLACE_INPUTS;
    if (!require(plan, !is_input || !is_sink || plan->job.in_place, "the input is read-only"))
        return false;
    switch (place->kind) {
    case TUTTI_PLACE_INPUTS:
    case TUTTI_PLACE_OUTPUTS:
        return add_direct(row, is_input ? BUFFER_INPUT : BUFFER_OUTPUT, place);
    case TUTTI_PLACE_INPUT:
        return add_buffer(plan, BUFFER_INPUT, place);
    case TUTTI_PLACE_OUTPUT:
        return add_buffer(plan, BUFFER_OUTPUT, place);
    case TUTTI_PLACE_SCRATCH:
        return add_buffer(plan, BUFFER_SCRATCH, place);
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
    case TUTTI_PLACE_NETWORK: {
        const tutti_place own = tutti_tagged(tutti_peer(plan->job.rank), place->tag);
        return add_peers(row, CONNECTION_NETWORK, &own, is_sink);
    }
    }
    return note_mistake(plan, "a source or sink of unknown kind %d", place->kind);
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

    if (sources + sinks + signals > MAX_OPERANDS && is_sound(plan))
        status_set(&plan->status, STATUS_UNSUPPORTED,
                   "a step has %d sources and sinks, past the limit of %d",
                   sources + sinks + signals, MAX_OPERANDS);
    if (plan->operands.count > MAX_PLAN_OPERANDS && is_sound(plan))
        status_set(&plan->status, STATUS_UNSUPPORTED,
                   "a plan has more than %d sources and sinks in all", MAX_PLAN_OPERANDS);
    require(plan, sources || !sinks, "it has sinks but no source (a peer of -1 is nobody)");
    require(plan, sinks || !sources, "it has sources but no sink (a peer of -1 is nobody)");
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

void tutti_use_tour(tutti_plan *plan, tutti_group tour)
{
    const int ranks = plan->view->ranks;
    if (!require(plan, tour.members && tour.size == ranks, "a tour of %d of the %d ranks",
                 tour.members ? tour.size : 0, ranks))
        return;
    plan->own_tour.given = tour.members;
    plan->own_tour.list = add_list(plan, tour.members, ranks, ranks);
}

static void add_tour(tutti_plan *plan, step *step, const int *tour)
{
    const tutti_group tours = view_tours(plan->view);
    const uintptr_t offset = ((uintptr_t)tour - (uintptr_t)tours.members) / sizeof *tour;
    step->has_own_tour = tour == plan->own_tour.given;
    if (require(plan,
                step->has_own_tour ||
                    (offset < (uintptr_t)tours.size && offset % (uintptr_t)plan->view->ranks == 0),
                "tutti_blocks_of() needs one of the view's tours, or the last that was given to "
                "tutti_use_tour()") &&
        require(plan,
                plan->geometry.blocks == plan->view->ranks && plan->geometry.segment_blocks == 1 &&
                    !collective_has_counts(plan->call->collective),
                "tutti_blocks_of() needs one whole block for each rank"))
        step->tour = step->has_own_tour ? plan->own_tour.list : (int)offset;
}

void tutti_step(tutti_plan *plan, tutti_blocks blocks, tutti_places sources, tutti_places sinks)
{
    require(plan, plan->lanes.count > 0, "a step before the first lane");
    require(plan, blocks.count >= 0, "it runs %d times", blocks.count);
    if (!is_sound(plan) || blocks.count == 0 || plan->sweep.width == 0 ||
        add_network_step(plan, blocks, sources, sinks))
        return;

    step step = {.repeats = blocks.count,
                 .first_block = tutti_wrap(blocks.first, plan->geometry.blocks),
                 .block_step = tutti_wrap(blocks.step, plan->geometry.blocks),
                 .width = plan->sweep.width,
                 .stride = plan->sweep.stride,
                 .offsets = plan->sweep.offsets,
                 .first_operand = plan->operands.count,
                 .tour = NO_TABLE,
                 .first_span = NO_TABLE,
                 .rotates = any_rotates(sources) || any_rotates(sinks)};
    for (int repeat = 0; repeat < step_rows(&step) && is_sound(plan); repeat++)
        add_row(plan, &step, repeat, sources, sinks);
    if (blocks.tour)
        add_tour(plan, &step, blocks.tour);
    if (collective_has_counts(plan->call->collective) && step.sources)
        add_spans(plan, &step);
    if (is_sound(plan) && operand_count(&step) > 0)
        stored(plan, array_append(&plan->steps, step));
}
