/* Replays a plan graph message by message. A connection sends one at a time, in order: first its
 * overhead, and then its payload. */
#pragma once

#include "flow_model.h"
#include "replay.h"

/* Takes the place of the replay's engine and transmitter for one run. */
bool replay_messages(replay *replay, flow_model *model, status *status);

/* The same for one of several replays that share a flow model, which the caller runs. */
typedef struct message_replay message_replay;

/* `when_over` is called at the replay's end, and may free() it. NULL on failure. */
message_replay *message_replay_start(replay *replay, flow_model *model, callback when_over,
                                     status *status);

/* As replay_reroute(). Returns false when there is no memory. */
bool message_replay_reroute(message_replay *messages, const plan_graph *graph);

/* The replay sends nothing more, and may be freed. */
void message_replay_halt(message_replay *messages);

/* Takes the callback's subject of a flow that a dead link has lost. */
void message_resend(void *subject);
