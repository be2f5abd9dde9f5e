/* Choosing a rank's rails, and checking GPUDirect RDMA on them before it is trusted. */
#include "rdma_network.h"

#include "gpudirect_check.h"
#include "numbers.h"
#include "system/log.h"
#include "system/variables.h"
#include "text.h"

#include <stdlib.h>
#include <sys/mman.h>

void keep_from_children(void *start, size_t bytes)
{
    madvise(start, bytes, MADV_DONTFORK);
}

void *pages_for_nic(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    keep_from_children(pages, bytes);
    return pages;
}

/* Tries a network of its own, so that a failure leaves nothing behind in the rank's. */
static void try_gpudirect(network *settled, rails_opener *open_rails, const port_list *rails)
{
    status why;
    settled->reaches_device = true;
    network *trial = open_rails(settled, rails, &why);
    const gpudirect_result result = trial ? gpudirect_check(trial, &why) : GPUDIRECT_UNAVAILABLE;
    settled->reaches_device = result == GPUDIRECT_WORKS;
    settled->has_failed_check = result == GPUDIRECT_FAULTY;
    if (settled->reaches_device)
        text_append(settled->path, sizeof settled->path, "GPUDirect RDMA%s", trial->registration);
    else
        text_append(
            settled->path, sizeof settled->path, "pinned host memory, as GPUDirect RDMA %s: %s",
            settled->has_failed_check ? "failed its check" : "is not available", why.message);
    if (settled->has_failed_check)
        log_line(
            LOG_NONE, settled->config.rank,
            "GPUDirect RDMA on %s failed its check: %s. Messages go through host memory, "
            "which is slower. Check the IOMMU and PCI's ACS; TUTTI_GPUDIRECT=off silences this",
            settled->nics, why.message);
    if (trial)
        trial->transport->close(trial);
}

static bool choose_path(network *settled, rails_opener *open_rails, const port_list *rails,
                        status *status)
{
    const device *device = settled->config.device;
    bool is_allowed = true, is_demanded = false;
    if (!variable_switch("TUTTI_GPUDIRECT", &is_allowed, status) ||
        !variable_switch("TUTTI_GPUDIRECT", &is_demanded, status))
        return false;
    /* Through a processor, reading a GPU is usually slower than staging. */
    const bool is_near = rails->items[0].shares_switch || rails->items[0].needs_no_switch;
    const char *path = !*device->bus_id ? "host memory"
                       : !is_allowed    ? "pinned host memory, as TUTTI_GPUDIRECT is off"
                       : !is_near && !is_demanded
                           ? "pinned host memory, as no PCI switch joins the GPU and the NIC"
                       : !device->can_expose
                           ? "pinned host memory, as the GPU has no GPUDirect RDMA that keeps order"
                           : NULL;
    if (path)
        text_append(settled->path, sizeof settled->path, "%s", path);
    else
        try_gpudirect(settled, open_rails, rails);
    return true;
}

/* The list needs freeing even after a failure. */
static bool find_nearest_ports(const transport *transport, const char *bus_id, port_list *ports,
                               status *status)
{
    return transport->list_ports(ports, status) == TRANSPORT_USABLE &&
           ports_keep_nearest(ports, bus_id, status);
}

rank_nic rdma_find_nic(const transport *transport, const char *bus_id)
{
    const double bytes_per_us_of_gigabit = 125;
    rank_nic nic = {0};
    port_list ports;
    if (find_nearest_ports(transport, bus_id, &ports, &(status){0})) {
        const char *provider = ports.items->provider;
        nic = (rank_nic){.ports = ports.count,
                         .net = transport->net,
                         .kind = strcmp(provider, "efa") == 0   ? NIC_EFA
                                 : strcmp(provider, "cxi") == 0 ? NIC_SLINGSHOT
                                                                : NIC_INFINIBAND};
        for (int i = 0; i < ports.count; i++) {
            nic.identity += hash_text(ports.items[i].name);
            nic.bytes_per_us += ports.items[i].gigabits * bytes_per_us_of_gigabit / ports.count;
        }
    }
    free(ports.items);
    return nic;
}

network *rdma_network_open(const transport *transport, rails_opener *open_rails,
                           const network_config *config, status *status)
{
    network settled = {.transport = transport, .config = *config, .registration = ""};
    port_list rails;
    const bool has_rails = find_nearest_ports(transport, config->device->bus_id, &rails, status);
    if (has_rails)
        ports_keep_rails(&rails, config->place);
    for (int i = 0; has_rails && i < rails.count; i++)
        text_append(settled.nics, sizeof settled.nics, "%s%s", i ? "," : "", rails.items[i].name);
    network *network = has_rails && choose_path(&settled, open_rails, &rails, status)
                           ? open_rails(&settled, &rails, status)
                           : NULL;
    for (int i = 0; network && i < rails.count; i++)
        log_line(LOG_INFO, config->rank, "%s on %s, %s, with %s", transport->name,
                 rails.items[i].name, rails.items[i].details, network->path);
    free(rails.items);
    return network;
}
