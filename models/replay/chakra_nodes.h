/* The nodes of a Chakra trace, as they are in its file. */
#pragma once

#include "rank_trace.h"
#include "trace_file.h"

/* The bytes of a tensor, within the storage that it may share with others. */
typedef struct tensor_range {
    uint64_t storage;
    double begin, end;
} tensor_range;

typedef struct chakra_node {
    uint64_t id;
    double start_us, length_us; /* the first is 0 in most traces */
    bool is_on_host, communicates;
    int stream;       /* on which it takes its turn, or UNKNOWN */
    traced_call call; /* if it communicates; `in_bytes` may be UNKNOWN */
    int first_dependency, data_dependencies, control_dependencies; /* in that order */
    int first_tensor, tensors;
} chakra_node;

typedef struct chakra_nodes {
    rank_trace *trace; /* which gets the streams, groups and steps */
    bool is_from_pytorch;
    bool has_times, has_operation_counts; /* of its computing */
    ARRAY(chakra_node) nodes;
    ARRAY(uint64_t) dependencies;
    ARRAY(tensor_range) tensors;
} chakra_nodes;

/* A failure names its byte. */
bool chakra_nodes_read(chakra_nodes *nodes, trace_file *file, status *status);
void chakra_nodes_free(chakra_nodes *nodes);
