/* All of Tutti's use of SimGrid: links, flows that share them, and a clock. A process has one
 * network. Times are in microseconds, and routes have no latency. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Links are numbered from 0, and only those that were added may be used. */
void network_create(int link_count);
void network_add_link(int link, double bytes_per_us);

typedef struct flow {
    const int *links;
    int link_count;
    double bytes;
} flow;

/* The rates that these flows get if they share the links in proportion to their bytes. The clock
 * does not move, and the flows are gone afterwards. */
void network_share(const flow *flows, int count, double *bytes_per_us);

/* Each of these leads to one call of the handler, with the same `event`. */
void network_start_flow(flow flow, int event);
void network_set_timer(double at_us, int event);

/* Moves the clock on until no flow or timer is left. */
void network_run(void (*handle)(void *context, int event), void *context);

double network_now_us(void);

#ifdef __cplusplus
}
#endif
