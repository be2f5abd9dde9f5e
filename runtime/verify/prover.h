/* What the parts of the verifier share: the plans, and the record of one channel's round. */
#pragma once

#include "numbers.h"
#include "prove.h"
#include "verify.h"

#include <limits.h>

enum { NONE = -1 };

/* A packing is how many of a sweep's blocks share a message. This one stands for them all. Its walk
 * puts one block in a message, and asks two more things of the plans:
 *
 * - Both ends of a message are on the same pass of equally wide sweeps. Then every packing pairs
 *   the same steps on the same blocks. A larger one only has fewer passes, and taking passes away
 *   adds no wait, so it cannot add a deadlock.
 * - No order relies on a sweep's loop going back to an earlier step. A step on one block still
 *   precedes itself and later steps on the next block when the two blocks share a pass, but it no
 *   longer precedes earlier steps. Then every packing reads and writes each block in one order. */
enum { ANY_PACKING = 0 };

/* A symbol stands for a block's contents. A negative one is a block of some rank's input, and the
 * others index a reduction of two more. */
enum { UNWRITTEN = INT_MIN };
typedef struct combination {
    int first, second;
    int leaf;       /* any one of the input blocks in it */
    uint32_t shape; /* a hash of what is reduced with what */
} combination;

/* One run of one step. */
typedef struct event {
    int walker, step, repeat;
    int first_cause; /* in `causes`, up to the next event's: the events that it waited for */
    int search;      /* the search through causes that last reached it */
    int next;        /* of the same lane, once there is one */
} event;

/* The state of one rank's lane during a walk. */
typedef struct walker {
    int rank, lane;
    cursor at;
    int last_event;
    int awaited;      /* the connection that it is stuck on, or NONE */
    int pass_earlier; /* what the next event would repeat from the sweep's previous pass, or NONE */

    /* An event of another lane, and the event of this lane that was found to follow it. */
    int known_predecessor, known_successor;
    bool is_listed; /* in `runnable` */
} walker;

/* A message holds `pieces` consecutive symbols of `carried`. */
typedef struct message {
    int sent_in; /* an event */
    int first_symbol, pieces;
    int width, swept; /* of the sender's sweep */
} message;

typedef struct connection_state {
    port first_end;
    int walkers[2];      /* the receiving lane, and the sending one */
    int64_t messages[2]; /* a round, by the plan of each */
    int first_message;   /* of its slots */
    int sent, received;
} connection_state;

/* A block of a buffer. */
typedef struct cell {
    int symbol;
    int written_in; /* an event, or NONE */
    int last_read;  /* in `reads`, since that write, or NONE */
} cell;

typedef struct block_read {
    int event, earlier;
} block_read;

/* An event that used another rank's buffers. */
typedef struct peer_visit {
    int event, owner;
} peer_visit;

typedef struct rank_plan {
    tutti_plan plan;
    struct program program; /* of the plan, with the packing being proved */
    int *connections;       /* by port, for the channel being proved */
    int first_cells[BUFFER_COUNT];
} rank_plan;

typedef struct prover {
    const call *call;
    const plan_survey *survey;
    proof_method method;
    rank_plan *by_rank;
    int input_blocks, widest; /* sweep */
    int packing;
    int64_t work_left;
    uint64_t *messages_digest; /* or NULL */
    status *status;

    /* Begun afresh for each channel. */
    int channel, searches;
    index_map connection_numbers;
    ARRAY(walker) walkers;
    ARRAY(connection_state) connections;
    ARRAY(message) messages;
    ARRAY(cell) cells;
    ARRAY(block_read) reads;
    ARRAY(peer_visit) visits;
    ARRAY(combination) combinations;
    ARRAY(event) events;
    ARRAY(int) causes, carried, runnable, pending;
} prover;

/* Appends, or fails the proof. */
#define record(prover, array, ...) \
    (array_append(&(prover)->array, __VA_ARGS__) || out_of_memory((prover)->status))

static inline int input_symbol(const prover *prover, int rank, int block)
{
    return -1 - (rank * prover->input_blocks + block);
}

static inline int symbol_rank(const prover *prover, int symbol)
{
    return (-1 - symbol) / prover->input_blocks;
}

static inline int symbol_block(const prover *prover, int symbol)
{
    return (-1 - symbol) % prover->input_blocks;
}

