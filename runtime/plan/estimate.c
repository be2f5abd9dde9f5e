/* Adds up what some ranks' plans ask of their lanes and links, and takes the longest. */
#include "estimate.h"

#include "exec/multicast.h"
#include "exec/thread_blocks.h"
#include "geometry.h"
#include "hardware.h"
#include "long_links.h"
#include "network.h"
#include "numbers.h"
#include "torus_load.h"
#include "view.h"

#include <math.h>

/* A rank's connections to other nodes take a socket or a queue pair each, and all take slots. */
enum { MAX_REMOTE_PEERS = 128, MAX_REMOTE_CONNECTIONS = 2048 };
static const int64_t max_slot_bytes = GIB;

/* The part of a NIC's rate that a reduction in the network reaches: dgx-h100's on 16 nodes. */
static const double network_reduce_efficiency = 0.75;

/* What uplinks of half the NICs' rate add to the time of a byte that leaves its rack. */
static const double cross_rack_penalty = 1;

/* Four channels show both trees of a double tree, through two NICs. A large node is sampled at its
 * ends, where those rings and trees leave it, and at a few places between. */
enum { SAMPLED_CHANNELS = 4, FIRST_PLACES = 4, MIDDLE_PLACES = 3 };

/* Bytes that a rank puts on its links in a round. A message's fixed cost counts as bytes too. */
typedef struct link_bytes {
    double nvlink[2], network[2]; /* in and out */
    double cross_rack;
    torus_load torus;
} link_bytes;

/* Of one round. */
typedef struct lane_cost {
    double piece_bytes;
    double sending_us, other_us; /* in steps that send, and in those that do not */
    double waits, waiting_us;    /* for the latency of replies */
    bool has_sent;               /* since it last waited */
    bool uses_network;
} lane_cost;

/* What a node's NVLinks and NICs carry on the sampled channels: in the mean, and at most. */
typedef struct node_load {
    link_bytes mean, most;
    int nic;              /* of the rank that was last added; neighbours may share one */
    double nic_bytes[2];  /* of the ranks so far that use it */
    bool channels_differ; /* in the ranks by which they leave the node */
} node_load;

typedef struct estimator {
    const call *call;
    const tutti_view *view;
    tutti_plan *plan;
    gpu_costs gpu;
    nic_costs nic;
    double network_us;  /* from a send to another node until its receiver can use it */
    double nic_sharers; /* ranks for each NIC */
    int blocks;         /* of threads, or 0 on a host, where one thread runs all the lanes */
    int sampled_channels;
    int torus_ports;          /* of each NIC, or 0 */
    struct geometry geometry; /* as it is with all the channels */
    int lanes;
    double crowding; /* how much slower lanes are for sharing thread blocks */
    bool has_flags, uses_switch, offloads_to_network;
    bool channels_differ; /* on any node: see node_load */

    /* Over all the sampled nodes: the time of the busiest links and the busiest lane, in a round.
     */
    double nvlink_us, nic_us, cross_rack_us, lane_us;

    /* Of the lanes that wait for replies: the most that one has, and sums weighted by their waits.
     * A chain of replies passes through them all, so it meets their mean latency. */
    lane_cost longest;
    double waits, waiting_us, network_waits;
    double shortest_us; /* the least work that one has */

    double long_route_us, long_waits_us; /* see long_links.h */
} estimator;

/* ---- One rank ---- */

static bool is_remote(const tutti_view *view, const port *port)
{
    return port->kind == CONNECTION_NETWORK ||
           view->node_of[port->sender] != view->node_of[port->receiver];
}

/* A switch step's head moves its data once, however many legs it has. */
static bool is_spare_leg(const port *port)
{
    return port->sender != port->receiver &&
           port->kind == (port->sends ? CONNECTION_MULTICAST : CONNECTION_REDUCTION);
}

/* What a NIC could have sent during a message's fixed cost, or the part of its gap that is left. */
static double message_overhead_bytes(const nic_costs *nic, double bytes)
{
    return MAX(nic->message_us * nic->rate, bytes > 0 ? nic->gap_us * nic->rate - bytes : 0);
}

