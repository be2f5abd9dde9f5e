/* NAME: all-reduce on a tree in which each rank has `radix` children. For n ranks a chunk makes
 * 2 log(n) / log(radix) hops, and a rank sends and receives up to radix + 1 times the buffer.
 *
 *     tutti verify --algo ./NAME.c
 *     tutti sim    --algo ./NAME.c,tree --nodes 16 --size 1M --param radix=2,4,8
 *     tutti run    --algo ./NAME.c --gpus-per-node 4 --size 1M
 */
#include <tutti/plan.h>

/* Writes the plan of one rank, job->rank. It moves no data itself. */
static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const int radix = tutti_parameter(plan, "radix");
    const int first_child = job->rank * radix + 1, later_ranks = view->ranks - first_child;
    const int child_count = later_ranks < 0 ? 0 : later_ranks < radix ? later_ranks : radix;

    /* A place is where data comes from or goes to. */
    const tutti_place input = tutti_input(), output = tutti_output();
    const tutti_place children = tutti_peers(view->everyone, first_child, child_count);
    const tutti_place parent = tutti_peer((job->rank - 1) / radix);

    /* The buffer is one block, unless tutti_cut() makes more. Tutti gives each channel a share of
     * it, and runs each lane's steps once for every chunk of that share. */
    const tutti_blocks all = tutti_block(0);

    for (int channel = 0; channel < job->channels; channel++) {
        /* A step reduces its sources and writes the result to all its sinks. */
        tutti_lane(plan, channel);
        if (job->rank == 0) {
            tutti_step(plan, all, TUTTI_FROM(input, children), TUTTI_TO(output, children));
            continue;
        }
        tutti_step(plan, all, TUTTI_FROM(input, children), TUTTI_TO(parent));

        /* Lanes run side by side, so results come down while later chunks are still going up. */
        tutti_lane(plan, channel);
        tutti_step(plan, all, TUTTI_FROM(parent), TUTTI_TO(output, children));
    }
}

TUTTI_ALGORITHM(NAME, .summary = "a tree of any radix", .all_reduce = all_reduce,
                .parameters = {{"radix", .initial = 2, .least = 1, .most = 64}});
