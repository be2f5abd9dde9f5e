/* The check of GPUDirect RDMA. An IOMMU or a PCI switch that is set up wrongly can send a NIC's
 * reads and writes elsewhere than to the GPU, with no error. */
#pragma once

#include "transport.h"

typedef enum gpudirect_result {
    GPUDIRECT_WORKS,
    GPUDIRECT_UNAVAILABLE, /* the GPU's memory cannot be registered */
    GPUDIRECT_FAULTY,      /* it can, but the data is wrong or never arrives */
} gpudirect_result;

/* Sends known data from the device's memory to itself, through each of the network's rails. Unless
 * that works, `why` says what happened. Afterwards the network can only be closed. */
gpudirect_result gpudirect_check(network *network, status *why);
