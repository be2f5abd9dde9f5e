/* Matches the members' calls, as NCCL does: by their order within a group, and for sends and
 * receives by their order between two ranks. No clock is needed for that. */
#include "traced_job.h"

#include "numbers.h"
#include "units.h"

#include <stdlib.h>

typedef struct matcher {
    traced_job *job;
    index_map transfer_numbers; /* by sequence and place in it */
    index_map sequences;        /* of the member at hand */
    ARRAY(int) calls_so_far;    /* by those */
} matcher;

static bool join_transfer(matcher *own, int index)
{
    traced_job *job = own->job;
    const member *member = party_member(job, index);
    const traced_call *call = party_call(job, index);
    const int group = member->memberships[call->group].group;
    uint64_t sequence = scramble((uint64_t)group);
    if (is_point_to_point(call->kind)) {
        const int peer = peer_rank(job, member, call);
        sequence = hash_in(hash_in(sequence, (uint64_t)call->tag),
                           call->kind == CALL_SEND ? pair_key(member->rank, peer)
                                                   : pair_key(peer, member->rank));
    }
    const int counter = index_map_get(&own->sequences, sequence + (call->kind == CALL_RECV));
    if (counter < 0 || (counter == own->calls_so_far.count && !array_append(&own->calls_so_far, 0)))
        return false;
    const int number = index_map_get(
        &own->transfer_numbers, hash_in(sequence, (uint64_t)own->calls_so_far.items[counter]++));
    job->parties.items[index].transfer = number;
    if (number < 0)
        return false;
    if (number == job->transfers.count)
        return array_append(&job->transfers, (transfer){group, index, index, .parties = 1});
    transfer *transfer = &job->transfers.items[number];
    transfer->last_party = job->parties.items[transfer->last_party].next = index;
    transfer->parties++;
    return true;
}

static bool add_parties(matcher *own, int index)
{
    traced_job *job = own->job;
    const rank_trace *trace = job->members.items[index].trace;
    job->members.items[index].first_party = job->parties.count;
    index_map_clear(&own->sequences);
    own->calls_so_far.count = 0;
    for (int task = 0; task < trace->tasks.count; task++)
        for (int i = 0; i < trace->tasks.items[task].calls; i++)
            if (!array_append(&job->parties, (party){index, task, UNKNOWN, UNKNOWN}) ||
                !join_transfer(own, job->parties.count - 1))
                return false;
    return true;
}

/* ---- Checks ---- */

static const char *advice_for(const member *first, const member *second)
{
    return first->rank == first->trace->rank && second->rank == second->trace->rank
               ? "The traces must be of the same steps of one run"
               : "A rank that has no trace differs from those that have: trace a rank of each "
                 "pipeline stage";
}

static bool takes_part(const traced_job *job, const transfer *transfer, int rank)
{
    FOR_EACH_PARTY (at, job, transfer)
        if (party_member(job, at)->rank == rank)
            return true;
    return false;
}

static bool reject_unmatched(const traced_job *job, const transfer *transfer, status *status)
{
    const member *member = party_member(job, transfer->first_party);
    const traced_call *call = party_call(job, transfer->first_party);
    const process_group *group = &job->groups.items[transfer->group];
    int absent = is_point_to_point(call->kind) ? peer_rank(job, member, call) : UNKNOWN;
    for (int i = 0; absent == UNKNOWN && i < group->size; i++)
        if (is_member(job, group->ranks[i]) && !takes_part(job, transfer, group->ranks[i]))
            absent = group->ranks[i];
    return reject(
        status, "call %d of rank %d, a %s of %s in process group '%s', has no match on rank %d. %s",
        transfer->first_party - member->first_party + 1, member->rank,
        call_kind_name((int)call->kind), format_size_for_people((double)call->in_bytes).text,
        group->name, absent,
        advice_for(member, &job->members.items[job->stand_ins[MAX(absent, 0)]]));
}

static bool calls_agree(const traced_call *first, const traced_call *second)
{
    const bool may_differ = first->kind == CALL_ALLTOALL || first->kind == CALL_ALL_GATHER ||
                            first->kind == CALL_REDUCE_SCATTER || first->kind == CALL_GATHER ||
                            first->kind == CALL_SCATTER;
    return (first->kind == second->kind || is_point_to_point(first->kind)) &&
           (may_differ || first->in_bytes == second->in_bytes);
}

static bool check_transfer(const traced_job *job, const transfer *transfer, int members,
                           status *status)
{
    const member *member = party_member(job, transfer->first_party);
    const traced_call *call = party_call(job, transfer->first_party);
    FOR_EACH_PARTY (at, job, transfer) {
        const traced_call *other = party_call(job, at);
        if (!calls_agree(call, other))
            return reject(
                status,
                "call %d of rank %d, a %s of %lld bytes in process group '%s', meets a %s "
                "of %lld bytes on rank %d. %s",
                transfer->first_party - member->first_party + 1, member->rank,
                call_kind_name((int)call->kind), (long long)call->in_bytes,
                job->groups.items[transfer->group].name, call_kind_name((int)other->kind),
                (long long)other->in_bytes, party_member(job, at)->rank,
                advice_for(member, party_member(job, at)));
    }
    return transfer->parties == (is_point_to_point(call->kind) ? 2 : members) ||
           reject_unmatched(job, transfer, status);
}

static bool check_transfers(const traced_job *job, status *status)
{
    int *members = calloc((size_t)job->groups.count + 1, sizeof(int));
    bool checked = members || out_of_memory(status);
    for (int i = 0; checked && i < job->groups.count; i++)
        for (int place = 0; place < job->groups.items[i].size; place++)
            members[i] += is_member(job, job->groups.items[i].ranks[place]);
    for (int i = 0; checked && i < job->transfers.count; i++)
        checked = check_transfer(job, &job->transfers.items[i],
                                 members[job->transfers.items[i].group], status);
    free(members);
    return checked;
}

bool traced_job_match_calls(traced_job *job, status *status)
{
    matcher own = {.job = job};
    bool matched = true;
    for (int i = 0; matched && i < job->members.count; i++)
        matched = add_parties(&own, i);
    index_map_free(&own.transfer_numbers);
    index_map_free(&own.sequences);
    free(own.calls_so_far.items);
    return (matched || out_of_memory(status)) && check_transfers(job, status);
}
