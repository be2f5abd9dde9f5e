/* Proving a call's plans right, by running them on symbols instead of data.
 *
 * Channels share nothing, so each is proved on its own. Rounds differ only in which bytes they
 * touch, and each leaves every connection empty, so one round stands for all. And since a lane can
 * wait but never choose, any one order of running the lanes deadlocks if any other does. */
#pragma once

#include "plan/call.h"

typedef struct proof {
    call call;      /* settled */
    bool identical; /* ranks that end with the same data reduce it in the same order */
} proof;

/* A fault is STATUS_FAILED. Works in a child process, in case the algorithm crashes. */
bool verify(const call *call, const tutti_view *view, proof *proof, status *status);
