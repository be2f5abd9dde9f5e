/* Keeps the operations that have ended in the window, and compares the window's halves. */
#include "steady_state.h"

#include "numbers.h"

#include <math.h>
#include <stdlib.h>

/* The halves agree if each entry's doubt about its time in the second is within this fraction of
 * that half's length. */
static const double agreement = 0.015;

/* What reusing lengths may add to their error, since it fixes how the entries lie against each
 * other in time. */
static const double reuse_percent = 1;

/* A window is judged each time that it has grown by the first factor. Lengths are reused until the
 * time since the last change has grown by the second. */
static const double judging_growth = 1.2, reuse_growth = 4;

/* Of an entry's operations, in each half. */
enum { FEWEST_SAMPLES = 3 };

typedef struct sample {
    double start_us, length_us;
} sample;

typedef struct entry_history {
    int started, ended;
    bool is_active;
    ARRAY(sample) samples; /* in the window */

    /* In a steady state. */
    int first_reused, reuses; /* the first is in `samples` */
    int started_before;       /* when it became steady */
    double slack;             /* how many operations it may be ahead of its pace, or behind */
    double error_percent;
} entry_history;

struct steady_state {
    const operation_costs *costs;
    double free_steps, next_epoch_us;
    double changed_us, opened_us, judged_us; /* the last is when it was last judged */
    double least_window_us; /* more than that of one which held too little of the pattern */
    bool is_steady;
    double until_us;           /* the latest start of an operation that reuses a length */
    int *active, active_count; /* the entries that have run in the window */
    entry_history entries[];
};

static void open_window(steady_state *state, double now_us)
{
    int kept = 0;
    for (int i = 0; i < state->active_count; i++) {
        const int entry = state->active[i];
        entry_history *history = &state->entries[entry];
        history->samples.count = history->first_reused = 0;
        history->is_active = history->started > history->ended;
        if (history->is_active)
            state->active[kept++] = entry;
    }
    state->active_count = kept;
    state->opened_us = state->judged_us = now_us;
    state->is_steady = false;
}

static void note_change(steady_state *state, double now_us)
{
    state->changed_us = now_us;
    open_window(state, now_us);
}

/* ---- Judging a window ---- */

typedef struct moments {
    double mean_us, variance_of_mean, longest_us;
} moments;

static moments moments_of(const sample *samples, int count)
{
    moments found = {0};
    for (int i = 0; i < count; i++) {
        found.mean_us += samples[i].length_us / count;
        found.longest_us = MAX(found.longest_us, samples[i].length_us);
    }
    for (int i = 0; i < count; i++)
        found.variance_of_mean += pow((samples[i].length_us - found.mean_us) / count, 2);
    return found;
}

/* The entry's operations come in bursts, so it is now ahead of its mean pace and now behind. */
static double find_slack(const sample *samples, int count, double middle_us, double half_us)
{
    double furthest = 0;
    for (int i = 0; i < count; i++)
        furthest = MAX(furthest, fabs(i - count * (samples[i].start_us - middle_us) / half_us));
    return 2 * furthest + 2;
}

/* Also prepares the entry for a steady state, and lowers `until_us` to what a fault allows it. */
static bool halves_agree(steady_state *state, entry_history *history, double half_us)
{
    const double middle_us = state->opened_us + half_us;
    const sample *samples = history->samples.items;
    int first = 0;
    while (first < history->samples.count && samples[first].start_us < middle_us)
        first++;
    const int count = history->samples.count - first;
    history->first_reused = first;
    history->reuses = 0;
    history->started_before = history->started;
    history->slack = find_slack(samples + first, count, middle_us, half_us);
    if (count == 0)
        return history->started == history->ended;
    if (MIN(first, count) < FEWEST_SAMPLES)
        return false;
    const moments early = moments_of(samples, first), late = moments_of(samples + first, count);
    const double doubt_us = MAX(fabs(late.mean_us - early.mean_us), sqrt(late.variance_of_mean));
    history->error_percent = reuse_percent + (doubt_us > 0 ? 100 * doubt_us / late.mean_us : 0);
    state->until_us = MIN(state->until_us, state->next_epoch_us - late.longest_us);
    return doubt_us * count <= agreement * half_us;
}

