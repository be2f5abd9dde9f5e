/* Turns a Chakra trace's nodes into tasks. A node starts when its dependencies have ended and its
 * stream is free. Streams take their nodes in the order of their starts, or else of their ids.
 *
 * Traces that were converted from PyTorch need more. Their control dependencies are the operators
 * that a node lies within, which it does not wait for, and they leave out the waits between
 * streams. So there a collective waits for the kernel that was launched before it, and a kernel
 * waits for the collectives whose tensors it uses. */
#include "chakra.h"

#include "chakra_nodes.h"
#include "numbers.h"
#include "topological_order.h"

#include <inttypes.h>
#include <stdlib.h>

/* A gradient buffer holds a few hundred buckets. Older uses of a storage are not looked at. */
enum { MAX_USES_OF_STORAGE = 1024 };

/* A collective's tensor that no kernel has used yet. */
typedef struct pending_tensor {
    tensor_range range;
    int task, older; /* the second is of the same storage, or UNKNOWN */
} pending_tensor;

typedef struct converter {
    chakra_nodes file;
    bool communicates_on_gpu;
    dependency_graph graph;
    int *tasks; /* by node */
    int last_tasks[MAX_STREAMS], last_kernel;
    index_map storages;
    ARRAY(int) newest_pending; /* by storage */
    ARRAY(pending_tensor) pending;
} converter;

/* ---- The order of the nodes ---- */

static int compare_ids(const void *a, const void *b)
{
    const uint64_t first = ((const chakra_node *)a)->id, second = ((const chakra_node *)b)->id;
    return (first > second) - (first < second);
}

static bool add_to_graph(converter *own, const chakra_node *node)
{
    const chakra_nodes *file = &own->file;
    const int count =
        node->data_dependencies + (file->is_from_pytorch ? 0 : node->control_dependencies);
    bool added = dependency_graph_add_node(&own->graph, node->start_us);
    for (int i = 0; added && i < count; i++) {
        const chakra_node wanted = {.id = file->dependencies.items[node->first_dependency + i]},
                          *found = bsearch(&wanted, file->nodes.items, (size_t)file->nodes.count,
                                           sizeof wanted, compare_ids);
        if (!found && i < node->data_dependencies)
            file->trace->assumptions |= ASSUMES_ABSENT_NODES_ENDED;
        added = !found || found == node ||
                dependency_graph_add_edge(&own->graph, (int)(found - file->nodes.items));
    }
    return added;
}

static bool order_nodes(converter *own, status *status)
{
    const chakra_node *nodes = own->file.nodes.items;
    qsort(own->file.nodes.items, (size_t)own->file.nodes.count, sizeof *nodes, compare_ids);
    for (int i = 0; i < own->file.nodes.count; i++) {
        own->communicates_on_gpu |= nodes[i].communicates && !nodes[i].is_on_host;
        if (i && nodes[i].id == nodes[i - 1].id)
            return reject(status, "two nodes have the id %" PRIu64, nodes[i].id);
        if (!add_to_graph(own, &nodes[i]))
            return out_of_memory(status);
    }
    int in_cycle = -1;
    return dependency_graph_sort(&own->graph, &in_cycle, status) &&
           (in_cycle < 0 || reject(status, "node %" PRIu64 " depends on itself, through others",
                                   nodes[in_cycle].id));
}

/* ---- The waits that PyTorch's traces leave out ---- */

static bool add_pending(converter *own, tensor_range range, int task)
{
    const int storage = index_map_get(&own->storages, range.storage);
    if (storage < 0 ||
        (storage == own->newest_pending.count && !array_append(&own->newest_pending, UNKNOWN)) ||
        !array_append(&own->pending,
                      (pending_tensor){range, task, own->newest_pending.items[storage]}))
        return false;
    own->newest_pending.items[storage] = own->pending.count - 1;
    return true;
}

static bool wait_for_tensor(converter *own, tensor_range range, status *status)
{
    const int storage = index_map_find(&own->storages, range.storage);
    int *link = storage < 0 ? NULL : &own->newest_pending.items[storage];
    for (int seen = 0; link && *link != UNKNOWN && seen < MAX_USES_OF_STORAGE; seen++) {
        pending_tensor *pending = &own->pending.items[*link];
        if (pending->range.begin >= range.end || range.begin >= pending->range.end)
            link = &pending->older;
        else if (rank_trace_depend_on(own->file.trace, pending->task, status))
            *link = pending->older;
        else
            return false;
    }
    return true;
}

