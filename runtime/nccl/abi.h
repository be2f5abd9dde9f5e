/* NCCL 2.30's binary interface, and the functions of 2.31, to which PyTorch's main branch links.
 * Programs are built with NCCL's own header, so this one is not installed, and has only what the
 * layer needs to agree with them. Most of the functions that only refuse are in unsupported.c. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NCCL_API __attribute__((visibility("default")))

enum { NCCL_VERSION_CODE = 23007, NCCL_UNSET = INT_MIN };
enum { NCCL_SPLIT_NOCOLOR = -1, NCCL_SHRINK_ABORT = 1, NCCL_WIN_COLL_SYMMETRIC = 1 };
#define NCCL_CONFIG_MAGIC 0xcafebeefU

typedef enum {
    ncclSuccess,
    ncclUnhandledCudaError,
    ncclSystemError,
    ncclInternalError,
    ncclInvalidArgument,
    ncclInvalidUsage,
    ncclRemoteError,
    ncclInProgress,
    ncclTimeout,
} ncclResult_t;

typedef enum {
    ncclInt8,
    ncclUint8,
    ncclInt32,
    ncclUint32,
    ncclInt64,
    ncclUint64,
    ncclFloat16,
    ncclFloat32,
    ncclFloat64,
    ncclBfloat16,
    ncclFloat8e4m3,
    ncclFloat8e5m2,
    ncclNumTypes,
} ncclDataType_t;

/* Those from ncclNumOps on are a communicator's own. */
typedef enum {
    ncclSum,
    ncclProd,
    ncclMax,
    ncclMin,
    ncclAvg,
    ncclNumOps,
    ncclMaxRedOp = INT_MAX
} ncclRedOp_t;

typedef enum { ncclScalarDevice, ncclScalarHostImmediate } ncclScalarResidence_t;

typedef struct ncclComm *ncclComm_t;
typedef struct ncclWindow *ncclWindow_t;

typedef struct {
    char internal[128];
} ncclUniqueId;

/* Its first fields. A program's own may be shorter or longer, and `size` says so. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking, cgaClusterSize, minCTAs, maxCTAs;
    const char *netName;
    int splitShare;
} ncclConfig_t;

/* The same goes for this one. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int rank, nRanks, cudaDev, nvmlDev;
    bool deviceApiSupport, multimemSupport;
    int ginType, nLsaTeams;
    bool hostRmaSupport;
    int railedGinType;
} ncclCommProperties_t;

typedef struct {
    int nRanks, rank, stride;
} ncclTeam_t;

typedef enum {
    ncclStatGpuMemSuspend,
    ncclStatGpuMemSuspended,
    ncclStatGpuMemPersist,
    ncclStatGpuMemTotal,
} ncclCommMemStat_t;

NCCL_API ncclResult_t ncclGetVersion(int *version);
NCCL_API void ncclResetDebugInit(void);
NCCL_API const char *ncclGetErrorString(ncclResult_t result);
NCCL_API const char *ncclGetLastError(ncclComm_t comm);

NCCL_API ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
NCCL_API ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank);
NCCL_API ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank,
                                             ncclConfig_t *config);
NCCL_API ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int ranks, int rank, int id_count,
                                               ncclUniqueId *ids, ncclConfig_t *config);
NCCL_API ncclResult_t ncclCommInitAll(ncclComm_t *comms, int count, const int *devices);
NCCL_API ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *child,
                                    ncclConfig_t *config);
NCCL_API ncclResult_t ncclCommShrink(ncclComm_t parent, int *excluded, int count, ncclComm_t *child,
                                     ncclConfig_t *config, int flags);
NCCL_API ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *id);
NCCL_API ncclResult_t ncclCommGrow(ncclComm_t parent, int ranks, const ncclUniqueId *id, int rank,
                                   ncclComm_t *child, ncclConfig_t *config);

NCCL_API ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state);
NCCL_API ncclResult_t ncclCommFinalize(ncclComm_t comm);
NCCL_API ncclResult_t ncclCommDestroy(ncclComm_t comm);
NCCL_API ncclResult_t ncclCommAbort(ncclComm_t comm);
NCCL_API ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags);

NCCL_API ncclResult_t ncclCommCount(ncclComm_t comm, int *count);
NCCL_API ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank);
NCCL_API ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device);
NCCL_API ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t statistic,
                                       uint64_t *value);
NCCL_API ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *properties);
NCCL_API ncclTeam_t ncclTeamWorld(ncclComm_t comm);
NCCL_API ncclTeam_t ncclTeamRail(ncclComm_t comm);
NCCL_API ncclTeam_t ncclTeamLsa(ncclComm_t comm);
NCCL_API ncclTeam_t ncclTeamCft(ncclComm_t comm, int mode);
NCCL_API ncclTeam_t ncclTeamCftMultimem(ncclComm_t comm);
NCCL_API int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank);
NCCL_API int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank);

NCCL_API ncclResult_t ncclMemAlloc(void **buffer, size_t bytes);
NCCL_API ncclResult_t ncclMemFree(void *buffer);
NCCL_API ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, void **handle);
NCCL_API ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle);
NCCL_API ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes,
                                             ncclWindow_t *window, int flags);
NCCL_API ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window);
NCCL_API ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **buffer);

NCCL_API ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                               ncclScalarResidence_t residence, ncclComm_t comm);
NCCL_API ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

/* Each `stream` is a cudaStream_t. */
NCCL_API ncclResult_t ncclAllReduce(const void *input, void *output, size_t count,
                                    ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                    void *stream);
