/* All-reduce by recursive halving and doubling. Pairs of ranks swap half of what they hold and
 * reduce the other half, at distances 1, 2, 4 and so on, and then retrace those steps to share the
 * results. That is 2 log2 n steps, in which a rank sends 2(n-1)/n of the buffer, most of it to its
 * nearest neighbours.
 *
 * Where n is not a power of two, the first few odd ranks hand their input to the rank before and
 * get the result from it, which adds two steps of the whole buffer. */
#include <tutti/plan.h>

/* The ranks that take part are numbered without the `spare` ones that do not. */
static tutti_place player(int number, int spare)
{
    return tutti_peer(number < spare ? 2 * number : number + spare);
}

/* At each distance, a player holds the blocks that equal its number modulo twice that. */
static void halve_and_double(tutti_plan *plan, int number, int players, int spare, tutti_place held)
{
    const tutti_place output = tutti_output();
    for (int distance = 1; distance < players; distance *= 2, held = output) {
        const int other = number ^ distance, stride = 2 * distance;
        tutti_sweep(plan, players / stride, stride);
        tutti_step(plan, tutti_block(other % stride), TUTTI_FROM(held),
                   TUTTI_TO(player(other, spare)));
        tutti_step(plan, tutti_block(number % stride), TUTTI_FROM(held, player(other, spare)),
                   TUTTI_TO(output));
    }
    for (int distance = players / 2; distance >= 1; distance /= 2) {
        const int other = number ^ distance, stride = 2 * distance;
        tutti_sweep(plan, players / stride, stride);
        tutti_step(plan, tutti_block(number % stride), TUTTI_FROM(output),
                   TUTTI_TO(player(other, spare)));
        tutti_step(plan, tutti_block(other % stride), TUTTI_FROM(player(other, spare)),
                   TUTTI_TO(output));
    }
}

static void move_all(tutti_plan *plan, int blocks, tutti_places sources, tutti_place sink)
{
    tutti_sweep(plan, blocks, 1);
    tutti_step(plan, tutti_block(0), sources, TUTTI_TO(sink));
}

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    int players = 1;
    while (2 * players <= view->ranks)
        players *= 2;
    const int rank = job->rank, spare = view->ranks - players;
    const tutti_place input = tutti_input(), output = tutti_output(), mate = tutti_peer(rank ^ 1);

    tutti_cut(plan, players);
    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        if (rank >= 2 * spare) {
            halve_and_double(plan, rank - spare, players, spare, input);
        } else if (rank % 2 == 0) {
            move_all(plan, players, TUTTI_FROM(input, mate), output);
            halve_and_double(plan, rank / 2, players, spare, output);
            move_all(plan, players, TUTTI_FROM(output), mate);
        } else {
            move_all(plan, players, TUTTI_FROM(input), mate);
            move_all(plan, players, TUTTI_FROM(mate), output);
        }
    }
}

TUTTI_ALGORITHM(halving_doubling, .summary = "pairs swap halves at doubling distances, and back",
                .all_reduce = all_reduce);
