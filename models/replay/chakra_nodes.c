/* Reads a Chakra trace's messages one at a time, with protobuf-c. */
#include "chakra_nodes.h"

#include "chakra.pb-c.h"
#include "numbers.h"
#include "plan/view.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

/* A node lists its tensors' shapes, and the metadata may hold a whole MSCCL schedule. */
enum { MAX_MESSAGE_BYTES = 64 << 20 };

/* A real trace has about 10 dependencies and tensors for each node. */
enum { MAX_LIST_ITEMS = 8 * MAX_TRACE_EVENTS };

/* Chakra's numbers of the types of node, and its collectives in the order of their numbers. */
enum { METADATA_NODE = 1, SEND_NODE = 5, RECV_NODE = 6, COLLECTIVE_NODE = 7 };
static const call_kind collective_kinds[] = {
    CALL_ALL_REDUCE, CALL_REDUCE,   CALL_ALL_GATHER,     CALL_GATHER,         CALL_SCATTER,
    CALL_BROADCAST,  CALL_ALLTOALL, CALL_REDUCE_SCATTER, CALL_REDUCE_SCATTER, CALL_BARRIER};

/* ---- Attributes ---- */

static const Chakra__Attribute *attribute_of(const Chakra__Node *node, const char *name)
{
    for (size_t i = 0; i < node->n_attributes; i++)
        if (node->attributes[i]->name && strcmp(node->attributes[i]->name, name) == 0)
            return node->attributes[i];
    return NULL;
}

/* Writers differ in which type of integer they use. UNKNOWN if it is absent or negative. */
static int64_t number_of(const Chakra__Node *node, const char *name)
{
    const Chakra__Attribute *found = attribute_of(node, name);
    if (!found || found->as_text)
        return UNKNOWN;

    /* It has one of these, and the others read as 0. */
    const int64_t number = found->as_int32 | found->as_int64 | found->as_uint32 |
                           (int64_t)MIN(found->as_uint64, INT64_MAX) | found->as_sint32 |
                           found->as_sint64 | found->as_bool;
    return MAX(number, UNKNOWN);
}

/* ---- What PyTorch adds ---- */

static bool read_group(rank_trace *trace, const json_t *config, status *status)
{
    const char *name = json_string_value(json_object_get(config, "pg_name")),
               *purpose = json_string_value(json_object_get(config, "pg_desc"));
    const json_t *listed = json_object_get(config, "ranks");
    const size_t count = json_array_size(listed);
    const int64_t size = json_integer_value(json_object_get(config, "group_size"));
    int index = 0;
    if (!name)
        return true;
    if (!rank_trace_group(trace, name, &index, status))
        return false;
    process_group *group = &trace->groups.items[index];
    process_group_set_purpose(group, purpose ? purpose : "");
    int64_t *ranks = calloc(count + 1, sizeof *ranks);
    for (size_t i = 0; ranks && i < count; i++)
        ranks[i] = json_integer_value(json_array_get(listed, i));

    /* A group of all the ranks lists none. */
    const rank_list list =
        count ? (rank_list){(int64_t)count, .ranks = ranks} : (rank_list){size, .stride = 1};
    const bool read = (ranks || out_of_memory(status)) &&
                      (!list.size || process_group_set_ranks(group, list, status));
    if (read && (!count || strcmp(group->purpose, "default_pg") == 0))
        trace->world = MAX(trace->world, group->size);
    free(ranks);
    return read;
}