NCCL_API ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count,
                                        ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                        void *stream);
NCCL_API ncclResult_t ncclReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                                 ncclRedOp_t op, int root, ncclComm_t comm, void *stream);
NCCL_API ncclResult_t ncclAllGather(const void *input, void *output, size_t count,
                                    ncclDataType_t type, ncclComm_t comm, void *stream);
NCCL_API ncclResult_t ncclAlltoAll(const void *input, void *output, size_t count,
                                   ncclDataType_t type, ncclComm_t comm, void *stream);
NCCL_API ncclResult_t ncclBroadcast(const void *input, void *output, size_t count,
                                    ncclDataType_t type, int root, ncclComm_t comm, void *stream);
NCCL_API ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root,
                                ncclComm_t comm, void *stream);
NCCL_API ncclResult_t ncclGather(const void *input, void *output, size_t count, ncclDataType_t type,
                                 int root, ncclComm_t comm, void *stream);
NCCL_API ncclResult_t ncclScatter(const void *input, void *output, size_t count,
                                  ncclDataType_t type, int root, ncclComm_t comm, void *stream);
NCCL_API ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
                               ncclComm_t comm, void *stream);
NCCL_API ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer,
                               ncclComm_t comm, void *stream);

/* Each `config` must be NULL. */
NCCL_API ncclResult_t ncclAllReduceConfig(const void *input, void *output, size_t count,
                                          ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                          void *stream, const void *config);
NCCL_API ncclResult_t ncclReduceScatterConfig(const void *input, void *output, size_t count,
                                              ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                              void *stream, const void *config);
NCCL_API ncclResult_t ncclReduceConfig(const void *input, void *output, size_t count,
                                       ncclDataType_t type, ncclRedOp_t op, int root,
                                       ncclComm_t comm, void *stream, const void *config);
NCCL_API ncclResult_t ncclAllGatherConfig(const void *input, void *output, size_t count,
                                          ncclDataType_t type, ncclComm_t comm, void *stream,
                                          const void *config);
NCCL_API ncclResult_t ncclAlltoAllConfig(const void *input, void *output, size_t count,
                                         ncclDataType_t type, ncclComm_t comm, void *stream,
                                         const void *config);
NCCL_API ncclResult_t ncclBroadcastConfig(const void *input, void *output, size_t count,
                                          ncclDataType_t type, int root, ncclComm_t comm,
                                          void *stream, const void *config);
NCCL_API ncclResult_t ncclGatherConfig(const void *input, void *output, size_t count,
                                       ncclDataType_t type, int root, ncclComm_t comm, void *stream,
                                       const void *config);
NCCL_API ncclResult_t ncclScatterConfig(const void *input, void *output, size_t count,
                                        ncclDataType_t type, int root, ncclComm_t comm,
                                        void *stream, const void *config);

NCCL_API ncclResult_t ncclGroupStart(void);
NCCL_API ncclResult_t ncclGroupEnd(void);

/* These only say that they are not supported. */
NCCL_API ncclResult_t ncclGroupSimulateEnd(void *info);
NCCL_API int ncclLLA2ACalcSlots(int elements, int element_bytes);
NCCL_API void ncclParamDumpAll(void);
