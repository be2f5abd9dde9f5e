/* Which ports are nearest to a rank, as hwloc sees the host. */
#include "numbers.h"
#include "ports.h"

#include <errno.h>
#include <hwloc.h>
#include <string.h>

static bool load(hwloc_topology_t topology)
{
    /* These would start other runtimes, or call on a display, for nothing that is needed here. */
    static const char *const unwanted[] = {"gl", "opencl", "cuda", "nvml", "rsmi", "levelzero"};
    for (int i = 0; i < COUNT_OF(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
    return hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) == 0 &&
           hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) == 0 &&
           hwloc_topology_load(topology) == 0;
}

static hwloc_obj_t find_nic(hwloc_topology_t topology, const rdma_port *port)
{
    if (*port->bus_id)
        return hwloc_get_pcidev_by_busidstring(topology, port->bus_id);
    hwloc_obj_t device = NULL;
    while ((device = hwloc_get_next_osdev(topology, device)) &&
           strcmp(device->name, port->device) != 0)
        continue;
    return device;
}

/* NULL if hwloc does not know. */
static hwloc_obj_t find_rank(hwloc_topology_t topology, const char *bus_id)
{
    if (*bus_id)
        return hwloc_get_pcidev_by_busidstring(topology, bus_id);
    hwloc_bitmap_t cores = hwloc_bitmap_alloc();
    hwloc_obj_t found = cores && hwloc_get_cpubind(topology, cores, HWLOC_CPUBIND_THREAD) == 0
                            ? hwloc_get_obj_covering_cpuset(topology, cores)
                            : NULL;
    hwloc_bitmap_free(cores);
    return found;
}

/* A port's affinity is the number of hwloc objects that contain both it and the rank. */
static void rate(rdma_port *port, hwloc_obj_t nic, hwloc_obj_t rank)
{
    port->affinity = 0;
    port->shares_switch = false;
    for (; nic; nic = nic->parent) {
        for (hwloc_obj_t above = rank; above; above = above->parent) {
            port->affinity += above == nic;
            port->shares_switch |= above == nic && nic->type == HWLOC_OBJ_BRIDGE &&
                                   nic->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI;
        }
    }
}

static bool rate_all(port_list *ports, const char *bus_id, status *status)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return out_of_memory(status);
    const bool loaded =
        load(topology) || fail(status, "hwloc cannot read the host: %s", strerror(errno));
    hwloc_obj_t rank = loaded ? find_rank(topology, bus_id) : NULL;
    for (rdma_port *port = ports->items; loaded && port < ports->items + ports->count; port++)
        rate(port, find_nic(topology, port), rank);
    hwloc_topology_destroy(topology);
    return loaded;
}

bool ports_keep_nearest(port_list *ports, const char *bus_id, status *status)
{
    if ((ports->count > 1 || *bus_id) && !rate_all(ports, bus_id, status))
        return false;
    int nearest = 0, kept = 0;
    for (int i = 0; i < ports->count; i++)
        nearest = MAX(nearest, *ports->items[i].why_unused ? 0 : ports->items[i].affinity);
    for (int i = 0; i < ports->count; i++)
        if (!*ports->items[i].why_unused && ports->items[i].affinity == nearest)
            ports->items[kept++] = ports->items[i];
    ports->count = kept;
    return true;
}
