/* The functions for which Tutti has nothing. They are there so that programs load, and each says
 * why it fails. None reads its arguments, so none declares them. */
#include "layer.h"

/* As any error, a refusal fails the group that it is in. */
#define REFUSE(name, why)                                                                 \
    NCCL_API ncclResult_t name(void);                                                     \
    ncclResult_t name(void)                                                               \
    {                                                                                     \
        return group_add(                                                                 \
            (api_call){0},                                                                \
            report_error(ncclInvalidUsage, "Tutti does not support %s: %s", #name, why)); \
    }

static const char keeps_memory[] =
    "a communicator keeps its memory until it is destroyed, so destroy it and create another";
REFUSE(ncclCommSuspend, keeps_memory)
REFUSE(ncclCommResume, keeps_memory)

static const char is_two_sided[] = "it has no one-sided calls, so use ncclSend and ncclRecv";
REFUSE(ncclPutSignal, is_two_sided)
REFUSE(ncclSignal, is_two_sided)
REFUSE(ncclWaitSignal, is_two_sided)

static const char no_device_api[] = "it has no device-side API, as ncclCommQueryProperties says";
REFUSE(ncclDevCommCreate, no_device_api)
REFUSE(ncclDevCommDestroy, no_device_api)
REFUSE(ncclGetLsaDevicePointer, no_device_api)
REFUSE(ncclGetLsaMultimemDevicePointer, no_device_api)
REFUSE(ncclGetMultimemDevicePointer, no_device_api)
REFUSE(ncclGetPeerDevicePointer, no_device_api)
REFUSE(ncclGinBarrierCreateRequirement, no_device_api)
REFUSE(ncclGinInboxA2ACreateRequirement, no_device_api)
REFUSE(ncclGinOutboxCreateRequirement, no_device_api)
REFUSE(ncclLLA2ACreateRequirement, no_device_api)
REFUSE(ncclLsaBarrierCreateRequirement, no_device_api)
REFUSE(ncclCftBarrierCreateRequirement, no_device_api)
REFUSE(ncclGetCftDeviceLeInfo, no_device_api)
REFUSE(ncclGetMultimemDeviceLeInfo, no_device_api)
REFUSE(ncclGetPeerDeviceLeInfo, no_device_api)

int ncclLLA2ACalcSlots(int elements, int element_bytes)
{
    (void)elements, (void)element_bytes;
    note_error("Tutti does not support ncclLLA2ACalcSlots: %s", no_device_api);
    return 0;
}

static const char no_parameters[] =
    "it has none of NCCL's parameters, and 'tutti doctor' says what it will use";
REFUSE(ncclParamBind, no_parameters)
REFUSE(ncclParamGet, no_parameters)
REFUSE(ncclParamGetAllParameterKeys, no_parameters)
REFUSE(ncclParamGetI8, no_parameters)
REFUSE(ncclParamGetI16, no_parameters)
REFUSE(ncclParamGetI32, no_parameters)
REFUSE(ncclParamGetI64, no_parameters)
REFUSE(ncclParamGetParameter, no_parameters)
REFUSE(ncclParamGetStr, no_parameters)
REFUSE(ncclParamGetU8, no_parameters)
REFUSE(ncclParamGetU16, no_parameters)
REFUSE(ncclParamGetU32, no_parameters)
REFUSE(ncclParamGetU64, no_parameters)

void ncclParamDumpAll(void)
{
    note_error("Tutti does not support ncclParamDumpAll: %s", no_parameters);
}

/* ---- Collectives with a config of their own, which are the plain ones if it is NULL ---- */

static ncclResult_t refuse_config(const char *name)
{
    return group_add((api_call){0},
                     report_error(ncclInvalidUsage,
                                  "Tutti does not support a config for one call, so give %s NULL; "
                                  "TUTTI_TUNING chooses by collective and size",
                                  name));
}

ncclResult_t ncclAllReduceConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                 ncclRedOp_t op, ncclComm_t comm, void *stream, const void *config)
{
    return config ? refuse_config(__func__)
                  : ncclAllReduce(input, output, count, type, op, comm, stream);
}

ncclResult_t ncclReduceScatterConfig(const void *input, void *output, size_t count,
                                     ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                     void *stream, const void *config)
{
    return config ? refuse_config(__func__)
                  : ncclReduceScatter(input, output, count, type, op, comm, stream);
}

ncclResult_t ncclReduceConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                              ncclRedOp_t op, int root, ncclComm_t comm, void *stream,
                              const void *config)
{
    return config ? refuse_config(__func__)
                  : ncclReduce(input, output, count, type, op, root, comm, stream);
}

ncclResult_t ncclAllGatherConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                 ncclComm_t comm, void *stream, const void *config)
{
    return config ? refuse_config(__func__)
                  : ncclAllGather(input, output, count, type, comm, stream);
}

ncclResult_t ncclAlltoAllConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                ncclComm_t comm, void *stream, const void *config)
{
    return config ? refuse_config(__func__)
                  : ncclAlltoAll(input, output, count, type, comm, stream);
}

ncclResult_t ncclBroadcastConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                 int root, ncclComm_t comm, void *stream, const void *config)
{
    return config ? refuse_config(__func__)
                  : ncclBroadcast(input, output, count, type, root, comm, stream);
}

ncclResult_t ncclGatherConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                              int root, ncclComm_t comm, void *stream, const void *config)
{
    return config ? refuse_config(__func__)
                  : ncclGather(input, output, count, type, root, comm, stream);
}

ncclResult_t ncclScatterConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                               int root, ncclComm_t comm, void *stream, const void *config)
{
    return config ? refuse_config(__func__)
                  : ncclScatter(input, output, count, type, root, comm, stream);
}
