/* Reads what PyTorch's versions record of a collective and of its process group. */
#include "kineto_profile.h"

#include "numbers.h"
#include "plan/view.h"
#include "text.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Lists ---- */

typedef ARRAY(int64_t) number_list;

/* Reads the numbers at the start of a list such as [0, 8, 16]. PyTorch cuts a long one short with
 * three dots. */
static bool read_numbers(const char *text, number_list *numbers, status *status)
{
    for (char *end = NULL; isdigit((unsigned char)*(text += strspn(text, "[, "))); text = end) {
        const int64_t number = strtoll(text, &end, 10);
        if (!array_append(numbers, MIN(number, MAX_TRACE_BYTES)))
            return out_of_memory(status);
    }
    return true;
}

/* The elements of the first few tensors in a list of shapes such as [[4,8],[]], or UNKNOWN. */
static int64_t count_elements(const char *shapes, int tensors)
{
    if (strncmp(shapes, "[[", 2) != 0)
        return UNKNOWN;
    double all = 0;
    for (const char *at = shapes + 1; tensors-- > 0 && (at = strchr(at, '['));) {
        double elements = 1;
        for (char *end = NULL; isdigit((unsigned char)*(at += strspn(at, "[, "))); at = end) {
            elements *= (double)strtoll(at, &end, 10);
            elements = MIN(elements, (double)MAX_TRACE_BYTES);
        }
        all = MIN(all + elements, (double)MAX_TRACE_BYTES);
    }
    return (int64_t)all;
}

/* ---- Groups ---- */

/* The stride of a list that was cut short, if what is left of it has one. Otherwise 0. */
static int64_t stride_of(const number_list *ranks)
{
    const int64_t stride = ranks->count > 2 ? ranks->items[1] - ranks->items[0] : 0;
    for (int i = 2; i < ranks->count; i++)
        if (ranks->items[i] - ranks->items[i - 1] != stride)
            return 0;
    return stride;
}

/* `known` has the group's size, first rank and stride, each of which may be UNKNOWN. */
static bool describe_group(process_group *group, const char *purpose, const char *listed,
                           rank_list known, status *status)
{
    process_group_set_purpose(group, purpose);
    if (group->ranks)
        return true;
    group->size = known.size > 0 ? (int)known.size : group->size;
    number_list ranks = {0};
    bool described = read_numbers(listed, &ranks, status);
    if (ranks.count && !strstr(listed, "..."))
        known = (rank_list){ranks.count, .ranks = ranks.items};
    else if (ranks.count && stride_of(&ranks) > 0)
        known = (rank_list){known.size, ranks.items[0], stride_of(&ranks), NULL};
    if (known.ranks || (known.size > 0 && known.first >= 0 && known.stride > 0))
        described = described && process_group_set_ranks(group, known, status);
    free(ranks.items);
    return described;
}

bool profile_add_group(profile *profile, const kineto_record *config, status *status)
{
    const char *const *fields = config->fields;
    const char *name = fields[*fields[FIELD_CONFIG_NAME] ? FIELD_CONFIG_NAME : FIELD_CONFIG_ID];
    const rank_list known = {field_number(config, FIELD_CONFIG_SIZE, MAX_RANKS), UNKNOWN, UNKNOWN,
                             NULL};
    int index = 0;
    return rank_trace_group(profile->trace, name, &index, status) &&
           describe_group(&profile->trace->groups.items[index], fields[FIELD_CONFIG_PURPOSE],
                          fields[FIELD_CONFIG_RANKS], known, status);
}

