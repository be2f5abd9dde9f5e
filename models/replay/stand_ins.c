/* Chooses who stands in for the ranks that have no trace.
 *
 * Ranks that call collectives together do the same work, so a rank takes the stand-in of another in
 * one of its groups, and the busiest groups decide first. The stages of a pipeline differ, so
 * groups that span them come last, and serve only for ranks that no member sends to or receives
 * from.
 *
 * Most ranks then simply work in step with their stand-in. A member's peer does not, so it becomes
 * a member too, with a copy of its stand-in's trace. */
#include "traced_job.h"

#include "numbers.h"

#include <stdlib.h>

/* The most tasks that the copies may add up to, as for the operations that they become. */
enum { MAX_COPIED_TASKS = MAX_OPERATIONS };

/* ---- Like groups ---- */

static bool fits(const process_group *group, int shift, int world, const int *shifts)
{
    for (int i = 0; i < group->size; i++)
        if (group->ranks[i] + shift >= world || shifts[group->ranks[i] + shift] != NO_SHIFT)
            return false;
    return true;
}

static void mark(const process_group *group, int shift, int *shifts)
{
    for (int i = 0; i < group->size; i++)
        shifts[group->ranks[i] + shift] = shift;
}

void find_like_groups(const process_group *group, int world, int *shifts)
{
    int lowest = world;
    for (int i = 0; i < group->size; i++)
        lowest = MIN(lowest, group->ranks[i]);
    for (int rank = 0; rank < world; rank++)
        shifts[rank] = NO_SHIFT;
    mark(group, 0, shifts);
    for (int rank = 0; rank < world; rank++)
        if (shifts[rank] == NO_SHIFT && fits(group, rank - lowest, world, shifts))
            mark(group, rank - lowest, shifts);
}

/* ---- Stand-ins ---- */

typedef struct group_use {
    int group, calls;
    bool spans_stages;
} group_use;

static int compare_uses(const void *a, const void *b)
{
    const group_use *first = a, *second = b;
    return first->spans_stages != second->spans_stages ? first->spans_stages - second->spans_stages
           : first->calls != second->calls             ? second->calls - first->calls
                                                       : first->group - second->group;
}

/* A pipeline has kernels that only send or only receive. In a ring, each does both. */
static bool is_one_way(const rank_trace *trace, const task *task)
{
    bool has[CALL_KINDS] = {0};
    for (int i = 0; i < task->calls; i++)
        has[trace->calls.items[task->first_call + i].kind] = true;
    return has[CALL_SEND] != has[CALL_RECV];
}

static void mark_groups_with(const traced_job *job, const member *member, int peer, group_use *uses)
{
    for (int i = 0; i < member->trace->groups.count; i++) {
        const int group = member->memberships[i].group;
        if (group != UNKNOWN && !uses[group].spans_stages)
            uses[group].spans_stages =
                process_group_find(&job->groups.items[group], peer) != UNKNOWN;
    }
}

/* `marked_for` is by rank: the last member whose groups were marked with that peer. */
static void count_uses(const traced_job *job, int index, group_use *uses, int *marked_for)
{
    const member *member = &job->members.items[index];
    const rank_trace *trace = member->trace;
    int calls[MAX_GROUPS] = {0};
    for (const task *task = trace->tasks.items; task < trace->tasks.items + trace->tasks.count;
         task++) {
        const bool crosses_stages = is_one_way(trace, task);
        for (int i = 0; i < task->calls; i++) {
            const traced_call *call = &trace->calls.items[task->first_call + i];
            group_use *use = &uses[member->memberships[call->group].group];
            calls[call->group]++;
            use->calls = MAX(use->calls, calls[call->group]);
            if (!crosses_stages || !is_point_to_point(call->kind))
                continue;
            const int peer = peer_rank(job, member, call);
            if (marked_for[peer] != index)
                mark_groups_with(job, member, peer, uses);
            marked_for[peer] = index;
        }
    }
}

/* Gives each of the ranks that lacks a stand-in the nearest one before it, or else the first.
 * Returns how many got one. */
static int share_stand_ins(int *stand_ins, const int *ranks, int count, int shift)
{
    int nearest = UNKNOWN, given = 0;
    for (int i = 0; nearest == UNKNOWN && i < count; i++)
        nearest = stand_ins[ranks[i] + shift];
    for (int i = 0; nearest != UNKNOWN && i < count; i++) {
        int *own = &stand_ins[ranks[i] + shift];
        given += *own == UNKNOWN;
        nearest = *own = *own == UNKNOWN ? nearest : *own;
    }
    return given;
}

static int share_in_like_groups(const traced_job *job, const process_group *group, int *shifts)
{
    int given = 0;
    find_like_groups(group, job->world, shifts);
    for (int rank = 0; rank < job->world; rank++)
        if (shifts[rank] == rank - group->ranks[0])
            given += share_stand_ins(job->stand_ins, group->ranks, group->size, shifts[rank]);
    return given;
}

