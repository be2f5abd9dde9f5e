/* Everything that an algorithm sees.
 *
 * An algorithm is a function that writes one rank's plan. It cuts the buffer into blocks, opens
 * lanes, which run side by side, and gives each lane its steps. A step combines its sources and
 * writes the result to all its sinks:
 *
 *     tutti_step(plan, tutti_block(3), TUTTI_FROM(tutti_input(), prev), TUTTI_TO(next));
 *
 * Tutti gives each channel a share of every block and cuts the shares into chunks. A lane
 * runs all its steps once for each chunk, which is called a round. A sender can be 8 messages ahead
 * of its receiver; after that it waits.
 *
 * None of these calls returns an error: the first mistake is remembered, and reported when the
 * algorithm returns. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Changes whenever a plugin built with an earlier header could no longer be loaded. */
#define TUTTI_ABI 1

#define TUTTI_API __attribute__((visibility("default")))

/* Stands for a rank or node that is not there. A step skips a peer that is nobody. */
#define TUTTI_NOBODY (-1)

/* `position` brought into 0 .. size - 1, as on a circle. */
static inline int tutti_wrap(int position, int size)
{
    const int rest = position % size;
    return rest < 0 ? rest + size : rest;
}

/* ---- What an algorithm is told ---- */

/* Some ranks, or some nodes, in a sequence. */
typedef struct tutti_group {
    const int *members;
    int size;
} tutti_group;

/* The member at `position`, wrapping round. */
static inline int tutti_member(tutti_group group, int position)
{
    return group.members[tutti_wrap(position, group.size)];
}

/* Ways to visit every rank, node by node. They take the nodes in the same order, but tour t enters
 * the first node at place t, so that different tours use different NICs. A tour enters each node at
 * the place at which it left the one before, and so stays on a rail. Where all a node's GPUs are
 * linked pair by pair, the tours also spread evenly over those links. */
typedef struct tutti_order {
    const tutti_group *tours;
    int tour_count;
    const int *const *positions; /* by tour, and then by rank */
} tutti_order;

/* Where the ranks are. It is the same on every rank. Nodes are numbered in the order of their
 * lowest ranks. In an application, a node's ranks need not be consecutive. */
typedef struct tutti_view {
    int ranks, nodes, racks;
    int smallest_node, largest_node; /* in ranks */
    int smallest_rack, largest_rack; /* in nodes */
    bool switch_reduces;             /* plans may use tutti_switch() */
    tutti_group everyone;
    const int *node_of, *place_of; /* by rank: its node, and its position among that node's ranks */
    const int *rack_of, *shelf_of; /* by node: its rack, and its position among that rack's nodes */
    const tutti_group *ranks_of;   /* by node */
    const tutti_group *nodes_of;   /* by rack */
    const tutti_order *by_number;  /* nodes 0, 1, 2, ... */
    const tutti_order *by_rack;    /* the same, stably sorted by rack */
    struct tutti_link_source *link_source; /* Tutti's own; <tutti/links.h> reads it */
    bool network_reduces; /* the switches between the nodes reduce, as SHARP's do */
} tutti_view;

/* Each rank is told of its own buffers, so `in_place` may differ between ranks. In an application,
 * away from the root it is always true in a broadcast, and always false in a reduce. */
typedef struct tutti_job {
    int rank;        /* whose plan to write */
    int channels;    /* each needs lanes of its own */
    int root;        /* of a broadcast or reduce */
    int64_t bytes;   /* as in nccl-tests' size column */
    bool in_place;   /* the input and the output are the same memory, or one is part of the other */
    bool registered; /* steps may use tutti_input_of() and tutti_output_of() */
} tutti_job;

/* ---- The plan ---- */

typedef struct tutti_plan tutti_plan;

/* A buffer starts as one block, or as one for each rank if it is the output of an all-gather, the
 * input of a reduce-scatter, or either buffer of an all-to-all: block b is then from or for rank b.
 * This cuts each of those into `blocks` nearly equal ones. All ranks must cut alike, before their
 * first lane. */
TUTTI_API void tutti_cut(tutti_plan *plan, int blocks);

