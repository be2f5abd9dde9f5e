/* This host's NICs as libfabric shows them. Each is a domain of the provider that it prefers. */
#pragma once

#include "ofi_library.h"
#include "ports.h"

/* These three are the transport's. `auto` takes only the providers of EFA and Slingshot: the rest
 * are layers over sockets or verbs, which Tutti drives itself. */
transport_state ofi_list_ports(port_list *ports, status *status);
transport_state ofi_availability(status *status);
transport_state ofi_availability_for_auto(status *status);

/* The entry by which to open a port, or NULL. */
struct fi_info *ofi_entry_of(struct fi_info *entries, const rdma_port *port);
