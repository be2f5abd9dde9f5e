/* The rules by which `auto` chooses an algorithm, a protocol, channels and a chunk. */
#include "selector.h"

#include "algorithms.h"
#include "estimate.h"
#include "geometry.h"
#include "long_links.h"
#include "numbers.h"
#include "plan.h"
#include "slices.h"
#include "text.h"
#include "torus_load.h"
#include "view.h"

#include <math.h>
#include <stdlib.h>

/* How much a lane could have moved in the time that a step's fixed costs take: about 1 µs at about
 * 32 GB/s. NCCL sheds channels at the same size. */
static const int64_t step_worth_bytes = 32 * KIB;

/* One shot and two shots have a connection to every rank. */
enum { MAX_SHOT_RANKS = 16 };

/* These are where the choices cross for ranks that share an H200, by tests/bench/crossovers. */
static const struct {
    int64_t one_shot_bytes; /* that a rank sends in all */
    int64_t two_shot_bytes; /* in a buffer; past this a ring is as fast, with far fewer slots */
    int64_t gather_bytes;   /* in a buffer, from which a multicast's fewer stores outweigh fences */
    int64_t broadcast_bytes; /* the same where only the root multicasts */
    int64_t direct_bytes;    /* in a buffer, from which two fences cost less than packets */
    int64_t fence_bytes;     /* that a rank could send as packets in the time of a step's fence */
    int64_t lane_bytes;      /* for `ll`: a grain for each thread of a block */
    int64_t pairing_bytes;   /* in a buffer, from which a lane gains by covering another's waits */
} on_gpus = {6 * MIB, 4 * MIB, 2 * MIB, 16 * MIB, 32 * KIB, 256 * KIB, 8 * KIB, 8 * MIB};

/* Ranks that share one GPU or one processor have no links whose costs could be estimated. */
static bool shares_one_device(const tutti_view *view, preferences preferences)
{
    return view->nodes == 1 && (preferences.shares_device || !preferences.is_gpu);
}

/* A thread block's rate is set by its stores, of which a multicast needs the fewest. */
static bool gains_by_multicast(const call *call, const tutti_view *view, bool is_gpu)
{
    const collective collective = call->collective;
    return is_gpu && view->switch_reduces && view->ranks > 2 && call->protocol <= PROTOCOL_SIMPLE &&
           (collective == ALL_REDUCE || collective == ALL_GATHER
                ? call_bytes(call) >= on_gpus.gather_bytes
                : collective == BROADCAST && call_bytes(call) >= on_gpus.broadcast_bytes);
}

/* NULL leaves the collective's usual algorithm. */
static const char *choose_on_one_device(const call *call, const tutti_view *view, bool is_gpu)
{
    const int64_t bytes = call_bytes(call);
    const bool is_few = view->ranks <= MAX_SHOT_RANKS;
    const bool has_usual = collective_table[call->collective].default_algorithm;
    if (is_few && !has_usual && call_may_be_direct(call) &&
        bytes >= (is_gpu ? on_gpus.direct_bytes : step_worth_bytes))
        return "two_shot";
    if (is_few && gains_by_multicast(call, view, is_gpu))
        return "multicast";
    if (has_usual)
        return NULL;
    if (is_few && call->collective == ALL_REDUCE &&
        bytes * (view->ranks - 1) <= (is_gpu ? on_gpus.one_shot_bytes : step_worth_bytes))
        return "one_shot";
    return is_few && is_gpu && bytes <= on_gpus.two_shot_bytes ? "two_shot" : "ring";
}

/* `pairwise` waits out the network's latency once for every 16 ranks, and where blocks are small
 * the algorithms with fewer messages win. These are where their simulated times cross on DGX H100s;
 * see docs/algorithms.md. */
static const struct small_alltoall {
    const char *algorithm;
    int min_ranks;
    int64_t max_block_bytes;
    int min_node_ranks; /* if not 0, all nodes must have one size, of at least this */
} small_alltoalls[] = {{"bruck", 4096, 256, 0}, {"rails", 64, 64 * KIB, 4}, {"bruck", 256, KIB, 0}};

