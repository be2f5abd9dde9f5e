/* The cluster that real ranks run on, as the user describes it. It gives a communicator's view its
 * links. The runtime reads no machine or topology file: models/fabric/real_cluster.c does that. */
#pragma once

#include "status.h"

#include <stdint.h>
#include <tutti/plan.h>

enum { UNKNOWN_LOCATION = -1 };

/* Where a rank is in the whole job, which may be larger than its communicator. */
typedef struct rank_location {
    int32_t node, nodes; /* its node's number, and how many the job has */
    int32_t rack,
        racks;         /* likewise for its rack; `racks` is 0 until a communicator has settled it */
    int32_t gpu, gpus; /* its number on that node, and how many ranks the job has there */
    int32_t most_gpus; /* that the job has on any node */
    int32_t topology_node;
} rank_location;

typedef struct cluster_description cluster_description;
struct cluster_description {
    uint64_t digest;   /* which all of a communicator's ranks must share */
    bool is_full_mesh; /* every two GPUs of a node have NVLinks of their own */

    /* Finds a host or node in the topology file, if there is one. */
    bool (*find_node)(const cluster_description *cluster, const char *name, rank_location *location,
                      status *status);

    /* Gives the view its links, which last until `detach` is called with the result. NULL on
     * failure. */
    void *(*attach)(const cluster_description *cluster, tutti_view *view,
                    const rank_location *locations, status *status);
    void (*detach)(void *links);
};

/* Reads the variables that describe a cluster, and leaves `*cluster` alone if none is set. The
 * result lasts as long as the process. This is NULL in a program that lacks the readers. */
extern bool (*cluster_variables_reader)(const cluster_description **cluster, status *status);

/* This rank's location, as far as its launcher's variables and the name of its node tell. */
bool location_find(rank_location *location, const cluster_description *cluster, const char *node,
                   status *status);

/* Where the ranks' own locations are unknown, or contradict the view, they follow the view instead.
 * False when there is no memory. */
bool locations_settle(rank_location *locations, const tutti_view *view);
