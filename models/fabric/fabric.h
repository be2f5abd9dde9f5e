/* A cluster's links, and the paths that messages take over them. Links are one-way. */
#pragma once

#include "machine/node.h"
#include "switch_graph.h"

typedef struct gpu_address {
    int node, local_rank;
} gpu_address;

typedef struct fabric {
    const struct machine *machine;
    const struct layout *layout;
    struct switch_graph switch_graph;
    node_links node;

    gpu_address *gpus; /* by rank */
    int *node_domains; /* each node's NVLink domain, numbered in the order of the nodes */
    int domains;

    int first_nic_link, first_trunk_link, link_count;
    double *bytes_per_us; /* by link; it may be infinite, or 0 for one that is down */

    /* These are NULL without faults. */
    double *late_us;           /* by link */
    fault_effect *gpu_effects; /* by rank */
    fault_set link_faults;
} fabric;

/* The links inside each node are numbered first, then the NICs', and then the trunks'. */
static inline int fabric_node_link(const fabric *fabric, int node, int link)
{
    return node * fabric->node.count + link;
}

static inline int fabric_nvlink(const fabric *fabric, gpu_address gpu, int which)
{
    return fabric_node_link(fabric, gpu.node, node_nvlink(&fabric->node, gpu.local_rank, which));
}

enum { NO_LINK = -1 };

typedef struct path {
    int links[2 * MAX_GPUS_PER_NODE + 1]; /* without those of unlimited rate; a bus may recur */
    int link_count;
    double latency_us;
    double inflation; /* bytes on the links for each byte of payload */
    int nic_link;     /* by which it leaves its node, or NO_LINK if none has a limited rate */
    int first_switch, last_switch, hops; /* of a remote path; `hops` counts the trunks between */
    bool streams;           /* data leaves while the lane is still writing it, not afterwards */
    bool is_remote;         /* the path goes through NICs */
    bool is_through_switch; /* it is a reduction or a multicast */
    bool varies;            /* another connection between the same ranks may take another path */
} path;

/* The fabric needs fabric_free() even after a failure. Routing never changes its links. */
bool fabric_create(fabric *fabric, const fabric_config *fabric_config, status *status);
void fabric_free(fabric *fabric);

/* For fabric_create(). Declines a fault on something that the cluster lacks. */
bool fabric_apply_faults(fabric *fabric, status *status);

/* Fails with a timeout if one of these ranks is dead. */
bool fabric_check_alive(const fabric *fabric, const int *members, int size, status *status);

/* The position, among its node's NICs, of the NIC that a rank uses. */
int fabric_rail_of(const fabric *fabric, int rank);

typedef struct path_request {
    int from, to;  /* ranks */
    uint64_t flow; /* what ECMP hashes besides them */

    /* NCCL's messages may pass through other GPUs: to the receiver's rail, as with PXN, or between
     * two GPUs with no NVLink of their own, as with NVB. Other messages do so only where there
     * is no other way. */
    bool follows_nccl;
} path_request;

/* The path of one connection between two ranks. It depends only on the arguments. The connections
 * of a collective share a `usage`, which this adds to; NULL routes as on an idle network. If faults
 * leave no path, this fails with a timeout. */
bool fabric_route(const fabric *fabric, trunk_usage *usage, path_request request, path *path,
                  status *status);

/* The path through an NVSwitch that reduces the data of these ranks for `head`, or multicasts the
 * data of `head` to them. */
bool fabric_switch_path(const fabric *fabric, int head, const int *ranks, int count,
                        bool multicasts, path *path, status *status);

/* The links between a rank and a NIC's switch, which becomes the path's `first_switch`. The NIC is
 * that of the GPU `further` places after the rank's. The latency is without nic.latency. False if
 * one of the links is down. */
bool fabric_nic_path(const fabric *fabric, int rank, int further, int direction, path *path);

/* If a link is down, this fails with the timeout of two ranks that have no way `via` something.
 * Otherwise it leaves the status as it is. Returns false. */
bool fabric_time_out(const fabric *fabric, int from, int to, const char *via, status *status);

/* All the links inside a node count as LINK_NVLINK, with its PCI links and its bus. */
typedef enum link_kind { LINK_NVLINK, LINK_NIC, LINK_TRUNK } link_kind;

static inline link_kind fabric_link_kind(const fabric *fabric, int link)
{
    return link < fabric->first_nic_link     ? LINK_NVLINK
           : link < fabric->first_trunk_link ? LINK_NIC
                                             : LINK_TRUNK;
}

/* A link's two ends, by name. Inside a node they are parts of it: gpu2 and nvswitch, or nic1 and
 * fabric. */
typedef struct link_place {
    link_kind kind;
    int node;  /* or -1 between switches */
    int cable; /* its number in the trunk under ECMP; otherwise -1 */
    char source[SWITCH_NAME_BYTES], target[SWITCH_NAME_BYTES];
    bool is_bus, is_pci;
} link_place;

link_place fabric_link_place(const fabric *fabric, int link);

/* What one collective puts on a link. */
typedef struct link_load {
    double bytes;          /* on the wire, with the protocol's flags */
    double overhead_bytes; /* what the link could have carried during per-message overheads */
} link_load;

static inline double link_busy_us(const fabric *fabric, const link_load *loads, int link)
{
    const double bytes = loads[link].bytes + loads[link].overhead_bytes;
    return bytes > 0 ? bytes / fabric->bytes_per_us[link] : 0;
}
