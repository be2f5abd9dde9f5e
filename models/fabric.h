/* A cluster's links, and the paths that messages take over them.
 *
 * Every GPU has an NVLink to its node's switch and a NIC on its rack's leaf. The leaves meet at a
 * spine that never blocks. Routing is adaptive, so a rack's uplinks act as one link. Links are
 * one-way, and come in pairs. */
#pragma once

#include "layout.h"
#include "machine.h"

typedef struct fabric {
    const machine *machine;
    const layout *layout;
    double oversubscription; /* the ratio of a rack's NIC rate to its uplinks' */
} fabric;

typedef struct gpu_address {
    int node, place;
} gpu_address;

enum { NO_LINK = -1 };

typedef struct path {
    int links[MOST_GPUS_PER_NODE + 1]; /* but those of unlimited rate */
    int link_count;
    double latency_us;
    double inflation; /* bytes on the links for each byte of payload */
    /* Before its payload, each message holds this link for as long as these bytes would. */
    int toll_link;
    double toll_bytes;
    bool streams; /* data leaves while the lane is still writing it, not afterwards */
} path;

/* That the machine has room for the layout. */
bool fabric_check(const fabric *fabric, status *status);

int fabric_link_count(const fabric *fabric);
double fabric_link_bytes_per_us(const fabric *fabric, int link);

void fabric_path(const fabric *fabric, gpu_address from, gpu_address to, path *path);

/* Through a switch that reduces the whole node's data for `head`, or multicasts head's to it. */
void fabric_switch_path(const fabric *fabric, gpu_address head, bool multicasts, path *path);
