/* Pairwise exchange. In each of n turns the ranks pair off and swap the blocks that they have for
 * each other, so on a channel no rank hears from two at once. Every byte makes one hop. A rank
 * sends a block before it receives into it, which makes this safe in place. */
#include <tutti/plan.h>

static void swap(tutti_plan *plan, int block, int to, int from)
{
    tutti_step(plan, tutti_block(block), TUTTI_FROM(tutti_input()), TUTTI_TO(tutti_peer(to)));
    tutti_step(plan, tutti_block(block), TUTTI_FROM(tutti_peer(from)), TUTTI_TO(tutti_output()));
}

static void alltoall(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        /* Channels start at different turns, so that a rank's NVLink and NIC work at once. */
        const int first_turn = view->ranks * channel / job->channels;
        for (int turn = first_turn; turn < first_turn + view->ranks; turn++) {
            const int partner = tutti_wrap(turn - job->rank, view->ranks);
            if (partner != job->rank)
                swap(plan, partner, partner, partner);
            else if (!job->in_place)
                tutti_step(plan, tutti_block(partner), TUTTI_FROM(tutti_input()),
                           TUTTI_TO(tutti_output()));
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

TUTTI_ALGORITHM(pairwise, .summary = "ranks pair off and swap, turn by turn", .alltoall = alltoall,
                .alltoallv = alltoall, .sendrecv = sendrecv);