static void add_bytes(const estimator *estimator, const port *port, double bytes, double messages,
                      link_bytes *links)
{
    const tutti_view *view = estimator->view;
    if (port_is_of_switch(port))
        links->nvlink[port->sends] += bytes / estimator->gpu.switch_efficiency;
    else if (port->kind == CONNECTION_NETWORK)
        links->network[port->sends] += bytes / network_reduce_efficiency;
    else if (is_remote(view, port))
        links->network[port->sends] +=
            bytes / MAX(estimator->torus_ports, 1) +
            messages * message_overhead_bytes(&estimator->nic, bytes / messages);
    else if (port->sender != port->receiver)
        links->nvlink[port->sends] += estimator->call->protocol == PROTOCOL_LL ? 2 * bytes : bytes;
    if (port->sends && estimator->torus_ports)
        torus_load_add(&links->torus, view, port->sender, port->receiver, bytes);
    else if (port->sends && view_crosses_racks(view, port->sender, port->receiver))
        links->cross_rack += bytes;
}

/* `stores` is how many of its sinks are on other GPUs of the node. */
static double run_us(const estimator *estimator, bool has_flags, int sources, int stores,
                     double bytes)
{
    const double by_threads =
        1 / (has_flags ? estimator->gpu.ll_lane_rate : estimator->gpu.lane_rate) +
        MAX(sources - 1, 0) / estimator->gpu.reduce_rate;
    return (has_flags ? estimator->gpu.ll_step_us : estimator->gpu.step_us) +
           bytes * MAX(by_threads, stores / estimator->gpu.store_rate) * estimator->crowding;
}

/* What a step's runs do with their peers. */
typedef struct step_traits {
    bool sends, receives, receives_remotely;
} step_traits;

/* Adds the runs of a step that have one row of operands. */
static void add_row(const estimator *estimator, const step *step, int row, step_traits *traits,
                    lane_cost *lane, link_bytes *links)
{
    const tutti_plan *plan = estimator->plan;
    const int count = operand_count(step), passes = step_passes(&estimator->geometry, step);
    const double runs = (double)passes * step->repeats / step_rows(step);
    const double bytes = step->sources ? lane->piece_bytes * step->width / passes : 0;
    bool has_flags = estimator->has_flags;
    int sources = step->sources, stores = 0;
    for (int i = 0; i < count; i++) {
        const int operand = plan->operands.items[step->first_operand + row * count + i];
        const port *port = operand < 0 ? NULL : &plan->ports.items[operand];
        sources -= port && !port->sends && is_spare_leg(port);
        if (!port || is_spare_leg(port))
            continue;
        const bool is_far = is_remote(estimator->view, port);
        add_bytes(estimator, port, port->kind == CONNECTION_SIGNALS ? 0 : runs * bytes, runs,
                  links);
        stores += port->sends && port->kind == CONNECTION_MESSAGES && !is_far &&
                  port->sender != port->receiver;
        has_flags &= !is_far && !port_is_of_switch(port);
        traits->sends |= port->sends && port->sender != port->receiver;
        traits->receives |= !port->sends && port->sender != port->receiver;
        traits->receives_remotely |= !port->sends && is_far;
        lane->uses_network |= port->sends && is_far;
    }
    *(traits->sends ? &lane->sending_us : &lane->other_us) +=
        runs * (run_us(estimator, has_flags, sources, stores, bytes) +
                ((double)step->width / passes - 1) * estimator->gpu.ll_step_us);
}

/* A lane waits out a hop's latency whenever it receives after it has sent. */
static void add_step(const estimator *estimator, const step *step, lane_cost *lane,
                     link_bytes *links)
{
    step_traits traits = {0};
    for (int row = 0; row < step_rows(step); row++)
        add_row(estimator, step, row, &traits, lane, links);
    const double waits = traits.receives ? (lane->has_sent + traits.sends * (step->repeats - 1.0)) *
                                               step_passes(&estimator->geometry, step)
                                         : 0;
    lane->waits += waits;
    lane->waiting_us +=
        waits * (traits.receives_remotely ? estimator->network_us : estimator->gpu.nvlink_us);
    lane->has_sent = traits.sends || (lane->has_sent && !traits.receives);
}

