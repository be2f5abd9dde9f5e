/* This host's RDMA ports, and which of them a rank uses. It needs no verbs header. */
#pragma once

#include "array.h"
#include "status.h"

#include <netinet/in.h>

enum { MOST_QUEUE_PAIRS = 8, AUTOMATIC_GID = -1 };

typedef struct verbs_settings {
    const char *nics; /* mlx5_0,mlx5_1:2, or NULL */
    int gid_index, partition_index, queue_pairs;
    int timeout; /* 4.096 µs times two to this power */
    int traffic_class, service_level;
    bool allows_gpudirect, insists_on_gpudirect;
} verbs_settings;

typedef struct rdma_port {
    char device[64], name[72];
    uint8_t number;
    char flaw[128]; /* why it is not used, or empty */
    bool is_ethernet, needs_gid;
    double gigabits;
    uint16_t lid;
    int mtu; /* an ibv_mtu */
    int gid_index;
    struct in6_addr gid;
    const char *gid_kind;

    /* Set by ports_keep_nearest(). */
    int nearness;
    bool shares_switch; /* with the GPU, on PCI */
} rdma_port;

typedef ARRAY(rdma_port) port_list;

/* Reads the settings and lists every port. It declines if all have a flaw. The list needs freeing
 * either way. */
bool ports_list(port_list *ports, verbs_settings *settings, status *status);

/* Keeps those without a flaw that are nearest to the GPU with this PCI address or, if that is
 * empty, to this thread's cores. */
bool ports_keep_nearest(port_list *ports, const char *bus_id, status *status);
