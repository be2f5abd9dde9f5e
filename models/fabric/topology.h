/* A real cluster's nodes, switches and cables, as one of its own files describes them. */
#pragma once

#include "array.h"
#include "index_map.h"
#include "status.h"

/* A million NICs under three tiers of switches have three million cables. */
enum { NO_RACK = -1, MAX_CABLES = 1 << 22 };

/* A cable with this latency has 2 km of fibre or more, so it leaves the building. */
enum { LONG_CABLE_US = 10 };

/* A node or a switch. */
typedef struct vertex {
    char *name;
    int line; /* which of the lines that were read describes it, or 0 if it is only mentioned */
    int rack; /* of a node, or a mark that the leaves of one rack share */
    bool forwards; /* a node that has a router, or a switch that is one */
    int router;    /* of such a node: its number among the switches */
} vertex;

typedef ARRAY(vertex) vertex_list;

/* A cable from a node to a switch, between two switches or, until the nodes have their routers,
 * between two nodes. */
typedef struct cable {
    int lower, upper;
    bool is_from_node;
    int line;
    int count; /* side by side, or 0 if the file says only that `lower` is under `upper` */
    double bytes_per_us; /* of each, or 0 for a NIC's */
    double latency_us;
    bool has_latency, is_to_node;
    bool may_forward; /* its node may pass traffic on between it and the node's other cables */
} cable;

typedef struct topology {
    vertex_list nodes, switches;
    struct index_map node_names, switch_names;
    ARRAY(cable) cables;
    int64_t expected_cables;

    /* A node's rack is that of its first leaf. With rails, all of a node's leaves are one rack. */
    int racks;
    bool has_rails;

    char assumed[512];      /* what was assumed where the file is silent */
    uint64_t digest;        /* of the text of the file, and of all that it includes */
    size_t text_bytes;      /* of all those files */
    bool is_format_certain; /* its reader has met something that only this format has */
} topology;

void topology_free(topology *topology);

/* The number of a host's node, or -1. Slurm's name for a host usually lacks the domain, so the node
 * with the longest name that ends at a dot, or at the host's end, is taken. */
int topology_find_host(const topology *topology, const char *host);

/* ---- For the readers ---- */

/* Each finds the node or switch of that name, and adds it if it is new. */
bool topology_node(topology *topology, const char *name, int *node, status *status);
bool topology_switch(topology *topology, const char *name, int *index, status *status);

/* Counts cables towards the limit, before any work is done on them. */
bool topology_expect(topology *topology, int64_t cables, status *status);

bool topology_connect(topology *topology, cable cable, status *status);

/* Gives each node its rack, and a router if it forwards, once all the cables are there. */
bool topology_finish(topology *topology, status *status);

/* For topology_finish(). The first adds the routers, and marks the racks of nodes with no switch.
 */
bool topology_find_routers(topology *topology, status *status);
void topology_move_cables_to_routers(topology *topology);

#define topology_assume(topology, format, ...)                               \
    text_append((topology)->assumed, sizeof(topology)->assumed, "%s" format, \
                *(topology)->assumed ? "; " : "", __VA_ARGS__)
