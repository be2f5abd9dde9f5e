/* Puts a recording's assumptions into words. */
#include "replay_note.h"

#include "numbers.h"
#include "replay_specs.h"
#include "text.h"
#include "units.h"

static const struct {
    assumption bit;
    const char *words;
} assumptions[] = {
    {ASSUMES_ONE_STEP, "with no ProfilerStep marks, the whole trace is one step"},
    {ASSUMES_ONE_GROUP, "with no process groups named, collectives span all ranks"},
    {ASSUMES_SPLITS, "all-to-alls' splits are estimated from their sizes"},
    {ASSUMES_FIXED_KERNELS, "communication outside NCCL keeps its recorded time"},
    {ASSUMES_NO_HOST, "with no launches traced, only waits that held up a kernel are known"},
    {ASSUMES_ABSENT_NODES_ENDED, "dependencies on absent nodes are left out"},
    {ASSUMES_LAST_CYCLE, "of each rank's traces, the latest is used"},
};

/* Such as "0-3,8,...". */
static void append_traced_ranks(const recording *recording, char *note, size_t size)
{
    enum { MOST_RANGES = 4 };
    const traced_rank *ranks = recording->ranks.items;
    int first = 0;
    for (int ranges = 0; first < recording->ranks.count && ranges < MOST_RANGES; ranges++) {
        int last = first;
        while (last + 1 < recording->ranks.count &&
               ranks[last + 1].trace.rank == ranks[last].trace.rank + 1)
            last++;
        text_append(note, size, "%s%d", first ? "," : "", ranks[first].trace.rank);
        if (last > first)
            text_append(note, size, "-%d", ranks[last].trace.rank);
        first = last + 1;
    }
    text_append(note, size, "%s", first < recording->ranks.count ? ",..." : "");
}

/* Starts the next clause. */
static char *add_clause(job *job)
{
    text_append(job->note, sizeof job->note, "%s", *job->note ? "; " : "");
    return job->note;
}

void note_recording(job *job, const recording *recording, double step_us)
{
    const size_t size = sizeof job->note;
    const int traced = recording->ranks.count;
    if (step_us > 0)
        text_append(add_clause(job), size, "the recorded step took %s", format_time(step_us).text);
    if (traced < job->ranks) {
        text_append(add_clause(job), size, "only %d of %d ranks %s traced (", traced, job->ranks,
                    traced == 1 ? "was" : "were");
        append_traced_ranks(recording, job->note, size);
        text_append(job->note, size, "), and %s in for the rest",
                    traced == 1 ? "it stands" : "they stand");
    }
    for (int i = 0; i < COUNT_OF(assumptions); i++)
        if (recording->assumptions & assumptions[i].bit)
            text_append(add_clause(job), size, "%s", assumptions[i].words);
}

void note_merged_sizes(job *job)
{
    text_append(add_clause(job), sizeof job->note,
                "past the first %d sizes, calls within %d%% of each other count as equal",
                MAX_EXACT_SPECS, SIMILAR_SIZE_PERCENT);
}