/* The same, into exactly equal blocks. A size that does not divide is unsupported. */
TUTTI_API void tutti_cut_exactly(tutti_plan *plan, int blocks);

/* Gives the plan a scratch buffer with room for this many blocks. */
TUTTI_API void tutti_reserve(tutti_plan *plan, int blocks);

/* Adds a block to the scratch of an all-to-all or all-to-all-v, for what rank `from` sends to rank
 * `to`, and returns its number. It must come before the first lane. An all-to-all-v's blocks differ
 * in size, so this is its only way to get scratch, and the block can hold nothing else. */
TUTTI_API int tutti_reserve_for(tutti_plan *plan, int from, int to);

#define TUTTI_MAX_CHANNELS 128
#define TUTTI_MAX_WEIGHT 1000000

/* Gives the plan this many channels, whatever the job offered, and changes job->channels to match.
 * Each channel's share of every block is in proportion to its weight, which is at least 1. With no
 * weights, the shares are equal. All channels run the same number of rounds, so a lighter one sends
 * smaller messages. All ranks must share alike, before their first lane. */
TUTTI_API void tutti_share(tutti_plan *plan, int channels, const int *weights);

/* The value of a parameter that the algorithm declares. */
TUTTI_API int tutti_parameter(tutti_plan *plan, const char *name);

/* Says that a chunk crosses `hops` ranks, one after another, while later chunks follow it. The
 * deeper the pipeline, the smaller the chunk that `auto` picks. */
TUTTI_API void tutti_pipeline(tutti_plan *plan, int hops);

/* Says that in each round, a block makes this many more hops between nodes than any one rank waits
 * for in its own plan. `auto` adds their latency to its estimate. */
TUTTI_API void tutti_relay(tutti_plan *plan, int hops);

/* Says which chunk suits the plan, for an algorithm that knows better than tutti_pipeline() can
 * tell. `auto` takes the largest power of two that is within this and the backend's limit, down to
 * 1 KiB. All ranks must say the same. */
TUTTI_API void tutti_prefer_chunk(tutti_plan *plan, int64_t bytes);

/* Says why the algorithm cannot serve this job. The point is recorded as unsupported. */
TUTTI_API void tutti_decline(tutti_plan *plan, const char *reason);

/* Starts a lane that works on `channel`'s share. The steps that follow are its steps. */
TUTTI_API void tutti_lane(tutti_plan *plan, int channel);

/* A step runs `count` times: on block `first`, then on `first + step`, and so on, wrapping round.
 */
typedef struct tutti_blocks {
    int first, step, count;
    const int *tour; /* see tutti_blocks_of() */
} tutti_blocks;

static inline tutti_blocks tutti_block(int block)
{
    return (tutti_blocks){.first = block, .count = 1};
}

static inline tutti_blocks tutti_blocks_up(int first, int count)
{
    return (tutti_blocks){.first = first, .step = 1, .count = count};
}

static inline tutti_blocks tutti_blocks_down(int first, int count)
{
    return (tutti_blocks){.first = first, .step = -1, .count = count};
}

/* The blocks of the ranks at those positions of one of the view's tours. There must be one block
 * for each rank. */
static inline tutti_blocks tutti_blocks_of(tutti_group tour, tutti_blocks positions)
{
    positions.tour = tour.members;
    return positions;
}

/* Copies a tour of the algorithm's own, which has every rank. tutti_blocks_of() then accepts it,
 * until the next call of this. */
TUTTI_API void tutti_use_tour(tutti_plan *plan, tutti_group tour);

/* Until the next sweep or lane, block b in a step stands for the `width` blocks b, b + stride, and
 * so on. The steps form a loop, and each pass takes as many of those blocks as fit in a message.
 * A lane starts with a width of 1. Both ends of a connection must sweep alike. That includes a
 * signal, which is sent once a pass, however many blocks the pass takes. A sweep may be as wide as
 * the longest buffer, scratch included. */
TUTTI_API void tutti_sweep(tutti_plan *plan, int width, int stride);

/* The same for blocks that are not evenly spaced: block b stands for b + offsets[0], b + offsets[1]
 * and so on. */
TUTTI_API void tutti_sweep_over(tutti_plan *plan, const int *offsets, int width);