/* The text is Python's, around a list in JSON. */
static bool read_groups(rank_trace *trace, const char *text, status *status)
{
    const char *list = strstr(text, "[{");
    json_t *configs = list ? json_loads(list, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    bool read = true;
    for (size_t i = 0; read && i < json_array_size(configs); i++)
        read = read_group(trace, json_array_get(configs, i), status);
    json_decref(configs);
    return read;
}

/* A tensor is [id, storage, offset, elements, bytes of an element, 'cuda:0']. */
static bool read_tensors(chakra_nodes *nodes, const Chakra__Values *values)
{
    enum { STORAGE = 1, OFFSET, ELEMENTS, ELEMENT_BYTES, NUMBERS };
    for (char *at = values ? values->text : NULL; at && (at = strchr(at, '['));) {
        uint64_t numbers[NUMBERS];
        int count = 0;
        for (at++; count < NUMBERS && isdigit((unsigned char)*at); at += strspn(at, ", "))
            numbers[count++] = strtoull(at, &at, 10);
        if (count < NUMBERS || *at != '\'')
            continue;
        const double bytes = (double)numbers[ELEMENT_BYTES],
                     begin = (double)numbers[OFFSET] * bytes;
        if (!array_append(
                &nodes->tensors,
                (tensor_range){numbers[STORAGE], begin, begin + (double)numbers[ELEMENTS] * bytes}))
            return false;
    }
    return true;
}

/* ---- Nodes ---- */

/* A size is that of the rank's input. A trace has no types, so the elements are taken for floats
 * where that fits. */
static bool read_call(rank_trace *trace, const Chakra__Node *message, traced_call *call,
                      status *status)
{
    const int64_t type = number_of(message, "comm_type"), bytes = number_of(message, "comm_size"),
                  peer = number_of(message, message->type == SEND_NODE ? "comm_dst" : "comm_src");
    const Chakra__Attribute *group = attribute_of(message, "pg_name");
    char name[LABEL_BYTES] = "";
    if (group && group->as_text)
        copy_label(name, group->as_text);
    else if (group)
        snprintf(name, sizeof name, "%" PRId64, number_of(message, "pg_name"));
    *call = (traced_call){.kind = message->type == SEND_NODE   ? CALL_SEND
                                  : message->type == RECV_NODE ? CALL_RECV
                                  : type >= 0 && type < COUNT_OF(collective_kinds)
                                      ? collective_kinds[type]
                                      : CALL_KINDS,
                          .type = bytes % 4 ? TYPE_UINT8 : TYPE_FLOAT32,
                          .root = UNKNOWN,
                          .peer = (int)MIN(peer, MAX_RANKS),
                          .tag = (int)(MAX(number_of(message, "comm_tag"), 0) % INT32_MAX),
                          .in_bytes = bytes,
                          .out_bytes = UNKNOWN,
                          .in_splits = UNKNOWN,
                          .out_splits = UNKNOWN};
    if (call->kind == CALL_BARRIER)
        call->in_bytes = 0;
    return (bytes <= MAX_TRACE_BYTES || decline(status, "its comm_size is more than 1 TiB")) &&
           rank_trace_group(trace, name, &call->group, status);
}

/* A trace that names no streams has one for the host, one for computing, and one for each group's
 * collectives. Its sends and receives all run at once. */
static bool find_stream(rank_trace *trace, const Chakra__Node *message, chakra_node *node,
                        status *status)
{
    const int64_t stream = node->is_on_host ? UNKNOWN : number_of(message, "stream"),
                  number = stream == UNKNOWN ? number_of(message, "tid") : stream;
    char name[LABEL_BYTES];
    if (number != UNKNOWN)
        snprintf(name, sizeof name, "%s %" PRId64, node->is_on_host ? "thread" : "stream", number);
    else if (!node->communicates)
        snprintf(name, sizeof name, "%s", node->is_on_host ? "host" : "compute");
    else if (!is_point_to_point(node->call.kind))
        snprintf(name, sizeof name, "group %d", node->call.group);
    else
        return true;
    return rank_trace_stream(trace, name, &node->stream, status);
}

static bool keep_lists(chakra_nodes *nodes, const Chakra__Node *message, chakra_node *node)
{
    bool kept = node->is_on_host ||
                (read_tensors(nodes, message->inputs) && read_tensors(nodes, message->outputs));
    node->tensors = nodes->tensors.count - node->first_tensor;
    for (int i = 0; kept && i < node->data_dependencies; i++)
        kept = array_append(&nodes->dependencies, message->data_dependencies[i]);
    for (int i = 0; kept && i < node->control_dependencies; i++)
        kept = array_append(&nodes->dependencies, message->control_dependencies[i]);
    return kept;
}

static bool add_node(chakra_nodes *nodes, const Chakra__Node *message, status *status)
{
    rank_trace *trace = nodes->trace;
    const char *name = message->name ? message->name : "";
    if (nodes->nodes.count == MAX_TRACE_EVENTS ||
        nodes->dependencies.count + nodes->tensors.count > MAX_LIST_ITEMS)
        return decline(status, "the trace has more than %d nodes, or %d dependencies and tensors",
                       MAX_TRACE_EVENTS, MAX_LIST_ITEMS);
    if (message->duration_us > (uint64_t)MAX_TRACE_US)
        return reject(status, "it takes more than %.0f days", MAX_TRACE_US / 86400e6);
    chakra_node node = {
        message->id,
        (double)message->start_us,
        (double)message->duration_us,
        .is_on_host = message->type == METADATA_NODE || number_of(message, "is_cpu_op") > 0,
        .communicates = message->type >= SEND_NODE && message->type <= COLLECTIVE_NODE,
        .stream = UNKNOWN,
        .first_dependency = nodes->dependencies.count,
        .data_dependencies = (int)message->n_data_dependencies,
        .control_dependencies = (int)message->n_control_dependencies,
        .first_tensor = nodes->tensors.count};
    nodes->is_from_pytorch |= attribute_of(message, "tid") != NULL;
    nodes->has_times |= !node.communicates && node.length_us > 0;
    nodes->has_operation_counts |= number_of(message, "num_ops") > 0;
    trace->steps += strncmp(name, "ProfilerStep#", strlen("ProfilerStep#")) == 0;
    const bool lists_groups =
        strstr(name, "process_group:init") && message->inputs && message->inputs->text;
    return (!lists_groups || read_groups(trace, message->inputs->text, status)) &&
           (!node.communicates || read_call(trace, message, &node.call, status)) &&
           find_stream(trace, message, &node, status) &&
           ((keep_lists(nodes, message, &node) && array_append(&nodes->nodes, node)) ||
            out_of_memory(status));
}

/* ---- Messages ---- */

static bool read_exactly(trace_file *file, uint8_t *buffer, size_t bytes, status *status)
{
    for (size_t got = 0; bytes; buffer += got, bytes -= got) {
        if (!trace_file_read(file, buffer, bytes, &got, status))
            return false;
        if (!got)
            return reject(status, "truncated at byte %" PRId64, file->offset);
    }
    return true;
}

/* Reads the varint before a message. `bytes` gets UNKNOWN at the end of the file. */
static bool read_length(trace_file *file, int64_t *bytes, status *status)
{
    enum { DIGIT_BITS = 7, HAS_MORE = 1 << DIGIT_BITS };
    uint8_t digit = 0;
    size_t got = 0;
    if (!trace_file_read(file, &digit, 1, &got, status))
        return false;
    *bytes = got ? digit % HAS_MORE : UNKNOWN;
    for (int shift = DIGIT_BITS; digit & HAS_MORE && shift < 32; shift += DIGIT_BITS) {
        if (!read_exactly(file, &digit, 1, status))
            return false;
        *bytes |= (int64_t)(digit % HAS_MORE) << shift;
    }
    return (*bytes <= MAX_MESSAGE_BYTES && !(digit & HAS_MORE)) ||
           reject(status, "longer than %d MiB, so it is no message of Chakra's",
                  MAX_MESSAGE_BYTES >> 20);
}

static bool add_message(chakra_nodes *nodes, const uint8_t *data, size_t bytes, bool is_first,
                        status *status)
{
    ProtobufCMessage *message = protobuf_c_message_unpack(
        is_first ? &chakra__metadata__descriptor : &chakra__node__descriptor, NULL, bytes, data);
    if (!message)
        return reject(status, "not Chakra's %s", is_first ? "metadata" : "form of a node");
    const bool added = is_first || add_node(nodes, (const Chakra__Node *)message, status);
    protobuf_c_message_free_unpacked(message, NULL);
    return added;
}

bool chakra_nodes_read(chakra_nodes *nodes, trace_file *file, status *status)
{
    for (;;) {
        const int64_t offset = file->offset;
        int64_t bytes = 0;
        bool read = read_length(file, &bytes, status);
        if (read && bytes == UNKNOWN)
            return nodes->nodes.count || reject(status, "the trace has no nodes");
        uint8_t *data = read ? malloc((size_t)bytes + 1) : NULL;
        read = read && (data || out_of_memory(status)) &&
               read_exactly(file, data, (size_t)bytes, status) &&
               add_message(nodes, data, (size_t)bytes, offset == 0, status);
        free(data);
        if (!read)
            return add_context(status, "the message at byte %" PRId64, offset);
    }
}

void chakra_nodes_free(chakra_nodes *nodes)
{
    free(nodes->nodes.items);
    free(nodes->dependencies.items);
    free(nodes->tensors.items);
}
