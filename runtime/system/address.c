#include "address.h"

#include "variables.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

socket_address address_to_socket(const address *address)
{
    const uint16_t port = htons((uint16_t)address->port);
    if (IN6_IS_ADDR_V4MAPPED(&address->host))
        return (socket_address){.v4 = {AF_INET, port, {address->host.s6_addr32[3]}, {0}}};
    return (socket_address){
        .v6 = {.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = address->host}};
}

address address_of_socket(const struct sockaddr *socket)
{
    const socket_address *known = (const socket_address *)socket;
    if (socket->sa_family == AF_INET6)
        return (address){known->v6.sin6_addr, ntohs(known->v6.sin6_port)};
    return (address){{.s6_addr32 = {0, 0, htonl(0xffff), known->v4.sin_addr.s_addr}},
                     ntohs(known->v4.sin_port)};
}

address_text address_format(const address *address)
{
    address_text text;
    const bool v4 = IN6_IS_ADDR_V4MAPPED(&address->host);
    char host[sizeof text.host];
    inet_ntop(v4 ? AF_INET : AF_INET6, &address->host.s6_addr32[v4 ? 3 : 0], host, sizeof host);
    memcpy(text.host, host, sizeof host);
    snprintf(text.text, sizeof text.text, v4 ? "%s:%hu" : "[%s]:%hu", host,
             (unsigned short)address->port);
    return text;
}

bool address_resolve(const char *host, uint32_t port, address *address, status *status)
{
    struct addrinfo *found = NULL;
    const int error =
        getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error)
        return reject(status, "cannot find the host '%.64s': %s", host, gai_strerror(error));
    *address = address_of_socket(found->ai_addr);
    address->port = port;
    freeaddrinfo(found);
    return true;
}

/* Connecting a datagram socket sends nothing, but has the kernel choose a route. */
static bool route_to(const address *peer, address *own, status *status)
{
    socket_address far = address_to_socket(peer), near = {0};
    const int probe = socket(far.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const bool routed =
        (probe >= 0 && connect(probe, &far.any, sizeof far) == 0 &&
         getsockname(probe, &near.any, &(socklen_t){sizeof near}) == 0) ||
        fail(status, "cannot find a route to %s: %s", address_format(peer).host, strerror(errno));
    if (probe >= 0)
        close(probe);
    *own = address_of_socket(&near.any);
    return routed;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* 0 for an entry that is of no use. Otherwise InfiniBand comes first, as in NCCL, and bridges for
 * containers and the loopback last. */
static int merit_of(const struct ifaddrs *entry)
{
    const socket_address *socket = (const socket_address *)entry->ifa_addr;
    const int family = socket && (entry->ifa_flags & IFF_UP) ? socket->any.sa_family : AF_UNSPEC;
    if (family != AF_INET && (family != AF_INET6 || IN6_IS_ADDR_LINKLOCAL(&socket->v6.sin6_addr)))
        return 0;
    const char *name = entry->ifa_name;
    const int kind = entry->ifa_flags & IFF_LOOPBACK || !(entry->ifa_flags & IFF_RUNNING) ? 1
                     : starts_with(name, "docker") || starts_with(name, "virbr")          ? 2
                     : starts_with(name, "ib")                                            ? 4
                                                                                          : 3;
    return 2 * kind + (family == AF_INET);
}

static bool choose_interface(const char *wanted, address *own, status *status)
{
    struct ifaddrs *entries = NULL;
    if (getifaddrs(&entries) != 0)
        return fail(status, "cannot list the network interfaces: %s", strerror(errno));
    char names[256] = "";
    int best = 0;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        const int merit = merit_of(entry);
        if (merit && !strstr(names, entry->ifa_name))
            text_append(names, sizeof names, "%s%s", *names ? ", " : "", entry->ifa_name);
        if (merit > best && starts_with(entry->ifa_name, wanted)) {
            best = strcmp(entry->ifa_name, wanted) == 0 ? merit + 100 : merit;
            *own = address_of_socket(entry->ifa_addr);
        }
    }
    freeifaddrs(entries);
    return best || reject(status, "TUTTI_INTERFACE: no interface '%.32s' has an address; try %s",
                          wanted, *names ? names : "bringing one up");
}

void address_interface(const address *own, char *text, size_t size)
{
    struct ifaddrs *entries = NULL;
    getifaddrs(&entries);
    for (const struct ifaddrs *entry = entries; entry && !*text; entry = entry->ifa_next) {
        const address found = merit_of(entry) ? address_of_socket(entry->ifa_addr) : (address){0};
        if (IN6_ARE_ADDR_EQUAL(&found.host, &own->host))
            text_append(text, size, "%s", entry->ifa_name);
    }
    freeifaddrs(entries);
}

bool address_of_host(const address *peer, address *own, status *status)
{
    const char *wanted = variable("TUTTI_INTERFACE");
    const bool found = peer && !wanted ? route_to(peer, own, status)
                                       : choose_interface(wanted ? wanted : "", own, status);
    own->port = 0;
    return found;
}
