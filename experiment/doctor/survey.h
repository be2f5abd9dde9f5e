/* What one host has for `tutti doctor --test` to try. It travels between hosts as it is. */
#pragma once

#include "bench/inventory.h"
#include "net/transport.h"

/* Twice the GPUs of a DGX. The 32 NICs of AWS's p5 may be listed by two transports. */
enum { MAX_GPUS = 16, MAX_NICS = 64 };

typedef struct nic_survey {
    tutti_net net;
    char name[sizeof((rdma_port){0}.name)];
    char why_unused[sizeof((rdma_port){0}.why_unused)]; /* or empty */
    double gigabits;
} nic_survey;

typedef struct host_survey {
    host_name name;
    uint64_t machine; /* several hosts may be containers, or pretended nodes, on one */
    char system[256]; /* its kernel and processors, in words */

    int gpus;
    char gpu[256]; /* the first in words, or why there is none */
    bool can_multicast, allows_peer_access, allows_multicast;

    int nic_count;
    nic_survey nics[MAX_NICS];
    tutti_net net;       /* that a job of hosts like this would use */
    struct status fault; /* why something that the host has cannot be used at all */
} host_survey;

/* Fills in all but the name and the machine. It starts CUDA and the RDMA libraries, so the process
 * must not start ranks afterwards. */
void survey_take(host_survey *survey);

/* Whether the host uses this NIC for that net. */
static inline bool nic_is_used(const nic_survey *nic, tutti_net net)
{
    return nic->net == net && !*nic->why_unused;
}

/* NULL unless the host has a NIC of that name and net. */
const nic_survey *survey_find(const host_survey *survey, const nic_survey *nic);
