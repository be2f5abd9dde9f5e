/* How a rank of `tutti run` comes by its communicator. */
#pragma once

#include "api/inner.h"

typedef struct crew_terms {
    const struct backend *backend;
    double timeout_s;
} crew_terms;

/* Takes the place that the view has for the rank. `*comm` may need destroying after a failure. */
bool crew_join(tutti_comm **comm, const invitation *invitation, const tutti_view *view, int rank,
               const crew_terms *terms, status *status);

/* Gives up whatever the communicator is doing, unless all went well. */
void crew_leave(tutti_comm *comm, bool went_well);
