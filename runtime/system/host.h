/* Which processes are on one host. */
#pragma once

#include <stdint.h>

typedef struct host_identity {
    uint64_t machine;   /* they have its cores and memory between them */
    uint64_t container; /* they can also reach each other's memory */
} host_identity;

host_identity identify_host(void);

/* An even share of the host's, or fewer if this thread is bound to fewer. */
int own_cores(int ranks_on_host);
