/* The last part of set-up, where a node has several ranks on GPUs. They check that they reach each
 * other's memory, and then build and check a multicast buffer if the switch can multicast. All
 * nodes use what the least capable one can. */
#pragma once

#include "access_check.h"

#include <tutti/tutti.h>

typedef struct peer_access {
    struct access_check check;
    memory_handle note;  /* that this rank gives its node after the present stage */
    struct status fault; /* why a path that this rank's hardware has is not used, if so */
} peer_access;

/* It ends with topology_exchange_end(). */
void peer_access_begin(tutti_comm *comm, bool reaches_all);
