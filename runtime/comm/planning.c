/* Planning a call without holding up the communicator's other threads. */
#include "planning.h"

#include "comm.h"
#include "load/plugin_proof.h"
#include "numbers.h"

#include <math.h>

/* The view's links and the cache of choices serve one thread at a time. */
static void begin_planning(tutti_comm *comm)
{
    while (comm->is_planning)
        sync_wait(&comm->worker->sync, INFINITY);
    comm->is_planning = true;
    worker_unlock(comm->worker);
}

static bool end_planning(tutti_comm *comm, bool succeeded, status *status)
{
    worker_lock(comm->worker);
    comm->is_planning = false;
    sync_wake_callers(&comm->worker->sync);
    return succeeded &&
           (!comm->control.failure.result || fail(status, "%s", comm->control.failure.message));
}

/* A simulation can mark a row as unproved, but an application would just get the data. */
static bool check_proved(const call *call, status *status)
{
    return call->proof.extent != PROOF_SKIPPED || call->skips_proof ||
           decline(status,
                   "%s is too large to prove on %d ranks; TUTTI_VERIFY=off runs it unproved",
                   call->algorithm->name, call->ranks);
}

static bool prove_call(call *call, const tutti_view *view, status *status)
{
    if (call->proof.extent || !needs_proof(call->algorithm))
        return true;
    if (!read_verify_variable(&call->skips_proof, status) || !call_prove(call, view, status) ||
        !check_proved(call, status) || !call_check_differing_root(call, view, status))
        return false;
    /* A plugin's two modes could lead to different choices of chunk or protocol. */
    call->proof.digest = hash_in(call_agreement_digest(call, view),
                                 hash_in((uint64_t)call->chunk_bytes, call->protocol));
    return true;
}

bool comm_choose(tutti_comm *comm, call *call, status *status)
{
    begin_planning(comm);
    return end_planning(comm, comm_settle(comm, call, status), status);
}

bool comm_plan(tutti_comm *comm, call *call, tutti_plan *plan, status *status)
{
    begin_planning(comm);
    const bool is_written = comm_settle(comm, call, status) &&
                            prove_call(call, comm->view, status) &&
                            plan_write(plan, call, comm->view, comm->rank, status);
    return end_planning(comm, is_written, status);
}