/* ---- Sources and sinks ---- */

typedef enum tutti_place_kind {
    TUTTI_PLACE_INPUT,
    TUTTI_PLACE_OUTPUT,
    TUTTI_PLACE_SCRATCH,
    TUTTI_PLACE_PEERS,
    TUTTI_PLACE_SIGNALS,
    TUTTI_PLACE_SWITCH,
    TUTTI_PLACE_HEADS,
    TUTTI_PLACE_INPUTS,
    TUTTI_PLACE_OUTPUTS,
    TUTTI_PLACE_NETWORK,
} tutti_place_kind;

/* Make these with the functions below. */
typedef struct tutti_place {
    tutti_group group; /* peers, or a buffer's listed blocks; with none, `first` is a rank */
    tutti_place_kind kind;
    int first, count; /* the positions in the group that one run of the step uses */
    int step;         /* how far they move from run to run */
    int tag, shift;
} tutti_place;

/* The step's block in one of the rank's own buffers, wrapping round if that buffer has fewer
 * blocks. The input may be written only in place, and only the root of a reduce has an output. */
static inline tutti_place tutti_input(void)
{
    return (tutti_place){.kind = TUTTI_PLACE_INPUT};
}

static inline tutti_place tutti_output(void)
{
    return (tutti_place){.kind = TUTTI_PLACE_OUTPUT};
}

static inline tutti_place tutti_scratch(void)
{
    return (tutti_place){.kind = TUTTI_PLACE_SCRATCH};
}

/* The block that many after the step's. In the input or output it must be of the same size. */
static inline tutti_place tutti_shifted(tutti_place buffer, int blocks)
{
    buffer.shift += blocks;
    return buffer;
}

/* These blocks of the buffer, one for each block of the sweep, in place of the step's own. So one
 * message can gather any blocks, and its receiver can put them anywhere. The input and the output
 * can be listed only if they are not cut, or are cut exactly. tutti_step() copies the list. */
static inline tutti_place tutti_listed(tutti_place buffer, const int *blocks, int count)
{
    buffer.group = (tutti_group){blocks, count};
    return buffer;
}

/* A message from or to a rank. Messages between two ranks on a channel arrive in order. A rank may
 * be its own peer, to feed one lane from another. */
static inline tutti_place tutti_peer(int rank)
{
    return (tutti_place){.kind = TUTTI_PLACE_PEERS, .first = rank, .count = rank != TUTTI_NOBODY};
}

/* A message from or to each of `count` consecutive members of a group, all in one step. */
static inline tutti_place tutti_peers(tutti_group group, int first, int count)
{
    return (tutti_place){.group = group, .kind = TUTTI_PLACE_PEERS, .first = first, .count = count};
}

/* One member of a group for each run of the step: `first`, then `first + step`, and so on. */
static inline tutti_place tutti_in_turn(tutti_group group, int first, int step)
{
    tutti_place place = tutti_peers(group, first, 1);
    place.step = step;
    return place;
}

/* The same peers, but no data moves: as a source it holds the step back until they have
 * signalled, and as a sink it signals to them when the step is done. */
static inline tutti_place tutti_signal(tutti_place peers)
{
    peers.kind = TUTTI_PLACE_SIGNALS;
    return peers;
}

/* The node's switch. As a source, the reduction of what every rank of the node has sent to this
 * one with tutti_via_switch(). As a sink, a multicast to them all. */
static inline tutti_place tutti_switch(void)
{
    return (tutti_place){.kind = TUTTI_PLACE_SWITCH};
}

/* The other end of those peers' tutti_switch(). */
static inline tutti_place tutti_via_switch(tutti_place peers)
{
    peers.kind = TUTTI_PLACE_HEADS;
    return peers;
}

/* The switches between the nodes, which reduce as SHARP's do. They join this rank with the rank at
 * its place on every other node, and all of those must take part. As a sink, it takes this rank's
 * part of a reduction. As a source, it gives the next result, which is the same on every node. It
 * must be the step's only source or its only sink, besides signals.
 *
 * A real run does the switches' work through a tree of those ranks. The simulator declines the job
 * unless the view has `network_reduces`. */