/* The first of those that applies, or NULL. On fewer than four nodes, none saves enough. */
static const char *choose_alltoall(const call *call, const tutti_view *view)
{
    const int node_ranks = view->smallest_node == view->largest_node ? view->largest_node : 0;
    for (int i = 0; view->nodes >= 4 && i < COUNT_OF(small_alltoalls); i++) {
        const struct small_alltoall *choice = &small_alltoalls[i];
        if (view->ranks >= choice->min_ranks && node_ranks >= choice->min_node_ranks &&
            call->count * type_bytes(call->type) <= choice->max_block_bytes)
            return choice->algorithm;
    }
    return NULL;
}

/* NULL leaves the choice to the estimate. */
static const char *choose_by_rule(const call *call, const tutti_view *view, preferences preferences)
{
    const char *chosen = shares_one_device(view, preferences) || view->ranks == 1
                             ? choose_on_one_device(call, view, preferences.is_gpu)
                         : call->collective == ALLTOALL && preferences.is_gpu
                             ? choose_alltoall(call, view)
                             : NULL;
    const char *usual = collective_table[call->collective].default_algorithm;
    if (chosen || !usual)
        return chosen;
    return strcmp(usual, "ring") == 0 && view->racks > 1 ? "rack_ring" : usual;
}

const char *reason_for_algorithm(const call *call, const tutti_view *view)
{
    if (!collective_table[call->collective].default_algorithm)
        return "of the built-in algorithms, it should take the least time";
    if (call->collective == ALLTOALL && choose_alltoall(call, view))
        return "its blocks are small, so fewer messages save more than forwarding costs";
    return view->racks > 1 && collective_has_root(call->collective)
               ? "a chain that leaves each rack once"
               : "the usual one for this collective";
}

const char *reason_for_protocol(const call *call)
{
    return call->protocol == PROTOCOL_LL ? "its flags save more in fences than they cost in bytes"
                                         : "flags would not pay for this plan and size";
}

/* A share of s bytes in chunks of c takes s/c + hops stages, each worth c + step_worth bytes. That
 * is least where c² = s · step_worth / hops. Returns the nearest power of two. Over a long route,
 * a stage also costs a slot's part of the round trip, once the chunks outnumber the slots. */
static int64_t choose_chunk(const tutti_plan *plan, int64_t largest_bytes, double long_route_us)
{
    const int64_t share_bytes =
        MIN(largest_share_grains(&plan->geometry) * GRAIN_BYTES, plan->geometry.segment_bytes);
    int64_t chunk = largest_bytes;
    if (plan->preferred_chunk_bytes) {
        while (chunk > MAX(plan->preferred_chunk_bytes, KIB))
            chunk /= 2;
        return chunk;
    }
    /* With no slots to fit into, one round is enough. */
    while (plan_is_direct(plan) && !plan_needs_slots(plan) && chunk < MIN(share_bytes, GIB))
        chunk *= 2;
    for (; chunk > step_worth_bytes / 2; chunk /= 2) {
        const double stage_us =
            1 + (2 * share_bytes > SLOTS * chunk ? 2 * long_route_us / SLOTS : 0);
        if ((double)(chunk * chunk * plan->pipeline_hops) <=
            (double)(2 * share_bytes * step_worth_bytes) * stage_us)
            break;
    }
    return chunk;
}

/* What the plan of rank 0 says of an algorithm. */
typedef struct sample {
    int64_t message_bytes; /* that it sends or that it receives, whichever is more */
    int64_t runs;          /* of steps, in a round of its longest lane */
    bool is_taken, is_direct, uses_switch;
} sample;