static inline int symbol_leaf(const prover *prover, int symbol)
{
    return symbol < 0 ? symbol : prover->combinations.items[symbol].leaf;
}

static inline uint32_t symbol_shape(const prover *prover, int symbol)
{
    return symbol < 0 ? (uint32_t)symbol : prover->combinations.items[symbol].shape;
}

/* The new symbol is the last of `combinations`. */
static inline bool combine_symbols(prover *prover, int first, int second)
{
    /* a + b has the same bits as b + a. */
    const uint64_t shapes =
        scramble(symbol_shape(prover, first)) + scramble(symbol_shape(prover, second));
    return record(
        prover, combinations,
        (combination){first, second, symbol_leaf(prover, first), (uint32_t)scramble(shapes)});
}

static inline int end_of_causes(const prover *prover, int event)
{
    return event + 1 < prover->events.count ? prover->events.items[event + 1].first_cause
                                            : prover->causes.count;
}

/* Whether two events are of one lane, and the first is sure not to come after the second. */
static inline bool precedes_in_lane(const prover *prover, int first, int second)
{
    const event *a = &prover->events.items[first], *b = &prover->events.items[second];
    return a->walker == b->walker && first <= second &&
           (prover->packing != ANY_PACKING || a->step < b->step ||
            (a->step == b->step && a->repeat <= b->repeat));
}

/* Whether that end of the connection must wait, for a free slot or for a message. */
static inline bool must_wait(const connection_state *connection, bool sends)
{
    return connection->sent - connection->received == (sends ? SLOTS : 0);
}

static inline bool make_runnable(prover *prover, int index)
{
    walker *walker = &prover->walkers.items[index];
    const bool was_listed = walker->is_listed;
    walker->awaited = NONE;
    walker->is_listed = true;
    return was_listed || record(prover, runnable, index);
}

static inline int take_runnable(prover *prover)
{
    const int index = prover->runnable.items[--prover->runnable.count];
    prover->walkers.items[index].is_listed = false;
    return index;
}

/* Counts a message at one end of a connection, and lets the other end run if it was waiting. */
static inline bool count_message(prover *prover, int number, bool sends)
{
    connection_state *connection = &prover->connections.items[number];
    ++*(sends ? &connection->sent : &connection->received);

    const int other = connection->walkers[!sends];
    return prover->walkers.items[other].awaited != number || make_runnable(prover, other);
}

/* ---- prove.c ---- */

/* "rank 1, lane 0, step 2", with which repeat if the step has several. */
typedef struct location {
    char text[80];
} location;
location locate_step(const prover *prover, int walker, int step, int repeat);
location locate_event(const prover *prover, int event);

/* Counts work that cannot be foreseen, and declines past the limit. */
bool charge_work(prover *prover, int64_t work);

/* ---- deadlocks_and_symbols.c ---- */

/* Makes the channel's walkers and connections, and has all the walkers ready to run. */
bool begin_round(prover *prover);

/* Once no walker can run, fails if any has not finished. */
bool check_no_deadlock(const prover *prover);

/* Runs the channel's lanes through one round. */
bool walk_round(prover *prover);

/* ---- walk_on_numbers.c ---- */

/* Runs the channel's lanes through one round, and checks the results. */
bool walk_on_numbers(prover *prover);

/* ---- races.c: reading and writing blocks, on behalf of the latest event ---- */

/* Sets the rank's `first_cells`, from `first` on, and returns how many cells it has. */
int place_buffers(rank_plan *rank_plan, int first);

bool lay_out_cells(prover *prover);

/* `block` is that of the operand's buffer. */
bool read_cell(prover *prover, int operand, int block, int *symbol);
bool write_cell(prover *prover, int operand, int block, int symbol);

/* After the round: that no rank can finish while another uses its buffers. */
bool check_exits(prover *prover);

/* ---- results.c ---- */

/* What a block of a rank's output must hold: a block of the origin's input. */
typedef struct wanted_block {
    origin origin;
    int block;
    bool is_empty;
} wanted_block;
wanted_block find_wanted_block(const prover *prover, int rank, int block);

/* Whether every rank's output holds what it should or, for a barrier, has heard from all. */
bool check_results(prover *prover, bool *identical);