/* The node's task is the next to be added. */
static bool add_stream_waits(converter *own, const chakra_node *node, status *status)
{
    rank_trace *trace = own->file.trace;
    bool added = !node->communicates || rank_trace_depend_on(trace, own->last_kernel, status);
    for (int i = 0; added && i < node->tensors; i++)
        added = wait_for_tensor(own, own->file.tensors.items[node->first_tensor + i], status);
    for (int i = 0; added && node->communicates && i < node->tensors; i++)
        added =
            add_pending(own, own->file.tensors.items[node->first_tensor + i], trace->tasks.count) ||
            out_of_memory(status);
    own->last_kernel = node->communicates ? own->last_kernel : trace->tasks.count;
    return added;
}

/* ---- Tasks ---- */

static bool add_call(rank_trace *trace, const chakra_node *node, status *status)
{
    if (node->call.in_bytes == UNKNOWN || node->call.kind == CALL_KINDS)
        return reject(status,
                      "node %" PRIu64 " communicates, but has no %s. Convert the trace again with "
                      "chakra_converter, or replay PyTorch's own trace",
                      node->id, node->call.kind == CALL_KINDS ? "known comm_type" : "comm_size");
    if (!*trace->groups.items[node->call.group].name && !is_point_to_point(node->call.kind))
        trace->assumptions |= ASSUMES_ONE_GROUP;
    return array_append(&trace->calls, node->call) || out_of_memory(status);
}

/* Where kernels communicate, the host's nodes that are marked so only launch them. */
static bool add_task(converter *own, int index, status *status)
{
    rank_trace *trace = own->file.trace;
    const chakra_node *node = &own->file.nodes.items[index];
    const graph_node *edges = &own->graph.nodes.items[index];
    const bool calls = node->communicates && !(node->is_on_host && own->communicates_on_gpu);
    const task task = {calls              ? TASK_CALLS
                       : node->is_on_host ? TASK_DELAY
                                          : TASK_COMPUTE,
                       node->stream, node->length_us, .first_call = trace->calls.count,
                       .calls = calls};
    int *last = node->stream == UNKNOWN ? &(int){NO_TASK} : &own->last_tasks[node->stream];
    bool added = rank_trace_depend_on(trace, *last, status);
    for (int i = 0; added && i < edges->edges; i++)
        added = rank_trace_depend_on(
            trace, own->tasks[own->graph.edges.items[edges->first_edge + i]], status);
    added =
        added && (!calls || add_call(trace, node, status)) &&
        (!own->file.is_from_pytorch || node->is_on_host || add_stream_waits(own, node, status)) &&
        rank_trace_add_task(trace, task, last, status);
    own->tasks[index] = *last;
    return added;
}

static bool check_times(const chakra_nodes *file, status *status)
{
    return file->has_times || !file->has_operation_counts ||
           reject(status, "its computing has num_ops but no duration_micros, which a replay needs. "
                          "To have the times worked out, use --model");
}

bool chakra_read(trace_file *file, rank_trace *trace, status *status)
{
    *trace = (rank_trace){.rank = UNKNOWN, .world = UNKNOWN};
    converter own = {.file.trace = trace, .last_kernel = NO_TASK};
    for (int i = 0; i < MAX_STREAMS; i++)
        own.last_tasks[i] = NO_TASK;
    bool read =
        chakra_nodes_read(&own.file, file, status) && check_times(&own.file, status) &&
        order_nodes(&own, status) &&
        ((own.tasks = calloc((size_t)own.file.nodes.count, sizeof(int))) || out_of_memory(status));
    for (int i = 0; read && i < own.file.nodes.count; i++)
        read = add_task(&own, own.graph.order[i], status);
    trace->steps = MAX(trace->steps, 1);
    chakra_nodes_free(&own.file);
    dependency_graph_free(&own.graph);
    index_map_free(&own.storages);
    free(own.tasks);
    free(own.newest_pending.items);
    free(own.pending.items);
    return read;
}
