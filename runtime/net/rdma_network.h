/* Opening either RDMA transport: which NICs a rank uses, and whether they reach its GPU's memory.
 */
#pragma once

#include "transport.h"

/* Opens a transport on these ports, which are its rails. `settled` is the start of the new network.
 * NULL on failure. */
typedef network *rails_opener(const network *settled, const port_list *rails, status *status);

/* A transport's `open`. It uses GPUDirect RDMA only after known data has gone through each NIC from
 * the GPU's memory and back into it. */
network *rdma_network_open(const transport *transport, rails_opener *open_rails,
                           const network_config *config, status *status);

/* A transport's `find_nic`. */
rank_nic rdma_find_nic(const transport *transport, const char *bus_id);

/* On Linux before 5.12, a fork leaves a NIC writing to pages that have become the child's. This
 * keeps whole pages of host memory out of every child, and must come before they are registered. */
void keep_from_children(void *start, size_t bytes);

/* Zeroed pages that are kept so, for munmap() to release. NULL if there is no memory. */
void *pages_for_nic(size_t bytes);
