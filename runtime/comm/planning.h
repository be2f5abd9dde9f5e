/* Choosing, proving and writing a call's plan. An algorithm's search or its proof can take seconds,
 * so these let go of the worker's lock meanwhile, and an abort or a peer's failure is not held up.
 * They fail if the communicator has failed by the end. */
#pragma once

#include "plan/plan.h"

#include <tutti/tutti.h>

/* As comm_settle(). */
bool comm_choose(tutti_comm *comm, call *call, status *status);

/* Settles the call, proves it if its algorithm is a plugin or a schedule, and writes this rank's
 * plan. The proof's digest is then one that all ranks have, if their plans are right together. */
bool comm_plan(tutti_comm *comm, call *call, tutti_plan *plan, status *status);
