/* Listing libfabric's domains as ports, and choosing among them. */
#include "ofi_ports.h"

#include "ofi_hardware.h"
#include "system/address.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>

/* EFA's domains are named for their devices, with a suffix. */
static const char *device_name(const struct fi_info *entry)
{
    const struct fi_device_attr *device = entry->nic ? entry->nic->device_attr : NULL;
    return device && device->name ? device->name : entry->domain_attr->name;
}

static bool is_link_local(const struct fi_info *entry)
{
    return entry->addr_format == FI_SOCKADDR_IN6 && entry->src_addr &&
           IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)entry->src_addr)->sin6_addr);
}

/* A device has an entry for each of its IP addresses. Most clusters configure IPv4. */
static int address_priority(const struct fi_info *entry)
{
    return entry->addr_format == FI_SOCKADDR_IN ? 2 : !is_link_local(entry);
}

struct fi_info *ofi_entry_of(struct fi_info *entries, const rdma_port *port)
{
    struct fi_info *best = NULL;
    for (struct fi_info *entry = entries; entry; entry = entry->next)
        if (strcmp(entry->fabric_attr->prov_name, port->provider) == 0 &&
            strcmp(device_name(entry), port->device) == 0 &&
            (!best || address_priority(entry) > address_priority(best)))
            best = entry;
    return best;
}

static bool is_native(const rdma_port *port)
{
    const char *native = ofi_native_provider();
    return native && strcmp(port->provider, native) == 0;
}

static rdma_port port_of(const struct fi_info *entry)
{
    rdma_port port = {.number = 1};
    snprintf(port.device, sizeof port.device, "%s", device_name(entry));
    port_name(&port);
    snprintf(port.provider, sizeof port.provider, "%s", entry->fabric_attr->prov_name);
    snprintf(port.details, sizeof port.details, "provider %s", port.provider);
    port.needs_no_switch = is_native(&port);

    const struct fi_bus_attr *bus = entry->nic ? entry->nic->bus_attr : NULL;
    if (bus && bus->bus_type == FI_BUS_PCI)
        snprintf(port.bus_id, sizeof port.bus_id, "%04x:%02x:%02x.%x", bus->attr.pci.domain_id,
                 bus->attr.pci.bus_id, bus->attr.pci.device_id, bus->attr.pci.function_id);
    const struct fi_link_attr *link = entry->nic ? entry->nic->link_attr : NULL;
    port.gigabits = link ? (double)link->speed / 1e9 : 0;
    if (link && link->state == FI_LINK_DOWN)
        snprintf(port.why_unused, sizeof port.why_unused, "it is down; check its cable");
    return port;
}

/* The best that reaches other hosts. Asking libfabric only for such would leave out the loopback.
 */
static const char *best_provider(const struct fi_info *entries)
{
    const struct fi_info *entry = entries;
    while (entry && !(entry->caps & FI_REMOTE_COMM))
        entry = entry->next;
    return (entry ? entry : entries)->fabric_attr->prov_name;
}

static bool add_ports(port_list *ports, struct fi_info *entries)
{
    const char *provider = best_provider(entries);
    for (const struct fi_info *entry = entries; entry; entry = entry->next) {
        const rdma_port port = port_of(entry);
        if (strcmp(port.provider, provider) == 0 && ofi_entry_of(entries, &port) == entry &&
            !array_append(ports, port))
            return false;
    }
    return true;
}

/* The domains of a provider over sockets are all the host's interfaces, of which most lead nowhere.
 */
static bool uses_sockets(const port_list *ports)
{
    return ports->count && !is_native(ports->items) && if_nametoindex(ports->items->device);
}

static bool keep_own_interface(port_list *ports, status *status)
{
    address own;
    char name[IF_NAMESIZE] = "";
    if (!address_of_host(NULL, &own, status))
        return false;
    address_interface(&own, name, sizeof name);
    for (rdma_port *port = ports->items; port < ports->items + ports->count; port++)
        if (strcmp(port->device, name) != 0)
            text_append(port->why_unused, sizeof port->why_unused,
                        "the interface is %s; TUTTI_NICS overrides that", name);
    return true;
}

transport_state ofi_list_ports(port_list *ports, status *status)
{
    *ports = (port_list){0};
    struct fi_info *entries = ofi_query(false, status);
    if (!entries)
        return TRANSPORT_UNUSABLE;
    const bool listed = add_ports(ports, entries) || out_of_memory(status);
    libfabric.freeinfo(entries);
    const device_filter nics = nics_filter(false);
    return listed && (nics.variable || !uses_sockets(ports) || keep_own_interface(ports, status))
               ? ports_choose(ports, "ofi", &nics, status)
               : TRANSPORT_UNUSABLE;
}

static transport_state probe(bool must_be_native, status *status)
{
    port_list ports;
    transport_state state = ofi_list_ports(&ports, status);
    if (must_be_native && ports.count && !is_native(ports.items)) {
        status_set(status, STATUS_UNSUPPORTED, "libfabric offers %s and not %s; check FI_PROVIDER",
                   ports.items->provider, ofi_native_provider());
        state = TRANSPORT_UNUSABLE;
    }
    free(ports.items);
    return state;
}

transport_state ofi_availability(status *status)
{
    return probe(false, status);
}

transport_state ofi_availability_for_auto(status *status)
{
    return ofi_native_provider() ? probe(true, status) : TRANSPORT_ABSENT;
}
