/* Everything that an algorithm sees.
 *
 * An algorithm is a function that writes one rank's plan. It cuts the buffer into blocks, opens
 * lanes, which run side by side, and gives each lane its steps. A step combines its sources and
 * writes the result to all its sinks:
 *
 *     tutti_step(plan, tutti_block(3), TUTTI_FROM(tutti_input(), prev), TUTTI_TO(next));
 *
 * Tutti gives each channel an equal share of every block, cuts the shares into chunks, and runs
 * each lane's steps once for every chunk. None of these calls returns an error: the first mistake
 * is remembered, and reported when the algorithm returns. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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

typedef struct tutti_group {
    const int *ranks;
    int size;
} tutti_group;

/* The rank at `position` of a group, wrapping round. */
static inline int tutti_member(tutti_group group, int position)
{
    return group.ranks[tutti_wrap(position, group.size)];
}

/* All the nodes in some sequence. */
typedef struct tutti_order {
    const int *node_at;      /* by position */
    const int *position_of;  /* by node */
    const int *ranks_before; /* by node: how many ranks the nodes ahead of it hold */
} tutti_order;

/* Where the ranks are. It is the same on every rank. */
typedef struct tutti_view {
    int ranks, nodes, racks;
    bool equal_nodes;    /* every node has as many ranks as every other */
    bool switch_reduces; /* plans may use tutti_switch() */
    tutti_group everyone;
    const int *node_of;           /* by rank */
    const int *place_of;          /* by rank: its position among its node's ranks */
    const int *rack_of;           /* by node */
    const tutti_group *ranks_of;  /* by node */
    const tutti_order *by_number; /* nodes 0, 1, 2, ... */
    const tutti_order *by_rack;   /* the same, stably sorted by rack */
} tutti_view;

typedef struct tutti_job {
    int rank;      /* whose plan to write */
    int channels;  /* each needs lanes of its own */
    int64_t bytes; /* of one buffer */
    bool in_place; /* the input and the output are the same memory */
} tutti_job;

/* ---- The plan ---- */

typedef struct tutti_plan tutti_plan;

/* Cuts the buffers into `blocks` nearly equal blocks. Without this they are one block. All ranks
 * must cut alike, before their first lane. */
TUTTI_API void tutti_cut(tutti_plan *plan, int blocks);

/* Says that a chunk crosses `hops` ranks, one after another, while later chunks follow it. The
 * deeper the pipeline, the smaller the chunk that `auto` picks. */
TUTTI_API void tutti_pipeline(tutti_plan *plan, int hops);

/* Says why the algorithm cannot serve this job. The point is recorded as unsupported. */
TUTTI_API void tutti_decline(tutti_plan *plan, const char *reason);

/* Starts a lane that works on `channel`'s share. The steps that follow are its steps. */
TUTTI_API void tutti_lane(tutti_plan *plan, int channel);

/* A step runs `count` times: on block `first`, then on `first + step`, and so on, wrapping round.
 */
typedef struct tutti_blocks {
    int first, step, count;
} tutti_blocks;

static inline tutti_blocks tutti_block(int block)
{
    return (tutti_blocks){block, 0, 1};
}

static inline tutti_blocks tutti_blocks_up(int first, int count)
{
    return (tutti_blocks){first, 1, count};
}

static inline tutti_blocks tutti_blocks_down(int first, int count)
{
    return (tutti_blocks){first, -1, count};
}

/* Until the next sweep or lane, block b in a step stands for the `width` blocks b, b + stride, and
 * so on. The steps form a loop, and each pass takes as many of those blocks as fit in a message.
 * A lane starts with a width of 1. */
TUTTI_API void tutti_sweep(tutti_plan *plan, int width, int stride);

/* ---- Sources and sinks ---- */

typedef enum tutti_place_kind {
    TUTTI_PLACE_INPUT,
    TUTTI_PLACE_OUTPUT,
    TUTTI_PLACE_PEERS,
    TUTTI_PLACE_SIGNALS,
    TUTTI_PLACE_SWITCH,
    TUTTI_PLACE_HEADS,
} tutti_place_kind;

/* Make these with the functions below. */
typedef struct tutti_place {
    tutti_place_kind kind;
    tutti_group group; /* with no ranks, `first` is itself a rank */
    int first, count;  /* the positions in the group that one run of the step uses */
    int step;          /* how far they move from run to run */
    int tag;
} tutti_place;

static inline tutti_place tutti_input(void)
{
    return (tutti_place){.kind = TUTTI_PLACE_INPUT};
}

static inline tutti_place tutti_output(void)
{
    return (tutti_place){.kind = TUTTI_PLACE_OUTPUT};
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
    return (tutti_place){.kind = TUTTI_PLACE_PEERS, .group = group, .first = first, .count = count};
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

/* Adds a step to the lane. Sources are combined in the order given, so results are repeatable. */
TUTTI_API void tutti_step(tutti_plan *plan, tutti_blocks blocks, tutti_places sources,
                          tutti_places sinks);

/* ---- The algorithm ---- */

typedef void tutti_writer(tutti_plan *plan, const tutti_job *job, const tutti_view *view);

typedef struct tutti_algorithm {
    const char *name;
    const char *summary;
    tutti_writer *all_reduce; /* never called for a lone rank, which Tutti serves by copying */
} tutti_algorithm;

/* Defines the algorithm of algos/NAME.c; the other arguments set its fields. */
#define TUTTI_ALGORITHM(NAME, ...) \
    const tutti_algorithm tutti_algorithm_##NAME = {.name = #NAME, __VA_ARGS__}
