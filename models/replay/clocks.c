/* Finds when each member began its steps, relative to the others. Hosts' clocks may differ by more
 * than a step takes, so this uses only the calls that the members share: a transfer ends at about
 * the same time on all its ranks, and cannot end on one before its data has left the others. */
#include "traced_job.h"

#include "numbers.h"

#include <math.h>
#include <stdlib.h>

typedef struct offset_evidence {
    ARRAY(double) estimates_us;
    double least_us, most_us;
} offset_evidence;

/* Whether the party's call cannot end until the other parties have begun theirs. */
static bool needs_others(const traced_call *call)
{
    return call->kind == CALL_RECV || call->kind == CALL_ALL_REDUCE ||
           call->kind == CALL_ALL_GATHER || call->kind == CALL_REDUCE_SCATTER ||
           call->kind == CALL_BARRIER;
}

/* `other` is a party whose member has its offset. */
static bool add_evidence(const traced_job *job, int party, int other, offset_evidence *evidence)
{
    const task *own = party_task(job, party);
    const double their_start_us = party_start_us(job, other),
                 their_end_us = party_end_us(job, other),
                 own_end_us = own->start_us + own->length_us;
    if (needs_others(party_call(job, party)))
        evidence->least_us = MAX(evidence->least_us, their_start_us - own_end_us);
    if (needs_others(party_call(job, other)))
        evidence->most_us = MIN(evidence->most_us, their_end_us - own->start_us);
    return array_append(&evidence->estimates_us, their_end_us - own_end_us);
}

static int compare_times(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Leaves the offset NAN if the member shares no transfer with one that has its own. */
static bool align_member(const traced_job *job, member *member)
{
    offset_evidence evidence = {.least_us = -INFINITY, .most_us = INFINITY};
    bool has_memory = true;
    for (int i = 0; has_memory && i < member->trace->calls.count; i++) {
        const int party = member->first_party + i;
        int other = job->transfers.items[job->parties.items[party].transfer].first_party;
        while (other != UNKNOWN && isnan(party_member(job, other)->offset_us))
            other = job->parties.items[other].next;
        has_memory = other == UNKNOWN || add_evidence(job, party, other, &evidence);
    }
    const int count = evidence.estimates_us.count;
    if (has_memory && count) {
        qsort(evidence.estimates_us.items, (size_t)count, sizeof(double), compare_times);
        member->offset_us = evidence.estimates_us.items[count / 2];
        if (evidence.least_us <= evidence.most_us) /* which clocks that drift may break */
            member->offset_us = MIN(MAX(member->offset_us, evidence.least_us), evidence.most_us);
    }
    free(evidence.estimates_us.items);
    return has_memory;
}

/* Aligns all the members that transfers connect with the first. */
static bool align_from(const traced_job *job, int first)
{
    member *members = job->members.items;
    members[first].offset_us = 0;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int i = first + 1; i < job->members.count; i++) {
            if (!isnan(members[i].offset_us))
                continue;
            if (!align_member(job, &members[i]))
                return false;
            has_grown |= !isnan(members[i].offset_us);
        }
    }
    return true;
}

bool traced_job_align_clocks(traced_job *job, status *status)
{
    member *members = job->members.items;
    if (!members[0].trace->has_timeline)
        return true;
    double earliest_us = 0;
    for (int i = 0; i < job->members.count; i++)
        members[i].offset_us = NAN;
    for (int i = 0; i < job->members.count; i++) {
        if (isnan(members[i].offset_us) && !align_from(job, i))
            return out_of_memory(status);
        earliest_us = MIN(earliest_us, members[i].offset_us);
    }
    for (int i = 0; i < job->members.count; i++)
        members[i].offset_us -= earliest_us;
    for (int i = 0; i < job->parties.count; i++) {
        transfer *transfer = &job->transfers.items[job->parties.items[i].transfer];
        transfer->last_start_us = MAX(transfer->last_start_us, party_start_us(job, i));
    }
    return true;
}