static bool take_sample(tutti_plan *plan, call call, const tutti_view *view, sample *sample,
                        status *status)
{
    call.channels = 1;
    call.chunk_bytes = TIB;
    if (!plan_write_either_mode(plan, call, view, 0, status))
        return false;
    sample->is_taken = true;
    traffic *by_port = calloc((size_t)plan->ports.count + 1, sizeof *by_port);
    if (!by_port)
        return out_of_memory(status);
    plan_traffic(plan, by_port);
    int64_t bytes[2] = {0};
    for (int i = 0; i < plan->ports.count; i++)
        bytes[plan->ports.items[i].sends] += by_port[i].bytes;
    sample->message_bytes = MAX(bytes[0], bytes[1]);
    /* With uneven counts, the busiest rank decides. */
    if (call.counts)
        sample->message_bytes =
            MAX(sample->message_bytes, call_bytes(&call) / call.ranks * (call.ranks - 1));
    for (int i = 0; i < plan->lanes.count; i++) {
        int64_t runs = 0;
        for (int j = plan->lanes.items[i].first_step; j < plan->lanes.items[i].end_step; j++)
            runs += plan->steps.items[j].repeats;
        sample->runs = MAX(sample->runs, runs);
    }
    sample->is_direct = plan_is_direct(plan);
    sample->uses_switch = plan_uses_switch(plan);
    free(by_port);
    return true;
}

/* The flags of `ll` save a fence at every step, but double the bytes. */
static protocol choose_protocol(const call *call, const sample *sample)
{
    return sample->is_taken && !sample->is_direct && !sample->uses_switch &&
                   call->chunk_bytes <= FLAGGED_CHUNK_BYTES &&
                   sample->message_bytes <= sample->runs * on_gpus.fence_bytes
               ? PROTOCOL_LL
               : PROTOCOL_SIMPLE;
}

/* Each channel has a connection to every peer, and works with several at a time. So the fewer peers
 * have data, the more channels each can have. */
static int share_among_peers(const call *call, int channels)
{
    return MIN(2 * channels / (call_max_peers(call) + 1), channels);
}

/* An all-to-all that forwards is taken to have a peer on each node. Each block that it gathers has
 * a fixed cost, so a channel's share of one must be worth that. */
static int share_among_nodes(const call *call, const tutti_view *view, int channels)
{
    return (int)MIN(MIN(2 * channels / view->nodes, channels),
                    call_bytes(call) / call->ranks / step_worth_bytes);
}

static int choose_channels(const call *call, const tutti_view *view, preferences preferences,
                           const sample *sample)
{
    int most = preferences.channels;
    /* A lone NIC counts as two, since its rings have no hops over NVLink to hide its latency. */
    if (view->nodes > 1 && preferences.channels_per_nic)
        most = MIN(most, preferences.channels_per_nic * MAX(view_nics(view), 2));
    if (preferences.lanes_pair_up &&
        (sample->is_direct || call_bytes(call) < on_gpus.pairing_bytes))
        most /= 2;
    const int64_t worth_bytes =
        call->protocol == PROTOCOL_LL ? on_gpus.lane_bytes : step_worth_bytes;
    if (collective_is_all_to_all(call->collective))
        most = call->algorithm->needs_counts ? share_among_nodes(call, view, most)
                                             : share_among_peers(call, most);
    if (call->algorithm->most_channels)
        most = MIN(most, call->algorithm->most_channels);
    return (int)MAX(MIN(call_bytes(call) / worth_bytes, most), 1);
}

int channels_that_fit(int channels, int lanes, preferences preferences)
{
    return preferences.lanes > 0 && lanes > preferences.lanes
               ? MAX(channels * preferences.lanes / lanes, 1)
               : channels;
}

static bool settle_chunk(call *call, const tutti_view *view, preferences preferences,
                         tutti_plan *plan, status *status)
{
    call->chunk_bytes =
        call->protocol == PROTOCOL_LL ? FLAGGED_CHUNK_BYTES : preferences.chunk_bytes;
    const bool written = plan_write(plan, call, view, 0, status);
    call->chunk_bytes =
        written ? choose_chunk(plan, call->chunk_bytes, preferences.long_route_us) : 0;
    return written;
}

/* ---- The whole choice ---- */

/* Settles a call that has its algorithm. A protocol that is still open is chosen by rule. */
static bool settle_rest(call *call, const tutti_view *view, preferences preferences,
                        tutti_plan *plan, status *status)
{
    const bool is_chunk_open = !call->chunk_bytes;
    sample sample = {0};
    if (preferences.is_gpu && view->nodes == 1 && !take_sample(plan, *call, view, &sample, status))
        return false;
    if (!call->protocol)
        call->protocol = choose_protocol(call, &sample);
    if (!call->channels)
        call->channels = choose_channels(call, view, preferences, &sample);
    if (is_chunk_open && !settle_chunk(call, view, preferences, plan, status))
        return false;
    choose_slices(call, view, is_chunk_open, plan);
    return true;
}

