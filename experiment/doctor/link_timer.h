/* Timing a link on known data. Every rank of the communicator makes the same calls, and gets the
 * same result. Wrong data is no failure of these functions. */
#pragma once

#include "probe.h"

/* Each goes on for about `seconds`. The other ranks stay idle during transfers. */
bool time_transfers(tutti_comm *comm, int from, int to, double seconds, link_result *result,
                    status *status);
bool time_all_reduces(tutti_comm *comm, const tutti_algorithm *algorithm, double seconds,
                      link_result *result, status *status);

bool check_all_reduce(tutti_comm *comm, protocol protocol, int64_t *wrong, status *status);
