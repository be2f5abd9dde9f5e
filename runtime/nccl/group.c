/* NCCL's groups belong to a thread, and span communicators. Their calls wait here until the end,
 * and then go into one of Tutti's groups for each communicator. */
#include "layer.h"

#include <stdlib.h>

static _Thread_local struct {
    int depth;
    ncclResult_t error;
    ARRAY(api_call) api_calls;
} group;

/* The calls of one communicator, among a range of a group's calls. */
typedef struct comm_calls {
    ncclComm_t comm;
    api_call *first, *end;
} comm_calls;

#define FOR_EACH_API_CALL(api_call, comm_calls)                                                   \
    for (struct api_call *api_call = (comm_calls).first; api_call < (comm_calls).end; api_call++) \
        if (api_call->comm == (comm_calls).comm)

/* The first stream of the sends and receives, which Tutti needs on one. */
static void *transfer_stream(comm_calls comm_calls)
{
    FOR_EACH_API_CALL(api_call, comm_calls)
    if (is_of_transfers(api_call))
        return api_call->stream;
    return NULL;
}

/* Whether something must follow the call on to a stream. */
static bool needs_stream_work(const api_call *api_call, const void *stream)
{
    return api_call->scaled.exists || (is_of_transfers(api_call) && api_call->stream != stream);
}

static ncclResult_t prepare(comm_calls comm_calls)
{
    void *stream = transfer_stream(comm_calls);
    ncclResult_t result = ncclSuccess;
    FOR_EACH_API_CALL(api_call, comm_calls)
    if (!result && api_call->count && needs_stream_work(api_call, stream))
        result = api_call->scaled.exists ? api_call_scale(api_call)
                                         : check_gpu(gpu_order(stream, api_call->stream));
    return result;
}

static ncclResult_t issue(comm_calls comm_calls)
{
    ncclComm_t comm = comm_calls.comm;
    bool has_work = false;
    FOR_EACH_API_CALL(api_call, comm_calls)
    {
        has_work |= api_call->call_kind != AWAIT_COMM;
        if (api_call->call_kind == AWAIT_COMM)
            comm->has_pending_call = true;
        else if (!comm->has_graphs && gpu_is_capturing(api_call->stream))
            comm->has_graphs = true;
    }
    if (has_work && comm->reports_children)
        comm->reports_children = false;
    const tutti_result opened = has_work ? tutti_group_start(comm->comm) : TUTTI_OK;
    if (opened || !has_work)
        return translate(opened);

    void *stream = transfer_stream(comm_calls);
    tutti_result refusal = TUTTI_OK;
    FOR_EACH_API_CALL(api_call, comm_calls)
    refusal = refusal ? refusal : api_call_issue(api_call, stream);
    tutti_request request = {0};
    tutti_result ended = tutti_group_end(comm->comm, &request);
    pthread_mutex_lock(&comm->lock);
    comm->latest = request.comm ? request : comm->latest;
    pthread_mutex_unlock(&comm->lock);
    /* Kernels on one GPU must be launched in the group's order, which is the same on every rank. */
    for (const api_call *later = comm_calls.first;
         ended == TUTTI_IN_PROGRESS && later < comm_calls.end; later++)
        if (later->comm != comm && later->comm->device == comm->device)
            ended = tutti_comm_wait(comm->comm, TUTTI_DEFAULT_TIMEOUT);
    comm_calls.first->is_issued = ended <= TUTTI_IN_PROGRESS;
    /* Each call was sound by itself, as is a send to oneself without its receive. */
    return ended == TUTTI_INVALID && !refusal ? report_error(ncclInvalidUsage, "%s", tutti_error())
                                              : translate(ended);
}

static ncclResult_t finish(comm_calls comm_calls)
{
    ncclComm_t comm = comm_calls.comm;
    void *stream = transfer_stream(comm_calls);
    /* PyTorch takes ncclInProgress from a lone all-to-all for an error. */
    const bool is_lone_alltoall =
        comm_calls.end == comm_calls.first + 1 && comm_calls.first->call_kind == ALLTOALL;
    bool awaits_comm = false, has_work = false, waits = comm->blocking || is_lone_alltoall;
    FOR_EACH_API_CALL(api_call, comm_calls)
    {
        *(api_call->call_kind == AWAIT_COMM ? &awaits_comm : &has_work) = true;
        waits |= needs_stream_work(api_call, stream);
    }
    ncclResult_t result =
        has_work && waits ? translate(gpu_await_launch(comm->latest)) : ncclSuccess;
    FOR_EACH_API_CALL(api_call, comm_calls)
    if (!result && is_of_transfers(api_call) && api_call->stream != stream)
        result = check_gpu(gpu_order(api_call->stream, stream));
    return result || (waits && !awaits_comm) ? result : comm_state(comm, comm->blocking);
}