/* Of algorithms that write the same plans, the one whose name says the most is taken in racks, and
 * the one that says the least otherwise: rack_ring or ring. One that is for a torus is taken only
 * there. */
static bool wins_tie(const tutti_algorithm *own, const tutti_algorithm *other,
                     const tutti_view *view)
{
    if (own->is_for_torus != other->is_for_torus)
        return own->is_for_torus == (view_torus_ports(view) > 0);
    return view->racks > 1 ? strlen(own->name) > strlen(other->name)
                           : strlen(own->name) < strlen(other->name);
}

/* Flags pay only in shared memory, and for sizes at which the steps' fixed costs still count. */
static bool is_worth_trying(protocol protocol, const call *asked, const tutti_view *view,
                            preferences preferences)
{
    if (asked->protocol)
        return protocol == asked->protocol;
    return protocol == PROTOCOL_SIMPLE ||
           (protocol == PROTOCOL_LL && preferences.is_gpu && view->largest_node > 1 &&
            asked->chunk_bytes <= FLAGGED_CHUNK_BYTES &&
            call_bytes(asked) / view->ranks <= on_gpus.two_shot_bytes);
}

/* A torus's algorithms have a step for each node of a ring, and scratch as large as the buffer. On
 * other fabrics they gain only by their few hops between nodes, which count for little in a large
 * call. Within these limits their estimates take a few milliseconds. */
enum { MAX_RANKS_OFF_TORUS = 1024 };
static const int64_t max_bytes_off_torus = 64 * MIB;

static bool is_candidate(const call *call, const tutti_view *view, preferences preferences)
{
    const bool is_small = view->nodes > 1 && view->ranks <= MAX_RANKS_OFF_TORUS &&
                          call_bytes(call) <= max_bytes_off_torus;
    return !call->algorithm->is_not_for_auto &&
           algorithm_writer(call->algorithm, call->collective) &&
           (!call->algorithm->is_for_torus || is_small || preferences.long_route_us > 0 ||
            view_torus_ports(view));
}

/* A choice, and what it is estimated to cost. */
typedef struct candidate {
    struct cached_choice choice;
    int channels; /* that it was settled with */
    struct estimate estimate;
} candidate;

static candidate weigh(call call, const tutti_view *view, preferences preferences, tutti_plan *plan)
{
    candidate weighed = {{0, call.algorithm, call.protocol, call.channels},
                         .estimate.time_us = INFINITY};
    if (settle_rest(&call, view, preferences, plan, &(status){0}))
        weighed.estimate = estimate_call(&call, view, preferences, plan);
    weighed.channels = call.channels;
    return weighed;
}

/* Fewer channels send fewer and larger messages. The estimate is rough, so it must show this much
 * gain before the usual number is given up. */
static const double worthwhile_gain = 1.15;

/* Weighs an algorithm and a protocol with no more channels than fit a kernel, and between nodes
 * with half as many for as long as that gains. */
static candidate weigh_channels(call call, const tutti_view *view, preferences preferences,
                                tutti_plan *plan)
{
    candidate best = weigh(call, view, preferences, plan);
    if (call.channels)
        return best;
    call.channels = channels_that_fit(best.channels, best.estimate.lanes, preferences);
    if (call.channels < best.channels)
        best = weigh(call, view, preferences, plan);
    while (view->nodes > 1 && (call.channels /= 2) > 0 && isfinite(best.estimate.time_us)) {
        const candidate fewer = weigh(call, view, preferences, plan);
        if (worthwhile_gain * fewer.estimate.time_us >= best.estimate.time_us)
            break;
        best = fewer;
    }
    return best;
}

