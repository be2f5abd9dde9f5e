/* A recording's ranks put together: their groups, who stands in for the ranks that have no trace,
 * which of their calls meet, and how their clocks differ. */
#pragma once

#include "recording.h"

/* A member's part in one of its trace's groups. */
typedef struct membership {
    int group;        /* of the job, or UNKNOWN if the trace makes no call in it */
    int place;        /* of the member there */
    int traced_group; /* these differ from those if the member runs another rank's trace */
    int traced_place;
} membership;

/* A rank whose tasks are followed. It has a trace, or runs that of a rank like it because a member
 * exchanges messages with it. */
typedef struct member {
    int rank;
    const rank_trace *trace;
    membership *memberships; /* by the trace's groups */
    int first_party;
    double offset_us; /* from the earliest start of a first step to its own */
} member;

/* A member's call. They are in the order of the members, and then of their calls. */
typedef struct party {
    int member, task;
    int transfer, next; /* the transfer's next party, or UNKNOWN */
} party;

/* A collective, or a send with its receive. */
typedef struct transfer {
    int group;
    int first_party, last_party, parties;
    double last_start_us; /* when the last party's kernel started, as recorded */
} transfer;

typedef struct traced_job {
    int world;
    ARRAY(member) members;
    int *stand_ins; /* by rank: the member that it is, or that it works in step with */
    ARRAY(process_group) groups;
    ARRAY(const process_group *) descriptions; /* by group: a trace's own, which outlasts the job */
    index_map group_numbers;
    ARRAY(party) parties;
    ARRAY(transfer) transfers;
} traced_job;

/* The job needs traced_job_free() even after a failure. */
bool traced_job_create(traced_job *job, const recording *recording, int world, status *status);
void traced_job_free(traced_job *job);

#define FOR_EACH_PARTY(at, job, transfer) \
    for (int at = (transfer)->first_party; at != UNKNOWN; at = (job)->parties.items[at].next)

static inline const member *party_member(const traced_job *job, int party)
{
    return &job->members.items[job->parties.items[party].member];
}

static inline const traced_call *party_call(const traced_job *job, int party)
{
    const member *member = party_member(job, party);
    return &member->trace->calls.items[party - member->first_party];
}

static inline const task *party_task(const traced_job *job, int party)
{
    return &party_member(job, party)->trace->tasks.items[job->parties.items[party].task];
}

/* As recorded, on a clock that all the members share. */
static inline double party_start_us(const traced_job *job, int party)
{
    return party_member(job, party)->offset_us + party_task(job, party)->start_us;
}

static inline double party_end_us(const traced_job *job, int party)
{
    return party_start_us(job, party) + party_task(job, party)->length_us;
}

/* Its place in its transfer's group. */
static inline int party_place(const traced_job *job, int party)
{
    return party_member(job, party)->memberships[party_call(job, party)->group].place;
}

static inline bool is_member(const traced_job *job, int rank)
{
    return job->stand_ins[rank] != UNKNOWN && job->members.items[job->stand_ins[rank]].rank == rank;
}

/* The peer of a send or receive. That of a member with another rank's trace is as many places round
 * the group from it as the other rank's was. */
int peer_rank(const traced_job *job, const member *member, const traced_call *call);

/* Finds the job's group that has these ranks and this name, or adds it. The ranks are those of
 * `group` plus `shift`. */
bool traced_job_group(traced_job *job, const process_group *group, int shift,
                      const process_group *description, int *index, status *status);

/* Adds a member with no part in any group. */
bool traced_job_add_member(traced_job *job, int rank, const rank_trace *trace, status *status);

/* ---- The stages of traced_job_create(), after the traced ranks have joined their groups ---- */

/* Fills in `stand_ins`, and adds the members that run copies (stand_ins.c). */
bool traced_job_choose_stand_ins(traced_job *job, status *status);

/* Lists the parties and the transfers, and checks that they agree (transfers.c). */
bool traced_job_match_calls(traced_job *job, status *status);

/* Sets the members' offsets and the transfers' last starts (clocks.c). */
bool traced_job_align_clocks(traced_job *job, status *status);

/* ---- Groups that are alike (stand_ins.c) ---- */

enum { NO_SHIFT = INT32_MIN };

/* Parallel jobs lay out their groups as a mesh, so a group's like are that group shifted. `shifts`
 * gets, for each rank of the job, the shift of the like group that it is in, or NO_SHIFT. */
void find_like_groups(const process_group *group, int world, int *shifts);
