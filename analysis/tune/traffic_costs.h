/* What a fabric's links, with its placement and faults, make each kind of a training step's traffic
 * cost. Each kind is taken to have the links to itself, in all its groups at once. */
#pragma once

#include "fabric/fabric.h"
#include "index_map.h"
#include "training/training.h"

typedef enum traffic_pattern {
    TRAFFIC_RING, /* each rank passes all the bytes on, over as many rings as a node has ranks */
    TRAFFIC_EXCHANGE, /* each rank divides them among its group */
    TRAFFIC_PIPELINE, /* each rank but the last sends them to the next */
} traffic_pattern;

typedef struct traffic_cost {
    double us_per_byte; /* on the busiest link */
    double latency_us;  /* of the slowest route */
} traffic_cost;

/* It starts as zeros but for the first two fields. */
typedef struct traffic_costs {
    const struct fabric *fabric;
    bool follows_nccl; /* whose rings keep to the order of the ranks, where Tutti's follow racks */
    index_map keys;
    ARRAY(traffic_cost) known; /* in step with the keys */
    bool lacks_memory;         /* so some cost was given as zero */
} traffic_costs;

traffic_cost traffic_cost_of(traffic_costs *costs, traffic_pattern pattern, group_layout group);

void traffic_costs_free(traffic_costs *costs);
