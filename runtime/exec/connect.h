/* Joining each port of a plan to its other end, through memory that the ranks share. */
#pragma once

#include "operation.h"

/* What connect_ports() will allocate. */
int64_t arena_bytes(const tutti_plan *plan);

/* Allocates the operation's arena, attaches its peers', and returns an endpoint for each port, to
 * be freed by the caller. `most_ports` is the largest number of ports in any rank's plan. */
bool connect_ports(operation *operation, const tutti_plan *plan, int most_ports,
                   endpoint **endpoints, status *status);