static void judge_window(steady_state *state, double now_us)
{
    state->judged_us = now_us;
    state->until_us = state->changed_us + reuse_growth * (now_us - state->changed_us);
    state->is_steady = true;
    for (int i = 0; state->is_steady && i < state->active_count; i++)
        state->is_steady =
            halves_agree(state, &state->entries[state->active[i]], (now_us - state->opened_us) / 2);
    state->is_steady &= now_us < state->until_us;
}

/* ---- In a steady state ---- */

static int reusable_lengths(const entry_history *history)
{
    return history->samples.count - history->first_reused;
}

static bool entries_keep_pace(const steady_state *state, double now_us)
{
    const double drift = 0.05; /* of the expected number of operations */
    const double halves = 2 * (now_us - state->judged_us) / (state->judged_us - state->opened_us);
    for (int i = 0; i < state->active_count; i++) {
        const entry_history *history = &state->entries[state->active[i]];
        const double expected = halves * reusable_lengths(history);
        if (fabs(history->started - history->started_before - expected) >
            history->slack + drift * expected + halves)
            return false;
    }
    return true;
}

time_estimate steady_state_reuse(steady_state *state, int entry)
{
    entry_history *history = &state->entries[entry];
    const int turn = history->reuses++ % reusable_lengths(history);
    return (time_estimate){history->samples.items[history->first_reused + turn].length_us,
                           history->error_percent};
}

bool is_steady(const steady_state *state)
{
    return state->is_steady;
}

/* ---- Events ---- */

void steady_state_start(steady_state *state, int entry, double now_us)
{
    entry_history *history = &state->entries[entry];
    const bool breaks_pattern =
        state->is_steady && history->started > 0 &&
        !(reusable_lengths(history) > 0 && entries_keep_pace(state, now_us));
    if (breaks_pattern)
        state->least_window_us = 2 * (state->judged_us - state->opened_us);
    if (breaks_pattern || history->started == 0)
        note_change(state, now_us);
    else if (state->is_steady && now_us > state->until_us)
        open_window(state, now_us);
    history->started++;
    if (!history->is_active)
        state->active[state->active_count++] = entry;
    history->is_active = true;
}

bool steady_state_end(steady_state *state, int entry, double start_us, double now_us, double steps)
{
    entry_history *history = &state->entries[entry];
    state->free_steps -= steps;
    if (++history->ended == state->costs->entries.items[entry].operations)
        note_change(state, now_us);
    if (state->is_steady || start_us < state->opened_us)
        return true;
    if (!array_append(&history->samples, (sample){start_us, now_us - start_us}))
        return false;
    if (state->free_steps <= 0 &&
        now_us - state->opened_us >
            MAX(judging_growth * (state->judged_us - state->opened_us), state->least_window_us))
        judge_window(state, now_us);
    return true;
}

void steady_state_begin_epoch(steady_state *state, int epoch)
{
    note_change(state, epoch_start_us(state->costs, epoch));
    state->next_epoch_us = epoch_start_us(state->costs, epoch + 1);
}

steady_state *steady_state_create(const operation_costs *costs, double free_steps)
{
    const size_t entries = (size_t)costs->entries.count;
    steady_state *state = calloc(1, sizeof *state + entries * sizeof(entry_history));
    if (!state)
        return NULL;
    *state = (steady_state){costs, free_steps, epoch_start_us(costs, 1),
                            .active = calloc(entries + 1, sizeof(int))};
    if (state->active)
        return state;
    free(state);
    return NULL;
}

void steady_state_free(steady_state *state)
{
    if (!state)
        return;
    for (int i = 0; i < state->costs->entries.count; i++)
        free(state->entries[i].samples.items);
    free(state->active);
    free(state);
}
