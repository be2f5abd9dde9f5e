/* What libtutti can find out about its network by itself, and so all that `auto` may go by. */
#pragma once

/* RoCE counts as InfiniBand. */
typedef enum nic_kind { NIC_INFINIBAND, NIC_EFA, NIC_SLINGSHOT, NIC_KINDS } nic_kind;

/* NULL past the last. */
const char *nic_kind_name(int kind);

/* The NICs of a view's largest node. All zeros stands for a DGX H100's, one for each rank. */
typedef struct node_nics {
    nic_kind kind;
    int count;           /* that the node's ranks have between them */
    double bytes_per_us; /* of each, or 0 if that is not known */
} node_nics;
