/* The list of transports. */
#include "transport.h"

/* A host with EFA or Slingshot has any InfiniBand or RoCE ports for something else. */
const transport *const transports[] = {&ofi_transport, &verbs_transport, &tcp_transport, NULL};

transport_state transport_state_for_auto(const transport *transport, status *status)
{
    return (transport->availability_for_auto ? transport->availability_for_auto
                                             : transport->availability)(status);
}

const transport *transport_default(void)
{
    const transport *const *entry = transports;
    while (entry[1] && transport_state_for_auto(*entry, &(status){0}) != TRANSPORT_USABLE)
        entry++;
    return *entry;
}
