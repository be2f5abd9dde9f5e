/* What `auto` means: the choice of algorithm, channels and chunk. */
#pragma once

#include "call.h"
#include "status.h"

/* What a backend runs best with when there is plenty of data. */
typedef struct preferences {
    int channels;
    int64_t chunk_bytes;
} preferences;

/* Chooses whatever the caller left open. Every rank comes to the same choice. */
bool call_settle(call *call, const tutti_view *view, preferences preferences, status *status);
