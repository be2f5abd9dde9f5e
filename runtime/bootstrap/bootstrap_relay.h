/* The relay lets any process make a unique id, though rank 0 is the bootstrap's root.
 *
 * A thread of that process listens at the id's address. It keeps the frames that come until rank 0
 * has checked in, and then passes all of them on to rank 0, starting with rank 0's own. Rank 0
 * answers the ranks directly. The thread ends once rank 0 has sent it an empty roster, or has gone.
 */
#pragma once

#include "unique_id.h"

/* Starts a relay, which takes over the id's listener even if that fails. */
bool relay_start(unique_id *unique_id, status *status);
