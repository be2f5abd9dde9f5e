/* One collective as its caller asks for it, and what its result must be. */
#pragma once

#include "collective.h"
#include "status.h"
#include "types.h"

#include <tutti/plan.h>

/* How many elements each rank sends to each in an all-to-all-v. */
typedef struct counts {
    int ranks;
    int64_t largest, largest_total; /* of one count, and of what one rank sends or receives */
    int64_t from_to[];              /* row by row */
} counts;

/* Fills in `largest` and `largest_total`. */
void counts_find_largest(counts *counts);

/* How a receiver knows that data has come: by a count that follows a fence, or by a flag in every 8
 * or 128 bytes. */
typedef enum protocol { PROTOCOL_AUTO, PROTOCOL_SIMPLE, PROTOCOL_LL, PROTOCOL_LL128 } protocol;

/* How far a plugin or a schedule has been proved for a call, from the most to the least. */
typedef enum proof_extent {
    PROOF_NONE, /* the algorithm is built in, or the call has not come to its proof */
    PROOF_REAL_SHAPE,
    PROOF_SMALLER_SHAPES, /* the real shape gives the right data, but might race */
    PROOF_SKIPPED,        /* the user has opted out, or the real shape is too large */
    PROOF_FAULT,
} proof_extent;

typedef struct call_proof {
    proof_extent extent;
    int smaller_ranks; /* of the largest smaller shape that was proved, or 0 */
    uint64_t digest;   /* of all the ranks' plans */
} call_proof;

static inline call_proof weaker_proof(call_proof first, call_proof second)
{
    return second.extent > first.extent ? second : first;
}

typedef struct call {
    enum collective collective;
    int ranks, root;
    data_type type;
    reduction op;
    bool in_place, registered;

    /* Elements in a segment. A buffer is one segment, or one for each rank. Without `counts`, an
     * all-to-all-v's segments have from none to twice this many, as `seed` decides. */
    int64_t count;
    const struct counts *counts;
    int64_t seed;

    /* Where an all-to-all-v's segments start in the input and the output of the one rank whose plan
     * is to run, in bytes. With NULL they lie end to end. */
    const int64_t *starts[BUFFER_SCRATCH];

    /* If the counts and the starts last only as long as the call, this is a digest of them all, by
     * which a cache can know them again. Otherwise it is 0. */
    uint64_t layout_digest;

    /* NULL or 0 leaves these to call_settle(). A call that has them all is called settled. */
    const tutti_algorithm *algorithm;
    enum protocol protocol;
    int channels;
    int64_t chunk_bytes;
    bool is_sliced; /* call_settle() always decides this: see `geometry` */

    /* The plan is for timing on switches that reduce, so tutti_network() keeps a port of its own.
     * No executor can run such a plan, and the verifier does not read one. */
    bool offloads_to_network;

    /* In the order in which the algorithm declares them. */
    bool has_parameter[TUTTI_MOST_PARAMETERS];
    int parameters[TUTTI_MOST_PARAMETERS];

    bool skips_proof; /* the user has opted out */
    call_proof proof; /* left by call_prove() */

    /* For reports: what the plans made of `channels`, which tutti_share() can change. 0 if unknown.
     */
    int used_channels;
} call;

static inline int call_used_channels(const call *call)
{
    return call->used_channels ? call->used_channels : call->channels;
}

/* These name the members of their sets, and return NULL past the last. */
const char *type_name(int type);
const char *op_name(int op);
const char *protocol_name(int protocol);

int type_bytes(data_type type);
bool type_is_float(data_type type);

/* Where an algorithm keeps its writer of a collective. */
tutti_writer **algorithm_field(tutti_algorithm *algorithm, collective collective);

/* The names of the collectives that an algorithm has, with commas between. */
typedef struct collectives_text {
    char text[128];
} collectives_text;
collectives_text algorithm_collectives(const tutti_algorithm *algorithm);

