/* Pairwise exchange. In each of n turns the ranks pair off and swap the blocks that they have for
 * each other. Several lanes share out the turns, so that a rank's NVLink and NIC work at once and
 * latencies overlap. Every byte makes one hop. A rank sends a block before it receives into it,
 * which makes this safe in place. */
#include <tutti/plan.h>

static void swap(tutti_plan *plan, int block, int to, int from)
{
    tutti_step(plan, tutti_block(block), TUTTI_FROM(tutti_input()), TUTTI_TO(tutti_peer(to)));
    tutti_step(plan, tutti_block(block), TUTTI_FROM(tutti_peer(from)), TUTTI_TO(tutti_output()));
}

static void take_turns(tutti_plan *plan, const tutti_job *job, int ranks, int first, int step)
{
    for (int turn = first; turn < ranks; turn += step) {
        const int partner = tutti_wrap(turn - job->rank, ranks);
        if (partner != job->rank)
            swap(plan, partner, partner, partner);
        else if (!job->in_place)
            tutti_step(plan, tutti_block(partner), TUTTI_FROM(tutti_input()),
                       TUTTI_TO(tutti_output()));
    }
}

static void alltoall(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const int lanes = tutti_parameter(plan, "lanes");
    for (int channel = 0; channel < job->channels; channel++) {
        for (int lane = 0; lane < lanes; lane++) {
            tutti_lane(plan, channel);
            take_turns(plan, job, view->ranks, lane, lanes);
        }
    }
}

static void sendrecv(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        swap(plan, 0, tutti_member(view->everyone, job->rank + 1),
             tutti_member(view->everyone, job->rank - 1));
    }
}

TUTTI_ALGORITHM(pairwise, .summary = "ranks pair off and swap, turn by turn",
                .parameters = {{"lanes", .initial = 16, .least = 1, .most = 128}},
                .alltoall = alltoall, .alltoallv = alltoall, .sendrecv = sendrecv);
