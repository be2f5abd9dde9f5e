/* The fast engine on a schedule. A collective spends its fixed time, and the rest at the speed that
 * the others leave it: together if it is steady, and else one after the other. When a fault begins,
 * it keeps what part it has done. */
#include "agenda.h"
#include "contention.h"
#include "numbers.h"

#include <stdlib.h>

typedef struct run {
    int chore;
    bool streams, is_steady;
    double left, speed; /* of its present part */
} run;

typedef struct fluid {
    struct agenda *agenda;
    struct contention *contention;
    run *runs;
    int count;
    int *acts;
    double *speeds;
    double now_us;
    bool has_changed; /* in which collectives stream */
} fluid;

static double whole_us(const fluid *fluid, const run *run)
{
    const repertoire *repertoire = fluid->agenda->repertoire;
    const act_in_epoch *act = chore_act(repertoire, run->chore, fluid->agenda->epoch);
    if (!act)
        return repertoire->schedule->chores.items[run->chore].pause_us;
    return (run->streams ? (act->alone_us - act->fixed_us) / run->speed : 0) +
           (run->is_steady || !run->streams ? act->fixed_us : 0);
}

static bool share(fluid *fluid)
{
    int streaming = 0;
    for (int i = 0; i < fluid->count; i++)
        if (fluid->runs[i].streams)
            fluid->acts[streaming++] = fluid->agenda->repertoire->act_of[fluid->runs[i].chore];
    if (!contention_solve(fluid->contention, fluid->agenda->epoch, fluid->acts, streaming,
                          fluid->speeds))
        return false;
    for (int i = fluid->count - 1; i >= 0; i--)
        if (fluid->runs[i].streams)
            fluid->runs[i].speed = fluid->speeds[--streaming];
    fluid->has_changed = false;
    return true;
}

/* Returns whether it goes on. */
static bool advance(fluid *fluid, run *run, double by_us)
{
    const double close_us = 1e-9 * (fluid->now_us + 1), part_us = whole_us(fluid, run);
    if (run->left * part_us > by_us + close_us) {
        run->left -= by_us / part_us;
        return true;
    }
    const act_in_epoch *act =
        chore_act(fluid->agenda->repertoire, run->chore, fluid->agenda->epoch);
    const bool has_stream = act && act->alone_us > act->fixed_us;
    fluid->has_changed |= has_stream || run->streams;
    if (has_stream && !run->streams) {
        *run = (struct run){run->chore, true, false, 1, 1};
        return true;
    }
    agenda_end(fluid->agenda, run->chore, fluid->now_us);
    return false;
}

static void go_to_next_event(fluid *fluid)
{
    agenda *agenda = fluid->agenda;
    const double to_epoch_us =
        epoch_start_us(agenda->repertoire, agenda->epoch + 1) - fluid->now_us;
    double by_us = to_epoch_us;
    for (int i = 0; i < fluid->count; i++)
        by_us = MIN(by_us, fluid->runs[i].left * whole_us(fluid, &fluid->runs[i]));
    fluid->now_us += by_us;
    int kept = 0;
    for (int i = 0; i < fluid->count; i++)
        if (advance(fluid, &fluid->runs[i], by_us))
            fluid->runs[kept++] = fluid->runs[i];
    fluid->count = kept;
    agenda->epoch += by_us == to_epoch_us;
    fluid->has_changed |= by_us == to_epoch_us;
}

static void update_runs(fluid *fluid)
{
    for (int chore; (chore = agenda_next(fluid->agenda)) != NO_CHORE;) {
        const act_in_epoch *act = chore_act(fluid->agenda->repertoire, chore, fluid->agenda->epoch);
        const bool is_steady = act && act_is_steady(act);
        fluid->runs[fluid->count++] = (run){chore, is_steady, is_steady, 1, 1};
        fluid->has_changed |= is_steady;
    }
    int kept = 0;
    for (int i = 0; i < fluid->count; i++)
        if (agenda_allows(fluid->agenda, fluid->runs[i].chore))
            fluid->runs[kept++] = fluid->runs[i];
    fluid->has_changed |= kept < fluid->count;
    fluid->count = kept;
}

bool perform_fluidly(agenda *agenda, status *status)
{
    const size_t chores = (size_t)agenda->repertoire->schedule->chores.count;
    fluid fluid = {.agenda = agenda,
                   .contention = contention_create(agenda->repertoire),
                   .runs = calloc(chores, sizeof(run)),
                   .acts = calloc(chores, sizeof(int)),
                   .speeds = calloc(chores, sizeof(double))};
    bool has_memory = fluid.contention && fluid.runs && fluid.acts && fluid.speeds;
    while (has_memory && (update_runs(&fluid), fluid.count))
        if ((has_memory = !fluid.has_changed || share(&fluid)))
            go_to_next_event(&fluid);
    contention_free(fluid.contention);
    free(fluid.runs);
    free(fluid.acts);
    free(fluid.speeds);
    return has_memory || out_of_memory(status);
}
