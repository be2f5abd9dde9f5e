/* The nodes and ranks of a run of nccl-tests, from its list of devices or from the flags. */
#pragma once

#include "nccl_log.h"

typedef struct nccl_nodes {
    int ranks, nodes, largest_node;
    char hosts[1024];      /* the names in the list, as Slurm folds them */
    const char *ambiguity; /* why the list does not settle the numbers, or NULL */
} nccl_nodes;

/* With an ambiguity, the numbers are the least that the list allows. Fails only when there is no
 * memory. */
bool nccl_count_nodes(const nccl_run *run, nccl_nodes *nodes, status *status);

/* Whether the list is like that of equal nodes, cut short inside the last of them. */
bool nccl_only_last_node_is_smaller(const nccl_run *run, const nccl_nodes *listed);

/* Rejects nodes of that size if what there is of the list contradicts them. */
bool nccl_check_nodes(const nccl_run *run, const nccl_nodes *listed, int nodes, int gpus_per_node,
                      status *status);
