/* What `auto` means: the choice of algorithm, protocol, channels and chunk. */
#pragma once

#include "call.h"
#include "status.h"

/* What `auto` has chosen on one view, by a digest of all else that the choice depends on.
 * Estimating takes milliseconds, which an application whose sizes keep changing could not spare. It
 * starts as zeros. */
typedef struct choice_cache {
    struct cached_choice {
        uint64_t key;
        const tutti_algorithm *algorithm;
        enum protocol protocol;
        int channels; /* or 0 for the usual number */
    } entries[256];
} choice_cache;

/* What a backend runs best with when there is plenty of data. */
typedef struct preferences {
    int channels;
    int64_t chunk_bytes;
    bool is_gpu;          /* a fence costs microseconds, and lanes truly run side by side */
    bool lanes_pair_up;   /* with all its channels, two share each processor */
    int blocks;           /* of threads, that a kernel may have; 0 for the usual number */
    int lanes;            /* that those blocks can run; 0 for no limit */
    int channels_per_nic; /* the most, between nodes; 0 for no limit */
    bool shares_device;   /* a node's ranks are on one GPU, and so have no links between them */
    bool has_multicast;   /* the switch's steps run in hardware */
    bool has_network_reduction; /* so do tutti_network()'s, which is only so in a simulation */
    double long_route_us;       /* call_settle() sets it to longest_latency_us() */
    choice_cache *cache;        /* or NULL; it changes no choice */
} preferences;

/* The chunk of the `ll` protocol, whose slots are twice as large. */
enum { FLAGGED_CHUNK_BYTES = 16 << 10 };

/* The most of a plan's `channels` whose share of its `lanes` is within the limit, or else one. */
int channels_that_fit(int channels, int lanes, preferences preferences);

/* Chooses whatever the caller left open. Every rank comes to the same choice. */
bool call_settle(call *call, const tutti_view *view, preferences preferences, status *status);

/* The reasons for call_settle()'s choices, in words, for a call that it has settled. */
const char *reason_for_algorithm(const call *call, const tutti_view *view);
const char *reason_for_protocol(const call *call);
