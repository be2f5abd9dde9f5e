/* What ranks send each other over streams.
 *
 * A stream carries frames one way, from the rank that opened it (its send stream) to the one that
 * accepted it (its recv stream). It starts with the job's token. It ends with a goodbye, which the
 * recv stream answers by closing, so the sender knows that everything arrived. Any other end means
 * that the receiver has gone. */
#pragma once

#include <stdint.h>

/* Frames hold numbers as they lie in memory, so this also keeps out the other byte order. */
#define WIRE_VERSION UINT64_C(0x5475747469000003)

typedef struct token {
    uint64_t words[2];
} token;

typedef struct stream_hello {
    uint64_t version;
    struct token token;
} stream_hello;

typedef enum frame_kind {
    FRAME_GOODBYE,
    /* Of the TCP transport, for the connection that `subject` numbers. */
    FRAME_DATA,
    FRAME_CREDIT,
    /* Opening connections. */
    FRAME_OFFER,
    FRAME_JOINED,
    /* The rest are for the communicator whose id is `subject`. */
    FRAME_CHECK_IN,
    FRAME_WATCH,
    FRAME_ROSTER,
    FRAME_OVERDUE,
    FRAME_GATHER_UP,
    FRAME_GATHER_DOWN,
    FRAME_SIGNATURE_CHECK,
    FRAME_RANK_STATE,
    FRAME_LEFT,
    FRAME_FAILURE,
    FRAME_VOTE,
    FRAME_CLOSING,
    FRAME_FINISHED,
    FRAME_AGREED,
    FRAME_SENT,
    FRAME_RECEIVED,
    /* For the voter, about a communicator that may have been destroyed. */
    FRAME_POLL,
    FRAME_KINDS,
} frame_kind;

enum { MAX_FRAME_BYTES = 1 << 30 };

typedef struct frame {
    uint32_t kind;
    int32_t from; /* a rank */
    uint64_t subject, detail;
    uint64_t bytes; /* that follow */
} frame;
