/* Replaying a plan message by message. A connection sends one at a time, in order: first its toll,
 * and then its payload. */
#pragma once

#include "network.h"
#include "replay.h"

/* What takes bytes along routes, and keeps the time. Each request leads to one call. */
typedef struct carrier carrier;
struct carrier {
    const struct graph *graph;
    void (*carry)(carrier *carrier, int route, double bytes, callback then);
    void (*set_timer)(carrier *carrier, double at_us, callback then);
    double (*now_us)(carrier *carrier);
    bool (*run)(carrier *carrier, status *status);
};

/* Takes the place of the replay's engine and transmitter for one run. */
bool replay_messages(replay *replay, carrier *carrier, status *status);
