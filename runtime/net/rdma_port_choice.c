/* Which of a host's RDMA ports to use, and with what settings. It needs no verbs library. */
#include "numbers.h"
#include "ports.h"
#include "system/variables.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* The rate of the ports through which an HGX B200's host manages its NVSwitches. */
static const double management_gigabits = 100;

/* TUTTI_NICS has whole names, so that mlx5_1 does not mean mlx5_10 too. */
device_filter nics_filter(bool is_for_verbs)
{
    device_filter nics =
        device_filter_read("TUTTI_NICS", is_for_verbs ? "NCCL_IB_HCA" : "TUTTI_NICS");
    nics.is_exact |= variable("TUTTI_NICS") != NULL;
    return nics;
}

static bool read_number(const char *own_variable, const char *nccl_variable, int most, int *number,
                        status *status)
{
    return variable(own_variable) ? variable_count(own_variable, 0, most, number, status)
                                  : variable_nccl_count(nccl_variable, most, number, status);
}

bool verbs_settings_read(verbs_settings *settings, status *status)
{
    /* The timeout is about a second, which NCCL had for long and large fabrics need. */
    *settings = (verbs_settings){.nics = nics_filter(true),
                                 .gid_index = AUTOMATIC_GID,
                                 .is_gid_for_roce = !variable("TUTTI_GID_INDEX"),
                                 .queue_pairs = 1,
                                 .timeout = 18};
    return read_number("TUTTI_GID_INDEX", "NCCL_IB_GID_INDEX", UINT8_MAX, &settings->gid_index,
                       status) &&
           read_number("TUTTI_TRAFFIC_CLASS", "NCCL_IB_TC", UINT8_MAX, &settings->traffic_class,
                       status) &&
           read_number("TUTTI_SERVICE_LEVEL", "NCCL_IB_SL", 15, &settings->service_level, status) &&
           variable_count("TUTTI_PKEY_INDEX", 0, UINT16_MAX, &settings->partition_index, status) &&
           variable_count("TUTTI_QUEUE_PAIRS", 1, MAX_QUEUE_PAIRS, &settings->queue_pairs,
                          status) &&
           variable_count("TUTTI_VERBS_TIMEOUT", 1, 31, &settings->timeout, status);
}

static device_match match_port(const rdma_port *port, const device_filter *nics)
{
    return device_filter_match(nics, port->device, port->number);
}

/* NVIDIA's fabric manager finds the bridge to the NVSwitches by this mark in its vital product
 * data, which is slow to read, and which only root may read. */
static bool has_bridges_mark(const rdma_port *port)
{
    static const char mark[] = "SW_MNG";
    char path[128], data[4 * KIB];
    snprintf(path, sizeof path, "/sys/class/infiniband/%s/device/vpd", port->device);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    const size_t bytes = fread(data, 1, sizeof data, file);
    fclose(file);
    return memmem(data, bytes, mark, strlen(mark));
}

static bool is_connectx_7(const char *pci_function)
{
    char path[PATH_MAX + sizeof "/device"], id[8] = "";
    snprintf(path, sizeof path, "%s/device", pci_function);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const bool is_read = fgets(id, sizeof "0x1021", file);
    fclose(file);
    return is_read && strcmp(id, "0x1021") == 0; /* its virtual functions have another id */
}

/* Any user can see that the bridge is a ConnectX-7 with four physical functions. One that serves
 * as an InfiniBand adapter has a function for each port, and at most two ports. */
static bool has_bridges_functions(const rdma_port *port)
{
    char link[128], function[PATH_MAX];
    snprintf(link, sizeof link, "/sys/class/infiniband/%s/device", port->device);
    if (!realpath(link, function) || !is_connectx_7(function))
        return false;
    function[strlen(function) - 1] = '3';
    return is_connectx_7(function);
}

/* Such a port is active InfiniBand, but leads to no other host. */
static bool manages_nvswitch(const rdma_port *port)
{
    return !port->is_ethernet && port->gigabits <= management_gigabits &&
           (has_bridges_functions(port) || has_bridges_mark(port));
}

/* The rate comes first, which also passes over the NVSwitch's ports where they cannot be told. */
static bool is_better(const rdma_port *a, const rdma_port *b)
{
    return a->gigabits != b->gigabits ? a->gigabits > b->gigabits
                                      : !a->is_ethernet && b->is_ethernet;
}

/* Unless the user names them, the slower ports of a host are taken to be for storage or management.
 * Returns whether any is left. */
