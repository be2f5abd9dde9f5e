/* Takes the place of the verbs transport in a build without it. */
#include "ports.h"
#include "transport.h"

static const char absent[] =
    "this Tutti was built without verbs; install libibverbs-dev and libhwloc-dev, and build afresh";

bool ports_find(port_list *ports, const verbs_settings *settings)
{
    (void)settings;
    return ports_add_unusable(ports, absent);
}

const transport verbs_transport = {.name = "verbs",
                                   .net = TUTTI_VERBS,
                                   .availability = verbs_availability,
                                   .list_ports = verbs_list_ports};
