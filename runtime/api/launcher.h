/* Whatever started this process as one rank of a job. */
#pragma once

#include "inner.h"

typedef struct admission {
    struct invitation invitation;
    int rank, ranks;
} admission;

typedef struct launcher {
    const char *name;
    bool (*is_present)(void);
    /* It may wait for the other ranks, for as long as `config` allows. */
    bool (*admit)(admission *admission, const config *config, status *status);
} launcher;

/* The innermost one, or NULL. */
const launcher *launcher_find(void);

/* Rank 0 makes an invitation at its own address, and every rank gets it. Takes the lock. */
bool comm_invite(tutti_comm *comm, invitation *invitation, status *status);
