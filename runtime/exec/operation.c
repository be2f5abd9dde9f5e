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
    int64_t memory_bytes;
} outline;

static int64_t scratch_bytes(const tutti_plan *plan)
{
    return plan->geometry.buffer_blocks[BUFFER_SCRATCH] * plan->geometry.block_bytes;
}

/* Writes this rank's plan and merges everyone's outlines, so that all ranks fail alike. */
static bool write_together(operation *operation, tutti_plan *plan, const tutti_view *view,
                           outline *largest, status *status)
{
    const environment *environment = operation->device->environment;
    outline mine = {0}, *all = calloc((size_t)view->ranks, sizeof *all);
    if (!all)
        return out_of_memory(status);
    if (plan_write(plan, &operation->call, view, environment->rank, &mine.status))
        mine = (outline){.geometry = plan->geometry,
                         plan->lanes.count,
                         plan->ports.count,
                         arena_bytes(plan) + scratch_bytes(plan)};

    bool agreed = environment->all_gather(environment, &mine, all, sizeof mine,
                                          operation->task.timeout_s, status);
    *largest = (outline){0};
    for (int rank = 0; agreed && rank < view->ranks; rank++) {
        *status = all[rank].status;
        agreed = status->code == STATUS_OK &&
                 check_same_cut(&all[0].geometry, &all[rank].geometry, rank, status);
        largest->lanes = MAX(largest->lanes, all[rank].lanes);
        largest->ports = MAX(largest->ports, all[rank].ports);
        largest->memory_bytes = MAX(largest->memory_bytes, all[rank].memory_bytes);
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

static bool check_memory(int64_t bytes, int64_t spare_bytes, status *status)
{
    if (bytes > spare_bytes)
        return decline(status,
                       "a rank needs %.1f GiB for its slots and scratch, and has %.1f GiB to "
                       "spare; use a smaller chunk or fewer channels",
                       (double)bytes / GIB, (double)spare_bytes / GIB);
    return true;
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

static bool uses_tours(const tutti_plan *plan)
{
    for (int i = 0; i < plan->steps.count; i++)
        if (plan->steps.items[i].tour != NO_TABLE)
            return true;
    return false;
}

/* Copies the plan and its endpoints to the backend's memory, and makes room for its scratch. */
static bool load(operation *operation, const tutti_plan *plan, const endpoint *endpoints,
                 status *status)
{
    enum { SCRATCH, ENDPOINTS, LANES, STEPS, OPERANDS, TOURS, SPANS, TABLES };
    const tutti_group tours = view_tours(plan->view);
    struct {
        const void *from;
        size_t bytes, offset;
    } tables[TABLES] = {
        [SCRATCH] = {NULL, (size_t)scratch_bytes(plan), 0},
        [ENDPOINTS] = {endpoints, (size_t)plan->ports.count * sizeof(endpoint), 0},
        [LANES] = {plan->lanes.items, (size_t)plan->lanes.count * sizeof(lane), 0},
        [STEPS] = {plan->steps.items, (size_t)plan->steps.count * sizeof(step), 0},
        [OPERANDS] = {plan->operands.items, (size_t)plan->operands.count * sizeof(int), 0},
        [TOURS] = {tours.members, uses_tours(plan) ? (size_t)tours.size * sizeof(int) : 0, 0},
        [SPANS] = {plan->spans.items, (size_t)plan->spans.count * sizeof(span), 0},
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
        if (tables[i].from && tables[i].bytes &&
            !device->backend->copy(device, loaded[i], tables[i].from, tables[i].bytes, status))
            return false;
    }
    operation->task.buffers[BUFFER_SCRATCH] = loaded[SCRATCH];
    operation->task.endpoints = loaded[ENDPOINTS];
    operation->task.program =
        (program){plan->geometry, loaded[LANES], loaded[STEPS],    loaded[OPERANDS],
                  loaded[TOURS],  loaded[SPANS], plan->lanes.count};
    return true;
}

bool operation_prepare(operation *operation, device *device, const call *call,
                       const tutti_view *view, int64_t spare_bytes, double timeout_s,
                       status *status)
{
    *operation = (struct operation){
        .call = *call,
        .device = device,
        .task = {.type = call->type,
                 .op = collective_reduces(call->collective) ? call->op : OP_SUM,
                 .ranks = call->ranks,
                 .timeout_s = timeout_s},
    };
    tutti_plan plan = {0};
    outline largest = {0};
    endpoint *endpoints = NULL;
    const bool prepared = write_to_fit(operation, &plan, call, view, &largest, status) &&
                          check_memory(largest.memory_bytes, spare_bytes, status) &&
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
    operation->task.buffers[BUFFER_INPUT] = (char *)input;
    operation->task.buffers[BUFFER_OUTPUT] = output;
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
