/* The unique id: the bootstrap root's address, and the token that admits a job's ranks. */
#pragma once

#include "net/frame.h"
#include "system/environment.h"

#include <tutti/tutti.h>

typedef struct unique_id {
    struct address address;
    struct token token;
    /* In rank 0's process. With NO_DESCRIPTOR rank 0 has yet to listen, and the others wait for it.
     * Otherwise a refused connection means that it has gone. */
    int listener;
} unique_id;

/* For a rank that knows only that rank 0 listens, and not with which descriptor. */
enum { LISTENER_ELSEWHERE = INT32_MAX };

/* For an id at whose address a relay listens, and not rank 0: see bootstrap_relay.h. */
enum { LISTENER_OF_RELAY = -2 };

bool token_draw(token *token, status *status);

/* Listens at `host`, and draws a token. */
bool unique_id_create(unique_id *unique_id, const address *host, status *status);

/* The same, on the interface that other hosts are likeliest to reach. */
bool unique_id_create_public(unique_id *unique_id, status *status);

/* The same, on the loopback unless the user has chosen other interfaces. */
bool unique_id_create_local(unique_id *unique_id, status *status);

tutti_id unique_id_write(const unique_id *unique_id);
bool unique_id_read(unique_id *unique_id, const tutti_id *id, status *status);
