/* The network model that follows every message of the collectives that it is given. */
#pragma once

#include "followed_graphs.h"
#include "network_model.h"
#include "replay.h"

typedef struct message_settings {
    flow_model *flows;               /* which must outlive the model */
    const followed_graphs *followed; /* or NULL for the costs' own graphs */
    replay_progress *progress;       /* or NULL */

    /* Called when a collective that has not been aborted ends. */
    void (*on_end)(void *owner, int operation);
    void *owner;
} message_settings;

network_model *message_model_create(const operation_costs *costs, scheduler *scheduler,
                                    message_settings settings);
