/* A path is one way for data to travel, such as peer access or a transport. Its links are those
 * that take it, on all the hosts. They are each other's peers, and should be about as fast. */
#pragma once

#include "probe.h"

enum { NO_GPU = -1 };

typedef struct link_end {
    int host, gpu;
    const char *nic; /* the one that it must use, or NULL */
} link_end;

/* One direction between two ranks of a probe. A multicast probe has one link, from rank 0 to 0. */
typedef struct path_link {
    int probe, from, to;
    link_result best;     /* of all the passes */
    double latest_per_us; /* bytes, in the last pass */
    bool seems_slow;      /* in every pass so far */
} path_link;

typedef struct probe {
    link_end ends[2]; /* within a node, the first stands for all ranks: see probe_end() */
    int ranks;
    int first_link;
    int batch; /* probes of one batch run at the same time */
    struct status status;
    bool shares_gpu;
    bool is_settled;                              /* so later passes leave it out */
    char nics[2][sizeof((probe_report){0}.nics)]; /* that its ends did use, between nodes */
} probe;

typedef struct route_count {
    char route[sizeof((probe_report){0}.route)];
    int ranks;
} route_count;

typedef struct path {
    char name[32];
    probe_kind kind;
    tutti_net net;
    ARRAY(probe) probes;
    ARRAY(path_link) links;
    int batches;
    int passes;  /* that have ended */
    int control; /* the link that the others are held against */
    ARRAY(route_count) routes;
} path;

typedef ARRAY(path) path_list;

/* Every path that some host has. The hosts must outlast the list, which needs freeing even after a
 * failure. */
bool paths_plan(path_list *paths, const host_survey *hosts, int host_count, status *status);
void paths_free(path_list *paths);

/* Where one of a probe's ranks runs. */
link_end probe_end(const path *path, const probe *probe, int rank);

static inline bool path_is_on_gpus(const path *path)
{
    return path->probes.items[0].ends[0].gpu != NO_GPU;
}
