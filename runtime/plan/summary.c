/* Digests of all the ranks' plans for a call, and the work that proving them would take. */
#include "summary.h"

#include "child_monitor.h"
#include "numbers.h"
#include "view.h"

#include <math.h>

/* Plans with more items than this between them take seconds to write, and are too large to
 * simulate. Only a sample of the ranks' plans is then written. */
enum { MAX_SUMMARIZED_ITEMS = 1 << 26, SAMPLED_RANKS = 64 };

int rank_sampling_stride(const tutti_plan *of_rank_0)
{
    const int ranks = of_rank_0->view->ranks;
    return plan_items(of_rank_0) * ranks > MAX_SUMMARIZED_ITEMS
               ? (int)divide_up(ranks, SAMPLED_RANKS)
               : 1;
}

static uint64_t hash_pair(uint64_t digest, int first, int second)
{
    return hash_in(digest, pair_key(first, second));
}

uint64_t digest_empty_blocks(const call *call)
{
    /* Counts for another number of ranks are declined when a plan is written. */
    const bool fits = !call->counts || call->counts->ranks == call->ranks;
    uint64_t digest = 0;
    for (int rank = 0; fits && call_shows_counts(call) && rank < call->ranks; rank++)
        for (int segment = 0; segment < call->ranks; segment++)
            if (call_segment_is_empty(call, rank, BUFFER_INPUT, segment))
                digest = hash_in(digest + 1, pair_key(rank, segment));
    return digest;
}

uint64_t digest_call(const call *call, mixture mixture, const tutti_view *view)
{
    uint64_t digest = hash_pair(call->collective, call->in_place, view->ranks);
    digest = hash_pair(digest, mixture.root_differs, (int)mixture.flipped_ranks);
    digest = hash_pair(digest, collective_has_root(call->collective) ? call->root : 0,
                       call_is_idempotent(call));
    const tutti_group tours = view_tours(view);
    for (int i = 0; i < tours.size; i += 2)
        digest = hash_pair(digest, tours.members[i], tours.members[i + 1]);
    return hash_in(digest, digest_empty_blocks(call));
}

bool summarize_plans(const call *call, mixture mixture, const tutti_view *view,
                     plan_summary *summary, status *status)
{
    tutti_plan plan = {0};
    bool written = true;
    *summary = (plan_summary){.digest = digest_call(call, mixture, view)};
    child_monitor_series(true);
    for (int rank = 0, stride = 1; rank < view->ranks; rank += stride) {
        if (!(written = plan_write_mixed(&plan, call, mixture, view, rank, status)))
            break;
        stride = rank == 0 ? rank_sampling_stride(&plan) : stride;
        summary->digest = hash_in(summary->digest, plan_digest(&plan));
        summary->work += stride * plan_proof_work(&plan);
        summary->is_sampled = stride > 1;
    }
    child_monitor_series(false);
    plan_free(&plan);
    return written;
}

double estimate_proof_work(const call *call, const tutti_view *view)
{
    tutti_plan plan = {0};
    const double work = plan_write(&plan, call, view, 0, &(status){0})
                            ? plan_proof_work(&plan) * view->ranks
                            : INFINITY;
    plan_free(&plan);
    return work;
}
