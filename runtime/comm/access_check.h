/* The checks with known data that peer access and multicast must pass before they are used.
 *
 * Each rank has some memory that is cut into areas, and fills the first with data of its own. Once
 * all have done so, the rank at place p of the node copies first areas into areas 1 + p: in each
 * peer's memory by peer access, or from the sum of all ranks' into all ranks' by multicast. Once
 * all have done that, each checks its own memory. No step waits for another rank, so a path that
 * loses data cannot hang the check. */
#pragma once

#include "exec/backend.h"

typedef struct access_check {
    struct device *device;
    tutti_group node; /* the ranks that take part */
    int place;        /* of this one among them */
    uint64_t seed;    /* the same on all of them */
    char *memory;     /* this rank's areas */
    bool by_multicast;
} access_check;

/* Of one rank's memory. */
size_t access_check_bytes(int ranks);

bool access_check_fill(const access_check *check, status *status);

/* `reached` is a peer's memory as this rank has attached it, or the multicast address. */
bool access_check_copy(const access_check *check, char *reached, status *status);

bool access_check_verify(const access_check *check, status *status);