/* Unless it `crosses_stages`, this leaves the ranks of stages without a member UNKNOWN. `scratch`
 * has room for a number for each rank. */
static bool assign_stand_ins(const traced_job *job, bool crosses_stages, int *scratch,
                             status *status)
{
    group_use *uses = calloc((size_t)job->groups.count + 1, sizeof *uses);
    if (!uses)
        return out_of_memory(status);
    for (int rank = 0; rank < job->world; rank++)
        job->stand_ins[rank] = scratch[rank] = UNKNOWN;
    for (int i = 0; i < job->groups.count; i++)
        uses[i].group = i;
    for (int i = 0; i < job->members.count; i++) {
        job->stand_ins[job->members.items[i].rank] = i;
        count_uses(job, i, uses, scratch);
    }
    qsort(uses, (size_t)job->groups.count, sizeof *uses, compare_uses);
    for (int i = 0, left = job->world - job->members.count;
         left && i < job->groups.count && (crosses_stages || !uses[i].spans_stages);) {
        const int given = share_in_like_groups(job, &job->groups.items[uses[i].group], scratch);
        left -= given;
        i = given ? 0 : i + 1;
    }
    for (int rank = 0; rank < job->world; rank++)
        scratch[rank] = rank;
    if (crosses_stages)
        share_stand_ins(job->stand_ins, scratch, job->world, 0);
    free(uses);
    return true;
}

/* ---- Copies ---- */

static bool is_shifted(const process_group *group, const process_group *original, int shift)
{
    bool is_equal = group->size == original->size;
    for (int i = 0; is_equal && i < group->size; i++)
        is_equal = group->ranks[i] == original->ranks[i] + shift;
    return is_equal;
}

static bool has_joined(const member *member, int group)
{
    for (int i = 0; i < member->trace->groups.count; i++)
        if (member->memberships[i].group == group)
            return true;
    return false;
}

/* Like groups have different names, so the copy joins one that has the right ranks and purpose. */
static bool join_like_group(traced_job *job, const member *copy, int index, membership original,
                            int *shifts, status *status)
{
    const process_group model = job->groups.items[original.traced_group];
    find_like_groups(&model, job->world, shifts);
    const int shift = shifts[copy->rank];
    if (shift == NO_SHIFT)
        return reject(status, "it is in no group like '%s'", model.name);
    int group = shift ? 0 : original.traced_group;
    while (shift && group < job->groups.count &&
           !(strcmp(job->groups.items[group].purpose, model.purpose) == 0 &&
             is_shifted(&job->groups.items[group], &model, shift) && !has_joined(copy, group)))
        group++;
    if (group == job->groups.count &&
        !traced_job_group(job, &model, shift, job->descriptions.items[original.traced_group],
                          &group, status))
        return false;
    copy->memberships[index] =
        (membership){group, process_group_find(&job->groups.items[group], copy->rank),
                     original.traced_group, original.traced_place};
    return true;
}

static bool add_copy(traced_job *job, int rank, int *scratch, status *status)
{
    if (job->stand_ins[rank] == UNKNOWN)
        return reject(status, "no rank that has one is like it. Trace a rank of each pipeline "
                              "stage, or all the ranks");
    const member original = job->members.items[job->stand_ins[rank]];
    if ((int64_t)job->members.count * original.trace->tasks.count > MAX_COPIED_TASKS)
        return decline(status, "following such ranks would take more than %d operations",
                       MAX_COPIED_TASKS);
    if (!traced_job_add_member(job, rank, original.trace, status))
        return false;
    const member *copy = &job->members.items[job->members.count - 1];
    for (int i = 0; i < copy->trace->groups.count; i++)
        if (original.memberships[i].group != UNKNOWN &&
            !join_like_group(job, copy, i, original.memberships[i], scratch, status))
            return false;
    return true;
}

/* The list of members grows meanwhile. */
static bool copy_for_peers(traced_job *job, int *scratch, status *status)
{
    for (int i = 0; i < job->members.count; i++) {
        const member member = job->members.items[i];
        for (int j = 0; j < member.trace->calls.count; j++) {
            const traced_call *call = &member.trace->calls.items[j];
            const int peer =
                is_point_to_point(call->kind) ? peer_rank(job, &member, call) : member.rank;
            if (!is_member(job, peer) && !add_copy(job, peer, scratch, status))
                return add_context(status, "rank %d %s rank %d, which has no trace", member.rank,
                                   call->kind == CALL_SEND ? "sends to" : "receives from", peer);
        }
    }
    return true;
}

bool traced_job_choose_stand_ins(traced_job *job, status *status)
{
    if (job->members.count == job->world)
        return true;
    int *scratch = calloc((size_t)job->world, sizeof(int));
    const bool chosen =
        (scratch || out_of_memory(status)) && assign_stand_ins(job, false, scratch, status) &&
        copy_for_peers(job, scratch, status) && assign_stand_ins(job, true, scratch, status);
    free(scratch);
    return chosen;
}
