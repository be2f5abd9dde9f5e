/* NCCL's groups belong to a thread, and span communicators. Their errands wait here until the end,
 * and then go into one of Tutti's groups for each communicator. */
#include "layer.h"

#include <stdlib.h>

static _Thread_local struct {
    int depth;
    ncclResult_t error;
    ARRAY(errand) errands;
} group;

/* Some errands, of which those of one communicator are meant. */
typedef struct batch {
    ncclComm_t comm;
    errand *first, *end;
} batch;

#define FOR_EACH_ERRAND(errand, batch)                                          \
    for (struct errand *errand = (batch).first; errand < (batch).end; errand++) \
        if (errand->comm == (batch).comm)

/* The first stream of the sends and receives, which Tutti needs on one. */
static void *transfer_stream(batch batch)
{
    FOR_EACH_ERRAND (errand, batch)
        if (is_of_transfers(errand))
            return errand->stream;
    return NULL;
}

/* Whether something must follow the errand on to a stream. */
static bool has_sequel(const errand *errand, const void *stream)
{
    return errand->scaled.exists || (is_of_transfers(errand) && errand->stream != stream);
}

static ncclResult_t prepare(batch batch)
{
    void *stream = transfer_stream(batch);
    ncclResult_t result = ncclSuccess;
    FOR_EACH_ERRAND (errand, batch)
        if (!result && errand->count && has_sequel(errand, stream))
            result = errand->scaled.exists ? errand_scale(errand)
                                           : check_gpu(gpu_order(stream, errand->stream));
    return result;
}

static ncclResult_t issue(batch batch)
{
    ncclComm_t comm = batch.comm;
    bool has_work = false;
    FOR_EACH_ERRAND (errand, batch) {
        has_work |= errand->verb != SETTLE;
        if (errand->verb == SETTLE)
            comm->is_settling = true;
        else if (!comm->has_graphs && gpu_is_capturing(errand->stream))
            comm->has_graphs = true;
    }
    if (has_work && comm->tells_of_children)
        comm->tells_of_children = false;
    const tutti_result opened = has_work ? tutti_group_start(comm->comm) : TUTTI_OK;
    if (opened || !has_work)
        return translate(opened);

    void *stream = transfer_stream(batch);
    tutti_result refusal = TUTTI_OK;
    FOR_EACH_ERRAND (errand, batch)
        refusal = refusal ? refusal : errand_issue(errand, stream);
    tutti_request request = {0};
    tutti_result ended = tutti_group_end(comm->comm, &request);
    pthread_mutex_lock(&comm->lock);
    comm->latest = request.comm ? request : comm->latest;
    pthread_mutex_unlock(&comm->lock);
    /* Kernels on one GPU must be launched in the group's order, which is the same on every rank. */
    for (const errand *later = batch.first; ended == TUTTI_IN_PROGRESS && later < batch.end;
         later++)
        if (later->comm != comm && later->comm->device == comm->device)
            ended = tutti_comm_wait(comm->comm, TUTTI_DEFAULT_TIMEOUT);
    batch.first->is_issued = ended <= TUTTI_IN_PROGRESS;
    /* Each call was sound by itself, as is a send to oneself without its receive. */
    return ended == TUTTI_INVALID && !refusal ? complain(ncclInvalidUsage, "%s", tutti_error())
                                              : translate(ended);
}

static ncclResult_t conclude(batch batch)
{
    ncclComm_t comm = batch.comm;
    void *stream = transfer_stream(batch);
    bool settles = false, has_work = false, waits = comm->blocking;
    FOR_EACH_ERRAND (errand, batch) {
        *(errand->verb == SETTLE ? &settles : &has_work) = true;
        waits |= has_sequel(errand, stream);
    }
    ncclResult_t result =
        has_work && waits ? translate(gpu_await_launch(comm->latest)) : ncclSuccess;
    FOR_EACH_ERRAND (errand, batch)
        if (!result && is_of_transfers(errand) && errand->stream != stream)
            result = check_gpu(gpu_order(errand->stream, stream));
    return result || (waits && !settles) ? result : comm_state(comm, comm->blocking);
}

/* Another communicator's error may have kept this one from being concluded. */
static ncclResult_t clean_up(batch batch)
{
    FOR_EACH_ERRAND (errand, batch) {
        if (errand->copy && batch.first->is_issued)
            gpu_await_launch(batch.comm->latest);
        if (errand->copy)
            gpu_discard(errand->copy, errand->stream);
    }
    return ncclSuccess;
}

/* Takes one stage for each communicator, on its GPU. Returns the worst result. */
static ncclResult_t take_stage(errand *errands, int count, ncclResult_t (*stage)(batch))
{
    ncclResult_t worst = ncclSuccess;
    const int own_device = gpu_current();
    for (int i = 0; i < count && !is_error(worst); i++) {
        ncclComm_t comm = errands[i].comm;
        if (!errands[i].leads)
            continue;
        if (comm->device != own_device)
            gpu_select(comm->device);
        const ncclResult_t result = stage((batch){comm, &errands[i], &errands[count]});
        worst = result ? result : worst;
        if (comm->device != own_device)
            gpu_select(own_device);
    }
    return worst;
}

/* All are issued before any is waited for, since they may be ranks that wait for each other. */
static ncclResult_t carry_out(errand *errands, int count)
{
    for (int i = 0; i < count; i++) {
        if (errands[i].comm->blocking != errands[0].comm->blocking)
            return complain(ncclInvalidArgument,
                            "a group mixes blocking and non-blocking communicators");
        int earlier = i - 1;
        while (earlier >= 0 && errands[earlier].comm != errands[i].comm)
            earlier--;
        errands[i].leads = earlier < 0;
    }
    for (int i = 0; i < count; i++)
        errands[i].comm->users++;
    ncclResult_t result = take_stage(errands, count, prepare);
    result = is_error(result) ? result : take_stage(errands, count, issue);
    result = is_error(result) ? result : take_stage(errands, count, conclude);
    take_stage(errands, count, clean_up);
    for (int i = 0; i < count; i++)
        errands[i].comm->users--;
    return result;
}

ncclResult_t group_add(errand errand, ncclResult_t so_far)
{
    if (!group.depth)
        return is_error(so_far) ? so_far : carry_out(&errand, 1);
    if (!is_error(so_far))
        so_far = array_append(&group.errands, errand) ? ncclSuccess
                                                      : complain(ncclSystemError, "out of memory");
    group.error = group.error ? group.error : so_far;
    return so_far;
}

void group_forget(ncclComm_t comm)
{
    int kept = 0;
    for (int i = 0; i < group.errands.count; i++)
        if (group.errands.items[i].comm != comm)
            group.errands.items[kept++] = group.errands.items[i];
    group.errands.count = kept;
}

ncclResult_t ncclGroupStart(void)
{
    group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    if (!group.depth)
        return complain(ncclInvalidUsage, "ncclGroupEnd has no ncclGroupStart before it");
    if (--group.depth)
        return ncclSuccess;
    const __typeof__(group) ended = group;
    group = (__typeof__(group)){0};
    const ncclResult_t result =
        ended.error ? ended.error : carry_out(ended.errands.items, ended.errands.count);
    free(ended.errands.items);
    return result;
}

ncclResult_t ncclGroupSimulateEnd(void *info)
{
    (void)info;
    group.error = group.depth ? ncclInvalidUsage : ncclSuccess;
    ncclGroupEnd();
    return complain(ncclInvalidUsage,
                    "Tutti does not support ncclGroupSimulateEnd, and has dropped "
                    "the group; `tutti sim` predicts times");
}
