/* A NIC that a rank has opened through libfabric: one endpoint, which reaches every peer, with its
 * queues and its registered memory. What differs between providers ends here. */
#pragma once

#include "ofi_library.h"
#include "transport.h"

/* Enough for an endpoint's name: EFA's has 32 bytes, and that of verbs up to 48. */
enum { OFI_NAME_BYTES = 56 };

typedef struct ofi_name {
    char bytes[OFI_NAME_BYTES];
} ofi_name;

typedef struct ofi_registration {
    const char *start;
    struct fid_mr *key;
} ofi_registration;

typedef struct ofi_nic {
    char name[72];
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_eq *events;
    struct fid_cq *completions;
    struct fid_av *peers;
    struct fid_ep *endpoint;
    ofi_name own_name;
    int wait_fd;      /* NO_DESCRIPTOR if the NIC has to be polled */
    int gpu;          /* whose memory it reaches, if any */
    bool has_cq_data; /* a write can bring its receiver a completion, with 32 bits of data */
    ARRAY(ofi_registration) registrations;
} ofi_nic;

/* `nic` starts as zeros, and needs closing even after a failure. */
bool ofi_nic_open(ofi_nic *nic, const struct fi_info *entry, const network *network,
                  const char *name, status *status);
void ofi_nic_close(ofi_nic *nic);

/* Registered memory as this rank's operations name it, and as a peer's do. */
typedef struct ofi_memory {
    void *descriptor;
    uint64_t key, address;
} ofi_memory;

/* Registers the region, unless it has been. Only one that `is_for_peers` can be written by them. */
bool ofi_nic_register(ofi_nic *nic, region region, bool is_on_gpu, bool is_for_peers,
                      status *status);

/* Of a place in a region. It is all zeros if the region is not registered. */
ofi_memory ofi_nic_memory(const ofi_nic *nic, region region, const void *place);

bool ofi_nic_add_peer(ofi_nic *nic, const ofi_name *name, fi_addr_t *peer, status *status);

/* Makes a positive error number of libfabric's the network's error, unless it has one. */
void ofi_nic_fail(const ofi_nic *nic, network *network, int error);

typedef struct ofi_completion {
    void *context; /* NULL if it is of a peer's write */
    uint32_t data; /* of such a write */
    const char *error;
} ofi_completion;

typedef void ofi_completion_handler(network *network, const ofi_completion *completion);

/* Handles the completions. Most providers move data only during such a call, at either end. */
void ofi_nic_complete(ofi_nic *nic, ofi_completion_handler *handle, network *network);

/* Has what happens from now on wake the list, if the NIC has a descriptor. Returns false if
 * something has happened already. */
bool ofi_nic_watch(ofi_nic *nic, poll_set *list, network *network);
