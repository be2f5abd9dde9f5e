/* This host's RDMA ports, and which of them a rank uses. It needs no verbs header. */
#pragma once

#include "array.h"
#include "status.h"
#include "system/device_filter.h"

#include <netinet/in.h>

enum { MAX_QUEUE_PAIRS = 8, AUTOMATIC_GID = -1 };

/* The most NICs that one rank uses: all those of a DGX, and twice a GPU's on AWS's p5. */
enum { MAX_RAILS = 8 };

typedef struct verbs_settings {
    device_filter nics;
    bool is_gid_for_roce; /* NCCL does not apply its GID index to InfiniBand */
    int gid_index, partition_index, queue_pairs;
    int timeout; /* 4.096 µs times two to this power */
    int traffic_class, service_level;
} verbs_settings;

typedef struct rdma_port {
    char device[64], name[72];
    char why_unused[128]; /* why it is not used, or empty */
    char details[80];     /* how it is addressed or driven, in words */
    double gigabits;      /* or 0 if it is not known */

    /* Of verbs. */
    struct in6_addr gid;
    int gid_index;
    int mtu; /* an ibv_mtu */
    uint16_t lid;
    uint8_t number; /* always 1 for ofi */
    bool is_ethernet, needs_gid;

    /* Of ofi. */
    char provider[64];
    char bus_id[20];      /* on PCI, or empty */
    bool needs_no_switch; /* for GPUDirect: hosts with EFA or Slingshot are built for it without */

    /* Set by ports_keep_nearest(). */
    bool shares_switch; /* with the GPU, on PCI */
    int affinity;
} rdma_port;

typedef ARRAY(rdma_port) port_list;

typedef enum transport_state {
    TRANSPORT_ABSENT, /* the host has no device */
    TRANSPORT_USABLE,
    TRANSPORT_UNUSABLE,  /* no port can be used, or a setting is wrong */
    TRANSPORT_UNMATCHED, /* the user's list of NICs matches no port */
    TRANSPORT_STATES
} transport_state;

/* These two are the verbs transport's. */
transport_state verbs_list_ports(port_list *ports, status *status);
transport_state verbs_availability(status *status);

/* The steps of listing ports. Finding fails only for want of memory, and choosing sets `why_unused`
 * in each port that is not to be used. */
bool verbs_settings_read(verbs_settings *settings, status *status);
bool ports_find(port_list *ports, const verbs_settings *settings);
transport_state ports_choose(port_list *ports, const char *transport, const device_filter *nics,
                             status *status);

/* TUTTI_NICS or, for verbs, NCCL_IB_HCA. */
device_filter nics_filter(bool is_for_verbs);

/* Adds the ports that the kernel has, each with this reason not to use it. */
bool ports_add_unusable(port_list *ports, const char *why_unused);

/* Fills in the name from the device and the number. */
void port_name(rdma_port *port);

/* Keeps the usable ports that are nearest to the GPU with this PCI address or, if that is
 * empty, to this thread's cores. */
bool ports_keep_nearest(port_list *ports, const char *bus_id, status *status);

/* Sorts the ports by name, so that like hosts agree on the rails. Of more than MAX_RAILS it keeps
 * those that fall to the rank at this place on its host. */
void ports_keep_rails(port_list *ports, int place);
