/* Streams the JSON that PyTorch's profiler (Kineto) writes, one record at a time. */
#pragma once

#include "trace_file.h"

/* X(constant, key). An event's own keys and those of its "args" are taken together. */
#define FOR_EACH_KINETO_FIELD(X)                                 \
    X(FIELD_PHASE, "ph")                                         \
    X(FIELD_CATEGORY, "cat")                                     \
    X(FIELD_NAME, "name")                                        \
    X(FIELD_THREAD, "tid")                                       \
    X(FIELD_START, "ts")                                         \
    X(FIELD_DURATION, "dur")                                     \
    X(FIELD_CORRELATION, "correlation")                          \
    X(FIELD_OPERATOR, "External id")                             \
    X(FIELD_DEVICE, "device")                                    \
    X(FIELD_STREAM, "stream")                                    \
    X(FIELD_AWAITED_STREAM, "wait_on_stream")                    \
    X(FIELD_AWAITED_RECORD, "wait_on_cuda_event_record_corr_id") \
    X(FIELD_SHAPES, "Input Dims")                                \
    X(FIELD_SHAPE_TYPES, "Input type")                           \
    X(FIELD_SCALARS, "Concrete Inputs")                          \
    X(FIELD_COLLECTIVE, "Collective name")                       \
    X(FIELD_TYPE, "dtype")                                       \
    X(FIELD_IN_ELEMENTS, "In msg nelems")                        \
    X(FIELD_OUT_ELEMENTS, "Out msg nelems")                      \
    X(FIELD_IN_SPLITS, "In split size")                          \
    X(FIELD_OUT_SPLITS, "Out split size")                        \
    X(FIELD_ROOT_OR_PEER, "Rank")                                \
    X(FIELD_SOURCE, "Src Rank")                                  \
    X(FIELD_DESTINATION, "Dst Rank")                             \
    X(FIELD_GROUP_NAME, "Process Group Name")                    \
    X(FIELD_GROUP_ID, "Process Group ID")                        \
    X(FIELD_GROUP_PURPOSE, "Process Group Description")          \
    X(FIELD_GROUP_RANKS, "Process Group Ranks")                  \
    X(FIELD_GROUP_SIZE, "Group size")                            \
    X(FIELD_GROUP_FIRST, "Global rank start")                    \
    X(FIELD_GROUP_STRIDE, "Global rank stride")                  \
    X(FIELD_RANK, "rank")                                        \
    X(FIELD_WORLD, "world_size")                                 \
    X(FIELD_CONFIG_NAME, "pg_name")                              \
    X(FIELD_CONFIG_ID, "pg_id")                                  \
    X(FIELD_CONFIG_PURPOSE, "pg_desc")                           \
    X(FIELD_CONFIG_SIZE, "pg_size")                              \
    X(FIELD_CONFIG_RANKS, "ranks")

#define AS_CONSTANT(constant, key) constant,
typedef enum kineto_field { FOR_EACH_KINETO_FIELD(AS_CONSTANT) KINETO_FIELDS } kineto_field;
#undef AS_CONSTANT

typedef enum record_kind {
    RECORD_EVENT, /* an item of "traceEvents" */
    RECORD_JOB,   /* "distributedInfo" */
    RECORD_GROUP, /* an item of its "pg_config" */
} record_kind;

/* Each value is text, and empty if it is absent. PyTorch's versions differ in whether they quote
 * numbers and lists, so a list is written out again, without quotes or leading empty texts:
 * [[4,8],[]]. */
typedef struct kineto_record {
    record_kind kind;
    const char *fields[KINETO_FIELDS];
} kineto_record;

typedef bool record_visitor(void *context, const kineto_record *record, status *status);

/* A failure names its line and byte. `is_trace` says, even then, whether the file began as a
 * profiler's trace does. */
bool kineto_json_read(trace_file *file, record_visitor *visit, void *context, bool *is_trace,
                      status *status);

/* The whole number that the field holds, if it is from 0 to `most`. Otherwise -1. */
int64_t field_number(const kineto_record *record, kineto_field field, int64_t most);
