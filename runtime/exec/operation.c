#include "operation.h"

#include "connect.h"
#include "numbers.h"
#include "plan/view.h"

#include <stdlib.h>

/* What the ranks tell each other about their plans before they connect. */
typedef struct outline {
    status status;
    geometry geometry;
    int lanes, ports;
} outline;

/* Writes this rank's plan and merges everyone's outlines, so that all ranks fail alike. */
static bool write_together(operation *operation, tutti_plan *plan, const tutti_view *view,
                           outline *largest, status *status)
{
    const environment *environment = operation->device->environment;
    outline mine = {0}, *all = calloc((size_t)view->ranks, sizeof *all);
    if (!all)
        return out_of_memory(status);
    if (plan_write(plan, &operation->call, view, environment->rank, &mine.status))
        mine = (outline){.geometry = plan->geometry, plan->lanes.count, plan->ports.count};

    bool agreed = environment->all_gather(environment, &mine, all, sizeof mine,
                                          operation->task.timeout_s, status);
    *largest = (outline){0};
    for (int rank = 0; agreed && rank < view->ranks; rank++) {
        *status = all[rank].status;
        agreed = status->code == STATUS_OK &&
                 check_same_cut(&all[0].geometry, &all[rank].geometry, rank, status);
        largest->lanes = MAX(largest->lanes, all[rank].lanes);
        largest->ports = MAX(largest->ports, all[rank].ports);
    }
    free(all);
    return agreed;
}

/* Settles the call and writes the plan, with fewer channels if they were left open and the device
 * cannot run all their lanes at once. */
static bool write_to_fit(operation *operation, tutti_plan *plan, const call *call,
                         const tutti_view *view, outline *largest, status *status)
{
    const device *device = operation->device;
    for (preferences preferences = device->preferences;;) {
        operation->call = *call;
        if (!call_settle(&operation->call, view, preferences, status) ||
            !write_together(operation, plan, view, largest, status))
            return false;
        const int lanes = MAX(largest->lanes, 1);
        if (lanes <= device->most_lanes)
            return true;
        preferences.channels = operation->call.channels * device->most_lanes / lanes;
        if (call->channels || preferences.channels == 0)
            return decline(status,
                           "the plan has %d lanes, but each rank can run only %d at once; use "
                           "fewer channels or ranks",
                           lanes, device->most_lanes);
    }
}

static bool count_cross_rack_bytes(operation *operation, const tutti_plan *plan,
                                   const tutti_view *view, status *status)
{
    traffic *by_port = calloc((size_t)plan->ports.count + 1, sizeof *by_port);
    if (!by_port)
        return out_of_memory(status);
    plan_traffic(plan, by_port);
    for (int i = 0; i < plan->ports.count; i++) {
        const port *port = &plan->ports.items[i];
        if (port->sends && view_crosses_racks(view, port->sender, port->receiver))
            operation->cross_rack_bytes += by_port[i].bytes;
    }
    free(by_port);
    return true;
}

/* Copies the plan and its endpoints to the backend's memory. */
static bool load(operation *operation, const tutti_plan *plan, const endpoint *endpoints,
                 status *status)
{
    enum { ENDPOINTS, LANES, STEPS, OPERANDS, TABLES };
    struct {
        const void *from;
        size_t bytes, offset;
    } tables[TABLES] = {
        [ENDPOINTS] = {endpoints, (size_t)plan->ports.count * sizeof(endpoint), 0},
        [LANES] = {plan->lanes.items, (size_t)plan->lanes.count * sizeof(lane), 0},
        [STEPS] = {plan->steps.items, (size_t)plan->steps.count * sizeof(step), 0},
        [OPERANDS] = {plan->operands.items, (size_t)plan->operands.count * sizeof(int), 0},
    };
    size_t bytes = 0;
    for (int i = 0; i < TABLES; i++) {
        tables[i].offset = bytes;
        bytes += (size_t)round_up((int64_t)tables[i].bytes, GRAIN_BYTES);
    }

    device *device = operation->device;
    if (!device->backend->allocate(device, bytes, &operation->tables, NULL, status))
        return false;
    void *loaded[TABLES];
    for (int i = 0; i < TABLES; i++) {
        loaded[i] = (char *)operation->tables + tables[i].offset;
        if (tables[i].bytes &&
            !device->backend->copy(device, loaded[i], tables[i].from, tables[i].bytes, status))
            return false;
    }
    operation->task.endpoints = loaded[ENDPOINTS];
    operation->task.program = (program){plan->geometry, loaded[LANES], loaded[STEPS],
                                        loaded[OPERANDS], plan->lanes.count};
    return true;
}

bool operation_prepare(operation *operation, device *device, const call *call,
                       const tutti_view *view, double timeout_s, status *status)
{
    *operation = (struct operation){
        .call = *call,
        .device = device,
        .task = {.type = call->type, .op = call->op, .timeout_s = timeout_s},
    };
    tutti_plan plan = {0};
    outline largest = {0};
    endpoint *endpoints = NULL;
    const bool prepared = write_to_fit(operation, &plan, call, view, &largest, status) &&
                          count_cross_rack_bytes(operation, &plan, view, status) &&
                          connect_ports(operation, &plan, largest.ports, &endpoints, status) &&
                          load(operation, &plan, endpoints, status);
    operation->task.most_lanes = largest.lanes;
    free(endpoints);
    plan_free(&plan);
    return prepared;
}

bool operation_start(operation *operation, const void *input, void *output, status *status)
{
    operation->task.input = input;
    operation->task.output = output;
    return operation->device->backend->start(operation->device, &operation->task, status);
}

bool operation_wait(operation *operation, status *status)
{
    return operation->device->backend->wait(operation->device, status);
}

static void detach_peers(operation *operation)
{
    device *device = operation->device;
    for (int rank = 0; operation->peer_arenas && rank < device->environment->ranks; rank++)
        if (operation->peer_arenas[rank])
            device->backend->detach(device, operation->peer_arenas[rank]);
    free(operation->peer_arenas);
    operation->peer_arenas = NULL;
}

bool operation_disconnect(operation *operation, status *status)
{
    const environment *environment = operation->device->environment;
    detach_peers(operation);
    return environment->all_gather(environment, NULL, NULL, 0, operation->task.timeout_s, status);
}

void operation_free(operation *operation)
{
    device *device = operation->device;
    if (!device)
        return;
    detach_peers(operation);
    if (operation->arena)
        device->backend->release(device, operation->arena);
    if (operation->tables)
        device->backend->release(device, operation->tables);
    *operation = (struct operation){0};
}
