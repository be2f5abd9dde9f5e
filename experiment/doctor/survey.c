/* Looking at this host's processors, GPUs and NICs. */
#include "survey.h"

#include "numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

static void survey_gpus(host_survey *survey)
{
    status why;
    if (!cuda_backend.find(&survey->gpus, &(int){0}, &why)) {
        survey->gpus = 0;
        text_append(survey->gpu, sizeof survey->gpu, "%s", why.message);
        return;
    }
    device *device = cuda_backend.open(0, &survey->fault);
    text_append(survey->gpu, sizeof survey->gpu, "%s, driver %s",
                device ? device->hardware : "unknown", device ? device->driver : "unknown");
    survey->gpus = MIN(survey->gpus, MAX_GPUS);
    survey->can_multicast = device && device->can_multicast;
    if (device)
        cuda_backend.close(device);
}

/* Those that the user's list leaves out are no concern of the test. */
static void add_nics(host_survey *survey, const transport *transport)
{
    const device_filter filter = nics_filter(transport == &verbs_transport);
    port_list ports;
    transport->list_ports(&ports, &(status){0});
    for (int i = 0; i < ports.count && survey->nic_count < MAX_NICS; i++) {
        const rdma_port *port = &ports.items[i];
        if (!device_filter_match(&filter, port->device, port->number))
            continue;
        nic_survey *nic = &survey->nics[survey->nic_count++];
        *nic = (nic_survey){transport->net, .gigabits = port->gigabits};
        memcpy(nic->name, port->name, sizeof nic->name);
        memcpy(nic->why_unused, port->why_unused, sizeof nic->why_unused);
    }
    free(ports.items);
}

/* Only the transport that the user has named, if any. A transport that cannot use the host's NICs
 * is no fault if another can, as with verbs on EFA. */
static void survey_nics(host_survey *survey, const transport *named)
{
    survey->net = (named ? named : transport_default())->net;
    for (const transport *const *entry = transports; *entry; entry++) {
        status why = {0};
        const transport_state state = !named            ? transport_state_for_auto(*entry, &why)
                                      : named == *entry ? TRANSPORT_USABLE
                                                        : TRANSPORT_ABSENT;
        if (state == TRANSPORT_USABLE && (*entry)->list_ports)
            add_nics(survey, *entry);
        else if (state > TRANSPORT_USABLE && survey->net == TUTTI_TCP)
            status_set(&survey->fault, STATUS_FAILED, "%s%s", why.message,
                       state == TRANSPORT_UNUSABLE ? ". TUTTI_NET=tcp leaves RDMA out" : "");
    }
}

void survey_take(host_survey *survey)
{
    struct utsname system;
    config config;
    uname(&system);
    snprintf(survey->system, sizeof survey->system, "%s %s on %s, %ld cores", system.sysname,
             system.release, system.machine, sysconf(_SC_NPROCESSORS_ONLN));
    survey_gpus(survey);
    if (!config_read(&config, NULL, NULL, &survey->fault))
        return;
    survey->allows_peer_access = config.peer_access;
    survey->allows_multicast = config.multicasts;
    survey_nics(survey, config.transport);
}

const nic_survey *survey_find(const host_survey *survey, const nic_survey *nic)
{
    for (const nic_survey *own = survey->nics; own < survey->nics + survey->nic_count; own++)
        if (own->net == nic->net && strcmp(own->name, nic->name) == 0)
            return own;
    return NULL;
}