static void add_lane(estimator *estimator, lane_cost lane, double ranks)
{
    estimator->lane_us = MAX(estimator->lane_us, lane.sending_us + lane.other_us);
    if (lane.waits == 0)
        return;
    estimator->shortest_us = MIN(estimator->shortest_us, lane.sending_us + lane.other_us);
    lane_cost *longest = &estimator->longest;
    longest->sending_us = MAX(longest->sending_us, lane.sending_us);
    longest->other_us = MAX(longest->other_us, lane.other_us);
    longest->waits = MAX(longest->waits, lane.waits);
    estimator->waits += ranks * lane.waits;
    estimator->waiting_us += ranks * lane.waiting_us;
    estimator->network_waits += ranks * lane.waits * lane.uses_network;
}

/* Adds the rank whose plan was last written, which stands for `ranks` of its node's `node_ranks`.
 */
static void add_rank(estimator *estimator, double ranks, int node_ranks, node_load *node)
{
    const tutti_plan *plan = estimator->plan;
    link_bytes links = {0};
    bool uses_network[MAX_CHANNELS] = {0};
    for (const lane *lane = plan->lanes.items; lane < plan->lanes.items + plan->lanes.count;
         lane++) {
        lane_cost cost = {.piece_bytes =
                              (double)piece_room(channel_cut(&estimator->geometry, lane->channel))};
        for (int i = lane->first_step; i < lane->end_step; i++)
            add_step(estimator, &plan->steps.items[i], &cost, &links);
        add_lane(estimator, cost, ranks);
        uses_network[lane->channel] |= cost.uses_network;
    }
    for (int channel = 1; channel < estimator->sampled_channels; channel++)
        node->channels_differ |= uses_network[channel] != uses_network[0];
    const int nic = (int)(estimator->view->place_of[plan->job.rank] / estimator->nic_sharers);
    for (int way = 0; way < 2; way++) {
        node->nic_bytes[way] = links.network[way] + (nic == node->nic ? node->nic_bytes[way] : 0);
        node->mean.nvlink[way] += links.nvlink[way] * ranks / node_ranks;
        node->mean.network[way] += links.network[way] * estimator->nic_sharers * ranks / node_ranks;
        node->most.nvlink[way] = MAX(node->most.nvlink[way], links.nvlink[way]);
        node->most.network[way] = MAX(node->most.network[way], node->nic_bytes[way]);
    }
    node->nic = nic;
    for (int port = 0; port < TORUS_PORTS; port++)
        node->mean.torus.bytes[port] += links.torus.bytes[port] * ranks / node_ranks;
    node->mean.cross_rack += links.cross_rack * ranks / node_ranks;
}

/* ---- The sample ---- */

/* Writes a rank's plan for a few channels, which stand for the rest. A plan that picks its own
 * channels or their shares is written whole. */
static bool write_sampled_channels(estimator *estimator, int rank)
{
    const call *call = estimator->call;
    tutti_plan *plan = estimator->plan;
    struct call whole = *call;
    whole.offloads_to_network = true;
    struct call fewer = whole;
    fewer.channels = MIN(call->channels, SAMPLED_CHANNELS);
    if (!plan_write_either_mode(plan, fewer, estimator->view, rank, &(status){0}) ||
        (plan->picks_channels &&
         !plan_write_either_mode(plan, whole, estimator->view, rank, &(status){0})))
        return false;
    estimator->sampled_channels = plan->geometry.channels;
    estimator->geometry = plan->geometry;
    estimator->geometry.channels = plan->picks_channels ? plan->geometry.channels : call->channels;
    return true;
}

/* Writes a rank's plan, and returns whether it is affordable. One that is meant for the network's
 * switches is of no use on a lone node, which does their work itself. */
static bool write_sample(estimator *estimator, int rank)
{
    const call *call = estimator->call;
    const tutti_plan *plan = estimator->plan;
    if (!write_sampled_channels(estimator, rank))
        return false;
    const int channels = estimator->geometry.channels, sampled = estimator->sampled_channels;
    geometry_finish(&estimator->geometry, call->chunk_bytes, plan->widest);
    estimator->has_flags = call->protocol == PROTOCOL_LL && !plan_lanes_share_channels(plan);
    const int lanes = plan->lanes.count * channels / sampled;
    estimator->lanes = MAX(estimator->lanes, lanes);
    estimator->crowding = estimator->blocks ? block_crowding(lanes, estimator->blocks) : lanes;

    estimator->uses_switch |= plan_uses_switch(plan);

    int64_t slot_bytes = 0;
    int remote_ports = 0;
    for (const port *port = plan->ports.items; port < plan->ports.items + plan->ports.count;
         port++) {
        if (port_stands_in_for_network(port))
            return false;
        const bool is_far = is_remote(estimator->view, port);
        estimator->offloads_to_network |= port->kind == CONNECTION_NETWORK;
        remote_ports += is_far && port->sends;
        if (!port_is_of_switch(port) && (is_far || !port->sends))
            slot_bytes += piece_room(channel_cut(&estimator->geometry, port->channel)) * SLOTS *
                          MIN(estimator->geometry.pieces_per_message, port->widest) *
                          batch_rounds(&estimator->geometry);
    }
    return remote_ports <= MAX_REMOTE_PEERS * sampled &&
           remote_ports * channels <= MAX_REMOTE_CONNECTIONS * sampled &&
           slot_bytes / sampled <= max_slot_bytes / channels;
}

