#include "selector.h"

#include "algorithms.h"
#include "numbers.h"
#include "plan.h"
#include "text.h"

/* How much a lane could have moved in the time that a step's fixed costs take: about 1 µs at about
 * 32 GB/s. NCCL sheds channels at the same size. */
static const int64_t step_worth_bytes = 32 * KIB;

/* What a ring's average hop between nodes is worth: about 5 µs at the 400 GB/s of a node's NICs. */
static const int64_t ring_hop_worth_bytes = 2 * MIB;

/* One shot has a connection to every rank. */
enum { MOST_ONE_SHOT_RANKS = 16 };

/* A ring pays for a hop at every rank, and a tree only for its depth. In return the ring moves no
 * more than it must, and keeps to its racks. That pays once its hops cost about a tenth of its
 * data. Within a node it has no more hops than a chain. */
static const char *choose_name(const call *call, const tutti_view *view)
{
    const bool ring_pays =
        view->nodes == 1 || call_bytes(call) / view->ranks >= 8 * ring_hop_worth_bytes;
    const char *ring = view->racks > 1 ? "rack_ring" : "ring";
    switch (call->collective) {
    case ALL_REDUCE:
        if (view->nodes == 1 && view->ranks <= MOST_ONE_SHOT_RANKS &&
            call_bytes(call) * (view->ranks - 1) <= step_worth_bytes)
            return "one_shot";
        return ring_pays ? ring : view->racks > 1 ? "rack_tree" : "tree";
    case ALL_GATHER:
    case REDUCE_SCATTER:
        /* PAT sends the ring's bytes in fewer hops, but far more of them leave the node. */
        return view->nodes == 1 || call_bytes(call) / view->ranks >= ring_hop_worth_bytes / 8
                   ? ring
                   : "pat";
    case BROADCAST:
    case REDUCE:
        return ring;
    case BARRIER:
        return "pat";
    default:
        return "pairwise";
    }
}

/* A share of s bytes in chunks of c takes s/c + hops stages, each worth c + step_worth bytes. That
 * is least where c² = s · step_worth / hops. Returns the nearest power of two. */
static int64_t choose_chunk(const tutti_plan *plan, int64_t largest_bytes)
{
    const extent share = share_of(&plan->geometry, 0, 0);
    const int64_t share_bytes = share.end - share.start;
    int64_t chunk = largest_bytes;
    while (chunk > step_worth_bytes / 2 &&
           chunk * chunk * plan->pipeline_hops > 2 * share_bytes * step_worth_bytes)
        chunk /= 2;
    return chunk;
}

bool call_settle(call *call, const tutti_view *view, preferences preferences, status *status)
{
    if (!call->algorithm)
        call->algorithm = built_in_algorithms[name_index(choose_name(call, view), algorithm_name)];
    if (!call->protocol)
        call->protocol = PROTOCOL_SIMPLE;
    /* Each channel has a connection to every peer, and works with several at a time. */
    if (call->collective == ALLTOALL || call->collective == ALLTOALLV)
        preferences.channels =
            MAX(MIN(2 * preferences.channels / view->ranks, preferences.channels), 1);
    if (call->algorithm->most_channels)
        preferences.channels = MIN(preferences.channels, call->algorithm->most_channels);
    if (!call->channels)
        call->channels =
            (int)MAX(MIN(call_bytes(call) / step_worth_bytes, preferences.channels), 1);
    if (call->chunk_bytes)
        return true;

    tutti_plan plan = {0};
    call->chunk_bytes = preferences.chunk_bytes;
    const bool written = plan_write(&plan, call, view, 0, status);
    call->chunk_bytes = written ? choose_chunk(&plan, preferences.chunk_bytes) : 0;
    plan_free(&plan);
    return written;
}
