/* One rank's part in a probe: setting up, seeing which way the data will go, and the order of the
 * links. */
#include "probe.h"

#include "link_timer.h"
#include "load/plugin_loader.h"

#include <stdio.h>

static bool set_up(tutti_comm **comm, const probe_request *request, status *status)
{
    const bool is_own_node = request->kind == PROBE_NETWORK && request->rank;
    const tutti_options *options =
        TUTTI_OPTIONS(.backend = request->is_on_gpu ? TUTTI_CUDA : TUTTI_HOST, .net = request->net,
                      .blocking = true, .timeout_s = request->set_up_s,
                      .node = is_own_node ? "second" : "first", .algorithm = "auto");
    config config;
    if (!config_read(&config, options, NULL, status))
        return false;
    config.gpu = request->gpu;
    config.multicasts = request->kind == PROBE_MULTICAST;
    config.may_choose_switch = false;
    config.tuning = NULL;
    if (!succeeded(comm_create(comm, &request->unique_id, request->rank, request->ranks, &config),
                   status))
        return false;
    comm_set_timeout(*comm, request->timeout_s);
    device *device = comm_info_of(*comm).device;
    device->backend->bind(device);
    return true;
}

/* A path that has failed its check in set-up is a failure, though its fallback is then tried. */
static void note_route(tutti_comm *comm, const probe_request *request, probe_report *report)
{
    const comm_info info = comm_info_of(comm);
    const network *network = info.network;
    report->shares_gpu = request->is_on_gpu && info.device->caveat;
    text_append(report->nics, sizeof report->nics, "%s", info.nics);
    if (network && request->kind != PROBE_NETWORK)
        text_append(report->route, sizeof report->route, "by %s, for want of peer access",
                    info.transport);
    else if (network && request->is_on_gpu)
        text_append(report->route, sizeof report->route, "by %s, with %s", info.transport,
                    *network->path ? network->path : "pinned host memory");
    if (*info.fallback)
        status_set(&report->status, STATUS_FAILED, "it failed in set-up: %s", info.fallback);
    else if (network && network->has_failed_check)
        status_set(&report->status, STATUS_FAILED, "it fell back to %s", network->path);
}

static bool time_pairs(tutti_comm *comm, const probe_request *request, probe_report *report,
                       status *status)
{
    for (int from = 0; from < request->ranks; from++) {
        for (int to = 0; to < request->ranks; to++) {
            link_result result = {0};
            if (from != to && !time_transfers(comm, from, to, request->link_s, &result, status))
                return false;
            if (from == request->rank)
                report->to[to] = result;
        }
    }
    return true;
}

/* Sends and receives have only one protocol, and do not reduce. */
static bool check_protocols(tutti_comm *comm, status *status)
{
    for (protocol protocol = PROTOCOL_SIMPLE; protocol <= PROTOCOL_LL; protocol++) {
        int64_t wrong = 0;
        if (!check_all_reduce(comm, protocol, &wrong, status))
            return false;
        if (wrong)
            return fail(status, "an all-reduce by the protocol %s gave %lld wrong elements",
                        protocol_name((int)protocol), (long long)wrong);
    }
    return true;
}

/* If another rank's multicast has failed in set-up, that rank says why. */
static bool time_multicast(tutti_comm *comm, const probe_request *request, probe_report *report,
                           status *status)
{
    const tutti_algorithm *algorithm;
    if (comm_info_of(comm).device->multicast_buffer.all)
        return algorithm_find("nvls", &algorithm, status) &&
               time_all_reduces(comm, algorithm, request->link_s, &report->to[0], status);
    report->is_secondary = !report->status.code;
    return fail(status, "no multicast buffer was set up");
}

void probe_run(const probe_request *request, probe_report *report)
{
    tutti_comm *comm = NULL;
    status status;
    bool works = set_up(&comm, request, &status);
    if (works) {
        note_route(comm, request, report);
        works = request->kind == PROBE_MULTICAST
                    ? time_multicast(comm, request, report, &status)
                    : time_pairs(comm, request, report, &status) &&
                          (request->kind == PROBE_NETWORK || check_protocols(comm, &status));
    }
    if (!works && !report->status.code) {
        const tutti_result failure = comm ? tutti_comm_poll(comm) : TUTTI_OK;
        report->status = status;
        report->is_secondary |= failure == TUTTI_ABORTED || failure == TUTTI_RANK_LOST;
    }
    if (!works && comm)
        tutti_comm_abort(comm);
    else if (comm)
        tutti_comm_finalize(comm);
    tutti_comm_destroy(comm);
}