/* Where the sampled channels leave a node by different ranks, the others are taken to go round the
 * rest, as those of rings and trees do. Otherwise they all load the same ranks. */
static void add_node(estimator *estimator, const node_load *node)
{
    const double copies = (double)estimator->geometry.channels / estimator->sampled_channels;
    estimator->channels_differ |= node->channels_differ;
    const link_bytes *copied = node->channels_differ ? &node->mean : &node->most;
    for (int way = 0; way < 2; way++) {
        const double nvlink_bytes = MAX(copies * copied->nvlink[way], node->most.nvlink[way]),
                     nic_bytes = MAX(copies * copied->network[way], node->most.network[way]);
        estimator->nvlink_us = MAX(estimator->nvlink_us, nvlink_bytes / estimator->gpu.nvlink_rate);
        estimator->nic_us = MAX(estimator->nic_us, nic_bytes / estimator->nic.rate);
    }
    for (int port = 0; port < TORUS_PORTS; port++)
        estimator->nic_us =
            MAX(estimator->nic_us, copies * node->mean.torus.bytes[port] / estimator->nic.rate);
    /* A ring leaves each rack by one node, which loads the uplinks little. So the least counts. */
    estimator->cross_rack_us =
        MIN(estimator->cross_rack_us,
            copies * node->mean.cross_rack * estimator->nic_sharers / estimator->nic.rate);
}

static bool sample_node(estimator *estimator, tutti_group ranks)
{
    const int places = MIN(ranks.size, FIRST_PLACES + MIDDLE_PLACES + 1);
    const double spacing = MAX((double)(ranks.size - FIRST_PLACES - 1) / MIDDLE_PLACES, 1);
    node_load node = {0};
    for (int i = 0; i < places; i++) {
        const bool is_last = i == places - 1, is_middle = i >= FIRST_PLACES && !is_last;
        const int place = is_last     ? ranks.size - 1
                          : is_middle ? FIRST_PLACES + (int)((i - FIRST_PLACES) * spacing)
                                      : i;
        if (!write_sample(estimator, ranks.members[place]))
            return false;
        if (estimator->long_route_us > 0)
            estimator->long_waits_us =
                fmax(estimator->long_waits_us,
                     long_route_waits_us(estimator->plan, &estimator->geometry));
        add_rank(estimator, is_middle ? spacing : 1, ranks.size, &node);
    }
    add_node(estimator, &node);
    return true;
}

/* ---- The time ---- */

/* The first chunk's way through a pipeline. Between nodes it goes up a tree and down again, unless
 * the network reduces it. */
static double fill_us(const estimator *estimator)
{
    const int hops = estimator->plan->pipeline_hops;
    int remote_hops = estimator->offloads_to_network;
    while (!estimator->offloads_to_network && remote_hops < hops &&
           1 << remote_hops / 2 < estimator->view->nodes)
        remote_hops += 2;
    const double bytes = (double)estimator->geometry.piece_bytes;
    const bool has_flags = estimator->has_flags;
    const double local_us = estimator->gpu.nvlink_us + run_us(estimator, has_flags, 2, 1, bytes),
                 remote_us = estimator->network_us + run_us(estimator, false, 3, 1, bytes) +
                             bytes / estimator->nic.rate;
    return MAX(hops - remote_hops, 0) * local_us + remote_hops * remote_us +
           (estimator->uses_switch ? estimator->gpu.switch_us * (hops ? 2 : 1) : 0);
}

