/* One rank's plan, as the builder leaves it for the executors and the simulator. */
#pragma once

#include "array.h"
#include "call.h"
#include "index_map.h"
#include "program.h"
#include "status.h"

typedef enum connection_kind {
    CONNECTION_MESSAGES,
    CONNECTION_SIGNALS,
    CONNECTION_REDUCTION, /* one leg of a switch reduction: from a rank to the head */
    CONNECTION_MULTICAST, /* one leg of a multicast: from the head to a rank */
    CONNECTION_TRANSFERS, /* an application's own sends */
    CONNECTION_NETWORK,   /* a rank's way into or out of the network's reduction; see network.c */
} connection_kind;

enum {
    MAX_TAGS = 1 << 13, /* for an algorithm; Tutti keeps as many again for itself */
    MAX_BLOCKS = 1 << 26,
    MAX_PLAN_OPERANDS = 1 << 24,
};

/* A connection is a one-way queue of SLOTS messages. A port is one rank's end of it. */
typedef struct port {
    connection_kind kind;
    int sender, receiver, channel, tag;
    bool sends;
    int lane;
    int widest; /* the width of the widest sweep that uses it */
} port;

/* A key that is the same at both ends of a connection, and different for every other connection. */
uint64_t port_connection_key(const port *port);

/* A key that also differs between the two ends. A plan's `port_numbers` gives each such key its
 * index. */
static inline uint64_t port_key(const port *port)
{
    return 2 * port_connection_key(port) + port->sends;
}

static inline int port_peer(const port *port)
{
    return port->sends ? port->receiver : port->sender;
}

static inline bool port_is_of_switch(const port *port)
{
    return port->kind == CONNECTION_REDUCTION || port->kind == CONNECTION_MULTICAST;
}

/* A block of an all-to-all-v's buffer, which holds what one rank sends to another. */
typedef struct pair_block {
    int from, to;
    int64_t start, bytes;
} pair_block;

struct tutti_plan {
    geometry geometry;
    ARRAY(lane) lanes;
    ARRAY(step) steps;
    ARRAY(int) operands;
    ARRAY(port) ports;
    ARRAY(span) spans;
    ARRAY(int) lists;
    ARRAY(pair_block) pair_blocks[BUFFER_COUNT]; /* of an all-to-all-v */
    ARRAY(int) lines;                            /* by step, if it came from a line of a schedule */
    int pipeline_hops, relay_hops;
    int64_t preferred_chunk_bytes; /* or 0 */
    bool picks_channels;           /* with tutti_share() */
    bool has_averaging_lanes;      /* see averaging.c */

    /* If not 0, the chunk is divided among this many blocks, so that every sweep takes one pass at
     * any size. It is the width of the widest sweep of any rank. */
    int blocks_per_chunk;

    /* What the builder needs while the algorithm writes. */
    const tutti_view *view;
    const struct call *call;
    tutti_job job;
    index_map port_numbers;
    struct link_session *link_session; /* see links.h */
    int widest;
    bool adding_own; /* the steps are Tutti's, not the algorithm's */
    struct {
        int first_step, width, stride, offsets;
    } sweep;
    struct {
        const int *given;
        int list;
    } own_tour;
    status status;
};

/* Has the call's algorithm write the plan of `rank`. The call must be settled. `plan` is all zeros
 * or an earlier plan, whose memory is reused; it needs plan_free() even after a failure. */
bool plan_write(tutti_plan *plan, const call *call, const tutti_view *view, int rank,
                status *status);

/* Which ranks are in place when the call is not, and the reverse. All zeros means none. */
typedef struct mixture {
    bool root_differs;      /* all but the root are */
    uint32_t flipped_ranks; /* a bit for each of the first 32 ranks that is */
} mixture;

/* As plan_write(), where ranks differ in being in place. */
bool plan_write_mixed(tutti_plan *plan, const call *call, mixture mixture, const tutti_view *view,
                      int rank, status *status);

/* As plan_write(), but out of place unless the algorithm serves the call only in place. Ranks that
 * differ in being in place must choose alike, so their choices all look at the same mode. */
bool plan_write_either_mode(tutti_plan *plan, call call, const tutti_view *view, int rank,
                            status *status);

void plan_free(tutti_plan *plan);

/* The port's index, adding it if it is new, or -1 when there is no memory. */
int plan_port(tutti_plan *plan, const port *port);

/* The plan in the form that a cursor walks. It is valid until the plan is next written. */
program plan_program(const tutti_plan *plan);

int64_t plan_scratch_bytes(const tutti_plan *plan);

/* The size of the port's largest message. Both ends of a connection come to the same size, though
 * their plans' widest sweeps may differ. */
static inline int64_t port_message_bytes(const tutti_plan *plan, const port *port)
{
    return piece_room(channel_cut(&plan->geometry, port->channel)) *
           lesser(plan->geometry.pieces_per_message, port->widest);
}

/* The most that a message may hold under `ll`. It is the same for all ports of all ranks. */
int64_t plan_flagged_bytes(const tutti_plan *plan);

/* A digest of what the algorithm wrote. It leaves out all that follows from the size and the chunk,
 * so that plans with one digest have one proof. */
uint64_t plan_digest(const tutti_plan *plan);

/* A digest of the cut and of the steps that use a connection: all that the rank's peers can
 * observe of the plan, except what its messages hold. */
uint64_t plan_message_pattern(const tutti_plan *plan);

/* The work of proving the plan: about how many blocks its operands touch. */
double plan_proof_work(const tutti_plan *plan);

/* How many steps, operands, ports and listed blocks the plan has, as a measure of the time to write
 * it. */
static inline int64_t plan_items(const tutti_plan *plan)
{
    return (int64_t)plan->steps.count + plan->operands.count + plan->ports.count +
           plan->lists.count;
}

/* Whether a step uses a peer's buffers, whether one uses the node's switch, and whether any port
 * carries data. */
bool plan_is_direct(const tutti_plan *plan);
bool plan_uses_switch(const tutti_plan *plan);
bool plan_needs_slots(const tutti_plan *plan);

/* Whether a channel has several lanes. They may hand each other blocks, which flags alone would not
 * order, so under `ll` a receiver then waits for a message's stamp as it does under `simple`. */
bool plan_lanes_share_channels(const tutti_plan *plan);

/* What a port carries in one collective. */
typedef struct traffic {
    int64_t bytes;
    int64_t messages_per_round;
} traffic;

/* Fills in one `traffic` for each port. */
void plan_traffic(const tutti_plan *plan, traffic *by_port);

/* Ranks that cut or share differently would disagree on what their messages hold. */
bool check_same_cut(const geometry *of_rank_0, const geometry *other, int rank, status *status);

/* A connection's ends must agree on how many messages a round puts through it. */
bool check_pairing(const port *port, int64_t sent, int64_t received, status *status);
