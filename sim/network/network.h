/* All of Tutti's use of SimGrid: links, flows that share them, actors and a clock. A process has
 * one network. Times are in microseconds, and routes have no latency. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Times closer than the precision count as one. It must exceed the rounding error of the latest. */
#define NETWORK_PRECISION_US 1e-7

/* Links are numbered from 0. One whose rate is 0 or infinite is left out, and may not be used. */
void network_create(const double *bytes_per_us, int link_count, double precision_us);
bool network_exists(void);

typedef struct flow {
    const int *links;
    int link_count;
    double bytes;
} flow;

/* A rate flow never ends, and serves to ask SimGrid how links would be shared. Rate flows share
 * their links in proportion to their weights. A new one has a weight of 0, and takes no share.
 * `number` is the caller's own, and is not negative. */
typedef struct rate_flow rate_flow;
rate_flow *network_add_rate_flow(const int *links, int link_count, int number);
void network_remove_rate_flow(rate_flow *rate_flow);
void network_set_weight(rate_flow *rate_flow, double weight);
void network_set_bound(rate_flow *rate_flow, double max_bytes_per_us); /* -1 for none */
double network_bytes_per_us(const rate_flow *rate_flow);

/* SimGrid solves only for the rate flows that share links, directly or not, with one that has
 * changed. The second function gives their numbers one by one, and then -1. */
void network_solve(void);
int network_next_solved(void);

typedef struct callback {
    void (*call)(void *subject);
    void *subject;
} callback;

/* Each calls `then` once: when the flow has ended, or at that time. */
void network_start_flow(flow flow, callback then);
void network_set_timer(double at_us, callback then);

/* Gives each link its rate. A flow on one whose rate is 0 never ends, and `lost` gets its
 * callback's subject. */
void network_change_rates(const double *bytes_per_us, void (*lost)(void *subject));

/* Moves the clock on until no flow, timer or actor is left. */
void network_run(void);

/* An actor runs `body` on a stack of its own, and nothing else runs until it pauses or returns. */
typedef struct actor actor;
actor *network_spawn(callback body);

/* Pauses the calling actor until that time, or until it is resumed. It may wake early. */
void network_pause(actor *self, double until_us);
void network_resume(actor *paused);

double network_now_us(void);

#ifdef __cplusplus
}
#endif
