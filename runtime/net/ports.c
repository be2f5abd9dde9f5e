/* Finding the RDMA ports of this host, and the state of each, through the verbs library. */
#include "ports.h"

#include "numbers.h"
#include "text.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

#define why_unused(port, ...) text_append((port)->why_unused, sizeof(port)->why_unused, __VA_ARGS__)

/* Each attribute is a bit that stands for an entry. */
static double gigabits_of(const struct ibv_port_attr *about)
{
    static const double lanes[] = {1, 4, 8, 12, 2}, speeds[] = {2.5, 5, 10, 10, 14, 25, 50, 100};
    const int width = ffs(about->active_width), speed = ffs(about->active_speed);
    return width && width <= COUNT_OF(lanes) && speed ? lanes[width - 1] * speeds[speed - 1] : 0;
}

/* Kinds of GID, from worst to best. RoCE v2 can be routed, and most clusters configure IPv4. */
enum { NO_GID, ROCE_V1, LINK_LOCAL, IPV6, IPV4, INFINIBAND };

static int kind_of(const struct ibv_gid_entry *entry, const struct in6_addr *gid)
{
    return entry->gid_type == IBV_GID_TYPE_IB        ? INFINIBAND
           : entry->gid_type == IBV_GID_TYPE_ROCE_V1 ? ROCE_V1
           : IN6_IS_ADDR_V4MAPPED(gid)               ? IPV4
           : IN6_IS_ADDR_LINKLOCAL(gid)              ? LINK_LOCAL
                                                     : IPV6;
}

static void choose_gid(struct ibv_context *context, rdma_port *port, int count,
                       const verbs_settings *settings)
{
    static const char *const names[] = {[ROCE_V1] = "RoCE v1",
                                        [LINK_LOCAL] = "RoCE v2, link-local",
                                        [IPV6] = "RoCE v2, IPv6",
                                        [IPV4] = "RoCE v2, IPv4",
                                        [INFINIBAND] = "InfiniBand"};
    const int wanted =
        settings->is_gid_for_roce && !port->is_ethernet ? AUTOMATIC_GID : settings->gid_index;
    int best = NO_GID;
    for (int index = 0; index < MIN(count, UINT8_MAX + 1) && best < IPV4; index++) {
        struct ibv_gid_entry entry;
        struct in6_addr gid;
        if ((wanted != AUTOMATIC_GID && index != wanted) ||
            ibv_query_gid_ex(context, port->number, (uint32_t)index, &entry, 0) != 0)
            continue;
        memcpy(&gid, entry.gid.raw, sizeof gid);
        if (kind_of(&entry, &gid) > best) {
            best = kind_of(&entry, &gid);
            port->gid_index = index;
            port->gid = gid;
        }
    }
    if (best != NO_GID)
        text_append(port->details, sizeof port->details, "GID %d (%s)", port->gid_index,
                    names[best]);
    else if (wanted == AUTOMATIC_GID)
        why_unused(port, "it has no GID; give its network interface an address");
    else
        why_unused(port, "it has no GID %d; change or unset %s", wanted,
                   settings->is_gid_for_roce ? "NCCL_IB_GID_INDEX" : "TUTTI_GID_INDEX");
}

static void examine(struct ibv_context *context, rdma_port *port, const verbs_settings *settings)
{
    struct ibv_port_attr about;
    if (ibv_query_port(context, port->number, &about) != 0) {
        why_unused(port, "it cannot be queried");
        return;
    }
    port->is_ethernet = about.link_layer == IBV_LINK_LAYER_ETHERNET;
    port->needs_gid = port->is_ethernet || (about.flags & IBV_QPF_GRH_REQUIRED);
    port->gigabits = gigabits_of(&about);
    port->lid = about.lid;
    port->mtu = (int)about.active_mtu;
    if (context->device->transport_type != IBV_TRANSPORT_IB)
        why_unused(port, "it is neither InfiniBand nor RoCE");
    else if (about.state == IBV_PORT_INIT && !port->is_ethernet)
        why_unused(port, "it waits for a subnet manager; start opensm");
    else if (about.state != IBV_PORT_ACTIVE)
        why_unused(port, "it is down; check its cable and its interface");
    else
        choose_gid(context, port, about.gid_tbl_len, settings);
}

static bool add_ports(port_list *ports, struct ibv_device *device, const verbs_settings *settings)
{
    struct ibv_context *context = ibv_open_device(device);
    struct ibv_device_attr about = {.phys_port_cnt = 1};
    const int error = context ? ibv_query_device(context, &about) : errno;
    bool added = true;
    for (int number = 1; added && number <= about.phys_port_cnt; number++) {
        rdma_port port = {.number = (uint8_t)number};
        snprintf(port.device, sizeof port.device, "%s", ibv_get_device_name(device));
        port_name(&port);
        if (context && !error)
            examine(context, &port, settings);
        else
            why_unused(&port, "it cannot be opened (%s); check /dev/infiniband", strerror(error));
        added = array_append(ports, port);
    }
    if (context)
        ibv_close_device(context);
    return added;
}

bool ports_find(port_list *ports, const verbs_settings *settings)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    bool listed = true;
    for (int i = 0; listed && devices && devices[i]; i++)
        listed = add_ports(ports, devices[i], settings);
    if (devices)
        ibv_free_device_list(devices);
    return listed && (ports->count ||
                      ports_add_unusable(ports, "the verbs library does not see it; install "
                                                "ibverbs-providers, and check /dev/infiniband"));
}
