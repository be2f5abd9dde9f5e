/* Takes the place of the ofi transport in a build without it. */
#include "ofi_hardware.h"
#include "transport.h"

static transport_state ofi_availability(status *status)
{
    status_set(status, STATUS_UNSUPPORTED,
               "this Tutti was built without ofi; install libfabric-dev and libhwloc-dev, and "
               "build afresh");
    return TRANSPORT_UNUSABLE;
}

static transport_state ofi_availability_for_auto(status *status)
{
    return ofi_native_provider() ? ofi_availability(status) : TRANSPORT_ABSENT;
}

static transport_state ofi_list_ports(port_list *ports, status *status)
{
    *ports = (port_list){0};
    return ofi_availability(status);
}

const transport ofi_transport = {.name = "ofi",
                                 .net = TUTTI_OFI,
                                 .availability = ofi_availability,
                                 .availability_for_auto = ofi_availability_for_auto,
                                 .list_ports = ofi_list_ports};
