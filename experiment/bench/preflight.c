/* Summing up each rank's plan, and comparing the summaries. */
#include "preflight.h"

#include "load/plugin_proof.h"
#include "numbers.h"
#include "plan/view.h"

#include <stdlib.h>

typedef struct preflight_summary {
    status status;
    geometry geometry;
    call_proof proof;
    uint64_t balance; /* adds up to 0 over the ranks if every connection's ends agree */
    int64_t needed_bytes, held_bytes, cross_rack_bytes;
    int held_connections;
} preflight_summary;

static bool summarise_plan(const tutti_comm *comm, const tutti_plan *plan,
                           preflight_summary *summary)
{
    const tutti_view *view = comm_info_of(comm).view;
    traffic *by_port = calloc((size_t)plan->ports.count + 1, sizeof *by_port);
    if (!by_port)
        return out_of_memory(&summary->status);
    plan_traffic(plan, by_port);
    summary->geometry = plan->geometry;
    summary->needed_bytes = plan_scratch_bytes(plan);
    for (int i = 0; i < plan->ports.count; i++) {
        const port *port = &plan->ports.items[i];
        const uint64_t load =
            hash_in(port_connection_key(port), (uint64_t)by_port[i].messages_per_round);
        summary->balance += port->sends ? load : -load;
        summary->needed_bytes += comm_port_bytes(comm, plan, port);
        if (port->sends && view_crosses_racks(view, port->sender, port->receiver))
            summary->cross_rack_bytes += by_port[i].bytes;
    }
    free(by_port);
    return true;
}

/* Rank 0 proves the call for all, since the ranks often share a host's cores. */
static preflight_summary summarise_own_plan(tutti_comm *comm, call *call)
{
    const comm_info info = comm_info_of(comm);
    preflight_summary own = {.held_bytes = info.connection_bytes,
                             .held_connections = info.connections};
    tutti_plan plan = {0};
    if (comm_resolve_call(comm, call, &own.status) &&
        (info.rank != 0 || call_prove(call, info.view, &own.status)) &&
        plan_write(&plan, call, info.view, info.rank, &own.status))
        summarise_plan(comm, &plan, &own);
    plan_free(&plan);
    own.proof = call->proof;
    return own;
}

static bool merge(const preflight_summary *all, int ranks, preflight_summary *whole, status *status)
{
    whole->proof = all[0].proof;
    for (int rank = 0; rank < ranks; rank++) {
        *status = all[rank].status;
        if (status->code || !check_same_cut(&all[0].geometry, &all[rank].geometry, rank, status))
            return false;
        whole->balance += all[rank].balance;
        whole->cross_rack_bytes += all[rank].cross_rack_bytes;
        whole->needed_bytes = MAX(whole->needed_bytes, all[rank].needed_bytes);
        whole->held_bytes = MAX(whole->held_bytes, all[rank].held_bytes);
        whole->held_connections = MAX(whole->held_connections, all[rank].held_connections);
    }
    return !whole->balance || fail(status, "invalid plan: a connection's ends do not pair up; "
                                           "'tutti verify' on the same cluster says which");
}

static bool replace_comm(tutti_comm **comm, status *status)
{
    tutti_comm *fresh = NULL;
    const bool renewed = succeeded(tutti_comm_split(&fresh, *comm, 0, 0, NULL), status);
    tutti_comm_destroy(renewed ? *comm : fresh);
    *comm = renewed ? fresh : *comm;
    return renewed;
}

bool preflight_check(tutti_comm **comm, call *call, int64_t spare_bytes, int64_t *cross_rack_bytes,
                     status *status)
{
    const int ranks = comm_info_of(*comm).ranks;
    const preflight_summary own = summarise_own_plan(*comm, call);
    preflight_summary whole = {0}, *all = calloc((size_t)ranks, sizeof *all);
    const bool agreed = (all || out_of_memory(status)) &&
                        succeeded(comm_exchange(*comm, &own, all, sizeof own), status) &&
                        merge(all, ranks, &whole, status);
    free(all);
    call->proof = whole.proof;
    call->used_channels = own.geometry.channels;
    *cross_rack_bytes = whole.cross_rack_bytes;
    if (agreed && whole.needed_bytes > spare_bytes)
        return decline(status,
                       "a rank needs %.1f GiB for its slots and scratch, and has %.1f GiB to "
                       "spare; use a smaller chunk or fewer channels",
                       (double)whole.needed_bytes / GIB, (double)spare_bytes / GIB);
    const bool holds_too_much = whole.held_bytes > (spare_bytes - whole.needed_bytes) / 4 ||
                                whole.held_connections > comm_info_of(*comm).max_connections / 4;
    return agreed && (!holds_too_much || replace_comm(comm, status));
}