/* Another communicator's error may have kept this one from finishing. */
static ncclResult_t clean_up(comm_calls comm_calls)
{
    FOR_EACH_API_CALL(api_call, comm_calls)
    {
        if (api_call->copy && comm_calls.first->is_issued)
            gpu_await_launch(comm_calls.comm->latest);
        if (api_call->copy)
            gpu_discard(api_call->copy, api_call->stream);
    }
    return ncclSuccess;
}

/* Takes one stage for each communicator, on its GPU. Returns the worst result. */
static ncclResult_t run_stage(api_call *api_calls, int count, ncclResult_t (*stage)(comm_calls))
{
    ncclResult_t worst = ncclSuccess;
    const int own_device = gpu_current();
    for (int i = 0; i < count && !is_error(worst); i++) {
        ncclComm_t comm = api_calls[i].comm;
        if (!api_calls[i].is_first)
            continue;
        if (comm->device != own_device)
            gpu_select(comm->device);
        const ncclResult_t result = stage((comm_calls){comm, &api_calls[i], &api_calls[count]});
        worst = result ? result : worst;
        if (comm->device != own_device)
            gpu_select(own_device);
    }
    return worst;
}

/* All are issued before any is waited for, since they may be ranks that wait for each other. */
static ncclResult_t run_group(api_call *api_calls, int count)
{
    for (int i = 0; i < count; i++) {
        if (api_calls[i].comm->blocking != api_calls[0].comm->blocking)
            return report_error(ncclInvalidArgument,
                                "a group mixes blocking and non-blocking communicators");
        int earlier = i - 1;
        while (earlier >= 0 && api_calls[earlier].comm != api_calls[i].comm)
            earlier--;
        api_calls[i].is_first = earlier < 0;
    }
    for (int i = 0; i < count; i++)
        api_calls[i].comm->users++;
    ncclResult_t result = run_stage(api_calls, count, prepare);
    result = is_error(result) ? result : run_stage(api_calls, count, issue);
    result = is_error(result) ? result : run_stage(api_calls, count, finish);
    run_stage(api_calls, count, clean_up);
    for (int i = 0; i < count; i++)
        api_calls[i].comm->users--;
    return result;
}

ncclResult_t group_add(api_call api_call, ncclResult_t so_far)
{
    if (!group.depth)
        return is_error(so_far) ? so_far : run_group(&api_call, 1);
    if (!is_error(so_far))
        so_far = array_append(&group.api_calls, api_call)
                     ? ncclSuccess
                     : report_error(ncclSystemError, "out of memory");
    group.error = group.error ? group.error : so_far;
    return so_far;
}

void group_forget(ncclComm_t comm)
{
    int kept = 0;
    for (int i = 0; i < group.api_calls.count; i++)
        if (group.api_calls.items[i].comm != comm)
            group.api_calls.items[kept++] = group.api_calls.items[i];
    group.api_calls.count = kept;
}

ncclResult_t ncclGroupStart(void)
{
    group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    if (!group.depth)
        return report_error(ncclInvalidUsage, "ncclGroupEnd has no ncclGroupStart before it");
    if (--group.depth)
        return ncclSuccess;
    const __typeof__(group) ended = group;
    group = (__typeof__(group)){0};
    const ncclResult_t result =
        ended.error ? ended.error : run_group(ended.api_calls.items, ended.api_calls.count);
    free(ended.api_calls.items);
    return result;
}

ncclResult_t ncclGroupSimulateEnd(void *info)
{
    (void)info;
    group.error = group.depth ? ncclInvalidUsage : ncclSuccess;
    ncclGroupEnd();
    return report_error(ncclInvalidUsage,
                        "Tutti does not support ncclGroupSimulateEnd, and has dropped "
                        "the group; `tutti sim` predicts times");
}
