#include "ports.h"

#include "numbers.h"
#include "system/variables.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

#define flaw(port, ...) text_append((port)->flaw, sizeof(port)->flaw, __VA_ARGS__)

static bool read_settings(verbs_settings *settings, status *status)
{
    /* The timeout is about a second, which NCCL had for long and large fabrics need. */
    *settings = (verbs_settings){.nics = variable("TUTTI_NICS"),
                                 .gid_index = AUTOMATIC_GID,
                                 .queue_pairs = 1,
                                 .timeout = 18,
                                 .allows_gpudirect = true};
    return variable_count("TUTTI_GID_INDEX", 0, UINT8_MAX, &settings->gid_index, status) &&
           variable_count("TUTTI_PKEY_INDEX", 0, UINT16_MAX, &settings->partition_index, status) &&
           variable_count("TUTTI_QUEUE_PAIRS", 1, MOST_QUEUE_PAIRS, &settings->queue_pairs,
                          status) &&
           variable_count("TUTTI_VERBS_TIMEOUT", 1, 31, &settings->timeout, status) &&
           variable_count("TUTTI_TRAFFIC_CLASS", 0, UINT8_MAX, &settings->traffic_class, status) &&
           variable_count("TUTTI_SERVICE_LEVEL", 0, 15, &settings->service_level, status) &&
           variable_switch("TUTTI_GPUDIRECT", &settings->allows_gpudirect, status) &&
           variable_switch("TUTTI_GPUDIRECT", &settings->insists_on_gpudirect, status);
}

/* ---- One port ---- */

/* Each attribute is a bit that stands for an entry. */
static double gigabits_of(const struct ibv_port_attr *about)
{
    static const double lanes[] = {1, 4, 8, 12, 2}, speeds[] = {2.5, 5, 10, 10, 14, 25, 50, 100};
    const int width = ffs(about->active_width), speed = ffs(about->active_speed);
    return width && width <= COUNT_OF(lanes) && speed ? lanes[width - 1] * speeds[speed - 1] : 0;
}

/* The later, the better: RoCE v2 can be routed, and clusters configure IPv4 if anything. */
enum { NO_GID, ROCE_V1, LINK_LOCAL, IPV6, IPV4, INFINIBAND };

static int kind_of(const struct ibv_gid_entry *entry, const struct in6_addr *gid)
{
    return entry->gid_type == IBV_GID_TYPE_IB        ? INFINIBAND
           : entry->gid_type == IBV_GID_TYPE_ROCE_V1 ? ROCE_V1
           : IN6_IS_ADDR_V4MAPPED(gid)               ? IPV4
           : IN6_IS_ADDR_LINKLOCAL(gid)              ? LINK_LOCAL
                                                     : IPV6;
}

static void choose_gid(struct ibv_context *context, rdma_port *port, int count, int wanted)
{
    static const char *const names[] = {[ROCE_V1] = "RoCE v1",
                                        [LINK_LOCAL] = "RoCE v2, link-local",
                                        [IPV6] = "RoCE v2, IPv6",
                                        [IPV4] = "RoCE v2, IPv4",
                                        [INFINIBAND] = "InfiniBand"};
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
            port->gid_kind = names[best];
        }
    }
    if (best == NO_GID && wanted == AUTOMATIC_GID)
        flaw(port, "it has no GID; give its network interface an address");
    else if (best == NO_GID)
        flaw(port, "it has no GID %d; change or unset TUTTI_GID_INDEX", wanted);
}

static void examine(struct ibv_context *context, rdma_port *port, const verbs_settings *settings)
{
    struct ibv_port_attr about;
    if (ibv_query_port(context, port->number, &about) != 0) {
        flaw(port, "it cannot be queried");
        return;
    }
    port->is_ethernet = about.link_layer == IBV_LINK_LAYER_ETHERNET;
    port->needs_gid = port->is_ethernet || (about.flags & IBV_QPF_GRH_REQUIRED);
    port->gigabits = gigabits_of(&about);
    port->lid = about.lid;
    port->mtu = (int)about.active_mtu;
    if (context->device->transport_type != IBV_TRANSPORT_IB)
        flaw(port, "it is neither InfiniBand nor RoCE");
    else if (about.state == IBV_PORT_INIT && !port->is_ethernet)
        flaw(port, "it waits for a subnet manager; start opensm");
    else if (about.state != IBV_PORT_ACTIVE)
        flaw(port, "it is down; check its cable and its interface");
    else
        choose_gid(context, port, about.gid_tbl_len, settings->gid_index);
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
        snprintf(port.name, sizeof port.name, number > 1 ? "%s:%hhu" : "%s", port.device,
                 port.number);
        if (context && !error)
            examine(context, &port, settings);
        else
            flaw(&port, "it cannot be opened (%s); check /dev/infiniband", strerror(error));
        added = array_append(ports, port);
    }
    if (context)
        ibv_close_device(context);
    return added;
}

/* ---- All of them ---- */

/* The list is of devices, each with all its ports or with one. */
static bool is_listed(const rdma_port *port, const char *list)
{
    char with_number[sizeof port->name];
    snprintf(with_number, sizeof with_number, "%s:%hhu", port->device, port->number);
    for (size_t length; (length = strcspn(list += strspn(list, ", "), ", ")); list += length)
        if (strncmp(list, with_number, length) == 0 && strchr(":", with_number[length]))
            return true;
    return false;
}

static bool is_better(const rdma_port *a, const rdma_port *b)
{
    return a->is_ethernet != b->is_ethernet ? b->is_ethernet : a->gigabits > b->gigabits;
}

/* Unless the user chooses, the slower ports of a host are taken to be for storage or management. */
static const rdma_port *pass_over(port_list *ports, const char *wanted)
{
    const rdma_port *best = NULL;
    for (rdma_port *port = ports->items; port < ports->items + ports->count; port++) {
        if (wanted && !*port->flaw && !is_listed(port, wanted))
            flaw(port, "TUTTI_NICS does not list it");
        if (!*port->flaw && (!best || is_better(port, best)))
            best = port;
    }
    for (rdma_port *port = ports->items; !wanted && port < ports->items + ports->count; port++)
        if (best && !*port->flaw && is_better(best, port))
            flaw(port, "%s is better; TUTTI_NICS overrides that", best->name);
    return best;
}

bool ports_list(port_list *ports, verbs_settings *settings, status *status)
{
    *ports = (port_list){0};
    if (!read_settings(settings, status))
        return false;
    struct ibv_device **devices = ibv_get_device_list(NULL);
    bool listed = true;
    for (int i = 0; listed && devices && devices[i]; i++)
        listed = add_ports(ports, devices[i], settings);
    if (devices)
        ibv_free_device_list(devices);
    if (!listed)
        return out_of_memory(status);
    if (!ports->count)
        return decline(status, "verbs needs an RDMA device, and this host has none; load its "
                               "driver and install ibverbs-providers, or use tcp");
    if (pass_over(ports, settings->nics))
        return true;
    status_set(status, STATUS_UNSUPPORTED, "verbs has no port to use");
    for (const rdma_port *port = ports->items; port < ports->items + ports->count; port++)
        text_append(status->message, sizeof status->message, ". %s: %s", port->name, port->flaw);
    return false;
}
