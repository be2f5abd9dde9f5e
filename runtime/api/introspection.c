/* What `tutti run` and `tutti doctor` need beyond the public functions. */
#include "bootstrap/bootstrap_relay.h"
#include "comm/planning.h"
#include "internal.h"

#include <stdlib.h>

bool comm_share_unique_id(tutti_comm *comm, unique_id *unique_id, status *status)
{
    const address host = {comm->worker->address.host, 0};
    *unique_id = (struct unique_id){.listener = NO_DESCRIPTOR};
    if (comm->rank == 0 && !unique_id_create(unique_id, &host, status)) {
        tutti_comm_abort(comm);
        return false;
    }
    struct unique_id *all = calloc((size_t)comm->ranks, sizeof *all);
    const bool shared = (all || out_of_memory(status)) &&
                        succeeded(comm_exchange(comm, unique_id, all, sizeof *all), status);
    if (shared)
        *unique_id = all[0];
    else
        descriptor_close(&unique_id->listener);
    free(all);
    return shared;
}

bool comm_create_unique_id(const tutti_comm *comm, unique_id *unique_id, status *status)
{
    return unique_id_create(unique_id, &(address){comm->worker->address.host, 0}, status) &&
           relay_start(unique_id, status);
}

comm_info comm_info_of(const tutti_comm *comm)
{
    worker *worker = comm->worker;
    worker_lock(worker);
    const network *network =
        worker->connections.proxy ? proxy_network(worker->connections.proxy) : NULL;
    const comm_info info = {.rank = comm->rank,
                            .ranks = comm->ranks,
                            .view = comm->view,
                            .device = worker->device,
                            .transport = comm->config.transport->name,
                            .nics = network ? network->nics : "",
                            .network = network,
                            .fallback = comm->peer_access.fault.message,
                            .connections = worker->connections.all.count,
                            .connection_bytes = worker->connections.bytes,
                            .max_connections = MAX_CONNECTIONS,
                            .timeout_s = comm->config.timeout_s,
                            .last_ticket = comm->last_ticket};
    worker_unlock(worker);
    return info;
}

bool comm_is_registered(const tutti_comm *comm, const void *address)
{
    worker_lock(comm->worker);
    const window *window = window_at(comm, address);
    const bool is_usable = window && window->state == WINDOW_USABLE;
    worker_unlock(comm->worker);
    return is_usable;
}

bool comm_resolve_call(tutti_comm *comm, call *call, status *status)
{
    worker_lock(comm->worker);
    const bool is_settled = comm_choose(comm, call, status);
    worker_unlock(comm->worker);
    return is_settled;
}

int64_t comm_port_bytes(const tutti_comm *comm, const tutti_plan *plan, const port *port)
{
    const int peer = comm->control.members[port_peer(port)].peer;
    return connection_bytes(&comm->worker->connections, peer,
                            connection_traits_for(&comm->worker->connections, plan, port, peer));
}

void comm_set_timeout(tutti_comm *comm, double timeout_s)
{
    worker_lock(comm->worker);
    comm->config.timeout_s = timeout_s;
    worker_unlock(comm->worker);
}

void comm_record_ends(tutti_comm *comm, uint64_t *ends_ns)
{
    worker_lock(comm->worker);
    comm->worker->queue.ends_ns = ends_ns;
    worker_unlock(comm->worker);
}

static tutti_result submit(tutti_comm *comm, const call *call, const void *input, void *output,
                           void *stream, tutti_request *request)
{
    status status;
    const tutti_result admission = comm_admit(comm, "a call");
    if (admission)
        return admission;
    const operation operation = operation_for(comm, *call, input, output, stream, &status);
    return comm_submit(comm, &operation, &status, request);
}

tutti_result comm_run(tutti_comm *comm, const call *call, const void *input, void *output,
                      tutti_request *request)
{
    worker_lock(comm->worker);
    const tutti_result result = submit(comm, call, input, output, NULL, request);
    worker_unlock(comm->worker);
    return result;
}

tutti_result comm_run_beside(tutti_comm *comm, const call *call, const void *input, void *output,
                             tutti_request *request)
{
    worker_lock(comm->worker);
    tutti_result result =
        submit(comm, call, input, output, comm->worker->device->own_stream, request);
    if (result == TUTTI_IN_PROGRESS)
        result = comm_await(comm, UNTIL_STARTED, request->ticket, TUTTI_DEFAULT_TIMEOUT);
    worker_unlock(comm->worker);
    return result;
}

tutti_result comm_hold_back(tutti_comm *comm, const call *call, tutti_request *request)
{
    status status;
    worker_lock(comm->worker);
    tutti_result result = comm_admit(comm, "a call");
    if (!result) {
        const operation operation = operation_for(comm, *call, NULL, NULL, NULL, &status);
        if (!operation.prepared || !comm_enqueue(comm, operation, &status))
            result = refuse_for(&status);
        else
            comm->worker->queue.held = comm->last_ticket;
    }
    *request = (tutti_request){comm, comm->last_ticket};
    worker_unlock(comm->worker);
    return result;
}

tutti_result comm_drain(tutti_comm *comm)
{
    worker_lock(comm->worker);
    comm->worker->queue.held = 0;
    const tutti_result result =
        comm_await(comm, UNTIL_FINISHED, comm->last_ticket, TUTTI_DEFAULT_TIMEOUT);
    worker_unlock(comm->worker);
    return result;
}

static void copy_out(tutti_comm *comm, gather *gather, const void *items)
{
    if (gather->item_bytes)
        memcpy(gather->context, items, (size_t)comm->ranks * gather->item_bytes);
}

tutti_result comm_exchange(tutti_comm *comm, const void *mine, void *all, size_t bytes)
{
    worker_lock(comm->worker);
    tutti_result result = comm_admit(comm, "an exchange");
    if (!result) {
        const gather gather = {
            {(int64_t)bytes, .kind = CALL_SIGNATURE_EXCHANGE}, bytes, copy_out, .context = all};
        history_add(&comm->control.history, &gather.call_signature);
        gather_start(comm, &gather, mine);
        result = comm_await(comm, UNTIL_IDLE, 0, TUTTI_DEFAULT_TIMEOUT);
    }
    worker_unlock(comm->worker);
    return result;
}