static bool keep_best(port_list *ports, const device_filter *nics)
{
    const rdma_port *best = NULL;
    for (const rdma_port *port = ports->items; port < ports->items + ports->count; port++)
        if (!*port->why_unused && (!best || is_better(port, best)))
            best = port;
    for (rdma_port *port = ports->items; best && port < ports->items + ports->count; port++)
        if (!*port->why_unused && is_better(best, port) && match_port(port, nics) != DEVICE_NAMED)
            text_append(port->why_unused, sizeof port->why_unused,
                        "%s is better; TUTTI_NICS overrides that", best->name);
    return best;
}

static transport_state reject_list(const port_list *ports, const char *transport,
                                   const device_filter *nics, status *status)
{
    status_set(status, STATUS_UNSUPPORTED,
               "%s=%s matches no port for %s; correct it, or choose TCP with TUTTI_NET=tcp. "
               "This host has%s",
               nics->variable, nics->text, transport, ports->count ? "" : " no RDMA device");
    for (int i = 0; i < ports->count; i++)
        text_append(status->message, sizeof status->message, "%s %s", i ? "," : "",
                    ports->items[i].name);
    return TRANSPORT_UNMATCHED;
}

transport_state ports_choose(port_list *ports, const char *transport, const device_filter *nics,
                             status *status)
{
    int listed = 0;
    for (int i = 0; i < ports->count; i++) {
        rdma_port *port = &ports->items[i];
        const device_match match = match_port(port, nics);
        listed += match != DEVICE_EXCLUDED;
        if (match == DEVICE_EXCLUDED)
            snprintf(port->why_unused, sizeof port->why_unused, "%s leaves it out", nics->variable);
        else if (match != DEVICE_NAMED && !*port->why_unused && manages_nvswitch(port))
            snprintf(port->why_unused, sizeof port->why_unused, "it only manages the NVSwitches");
    }
    if (!listed && nics->variable && (ports->count || !nics->excludes))
        return reject_list(ports, transport, nics, status);
    if (!ports->count) {
        status_set(status, STATUS_UNSUPPORTED,
                   "verbs needs an RDMA device, and this host has none; load its driver and "
                   "install ibverbs-providers, or use tcp");
        return TRANSPORT_ABSENT;
    }
    if (keep_best(ports, nics))
        return TRANSPORT_USABLE;
    status_set(status, STATUS_UNSUPPORTED, "%s has no port to use", transport);
    for (const rdma_port *port = ports->items; port < ports->items + ports->count; port++)
        if (match_port(port, nics))
            text_append(status->message, sizeof status->message, ". %s: %s", port->name,
                        port->why_unused);
    return TRANSPORT_UNUSABLE;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const rdma_port *)a)->name, ((const rdma_port *)b)->name);
}

void ports_keep_rails(port_list *ports, int place)
{
    qsort(ports->items, (size_t)ports->count, sizeof *ports->items, compare_names);
    const int groups = (int)divide_up(ports->count, MAX_RAILS), group = place % groups;
    const int first = group * ports->count / groups;
    ports->count = (group + 1) * ports->count / groups - first;
    memmove(ports->items, ports->items + first, (size_t)ports->count * sizeof *ports->items);
}

bool ports_add_unusable(port_list *ports, const char *why_unused)
{
    glob_t found;
    bool added = true;
    const bool has_devices = glob("/sys/class/infiniband/*/ports/*", 0, NULL, &found) == 0;
    for (size_t i = 0; has_devices && added && i < found.gl_pathc; i++) {
        rdma_port port = {.number = (uint8_t)strtol(strrchr(found.gl_pathv[i], '/') + 1, NULL, 10)};
        sscanf(found.gl_pathv[i], "/sys/class/infiniband/%63[^/]", port.device);
        port_name(&port);
        snprintf(port.why_unused, sizeof port.why_unused, "%s", why_unused);
        added = array_append(ports, port);
    }
    globfree(&found);
    return added;
}

void port_name(rdma_port *port)
{
    snprintf(port->name, sizeof port->name, port->number > 1 ? "%s:%hhu" : "%s", port->device,
             port->number);
}

transport_state verbs_list_ports(port_list *ports, status *status)
{
    verbs_settings settings;
    *ports = (port_list){0};
    return verbs_settings_read(&settings, status) &&
                   (ports_find(ports, &settings) || out_of_memory(status))
               ? ports_choose(ports, "verbs", &settings.nics, status)
               : TRANSPORT_UNUSABLE;
}

transport_state verbs_availability(status *status)
{
    port_list ports;
    const transport_state state = verbs_list_ports(&ports, status);
    free(ports.items);
    return state;
}
