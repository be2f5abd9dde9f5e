#include "selector.h"

#include "algorithms.h"
#include "numbers.h"
#include "plan.h"
#include "text.h"

/* How much a lane could have moved in the time that a step's fixed costs take: about 1 µs at about
 * 32 GB/s. NCCL sheds channels at the same size. */
static const int64_t step_worth_bytes = 32 * KIB;

/* Between nodes, a ring pays a step for every rank, and so wins only when each step has at least a
 * step's worth to move on every channel. Within a node it has no more steps than a chain. */
static const tutti_algorithm *choose_algorithm(int64_t bytes, const tutti_view *view, int channels)
{
    const bool ring_pays = bytes / view->ranks / channels >= step_worth_bytes;
    const char *name = view->nodes == 1 ? "ring" : ring_pays ? "rack_ring" : "tree";
    return built_in_algorithms[name_index(name, algorithm_name)];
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
    const int64_t bytes = call_bytes(call);
    if (!call->channels)
        call->channels = (int)MAX(MIN(bytes / step_worth_bytes, preferences.channels), 1);
    if (!call->algorithm)
        call->algorithm = choose_algorithm(bytes, view, call->channels);
    if (call->chunk_bytes)
        return true;

    tutti_plan plan = {0};
    call->chunk_bytes = preferences.chunk_bytes;
    const bool written = plan_write(&plan, call, view, 0, status);
    call->chunk_bytes = written ? choose_chunk(&plan, preferences.chunk_bytes) : 0;
    plan_free(&plan);
    return written;
}