/* Without a name, groups are told apart by their ranks or their size. */
static bool find_group(rank_trace *trace, const kineto_record *record, int *index, status *status)
{
    const char *const *fields = record->fields;
    const rank_list known = {field_number(record, FIELD_GROUP_SIZE, MAX_RANKS),
                             field_number(record, FIELD_GROUP_FIRST, MAX_RANKS),
                             field_number(record, FIELD_GROUP_STRIDE, MAX_RANKS), NULL};
    const char *name = fields[*fields[FIELD_GROUP_NAME] ? FIELD_GROUP_NAME : FIELD_GROUP_ID];
    char unnamed[LABEL_BYTES] = "";
    if (!*name && known.size > 0)
        text_format(unnamed, sizeof unnamed, "%d ranks %s", (int)known.size,
                    fields[FIELD_GROUP_RANKS]);
    return rank_trace_group(trace, *name ? name : unnamed, index, status) &&
           describe_group(&trace->groups.items[*index], fields[FIELD_GROUP_PURPOSE],
                          fields[FIELD_GROUP_RANKS], known, status);
}

/* ---- Calls ---- */

static void keep_letters(const char *text, char letters[LABEL_BYTES])
{
    int count = 0;
    for (; *text && count < LABEL_BYTES - 1; text++)
        if (isalpha((unsigned char)*text))
            letters[count++] = (char)tolower((unsigned char)*text);
    letters[count] = '\0';
}

/* The names vary: "_allgather_base", "all_gather_into_tensor_coalesced", "nccl:all_gather". */
static call_kind kind_named(const char *name)
{
    char letters[LABEL_BYTES], part[LABEL_BYTES];
    keep_letters(name, letters);
    call_kind kind = 0;
    for (; kind < CALL_KINDS; kind++) {
        keep_letters(call_kind_name((int)kind), part);
        if (strstr(letters, part))
            break;
    }
    return kind;
}

/* The name is ATen's or C++'s, and may start a list. A type that Tutti lacks becomes one of the
 * same size. Returns the bytes of an element, or 0. */
static int read_type(const char *name, data_type *type)
{
    static const struct {
        const char *start;
        data_type type;
    } types[] = {
        {"float8_e5m2", TYPE_FLOAT8_E5M2},
        {"float8", TYPE_FLOAT8_E4M3},
        {"float4", TYPE_UINT8},
        {"float", TYPE_FLOAT32},
        {"double", TYPE_FLOAT64},
        {"half", TYPE_FLOAT16},
        {"bfloat16", TYPE_BFLOAT16},
        {"long", TYPE_INT64},
        {"int", TYPE_INT32},
        {"short", TYPE_FLOAT16},
        {"char", TYPE_INT8},
        {"signed char", TYPE_INT8},
        {"byte", TYPE_UINT8},
        {"unsigned char", TYPE_UINT8},
        {"bool", TYPE_UINT8},
        {"uint16", TYPE_FLOAT16},
        {"uint32", TYPE_UINT32},
        {"uint64", TYPE_UINT64},
        {"complexfloat", TYPE_FLOAT64},
    };
    name += *name == '[';
    name += strncmp(name, "c10::", strlen("c10::")) == 0 ? strlen("c10::") : 0;
    for (int i = 0; i < COUNT_OF(types); i++)
        if (strncasecmp(name, types[i].start, strlen(types[i].start)) == 0)
            return type_bytes(*type = types[i].type);
    return 0;
}

static int64_t bytes_of(int64_t elements, int element_bytes)
{
    return elements < 0 || !element_bytes ? UNKNOWN : elements * element_bytes;
}

/* Keeps the list only if it has a number for each rank of the group. */
static bool read_splits(rank_trace *trace, const char *text, int ranks, int *first, status *status)
{
    number_list splits = {0};
    bool read = read_numbers(text, &splits, status);
    *first = splits.count == ranks && !strstr(text, "...") ? trace->splits.count : UNKNOWN;
    for (int i = 0; read && *first != UNKNOWN && i < ranks; i++)
        read = array_append(&trace->splits, splits.items[i]) || out_of_memory(status);
    if (*first == UNKNOWN && strcmp(text, "[]") != 0) /* which means equal splits */
        trace->assumptions |= ASSUMES_SPLITS;
    free(splits.items);
    return read;
}