/* A plan that does not fit a kernel comes after all that do, by its lanes. */
static bool is_better(const candidate *own, const candidate *other, const tutti_view *view,
                      preferences preferences)
{
    const estimate a = own->estimate, b = other->estimate;
    if (isinf(a.time_us) || isinf(b.time_us))
        return isfinite(a.time_us);
    if (preferences.lanes && MAX(a.lanes, b.lanes) > preferences.lanes && a.lanes != b.lanes)
        return a.lanes < b.lanes;
    return a.time_us < b.time_us ||
           (a.time_us == b.time_us &&
            wins_tie(own->choice.algorithm, other->choice.algorithm, view));
}

/* If the user's own settings leave nothing affordable, the ring is the least costly. */
static struct cached_choice find_cheapest(const call *asked, const tutti_view *view,
                                          preferences preferences, tutti_plan *plan)
{
    const tutti_algorithm *ring = built_in_algorithms[name_index("ring", algorithm_name)];
    candidate best = {{0, ring, asked->protocol, asked->channels}, .estimate.time_us = INFINITY};
    for (const tutti_algorithm *const *algorithm = built_in_algorithms; *algorithm; algorithm++) {
        for (protocol protocol = PROTOCOL_SIMPLE; protocol <= PROTOCOL_LL128; protocol++) {
            call call = *asked;
            call.algorithm = *algorithm;
            call.protocol = protocol;
            if (!is_candidate(&call, view, preferences) ||
                !is_worth_trying(protocol, asked, view, preferences))
                continue;
            const candidate own = weigh_channels(call, view, preferences, plan);
            if (is_better(&own, &best, view, preferences))
                best = own;
        }
    }
    return best.choice;
}

static uint64_t choice_key(const call *call, preferences preferences)
{
    const int64_t fields[] = {call->collective,
                              call->type,
                              call->op,
                              call->registered,
                              call->count,
                              call->protocol,
                              call->channels,
                              call->chunk_bytes,
                              preferences.channels,
                              preferences.chunk_bytes,
                              preferences.lanes_pair_up,
                              preferences.blocks,
                              preferences.lanes};
    uint64_t key = 0;
    for (int i = 0; i < COUNT_OF(fields); i++)
        key = hash_in(key, (uint64_t)fields[i]);
    return key;
}

/* Counts with the same three leading bits get the same choice, and so do ranks that differ in
 * being in place. */
static void choose_by_estimate(call *call, const tutti_view *view, preferences preferences,
                               tutti_plan *plan)
{
    struct call typical = *call;
    const int64_t unit = INT64_C(1) << MAX(61 - __builtin_clzll((uint64_t)call->count | 1), 0);
    typical.count = round_up(call->count, unit);
    typical.in_place = false;
    const uint64_t key = choice_key(&typical, preferences);
    struct cached_choice own = {0},
                         *choice = preferences.cache
                                       ? &preferences.cache
                                              ->entries[key % COUNT_OF(preferences.cache->entries)]
                                       : &own;
    if (!choice->algorithm || choice->key != key)
        *choice = find_cheapest(&typical, view, preferences, plan);
    choice->key = key;
    call->algorithm = choice->algorithm;
    call->protocol = choice->protocol;
    call->channels = choice->channels;
}

/* With a lane for each direction, senders run ahead, and their messages fall out of the cache. */
static void give_each_peer_a_lane(call *call)
{
    const int knob = algorithm_parameter_index(call->algorithm, "lanes");
    if (knob >= 0 && !call->has_parameter[knob] && call->ranks < call_parameter(call, knob) &&
        collective_is_all_to_all(call->collective)) {
        call->has_parameter[knob] = true;
        call->parameters[knob] = call->ranks;
    }
}

bool call_settle(call *call, const tutti_view *view, preferences preferences, status *status)
{
    tutti_plan plan = {0};
    const char *name = call->algorithm ? NULL : choose_by_rule(call, view, preferences);
    call->is_sliced = false;
    preferences.long_route_us = longest_latency_us(view);
    if (name)
        call->algorithm = built_in_algorithms[name_index(name, algorithm_name)];
    if (name && preferences.is_gpu && shares_one_device(view, preferences))
        give_each_peer_a_lane(call);
    if (!call->algorithm)
        choose_by_estimate(call, view, preferences, &plan);
    const bool settled = settle_rest(call, view, preferences, &plan, status);
    plan_free(&plan);
    return settled;
}
