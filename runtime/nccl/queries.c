/* What a program can ask about a communicator. */
#include "layer.h"
#include "numbers.h"

static ncclResult_t answer_query(ncclComm_t comm, int *answer, int (*query)(tutti_comm *))
{
    if (!comm || !answer)
        return refuse_null("a query");
    *answer = query ? query(comm->comm) : comm->device;
    return *answer < 0 ? translate(TUTTI_TOO_EARLY) : ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
    return answer_query(comm, count, tutti_comm_size);
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    return answer_query(comm, rank, tutti_comm_rank);
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device)
{
    return answer_query(comm, device, NULL);
}

/* Nothing can be suspended, so all the memory persists. */
ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t statistic, uint64_t *value)
{
    if (!comm || !value)
        return refuse_null("ncclCommMemStats");
    if ((unsigned)statistic > ncclStatGpuMemTotal)
        return report_error(ncclInvalidArgument, "ncclCommMemStats: there is no statistic %d",
                            statistic);
    const int64_t bytes = tutti_comm_memory(comm->comm);
    if (bytes < 0)
        return translate(TUTTI_TOO_EARLY);
    *value = statistic >= ncclStatGpuMemPersist ? (uint64_t)bytes : 0;
    return ncclSuccess;
}

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *properties)
{
    if (!comm || !properties)
        return refuse_null("ncclCommQueryProperties");
    if (properties->magic != NCCL_CONFIG_MAGIC)
        return report_error(ncclInvalidUsage,
                            "the properties are not from NCCL_COMM_PROPERTIES_INITIALIZER");
    const ncclTeam_t world = ncclTeamWorld(comm);
    if (!world.nRanks)
        return ncclInvalidArgument;
    const ncclCommProperties_t all = {properties->size,       properties->magic,
                                      properties->version,    .rank = world.rank,
                                      .nRanks = world.nRanks, .cudaDev = comm->device,
                                      .nvmlDev = -1,          .nLsaTeams = world.nRanks};
    memcpy(properties, &all, MIN(properties->size, sizeof all));
    return ncclSuccess;
}

/* ---- Teams. With no device-side API, a rank's kernels reach only its own memory. ---- */

static const ncclTeam_t alone = {.nRanks = 1, .stride = 1};

/* As in NCCL, a team has no ranks after an error. */
ncclTeam_t ncclTeamWorld(ncclComm_t comm)
{
    ncclTeam_t world = {.stride = 1};
    return ncclCommCount(comm, &world.nRanks) || ncclCommUserRank(comm, &world.rank)
               ? (ncclTeam_t){0}
               : world;
}

ncclTeam_t ncclTeamRail(ncclComm_t comm)
{
    return ncclTeamWorld(comm);
}

ncclTeam_t ncclTeamLsa(ncclComm_t comm)
{
    (void)comm;
    return alone;
}

ncclTeam_t ncclTeamCft(ncclComm_t comm, int mode)
{
    (void)comm, (void)mode;
    return alone;
}

ncclTeam_t ncclTeamCftMultimem(ncclComm_t comm)
{
    (void)comm;
    return alone;
}

/* A team's ranks are evenly spaced, and this rank is in every team. */
static int translate_rank(ncclTeam_t from, int rank, ncclTeam_t to)
{
    return to.rank + (rank - from.rank) * from.stride;
}

int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank)
{
    return translate_rank(team, rank, ncclTeamWorld(comm));
}

int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank)
{
    return translate_rank(team, rank, ncclTeamLsa(comm));
}