static inline tutti_place tutti_network(void)
{
    return (tutti_place){.kind = TUTTI_PLACE_NETWORK};
}

/* The step's block in the buffers of ranks of this node, with no message between. It needs a
 * registered job. The step must wait until it has heard from them, if only by a signal, and they
 * must not finish until they have heard of it. */
static inline tutti_place tutti_input_of(tutti_place peers)
{
    peers.kind = TUTTI_PLACE_INPUTS;
    return peers;
}

static inline tutti_place tutti_output_of(tutti_place peers)
{
    peers.kind = TUTTI_PLACE_OUTPUTS;
    return peers;
}

/* A separate connection to the same peers. Each end of a connection belongs to one lane, so two
 * lanes of a channel that talk to the same peer need different tags. The default is 0. */
static inline tutti_place tutti_tagged(tutti_place peers, int tag)
{
    peers.tag = tag;
    return peers;
}

typedef struct tutti_places {
    const tutti_place *places;
    int count;
} tutti_places;

#define TUTTI_FROM(...)                                 \
    ((tutti_places){(const tutti_place[]){__VA_ARGS__}, \
                    (int)(sizeof((const tutti_place[]){__VA_ARGS__}) / sizeof(tutti_place))})
#define TUTTI_TO(...) TUTTI_FROM(__VA_ARGS__)

/* Whether a block of an all-to-all-v's input or output is known to hold nothing. Its sender and its
 * receiver get the same answer, so both may leave its step out. */
TUTTI_API bool tutti_is_empty(tutti_plan *plan, tutti_place buffer, int block);

/* How many bytes one rank sends to another in an all-to-all or all-to-all-v. All ranks get the same
 * answer, so all may leave out a block of 0 bytes. An all-to-all-v must set `needs_counts`. */
TUTTI_API int64_t tutti_bytes_between(tutti_plan *plan, int from, int to);

/* Adds a step to the lane. Sources are combined in the order given, so results are repeatable. */
TUTTI_API void tutti_step(tutti_plan *plan, tutti_blocks blocks, tutti_places sources,
                          tutti_places sinks);

/* ---- The algorithm ---- */

typedef void tutti_writer(tutti_plan *plan, const tutti_job *job, const tutti_view *view);

#define TUTTI_MOST_PARAMETERS 4

/* A whole number that users set with --param. */
typedef struct tutti_knob {
    const char *name;
    int initial, least, most;
} tutti_knob;

typedef struct tutti_algorithm {
    int abi;
    const char *name;
    const char *summary;
    tutti_knob parameters[TUTTI_MOST_PARAMETERS];
    int most_channels; /* that `auto` should give it, or 0 for no opinion */

    /* These three lie in what is padding, and so zero, in a plugin built with 1.0.0's header. */
    bool needs_counts;    /* its all-to-all-v uses other ranks' counts, which ranks must exchange */
    bool is_not_for_auto; /* a built-in that runs only if it is named, or a tuning table has it */
    bool is_for_torus;    /* on other fabrics, `auto` considers it only for small calls */

    /* The collectives that it has. None is called for a lone rank, which Tutti serves by copying.
     */
    tutti_writer *all_reduce, *all_gather, *reduce_scatter, *broadcast, *reduce;
    tutti_writer *alltoall;
    tutti_writer *alltoallv; /* every step that moves data must name one of the rank's buffers */
    tutti_writer *sendrecv;  /* each rank's input goes to the next rank's output */
    tutti_writer *barrier;   /* without one, an all-reduce of nothing serves */
} tutti_algorithm;

/* Defines the file's algorithm; the other arguments set its fields. In algos/, NAME is the file's.
 */
#define TUTTI_ALGORITHM(NAME, ...) \
    TUTTI_DEFINE(NAME) = {.abi = TUTTI_ABI, .name = #NAME, __VA_ARGS__}

#ifdef TUTTI_BUILT_IN
#define TUTTI_DEFINE(NAME) const tutti_algorithm tutti_algorithm_##NAME
#else
#define TUTTI_DEFINE(NAME) TUTTI_API const tutti_algorithm tutti_plugin
#endif
