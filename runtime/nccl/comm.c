/* A communicator's state, and its end. */
#include "layer.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* The pause between polls of a child, whose parent must not stay locked while it is set up. */
static const useconds_t nap_us = 200;

ncclResult_t comm_admit(ncclComm_t comm, const char *name)
{
    if (!comm)
        return refuse_null(name);
    if (comm->is_revoked)
        return report_error(ncclInvalidUsage,
                            "%s is too late: after ncclCommRevoke, shrink or destroy", name);
    if (comm->is_finalized)
        return report_error(ncclInvalidArgument, "%s is too late: ncclCommFinalize has been called",
                            name);
    if (comm->is_ready)
        return ncclSuccess;
    const ncclResult_t state = comm_state(comm, false);
    return state == ncclInProgress
               ? report_error(ncclInvalidArgument,
                              "%s is too early: poll ncclCommGetAsyncError first", name)
               : state;
}

static void release(ncclComm_t comm)
{
    pthread_mutex_destroy(&comm->lock);
    for (ncclWindow_t next; comm->windows; comm->windows = next) {
        next = comm->windows->next;
        free(comm->windows);
    }
    free(comm->children.items);
    free(comm->operators.items);
    free(comm);
}

void comm_discard(ncclComm_t comm)
{
    tutti_comm_abort(comm->comm);
    tutti_comm_destroy(comm->comm);
    release(comm);
}

/* Hands over the children that are ready. */
static ncclResult_t poll_children(ncclComm_t comm)
{
    for (int i = comm->children.count - 1; i >= 0; i--) {
        const pending_child child = comm->children.items[i];
        const ncclResult_t state = translate(tutti_comm_poll(child.comm->comm));
        if (state == ncclInProgress)
            continue;
        if (state == ncclSuccess) {
            *child.slot = child.comm;
        } else {
            comm->children_error = state;
            comm_discard(child.comm);
        }
        comm->children.items[i] = comm->children.items[--comm->children.count];
    }
    return comm->children.count ? ncclInProgress : comm->children_error;
}

/* A parent that is being shrunk may have failed, so it reports its children's state instead. */
ncclResult_t comm_state(ncclComm_t comm, bool waits)
{
    ncclResult_t state;
    tutti_request latest;
    for (;; usleep(nap_us)) {
        pthread_mutex_lock(&comm->lock);
        state = poll_children(comm);
        latest = comm->latest;
        pthread_mutex_unlock(&comm->lock);
        if (!waits || state != ncclInProgress)
            break;
    }
    if (state == ncclInProgress || comm->reports_children)
        return state;
    /* Once its own work is over or revoked, a communicator ignores its peers' failures. */
    if (comm->is_revoked || (comm->is_finalized && !latest.comm))
        return ncclSuccess;
    if (comm->is_finalized)
        return translate(waits ? tutti_wait(latest, TUTTI_DEFAULT_TIMEOUT) : tutti_test(latest));
    const tutti_result result =
        waits ? tutti_comm_wait(comm->comm, TUTTI_DEFAULT_TIMEOUT) : tutti_comm_poll(comm->comm);
    if (result == TUTTI_OK) {
        comm->is_ready = true;
        comm->has_pending_call = false;
    }
    /* As in NCCL, a rank with nothing under way hears of a failure only at its next call. */
    const bool is_idle = result > TUTTI_IN_PROGRESS && !comm->has_pending_call &&
                         !comm->has_graphs && (!latest.comm || tutti_test(latest) == TUTTI_OK);
    return is_idle ? ncclSuccess : translate(result);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    if (!comm || !state)
        return refuse_null("ncclCommGetAsyncError");
    comm->users++;
    *state = comm_state(comm, false);
    comm->users--;
    return ncclSuccess;
}

/* Unlike Tutti's, NCCL's waits for no other rank. */
ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    const ncclResult_t admission = comm_admit(comm, "ncclCommFinalize");
    if (!admission) {
        comm->is_finalized = true;
        comm->reports_children = false;
    }
    return group_add((api_call){.comm = comm, AWAIT_COMM}, admission);
}

/* Tutti's abort stops the work, and leaves the communicator to be shrunk or destroyed. */
ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags)
{
    if (!comm)
        return ncclSuccess;
    if (flags)
        return report_error(ncclInvalidArgument, "ncclCommRevoke has no flag %d", flags);
    if (comm->is_finalized || atomic_exchange(&comm->is_revoked, true))
        return report_error(ncclInvalidArgument,
                            "ncclCommRevoke is too late: it or ncclCommFinalize has been called");
    comm->users++;
    const ncclResult_t result = translate(tutti_comm_abort(comm->comm));
    comm->users--;
    return result;
}

static ncclResult_t end(ncclComm_t comm)
{
    const tutti_result result = tutti_comm_destroy(comm->comm);
    if (result == TUTTI_TOO_EARLY)
        return translate(result);
    while (comm->children.count)
        comm_discard(comm->children.items[--comm->children.count].comm);
    group_forget(comm);
    release(comm);
    return translate(result);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    return comm ? end(comm) : ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    tutti_comm_abort(comm->comm);
    pthread_mutex_lock(&comm->lock);
    for (int i = 0; i < comm->children.count; i++)
        tutti_comm_abort(comm->children.items[i].comm->comm);
    pthread_mutex_unlock(&comm->lock);
    while (comm->users)
        sched_yield();
    return end(comm);
}
