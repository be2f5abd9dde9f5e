/* The network between NICs: switches, the trunks between them, and the way from one to another. */
#pragma once

#include "array.h"
#include "layout.h"
#include "machine.h"
#include "numbering.h"

typedef enum routing { ADAPTIVE, ECMP } routing;
const char *routing_name(int routing);

/* What the user says of a network. */
typedef struct blueprint {
    const struct machine *machine;
    const struct layout *layout;
    const struct topology *topology; /* or NULL, and then: */
    fabric_kind kind;
    enum routing routing;
    double oversubscription; /* the ratio of a rack's NIC rate to its uplinks' */
    int64_t seed;
} blueprint;

/* All the cables between two switches. Adaptive routing makes one link of them, each way. */
typedef struct trunk {
    int ends[2];
    int cables;
    double bytes_per_us; /* together */
    int first_link;      /* those from the first end, and then those back */
    int routes[2];       /* that have chosen it so far, from each end */
} trunk;

enum { SWITCH_NAME_BYTES = 48 };

typedef struct junction {
    char name[SWITCH_NAME_BYTES];
    ARRAY(int) trunks;
    uint16_t *hops; /* to it from each switch, once that is needed */
} junction;

typedef struct attachment {
    int junction;
    double bytes_per_us;
} attachment;

typedef struct wiring {
    struct blueprint blueprint;
    ARRAY(junction) switches;
    ARRAY(trunk) trunks;
    numbering trunk_numbers;
    attachment *nics; /* node by node */
    int link_count;
} wiring;

/* `wiring` is all zeros but for its blueprint, and needs wiring_free() even after a failure. Its
 * links are numbered from 0. */
bool wiring_create(wiring *wiring, status *status);
void wiring_free(wiring *wiring);

static inline int trunk_links_each_way(const wiring *wiring, const trunk *trunk)
{
    return wiring->blueprint.routing == ECMP ? trunk->cables : 1;
}

enum { MOST_HOPS = 256 };

typedef struct way {
    int links[MOST_HOPS], hops;
    bool varies; /* another flow between the same switches may go another way */
} way;

/* Each flow, which is any number, must be routed once. */
bool wiring_route(wiring *wiring, int from, int to, uint64_t flow, way *way, status *status);

/* ---- For those that build one ---- */

/* Returns its number, or -1 when there is no memory. */
__attribute__((format(printf, 2, 3))) int wiring_add_switch(wiring *wiring, const char *format,
                                                            ...);

/* False when there is no memory. */
bool wiring_join(wiring *wiring, int from, int to, int cables, double bytes_per_us);

/* NULL if there is none. */
trunk *wiring_trunk(const wiring *wiring, int from, int to);

bool wire_topology(wiring *wiring);
