/* Joins the traced ranks to the job's groups, and takes the job through its stages. */
#include "traced_job.h"

#include "numbers.h"

#include <stdlib.h>

bool traced_job_group(traced_job *job, const process_group *group, int shift,
                      const process_group *description, int *index, status *status)
{
    uint64_t key = hash_text(description->name);
    for (int i = 0; i < group->size; i++)
        key = mix_in(key, (uint64_t)group->ranks[i] + (uint64_t)shift);
    if ((*index = index_map_get(&job->group_numbers, key)) < 0)
        return out_of_memory(status);
    if (*index < job->groups.count)
        return true;
    process_group added = *description;
    added.size = group->size;
    added.ranks = copy_of(group->ranks, (size_t)group->size, sizeof(int));
    for (int i = 0; added.ranks && i < added.size; i++)
        added.ranks[i] += shift;
    if (added.ranks && array_append(&job->descriptions, description) &&
        array_append(&job->groups, added))
        return true;
    free(added.ranks);
    return out_of_memory(status);
}

bool traced_job_add_member(traced_job *job, int rank, const rank_trace *trace, status *status)
{
    const member added = {
        rank, trace, .memberships = calloc((size_t)trace->groups.count + 1, sizeof(membership))};
    if (!added.memberships || !array_append(&job->members, added)) {
        free(added.memberships);
        return out_of_memory(status);
    }
    for (int i = 0; i < trace->groups.count; i++)
        added.memberships[i].group = UNKNOWN;
    job->stand_ins[rank] = job->members.count - 1;
    return true;
}

/* The place of the call's peer in the traced rank's group, or UNKNOWN. */
static int traced_peer_place(const traced_job *job, const membership *own, const traced_call *call)
{
    const process_group *group = &job->groups.items[own->traced_group];
    if (call->peer != UNKNOWN)
        return process_group_find(group, call->peer);
    if (group->size == 2)
        return 1 - own->traced_place;
    return call->root < group->size ? call->root : UNKNOWN;
}

int peer_rank(const traced_job *job, const member *member, const traced_call *call)
{
    const membership *own = &member->memberships[call->group];
    const process_group *group = &job->groups.items[own->group];
    const int distance = traced_peer_place(job, own, call) - own->traced_place;
    return group->ranks[(own->place + distance + group->size) % group->size];
}

static bool has_group_named(const rank_trace *trace, const char *name)
{
    for (int i = 0; i < trace->groups.count; i++)
        if (strcmp(trace->groups.items[i].name, name) == 0)
            return true;
    return false;
}

/* A group that is not listed has all the ranks, or if every rank was traced, those that name it.
 * `listed` has room for the world. */
static bool list_ranks(const traced_job *job, const recording *recording,
                       const process_group *group, process_group *listed, status *status)
{
    const bool is_world = group->size == UNKNOWN ? !*group->name : group->size == job->world,
               is_whole = recording->ranks.count == job->world;
    for (int rank = 0; rank < job->world && (is_world || is_whole); rank++)
        if (is_world || has_group_named(&recording->ranks.items[rank].trace, group->name))
            listed->ranks[listed->size++] = rank;
    return (listed->size && (group->size == UNKNOWN || group->size == listed->size)) ||
           reject(status,
                  "it does not list the ranks of process group '%s'. Give the traces of all the "
                  "ranks, or record with PyTorch 2.5 or later",
                  group->name);
}

/* `seen` is all false, and is left so. */
static bool has_repeated_rank(const process_group *group, bool *seen)
{
    bool repeats = false;
    for (int i = 0; i < group->size; i++) {
        repeats |= seen[group->ranks[i]];
        seen[group->ranks[i]] = true;
    }
    for (int i = 0; i < group->size; i++)
        seen[group->ranks[i]] = false;
    return repeats;
}

static bool join_group(traced_job *job, const recording *recording, const member *member, int index,
                       status *status)
{
    const process_group *described = &member->trace->groups.items[index];
    process_group listed = {.ranks = calloc((size_t)job->world, sizeof(int))};
    bool *seen = calloc((size_t)job->world, sizeof(bool));
    const process_group *group = described->ranks ? described : &listed;
    membership *own = &member->memberships[index];
    const bool joined =
        ((listed.ranks && seen) || out_of_memory(status)) &&
        (described->ranks || list_ranks(job, recording, described, &listed, status)) &&
        (!has_repeated_rank(group, seen) ||
         reject(status, "process group '%s' has a rank twice", described->name)) &&
        ((own->place = process_group_find(group, member->rank)) != UNKNOWN ||
         reject(status, "rank %d makes calls in process group '%s', which it is not in",
                member->rank, described->name)) &&
        traced_job_group(job, group, 0, described, &own->group, status);
    own->traced_group = own->group;
    own->traced_place = own->place;
    free(listed.ranks);
    free(seen);
    return joined;
}

static bool add_traced_member(traced_job *job, const recording *recording, const rank_trace *trace,
                              status *status)
{
    if (!traced_job_add_member(job, trace->rank, trace, status))
        return false;
    const member *member = &job->members.items[job->members.count - 1];
    for (int i = 0; i < trace->calls.count; i++) {
        const traced_call *call = &trace->calls.items[i];
        const membership *own = &member->memberships[call->group];
        if (own->group == UNKNOWN && !join_group(job, recording, member, call->group, status))
            return false;
        if (is_point_to_point(call->kind) && traced_peer_place(job, own, call) == UNKNOWN)
            return reject(status, "a %s names no peer in its group. %s",
                          call_kind_name((int)call->kind),
                          trace->has_timeline
                              ? "Record with record_shapes=True, or with a later PyTorch"
                              : "It needs comm_dst or comm_src; or replay PyTorch's own trace");
    }
    return true;
}

bool traced_job_create(traced_job *job, const recording *recording, int world, status *status)
{
    *job = (traced_job){world, .stand_ins = calloc((size_t)world, sizeof(int))};
    if (!job->stand_ins)
        return out_of_memory(status);
    for (int i = 0; i < recording->ranks.count; i++)
        if (!add_traced_member(job, recording, &recording->ranks.items[i].trace, status))
            return add_context(status, "%s", recording->ranks.items[i].path);
    return traced_job_choose_stand_ins(job, status) && traced_job_match_calls(job, status) &&
           traced_job_align_clocks(job, status);
}

void traced_job_free(traced_job *job)
{
    for (int i = 0; i < job->members.count; i++)
        free(job->members.items[i].memberships);
    for (int i = 0; i < job->groups.count; i++)
        free(job->groups.items[i].ranks);
    free(job->members.items);
    free(job->stand_ins);
    free(job->groups.items);
    free(job->descriptions.items);
    index_map_free(&job->group_numbers);
    free(job->parties.items);
    free(job->transfers.items);
}
