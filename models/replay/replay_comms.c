/* Makes a replay's sets of communicators. */
#include "replay_comms.h"

#include "numbers.h"
#include "transfer_call.h"

#include <stdlib.h>

/* A timeline has tracks for the host, the streams, the groups, and the sends, in that order. */
enum {
    GROUP_TRACKS = 200,
    FIRST_GROUP_TRACK = 1 + MAX_STREAMS,
    FIRST_PAIR_TRACK = FIRST_GROUP_TRACK + GROUP_TRACKS
};

typedef enum set_kind { STREAM_SET, GROUP_SET, PAIR_SET } set_kind;

typedef ARRAY(int) rank_array;

bool replay_comms_create(replay_comms *comms, const traced_job *job, workload *workload,
                         status *status)
{
    const size_t world = (size_t)job->world;
    int *tables = calloc(2 * world + (size_t)job->members.count + 2, sizeof(int));
    *comms = (replay_comms){job, workload, .followers = tables};
    if (!tables)
        return out_of_memory(status);
    comms->shifts = tables + world;
    comms->first_follower = comms->shifts + world;
    for (int rank = 0; rank < job->world; rank++)
        comms->first_follower[job->stand_ins[rank] + 2]++;
    for (int i = 0; i < job->members.count; i++)
        comms->first_follower[i + 2] += comms->first_follower[i + 1];
    for (int rank = 0; rank < job->world; rank++)
        comms->followers[comms->first_follower[job->stand_ins[rank] + 1]++] = rank;
    return true;
}

void replay_comms_free(replay_comms *comms)
{
    free(comms->followers); /* the other tables are in the same allocation */
    index_map_free(&comms->numbers);
    free(comms->sets.items);
}

static uint64_t key_of(set_kind kind, int first, int second)
{
    return hash_in(kind, pair_key(first, second));
}

static bool is_known(const replay_comms *comms, uint64_t key, int *set)
{
    const int number = index_map_find(&comms->numbers, key);
    *set = number < 0 ? UNKNOWN : comms->sets.items[number];
    return number >= 0;
}

static bool add_set(replay_comms *comms, uint64_t key, comm_set added, int *set, status *status)
{
    return workload_add_comms(comms->workload, added, set, status) &&
           ((index_map_get(&comms->numbers, key) >= 0 && array_append(&comms->sets, *set)) ||
            out_of_memory(status));
}

bool comms_of_stream(replay_comms *comms, int member, int stream, int *set, status *status)
{
    const uint64_t key = key_of(STREAM_SET, member, stream);
    if (is_known(comms, key, set))
        return true;
    const rank_trace *trace = comms->job->members.items[member].trace;
    const int first = comms->first_follower[member],
              count = comms->first_follower[member + 1] - first;
    const comm_set added = {stream == UNKNOWN ? "host" : trace->streams.items[stream].text,
                            1 + stream,
                            count,
                            1,
                            .ranks = copy_of(&comms->followers[first], (size_t)count, sizeof(int)),
                            .is_cuda_stream = true};
    return add_set(comms, key, added, set, status);
}

/* A like group that has a member runs that member's calls instead. */
static bool works_in_step(const traced_job *job, const process_group *group, int shift)
{
    for (int i = 0; i < group->size; i++)
        if (is_member(job, group->ranks[i] + shift))
            return false;
    const member *stand_in = &job->members.items[job->stand_ins[group->ranks[0] + shift]];
    return process_group_find(group, stand_in->rank) != UNKNOWN;
}

static bool append_group(rank_array *ranks, const process_group *group, int shift)
{
    bool appended = true;
    for (int i = 0; appended && i < group->size; i++)
        appended = array_append(ranks, group->ranks[i] + shift);
    return appended;
}

static bool list_like_groups(const replay_comms *comms, const process_group *group,
                             rank_array *ranks)
{
    const traced_job *job = comms->job;
    bool listed = append_group(ranks, group, 0);
    find_like_groups(group, job->world, comms->shifts);
    for (int rank = 0; listed && rank < job->world; rank++) {
        const int shift = comms->shifts[rank];
        listed = shift != rank - group->ranks[0] || !works_in_step(job, group, shift) ||
                 append_group(ranks, group, shift);
    }
    return listed;
}

/* Each pair has its lower rank first. */
static bool list_like_pairs(const replay_comms *comms, int from, int to, rank_array *ranks)
{
    const traced_job *job = comms->job;
    const int sender = job->stand_ins[from];
    bool listed = true;
    for (int i = comms->first_follower[sender]; listed && i < comms->first_follower[sender + 1];
         i++) {
        const int rank = comms->followers[i], peer = rank + to - from;
        if (peer >= 0 && peer < job->world && job->stand_ins[peer] == job->stand_ins[to])
            listed = array_append(ranks, MIN(rank, peer)) && array_append(ranks, MAX(rank, peer));
    }
    return listed;
}

bool comms_of_transfer(replay_comms *comms, const transfer *transfer, int *set, status *status)
{
    const traced_job *job = comms->job;
    const process_group *group = &job->groups.items[transfer->group];
    const int party = transfer_sender(job, transfer), from = party_member(job, party)->rank;
    const traced_call *call = party_call(job, party);
    const bool is_pair = is_point_to_point(call->kind);
    const int to = is_pair ? peer_rank(job, party_member(job, party), call) : UNKNOWN;
    const uint64_t key =
        is_pair ? key_of(PAIR_SET, from, to) : key_of(GROUP_SET, transfer->group, 0);
    if (is_known(comms, key, set))
        return true;
    rank_array ranks = {0};
    if (!(is_pair ? list_like_pairs(comms, from, to, &ranks)
                  : list_like_groups(comms, group, &ranks))) {
        free(ranks.items);
        return out_of_memory(status);
    }
    const char *purpose = job->descriptions.items[transfer->group]->purpose;
    const int size = is_pair ? 2 : group->size;
    const comm_set added = {*purpose                    ? purpose
                            : group->size == job->world ? "all"
                                                        : "group",
                            is_pair ? FIRST_PAIR_TRACK + (from > to)
                                    : FIRST_GROUP_TRACK + call->group % GROUP_TRACKS,
                            ranks.count / size, size, .ranks = ranks.items};
    return add_set(comms, key, added, set, status);
}