/* NULL if the algorithm does not have the collective. */
tutti_writer *algorithm_writer(const tutti_algorithm *algorithm, collective collective);

/* The index of the algorithm's parameter of that name, or -1. The algorithm may be NULL. */
int algorithm_parameter_index(const tutti_algorithm *algorithm, const char *name);

/* The value of the algorithm's parameter at `index`. */
int call_parameter(const call *call, int index);

/* Declines a protocol that no executor has. */
bool protocol_check_real(protocol protocol, status *status);

/* Declines a call that makes no sense, or that its algorithm does not have. */
bool call_check(const call *call, status *status);

static inline bool call_averages(const call *call)
{
    return call->op == OP_AVG && collective_reduces(call->collective) && call->ranks > 1;
}

/* The type of the plan's elements. An average sums the 16-bit and 8-bit floats as float32. */
static inline data_type call_plan_type(const call *call)
{
    const bool is_narrow = type_is_float(call->type) && type_bytes(call->type) < (int)sizeof(float);
    return call_averages(call) && is_narrow ? TYPE_FLOAT32 : call->type;
}

/* Whether the plan works on a copy in scratch. An average of floats in place encodes its input
 * first, but a reduce-scatter must leave the other ranks' blocks of that as they were. */
static inline bool call_averages_a_copy(const call *call)
{
    return call_plan_type(call) != call->type ||
           (call_averages(call) && type_is_float(call->type) && call->in_place &&
            call->collective == REDUCE_SCATTER);
}

/* Flags in a message say nothing of what its sender wrote elsewhere, so only the simple protocol
 * can order steps that use a peer's buffers. */
static inline bool call_may_be_direct(const call *call)
{
    return call->registered && collective_is_symmetric(call->collective) &&
           call->protocol <= PROTOCOL_SIMPLE && !call_averages_a_copy(call);
}

/* Whether a contribution may be counted twice. Such a proof does not hold for other operators. */
static inline bool call_is_idempotent(const call *call)
{
    return collective_reduces(call->collective) && (call->op == OP_MIN || call->op == OP_MAX);
}

static inline bool call_has_buffer(const call *call, int rank, buffer buffer)
{
    return !collective_table[call->collective].only_root_has[buffer] || rank == call->root;
}

/* ---- Sizes ---- */

/* Sets `count` from what nccl-tests calls the size, rounding down. */
void call_set_bytes(call *call, int64_t bytes);
int64_t call_bytes(const call *call);

/* nccl-tests' ratio of bus bandwidth to algorithm bandwidth. */
double call_bus_factor(const call *call);

/* How many segments a rank's input or output has. Every rank counts as having an input, since a
 * broadcast's other ranks use their output for it. */
int call_segments(const call *call, int rank, buffer buffer);
int call_max_segments(const call *call);
int64_t call_segment_count(const call *call, int rank, buffer buffer, int segment);
int64_t call_largest_count(const call *call);

/* The most other ranks that one rank of an all-to-all sends data to, or receives data from. */
int call_max_peers(const call *call);

/* Whether a plan may depend on the counts of an all-to-all-v. A seed's stand for any counts, unless
 * the algorithm asks to see them. */
static inline bool call_shows_counts(const call *call)
{
    return call->counts || (collective_has_counts(call->collective) && call->algorithm &&
                            call->algorithm->needs_counts);
}

static inline bool call_segment_is_empty(const call *call, int rank, buffer buffer, int segment)
{
    return call_shows_counts(call) && call_segment_count(call, rank, buffer, segment) == 0;
}

/* In place, the shorter buffer is this segment of the longer. */
int call_shared_segment(const call *call, int rank);

/* ---- The result ---- */

enum { EVERY_RANK = -1 };

/* A segment of some rank's input, or the reduction of that segment over EVERY_RANK. */
typedef struct origin {
    int rank, segment;
} origin;

/* What a segment of a rank's output must end up holding. */
origin call_origin(const call *call, int rank, int segment);
