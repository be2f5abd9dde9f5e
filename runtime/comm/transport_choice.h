/* Choosing the transport between nodes, where the user has not: the first in net/transport.h's
 * table that every rank can use. */
#pragma once

#include "control/control_plane.h"
#include "net/transport.h"

/* Whether one rank can use each transport, in two bits for each entry of the table. */
typedef uint8_t transport_states;

/* Asks each transport, which can be slow. `bad_setting` gets the error in a variable, if any. */
transport_states transports_survey(status *bad_setting);

/* This rank's NICs for the transport that the user named or, if that is NULL, for the first that it
 * can use. This can be slow too. */
rank_nic transport_find_nic(const transport *named, transport_states states, const char *bus_id);

/* Chooses from every rank's states, which are `stride` bytes apart. NULL means that the
 * communicator is failing. */
const transport *transport_choose(control_plane *control, const transport_states *states,
                                  size_t stride, bool has_several_nodes);
