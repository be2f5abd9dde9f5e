/* The fast engine. SimGrid gives each connection a pace (waves.h), and the plan is replayed at
 * those paces. A plan too long to replay is shortened, and its time extended along a straight
 * line: once a loop has settled, every further repeat or round adds the same time. */
#include "engines.h"
#include "numbers.h"
#include "plan/geometry.h"
#include "replay.h"
#include "waves.h"

#include <stdlib.h>
#include <string.h>

/* How many steps to replay, if fewer would do, and the most that may be. A second is about 20
 * million. */
static const double comfortable_steps = 5e6, most_steps = 4e9;

enum {
    /* Credits make times repeat every SLOTS messages, so slopes are taken over multiples of that,
     * and after the first SLOTS, which need no credit. */
    FEWEST_REPEATS = SLOTS,
    FEWEST_EXTRA_REPEATS = 2 * SLOTS,
    SETTLED_ROUNDS = SLOTS + 1,
    MOST_ROUNDS = 1024,
};

typedef struct fast {
    replay replay;
    step *steps;   /* a copy of the graph's, to shorten */
    int long_loop; /* the fewest repeats of a step that counts as long, or 0 */
    int *wave_of;
    pace *paces;
    double *wire_free_us; /* by connection */
    double round_ends_us[MOST_ROUNDS];
} fast;

/* ---- Shortening ---- */

static bool is_long(const fast *fast, const step *step)
{
    return fast->long_loop && !step->rotates && step->repeats >= fast->long_loop;
}

/* The long steps are those with more than half as many repeats as the longest. */
static int find_long_loop(const graph *graph)
{
    int longest = 0;
    for (int i = 0; i < graph->steps.count; i++)
        if (!graph->steps.items[i].rotates)
            longest = MAX(longest, graph->steps.items[i].repeats);
    int shortest = longest;
    for (int i = 0; i < graph->steps.count; i++)
        if (!graph->steps.items[i].rotates && graph->steps.items[i].repeats > longest / 2)
            shortest = MIN(shortest, graph->steps.items[i].repeats);
    return shortest > 2 * (FEWEST_REPEATS + FEWEST_EXTRA_REPEATS) ? shortest : 0;
}

/* Takes the same number of repeats off every long step, leaving the shortest with `repeats`, and
 * returns how many steps a round then has. */
static double shorten(fast *fast, int repeats)
{
    const graph *graph = fast->replay.graph;
    double steps = 0;
    for (int i = 0; i < graph->steps.count; i++) {
        const step *whole = &graph->steps.items[i];
        fast->steps[i].repeats =
            whole->repeats - (is_long(fast, whole) ? fast->long_loop - repeats : 0);
        steps += (double)fast->steps[i].repeats * step_passes(&graph->geometry, whole);
    }
    return steps;
}

/* Shortening is sound only if it takes as many messages off each connection's senders as off its
 * receivers. */
static bool shortens_evenly(const fast *fast, int *surplus)
{
    const graph *graph = fast->replay.graph;
    for (int i = 0; i < graph->steps.count; i++) {
        const step *step = &graph->steps.items[i];
        for (int j = 0; is_long(fast, step) && j < operand_count(step); j++) {
            const int operand = graph->operands.items[step->first_operand + j];
            if (operand < 0)
                continue;
            const terminal *end = &graph->terminals.items[operand];
            const connection *connection = &graph->connections.items[end->connection];
            surplus[end->connection] += step_passes(&graph->geometry, step) *
                                        (end->sends ? connection->receivers : -connection->senders);
        }
    }
    bool even = true;
    for (int i = 0; i < graph->connections.count; i++)
        even &= surplus[i] == 0;
    return even;
}

/* ---- Replaying ---- */

static bool replay_all(fast *fast, status *status)
{
    replay *replay = &fast->replay;
    if (!replay_start(replay, status))
        return false;
    memset(fast->wire_free_us, 0, (size_t)replay->graph->connections.count * sizeof(double));
    replay_run(replay);
    return replay_check_finished(replay, status);
}

static void count_hop(replay *replay, int connection, double ready_hops, double bytes)
{
    (void)bytes;
    fast *fast = replay->engine;
    if (fast->wave_of[connection] < 0)
        fast->wave_of[connection] = (int)ready_hops;
    replay_deliver(replay, connection, ready_hops + 1);
}

static bool find_paces(fast *fast, status *status)
{
    const graph *graph = fast->replay.graph;
    memset(fast->wave_of, -1, (size_t)graph->connections.count * sizeof(int));
    shorten(fast, 1);
    fast->replay.transmit = count_hop;
    fast->replay.mode = REPLAY_HOPS;
    fast->replay.rounds = 1;
    return replay_all(fast, status) && share_by_wave(graph, fast->wave_of, fast->paces, status);
}

static void send_at_pace(replay *replay, int connection, double ready_us, double bytes)
{
    fast *fast = replay->engine;
    const pace pace = fast->paces[connection];
    double *free_us = &fast->wire_free_us[connection];
    *free_us = MAX(*free_us, ready_us) + pace.us_per_message + bytes * pace.us_per_byte;
    replay_deliver(replay, connection, *free_us);
}

