/* The NICs that `auto` goes by, from the ports that the ranks have found. */
#pragma once

#include "net/transport.h"

#include <tutti/plan.h>

/* Ranks that are nearest to the same ports divide them. As in a machine file, a rank's several
 * ports count as one faster NIC. Where the ranks' NICs differ, the slowest stands for all. */
node_nics nics_from_ports(const tutti_view *view, const rank_nic *by_rank);
