/* Finalizing, aborting and destroying a communicator, and the queries about it. */
#include "internal.h"

/* Every receive has finished by now, but a small send can finish without one. */
static void on_gathered(tutti_comm *comm, gather *gather, const void *items)
{
    (void)gather;
    const transfer_totals *by_rank = items;
    uint64_t unreceived = 0;
    for (int rank = 0; rank < comm->ranks; rank++)
        unreceived += by_rank[rank].sent - by_rank[rank].received;
    if (unreceived)
        control_fail(&comm->control, TUTTI_MISMATCH, NULL,
                     "ranks disagree: they finalized with %llu of their sends not received",
                     (unsigned long long)unreceived);
    else
        comm->control.phase = FINALIZED;
}

static tutti_result finalize(tutti_comm *comm)
{
    const tutti_result admission = comm_admit(comm, "finalize");
    if (admission)
        return admission;
    if (comm->group.depth)
        return refuse(TUTTI_INVALID, "finalize cannot be in a group");
    const gather gather = {.call_signature = {.kind = CALL_SIGNATURE_FINALIZE},
                           .item_bytes = sizeof(transfer_totals),
                           .on_gathered = on_gathered,
                           .after_ticket = comm->last_ticket};
    comm->control.phase = FINALIZING;
    history_add(&comm->control.history, &gather.call_signature);
    const transfer_totals totals = final_check_totals(&comm->final_check);
    gather_start(comm, &gather, &totals);
    return comm->config.blocking ? comm_await(comm, UNTIL_IDLE, 0, TUTTI_DEFAULT_TIMEOUT)
                                 : TUTTI_IN_PROGRESS;
}

tutti_result tutti_comm_finalize(tutti_comm *comm)
{
    if (!comm)
        return refuse(TUTTI_INVALID, "the communicator is NULL");
    worker_lock(comm->worker);
    const tutti_result result = finalize(comm);
    worker_unlock(comm->worker);
    return result;
}

tutti_result tutti_comm_abort(tutti_comm *comm)
{
    if (!comm)
        return refuse(TUTTI_INVALID, "the communicator is NULL");
    worker *worker = comm->worker;
    /* Whoever holds the lock may be in a call to CUDA that waits for the kernel. */
    const device *device = worker->device;
    if (device)
        device_halt(device);
    worker_lock(worker);
    if (comm->control.phase == FINALIZED)
        comm_leave(comm);
    control_fail(&comm->control, TUTTI_ABORTED, NULL, "rank %d aborted the communicator",
                 comm->control.rank);
    comm->is_failure_reported = true;
    worker_stop(worker, LINGER_S);
    worker_unlock(worker);
    return TUTTI_OK;
}

/* Calls that seemed to work were not those of the other ranks, and destroy is the last chance to
 * say so. That a peer has died or aborted since does not make them wrong. */
static bool has_unreported_disagreement(const tutti_comm *comm)
{
    return comm->control.phase >= READY && !comm->is_failure_reported &&
           (comm->control.failure.result == TUTTI_MISMATCH ||
            (comm->control.failure.result == TUTTI_RANK_LOST &&
             overlay_has_early_leaver(&comm->control)));
}

tutti_result tutti_comm_destroy(tutti_comm *comm)
{
    if (!comm)
        return TUTTI_OK;
    worker *worker = comm->worker;
    worker_lock(worker);
    if (!worker->sync.failed && (comm->control.phase < READY || comm->gathers.count)) {
        const char *activity =
            comm->control.phase < READY         ? "set up"
            : comm->control.phase == FINALIZING ? "finalized"
            : comm->gathers.items[0].call_signature.kind == CALL_SIGNATURE_REGISTER
                ? "given a buffer"
                : "split";
        worker_unlock(worker);
        return refuse(TUTTI_TOO_EARLY,
                      "destroy is too early: the communicator is still being %s; wait on it or "
                      "abort it first",
                      activity);
    }
    graph_captures_await(&worker->queue.captures);
    tutti_result result = worker->sync.failed ? TUTTI_OK
                                              : comm_await(comm, UNTIL_FINISHED, comm->last_ticket,
                                                           TUTTI_DEFAULT_TIMEOUT);
    if ((!comm->is_failure_reported &&
         !final_check_run(&comm->final_check, comm->config.timeout_s)) ||
        has_unreported_disagreement(comm))
        result = comm_failure(comm);
    comm_leave(comm);
    /* Unless all have finalized, peers may yet need data that is on its way. */
    if (worker->sync.failed || worker->comms.count == 1)
        worker_stop(worker, worker->sync.failed || comm->control.phase == FINALIZED
                                ? LINGER_S
                                : comm->config.timeout_s);
    if (worker->sync.state == STOPPED && worker->connections.proxy && !worker->sync.failed)
        result = refuse(TUTTI_TIMED_OUT, "destroy timed out: a peer has not taken all its data");
    comm_close(comm);
    sync_wake_progress(&worker->sync);
    const bool is_last = worker->comms.count == 0;
    worker_unlock(worker);
    if (is_last)
        worker_free(worker);
    return result;
}

static bool is_set_up(tutti_comm *comm)
{
    if (!comm)
        return refuse(TUTTI_INVALID, "the communicator is NULL"), false;
    worker_lock(comm->worker);
    const bool is_known = comm->control.phase >= READY;
    if (!is_known)
        comm_admit(comm, "asking about the ranks");
    worker_unlock(comm->worker);
    return is_known;
}

int tutti_comm_rank(tutti_comm *comm)
{
    return is_set_up(comm) ? comm->rank : -1;
}

int tutti_comm_size(tutti_comm *comm)
{
    return is_set_up(comm) ? comm->ranks : -1;
}

const tutti_view *tutti_comm_view(tutti_comm *comm)
{
    return is_set_up(comm) ? comm->view : NULL;
}

int64_t tutti_comm_memory(tutti_comm *comm)
{
    if (!is_set_up(comm))
        return -1;
    worker *worker = comm->worker;
    worker_lock(worker);
    const multicast_buffer *multicast_buffer = &worker->device->multicast_buffer;
    const int64_t bytes = MAX_CONNECTIONS * (int64_t)sizeof(endpoint) + worker->connections.bytes +
                          worker->queue.scratch_bytes +
                          (multicast_buffer->all ? multicast_bytes(multicast_buffer) : 0);
    worker_unlock(worker);
    return bytes;
}

tutti_group tutti_comm_culprits(tutti_comm *comm)
{
    if (!comm)
        return (tutti_group){0};
    worker_lock(comm->worker);
    const tutti_group culprits = {comm->control.failure.culprits.items,
                                  comm->control.failure.culprits.count};
    worker_unlock(comm->worker);
    return culprits;
}
