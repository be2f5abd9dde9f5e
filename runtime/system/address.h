/* Where a rank listens. */
#pragma once

#include "status.h"

#include <netinet/in.h>
#include <string.h>

/* It travels between hosts as it is. An IPv4 address is mapped into IPv6. */
typedef struct address {
    struct in6_addr host;
    uint32_t port;
} address;

static inline bool address_equals(const address *a, const address *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

typedef struct address_text {
    char host[INET6_ADDRSTRLEN];
    char text[INET6_ADDRSTRLEN + 8]; /* with the port */
} address_text;
address_text address_format(const address *address);

/* `host` is a number or a name. */
bool address_resolve(const char *host, uint32_t port, address *address, status *status);

typedef union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

socket_address address_to_socket(const address *address);
address address_of_socket(const struct sockaddr *socket);

/* Adds the name of the interface that has this address to `text`. */
void address_interface(const address *own, char *text, size_t size);

/* This host's address on the interface that TUTTI_INTERFACE names. Without that, the one that leads
 * to `peer` or, if `peer` is NULL, the likeliest to lead to other hosts. */
bool address_of_host(const address *peer, address *own, status *status);