/* A send or a receive has its peer's place in the group where a collective has its root's. */
static bool read_parameters(rank_trace *trace, const kineto_record *record, traced_call *call,
                            status *status)
{
    const int element_bytes = read_type(record->fields[FIELD_TYPE], &call->type);
    call->in_bytes =
        bytes_of(field_number(record, FIELD_IN_ELEMENTS, MAX_TRACE_BYTES), element_bytes);
    call->out_bytes =
        bytes_of(field_number(record, FIELD_OUT_ELEMENTS, MAX_TRACE_BYTES), element_bytes);
    if (call->kind == CALL_RECV)
        call->in_bytes = MAX(call->in_bytes, call->out_bytes);
    call->root = (int)field_number(record, FIELD_ROOT_OR_PEER, MAX_RANKS);
    call->peer = (int)field_number(
        record, call->kind == CALL_SEND ? FIELD_DESTINATION : FIELD_SOURCE, MAX_RANKS);
    if (!element_bytes && *record->fields[FIELD_TYPE])
        return decline(status, "a collective has the type '%s', whose size Tutti does not know",
                       record->fields[FIELD_TYPE]);
    if (!find_group(trace, record, &call->group, status))
        return false;
    const int ranks = trace->groups.items[call->group].size;
    return call->kind != CALL_ALLTOALL ||
           (read_splits(trace, record->fields[FIELD_IN_SPLITS], ranks, &call->in_splits, status) &&
            read_splits(trace, record->fields[FIELD_OUT_SPLITS], ranks, &call->out_splits, status));
}

/* An annotation has the tensors that are sent, of which a coalesced call has several. A scatter's
 * has what is received. So has the first input of an operator, unless that is a list. */
static void read_shape(const kineto_record *record, comm_record *described)
{
    traced_call *call = &described->call;
    const bool is_annotation = described->source == FROM_ANNOTATION;
    const int64_t bytes =
        bytes_of(count_elements(record->fields[FIELD_SHAPES], is_annotation ? INT_MAX : 1),
                 read_type(record->fields[FIELD_SHAPE_TYPES], &call->type));
    if (is_annotation)
        call->in_bytes = bytes;
    if (!is_annotation || call->kind == CALL_SCATTER)
        call->out_bytes = bytes;
}

/* In older versions a peer or a root is only in an operator's first number, with record_shapes, or
 * in an annotation such as "nccl:recv 1<-0". */
static int read_root(const kineto_record *record, const comm_record *described)
{
    const call_kind kind = described->call.kind;
    const char *before = described->source == FROM_OPERATOR
                             ? strchr(record->fields[FIELD_SCALARS], '[')
                             : strrchr(record->fields[FIELD_NAME], kind == CALL_SEND ? '>' : '-');
    if (!before || !isdigit((unsigned char)before[1]) ||
        !(is_point_to_point(kind) || kind == CALL_BROADCAST))
        return UNKNOWN;
    const long root = strtol(before + 1, NULL, 10);
    return root < MAX_RANKS ? (int)root : UNKNOWN;
}

bool profile_add_comm_record(profile *profile, const kineto_record *record, comm_record described,
                             status *status)
{
    const bool has_parameters = described.source >= FROM_KERNEL;
    described.call = (traced_call){
        .kind = kind_named(record->fields[has_parameters ? FIELD_COLLECTIVE : FIELD_NAME]),
        .group = UNKNOWN,
        .root = UNKNOWN,
        .peer = UNKNOWN,
        .in_bytes = UNKNOWN,
        .out_bytes = UNKNOWN,
        .in_splits = UNKNOWN,
        .out_splits = UNKNOWN};
    if (described.source == FROM_PARAM_COMMS && described.call.kind == CALL_KINDS)
        return true; /* a wait, or a version that says nothing here */
    if (!has_parameters) {
        read_shape(record, &described);
        described.call.root = read_root(record, &described);
    }
    return (!has_parameters || described.call.kind == CALL_KINDS ||
            read_parameters(profile->trace, record, &described.call, status)) &&
           (array_append(&profile->comm_records, described) || out_of_memory(status));
}