/* When the first and the last of the plan's rounds are over. */
typedef struct timing {
    double first_us, last_us;
} timing;

/* Replays as many rounds as the replay is set to, and extends them to the plan's. */
static bool time_rounds(fast *fast, timing *timing, status *status)
{
    if (!replay_all(fast, status))
        return false;
    const int64_t replayed = fast->replay.rounds, last = replayed - 1;
    const int64_t left = fast->replay.graph->geometry.rounds - replayed;
    const int64_t over = last < SLOTS ? 1 : MAX(last / 2 / SLOTS, 1) * SLOTS;
    const double *ends_us = fast->round_ends_us;
    *timing = (struct timing){ends_us[0], ends_us[last]};
    if (left > 0)
        timing->last_us += (double)left * (ends_us[last] - ends_us[last - over]) / (double)over;
    return true;
}

/* A round that fills every connection's slots has settled by the second. */
static int64_t fewest_rounds(const graph *graph)
{
    bool fills_slots = true;
    for (int i = 0; i < graph->connections.count; i++)
        fills_slots &= graph->connections.items[i].traffic.messages_per_round >= SLOTS;
    return MIN(graph->geometry.rounds, fills_slots ? 2 : SETTLED_ROUNDS);
}

static bool time_plan(fast *fast, timing *timing, status *status)
{
    const graph *graph = fast->replay.graph;
    const double whole_steps = shorten(fast, fast->long_loop);
    const double affordable = comfortable_steps / MAX(whole_steps, 1);
    const int64_t fewest = fewest_rounds(graph), most = MIN(graph->geometry.rounds, MOST_ROUNDS);
    fast->replay.transmit = send_at_pace;
    fast->replay.mode = REPLAY_MEAN_SIZES;
    const int64_t skipped =
        round_up(graph->geometry.rounds - MIN(most, (int64_t)affordable), SLOTS);
    fast->replay.rounds = MAX(fewest, graph->geometry.rounds - skipped);
    if (!fast->long_loop || affordable >= (double)fewest)
        return time_rounds(fast, timing, status);

    /* Replay two lengths of the long loops, the second as long as is affordable. */
    const double short_steps = shorten(fast, FEWEST_REPEATS);
    const double steps_per_repeat =
        (whole_steps - short_steps) / (fast->long_loop - FEWEST_REPEATS);
    const double spare_repeats =
        (comfortable_steps / (double)fewest - 2 * short_steps) / steps_per_repeat;
    const int extra = MAX((int)spare_repeats / SLOTS * SLOTS, FEWEST_EXTRA_REPEATS);
    struct timing shorter;
    if (!time_rounds(fast, &shorter, status))
        return false;
    shorten(fast, FEWEST_REPEATS + extra);
    if (!time_rounds(fast, timing, status))
        return false;
    const double further = (double)(fast->long_loop - FEWEST_REPEATS - extra) / extra;
    timing->first_us += further * (timing->first_us - shorter.first_us);
    timing->last_us += further * (timing->last_us - shorter.last_us);
    return true;
}

static bool check_work(fast *fast, status *status)
{
    const double steps = shorten(fast, FEWEST_REPEATS + FEWEST_EXTRA_REPEATS) *
                         (double)fewest_rounds(fast->replay.graph);
    if (steps > most_steps)
        return decline(status, "the fast engine would replay %.2g steps, past the limit of %.2g",
                       steps, most_steps);
    return true;
}

static bool estimate(fast *fast, double *time_us, status *status)
{
    const graph *graph = fast->replay.graph;
    memcpy(fast->steps, graph->steps.items, (size_t)graph->steps.count * sizeof(step));
    fast->long_loop = find_long_loop(graph);
    if (!shortens_evenly(fast, fast->wave_of))
        fast->long_loop = 0;

    timing timing;
    if (!check_work(fast, status) || !find_paces(fast, status) || !time_plan(fast, &timing, status))
        return false;

    /* Paces hold within a wave. Later rounds overlap the waves, and then no round can take less
     * than its part of the busiest link's load. */
    const double rounds = (double)graph->geometry.rounds;
    const double crowded_us = timing.first_us + graph->bound_us * (rounds - 1) / rounds;
    *time_us = MAX(MAX(timing.last_us, crowded_us), graph->bound_us);
    return true;
}

bool fast_engine(const graph *graph, double *time_us, status *status)
{
    const size_t connections = (size_t)graph->connections.count + 1;
    fast fast = {
        .steps = calloc((size_t)graph->steps.count + 1, sizeof(step)),
        .wave_of = calloc(connections, sizeof(int)),
        .paces = calloc(connections, sizeof(pace)),
        .wire_free_us = calloc(connections, sizeof(double)),
    };
    fast.replay = (replay){
        .graph = graph, .engine = &fast, .steps = fast.steps, .round_ends_us = fast.round_ends_us};
    const bool timed = ((fast.steps && fast.wave_of && fast.paces && fast.wire_free_us) ||
                        out_of_memory(status)) &&
                       estimate(&fast, time_us, status);
    replay_free(&fast.replay);
    free(fast.steps);
    free(fast.wave_of);
    free(fast.paces);
    free(fast.wire_free_us);
    return timed;
}
