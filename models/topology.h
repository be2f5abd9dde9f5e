/* A real cluster's nodes, switches and cables, as one of its own files describes them. */
#pragma once

#include "array.h"
#include "numbering.h"
#include "status.h"

enum { NO_RACK = -1, MOST_CABLES = 1 << 23 };

/* A node or a switch. */
typedef struct vertex {
    char *name;
    int line; /* where the file describes it, or 0 if it is only mentioned */
    int rack; /* of a node, or that a switch is the first leaf of */
} vertex;

typedef ARRAY(vertex) vertex_list;

/* From a node to a switch, or from a switch to one above it. */
typedef struct cable {
    int lower, upper;
    bool is_from_node;
    int line;
} cable;

typedef struct topology {
    vertex_list nodes, switches;
    struct numbering node_names, switch_names;
    ARRAY(cable) cables;
    int racks; /* a node's rack is the first switch that it has a cable to */
} topology;

/* NULL on failure. */
topology *topology_read(const char *path, status *status);
void topology_free(topology *topology);

/* ---- For the readers ---- */

/* Each finds the one of that name, which is added if it is new. */
bool topology_node(topology *topology, const char *name, int *node, status *status);
bool topology_switch(topology *topology, const char *name, int *index, status *status);

bool topology_connect(topology *topology, cable cable, status *status);

/* It may change the text. A failure leaves `*line` at the cause, or at 0. */
bool slurm_read(topology *topology, char *text, int *line, status *status);
