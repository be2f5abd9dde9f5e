/* Creating unique ids, and converting them to and from text. */
#include "unique_id.h"

#include "system/forks.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

bool token_draw(token *token, status *status)
{
    return getrandom(token, sizeof *token, 0) == sizeof *token ||
           fail(status, "cannot draw a token: %s", strerror(errno));
}

bool unique_id_create(unique_id *unique_id, const address *host, status *status)
{
    unique_id->address = *host;
    if (!token_draw(&unique_id->token, status))
        return false;
    unique_id->listener = env->listen(&unique_id->address);
    fork_guard_remove(unique_id->listener); /* rank 0 may be a child */
    return unique_id->listener != NO_DESCRIPTOR ||
           fail(status, "cannot listen at %s: %s", address_format(host).host, strerror(errno));
}

bool unique_id_create_public(unique_id *unique_id, status *status)
{
    address own;
    return env->own_address(NULL, &own, status) && unique_id_create(unique_id, &own, status);
}

bool unique_id_create_local(unique_id *unique_id, status *status)
{
    address loopback, own;
    return address_resolve("127.0.0.1", 0, &loopback, status) &&
           env->own_address(&loopback, &own, status) && unique_id_create(unique_id, &own, status);
}

tutti_id unique_id_write(const unique_id *unique_id)
{
    tutti_id id = {{0}};
    snprintf(id.text, sizeof id.text, "tutti,%s,%u,%d,%016" PRIx64 "%016" PRIx64,
             address_format(&unique_id->address).host, unique_id->address.port, unique_id->listener,
             unique_id->token.words[0], unique_id->token.words[1]);
    return id;
}

/* An id holds a number, so nothing in it is ever looked up. */
static bool is_number(const char *host)
{
    return inet_pton(strchr(host, ':') ? AF_INET6 : AF_INET, host, &(struct in6_addr){0}) == 1;
}

bool unique_id_read(unique_id *unique_id, const tutti_id *id, status *status)
{
    char text[sizeof id->text + 1] = "", host[INET6_ADDRSTRLEN];
    unsigned port;
    int token_start = 0, token_end = 0;
    memcpy(text, id->text, sizeof id->text);
    sscanf(text, "tutti,%45[0-9a-f.:],%5u,%10d,%n%16" SCNx64 "%16" SCNx64 "%n", host, &port,
           &unique_id->listener, &token_start, &unique_id->token.words[0],
           &unique_id->token.words[1], &token_end);
    if (token_end - token_start != 2 * sizeof(token) || port > UINT16_MAX || !is_number(host))
        return reject(status, "the id is not one that tutti_id_create() made");
    return address_resolve(host, port, &unique_id->address, status);
}