/* A lane that waits for replies writes, sends and waits in turn. Slices overlap some of that. */
static double chain_us(const estimator *estimator)
{
    const double sliced_part = 0.75;
    const geometry *geometry = &estimator->geometry;
    const lane_cost *lane = &estimator->longest;
    if (lane->waits == 0)
        return 0;
    /* Where channels leave by different ranks, each chain meets the NICs at only some of its hops.
     */
    const bool takes_turns = estimator->channels_differ || estimator->sampled_channels == 1;
    const double at_nics = takes_turns ? estimator->network_waits / estimator->waits : 1;
    /* Where the same ranks always have less to do, the others wait while blocks pass through them.
     */
    const double relaying_us =
        takes_turns ? 0 : lane->sending_us + lane->other_us - estimator->shortest_us;
    const double busy_us = relaying_us + MAX(lane->sending_us, estimator->nvlink_us) +
                           lane->other_us + estimator->nic_us * at_nics;
    const double waiting_us = lane->waits * estimator->waiting_us / estimator->waits +
                              estimator->plan->relay_hops * estimator->network_us;
    const double batch_us = geometry->is_sliced
                                ? MAX(busy_us + waiting_us, sliced_part * SLICES * busy_us)
                                : busy_us + waiting_us;
    return (double)geometry_batches(geometry) * batch_us;
}

/* The sample may miss the ranks at the ends of a long route, but every round has to cross it. An
 * all-reduce's pipeline crosses it twice. */
static double long_routes_us(const estimator *estimator)
{
    const int64_t trips = divide_up(geometry_batches(&estimator->geometry), SLOTS) - 1;
    const bool returns =
        estimator->call->collective == ALL_REDUCE && estimator->plan->pipeline_hops;
    return MAX(estimator->long_waits_us, (double)(2 * trips + 1) * estimator->long_route_us) +
           returns * estimator->long_route_us;
}

static double total_us(const estimator *estimator)
{
    const double rounds = (double)estimator->geometry.rounds;
    const double links_us = MAX(estimator->nvlink_us, estimator->nic_us);
    const double credits_us =
        estimator->nic_us > 0 ? (rounds - 1) / SLOTS * estimator->network_us : 0;
    return MAX(MAX(rounds * MAX(links_us, estimator->lane_us), credits_us), chain_us(estimator)) +
           fill_us(estimator) + rounds * cross_rack_penalty * estimator->cross_rack_us +
           long_routes_us(estimator);
}

static int find_smallest_node(const tutti_view *view)
{
    int node = 0;
    while (view->ranks_of[node].size > view->smallest_node)
        node++;
    return node;
}

estimate estimate_call(const call *call, const tutti_view *view, preferences preferences,
                       tutti_plan *plan)
{
    const hardware hardware = hardware_of(view);
    estimator estimator = {call,
                           view,
                           plan,
                           hardware.gpu,
                           hardware.nic,
                           .network_us = hardware.nic.latency_us + hardware.nic.flush_us,
                           .nic_sharers = (double)view->largest_node / view_nics(view),
                           .blocks = !preferences.is_gpu  ? 0
                                     : preferences.blocks ? preferences.blocks
                                                          : USUAL_BLOCKS,
                           .torus_ports = view_torus_ports(view),
                           .cross_rack_us = INFINITY,
                           .long_route_us = preferences.long_route_us,
                           .shortest_us = INFINITY};
    const bool has_switch = preferences.has_multicast && call->protocol == PROTOCOL_SIMPLE &&
                            (!collective_reduces(call->collective) ||
                             multicast_reduces(call_plan_type(call), call->op));
    /* A torus's busiest links are often those of a tree's inner nodes, which the last two add. */
    const int nodes[] = {0, view->nodes / 2, find_smallest_node(view), view->nodes / 4,
                         view->nodes / 4 + 1};
    for (int i = 0; i < COUNT_OF(nodes) - (estimator.torus_ports ? 0 : 2); i++) {
        const bool is_new = i == 0 || (nodes[i] != 0 && nodes[i] != nodes[i - 1]);
        if (is_new && (!sample_node(&estimator, view->ranks_of[nodes[i]]) ||
                       (estimator.uses_switch && !has_switch) ||
                       (estimator.offloads_to_network && !preferences.has_network_reduction)))
            return (estimate){.time_us = INFINITY};
    }
    return (estimate){total_us(&estimator), estimator.lanes};
}
