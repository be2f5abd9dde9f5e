/* Takes the place of the verbs transport in a build without it. */
#include "ports.h"
#include "transport.h"

static bool verbs_probe(status *status)
{
    return decline(status, "this Tutti was built without verbs; install libibverbs-dev and "
                           "libhwloc-dev, and build afresh");
}

bool ports_list(port_list *ports, verbs_settings *settings, status *status)
{
    (void)settings;
    *ports = (port_list){0};
    return verbs_probe(status);
}

const transport verbs_transport = {.name = "verbs", .probe = verbs_probe};
