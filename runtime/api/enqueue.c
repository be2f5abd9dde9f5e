/* Putting operations on the queue, singly or in groups. */
#include "internal.h"

operation operation_for(tutti_comm *comm, call call, const void *input, void *output, void *stream,
                        status *status)
{
    window_position window_position;
    const bool found = windows_find(comm, &call, input, output, &window_position, status);
    operation operation = {.prepared = found ? prepare_call(comm, &call, status) : NULL,
                           .call_signature = call_signature_of(&call),
                           .input = input,
                           .output = output,
                           .stream = stream};
    operation.call_signature.registration = window_position.digest;
    operation.call_signature.plans = operation.prepared ? operation.prepared->call.proof.digest : 0;
    memcpy(operation.peers, window_position.peers, sizeof operation.peers);
    return operation;
}

bool comm_enqueue(tutti_comm *comm, operation operation, status *status)
{
    operation.comm = comm;
    operation.signature = comm->control.id;
    if (operation.call_signature.kind != CALL_SIGNATURE_TRANSFERS) {
        history_add(&comm->control.history, &operation.call_signature);
        operation.sequence = comm->control.history.latest;
        operation.signature = history_signature(&comm->control.history, operation.sequence);
    }
    return queue_add(&comm->worker->queue, &operation, status);
}

tutti_result comm_launch_or_wait(tutti_comm *comm, tutti_request *request)
{
    const uint64_t ticket = comm->last_ticket;
    const bool has_streams = comm->config.backend->has_streams;
    if (!request)
        return comm_await(comm, has_streams ? UNTIL_STARTED : UNTIL_FINISHED, ticket,
                          TUTTI_DEFAULT_TIMEOUT);
    *request = (tutti_request){comm, ticket};
    if (comm->worker->queue.last_for_caller > comm->worker->queue.started)
        return comm_await(comm, UNTIL_STARTED, ticket, TUTTI_DEFAULT_TIMEOUT);
    while (has_streams && queue_launch_next(&comm->worker->queue, ticket))
        continue;
    queue_wake_launcher(&comm->worker->queue);
    return has_streams ? comm_progress(comm, UNTIL_STARTED, ticket) : TUTTI_OK;
}

/* The other ranks will go ahead with a call that has failed here, so they must be told. */
static tutti_result give_up(tutti_comm *comm, const status *status)
{
    if (status->code == STATUS_FAILED)
        sync_fail_locally(&comm->worker->sync, status, 0);
    if (comm->group.depth && !comm->group.status.code)
        comm->group.status = *status;
    return refuse_for(status);
}

tutti_result comm_submit(tutti_comm *comm, const operation *operation, status *status,
                         tutti_request *request)
{
    /* Planning lets go of the lock, so the communicator may have changed since the call began. */
    const tutti_result admission = comm_admit(comm, "a call");
    if (admission && operation->prepared)
        prepared_release(comm->worker->device, operation->prepared);
    if (admission)
        return admission;
    if (!operation->prepared)
        return give_up(comm, status);
    if (!comm->group.depth)
        return comm_enqueue(comm, *operation, status) ? comm_launch_or_wait(comm, request)
                                                      : give_up(comm, status);
    if ((!request || reject(status, "a call in a group takes no request; the group's end does")) &&
        (array_append(&comm->group.collectives, *operation) || out_of_memory(status)))
        return TUTTI_OK;
    prepared_release(comm->worker->device, operation->prepared);
    return give_up(comm, status);
}

tutti_result tutti_group_start(tutti_comm *comm)
{
    if (!comm)
        return refuse(TUTTI_INVALID, "the communicator is NULL");
    worker_lock(comm->worker);
    const tutti_result result = comm_admit(comm, "a group");
    if (result == TUTTI_OK) {
        comm->group.depth++;
        comm->group.owner = pthread_self();
    }
    worker_unlock(comm->worker);
    return result;
}

/* Issues all of it or none. */
static bool issue_group(tutti_comm *comm, status *status)
{
    call_group *group = &comm->group;
    if (group->status.code) {
        *status = group->status;
        return add_context(status, "the group is dropped");
    }
    if (group->transfers.count) {
        void *buffers[BUFFER_SCRATCH];
        prepared *prepared = prepare_transfers(comm, group->transfers.items, group->transfers.count,
                                               TAG_OF_SENDS, buffers, status);
        const operation transfers = {.prepared = prepared,
                                     .call_signature = {.kind = CALL_SIGNATURE_TRANSFERS},
                                     .input = buffers[BUFFER_INPUT],
                                     .output = buffers[BUFFER_OUTPUT],
                                     .stream = group->stream};
        if (!transfers.prepared)
            return false;
        if (!array_append(&group->collectives, transfers)) {
            prepared_release(comm->worker->device, transfers.prepared);
            return out_of_memory(status);
        }
    }
    for (int i = 0; i < group->collectives.count; i++) {
        group->collectives.items[i].prepared->references++;
        if (!comm_enqueue(comm, group->collectives.items[i], status))
            return false;
    }
    final_check_count(&comm->final_check, group->transfers.items, group->transfers.count,
                      comm->last_ticket);
    return true;
}

tutti_result group_end(tutti_comm *comm, tutti_request *request)
{
    if (comm->group.depth > 1) {
        comm->group.depth--;
        return request ? give_up(comm, &(status){STATUS_BAD_INPUT, "only the outermost end of a "
                                                                   "group takes a request"})
                       : TUTTI_OK;
    }
    status status;
    const tutti_result admission = comm_admit(comm, "a group");
    if (!admission && !comm->group.depth)
        return refuse(TUTTI_INVALID, "no group has been started");
    const bool is_issued = !admission && issue_group(comm, &status);
    group_clear(comm);
    return admission   ? admission
           : is_issued ? comm_launch_or_wait(comm, request)
                       : give_up(comm, &status);
}

tutti_result tutti_group_end(tutti_comm *comm, tutti_request *request)
{
    if (!comm)
        return refuse(TUTTI_INVALID, "the communicator is NULL");
    worker_lock(comm->worker);
    const tutti_result result = is_in_another_threads_group(comm)
                                    ? comm_admit(comm, "a group's end")
                                    : group_end(comm, request);
    worker_unlock(comm->worker);
    return result;
}
