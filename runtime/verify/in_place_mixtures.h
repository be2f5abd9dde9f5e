/* Proving a call right whichever of its ranks are in place. */
#pragma once

#include "prove.h"

/* Whether any of the call's ranks can differ from the rest in being in place. In a broadcast or a
 * reduce only the root can, and with registered buffers none. libtutti has no sendrecv call. */
bool ranks_can_differ(const call *call);

/* libtutti takes a broadcast's other ranks to be in place, since they have no input, and a reduce's
 * not to be, since they have no output. Returns whether the call is not as theirs would be. */
bool root_can_differ(const call *call);

/* Whether each rank sends and receives alike in place and out of place. The call must be settled.
 */
bool modes_have_one_pattern(const call *call, const tutti_view *view);

/* Whether the settled call is proved for every choice of the ranks that are in place. */
bool prove_every_mixture(const call *call, const tutti_view *view, proof_method method);

/* The same by prove_ring(), and so false for any plans but a ring's. */
bool prove_ring_mixtures(const call *call, const tutti_view *view);
