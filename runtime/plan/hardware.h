/* The costs that libtutti assumes of its hardware, by which `auto` estimates a plan's time. */
#pragma once

#include "nics.h"

#include <tutti/plan.h>

/* Each cost means the same as the machine parameter of a like name. Rates are in bytes per µs. */
typedef struct gpu_costs {
    double step_us, lane_rate, ll_step_us, ll_lane_rate, reduce_rate, store_rate;
    double nvlink_us, nvlink_rate, switch_us, switch_efficiency;
} gpu_costs;

typedef struct nic_costs {
    double rate, latency_us, flush_us, message_us, gap_us;
} nic_costs;

typedef struct hardware {
    gpu_costs gpu;
    nic_costs nic;
} hardware;

extern const gpu_costs dgx_h100_gpu;

nic_costs nic_costs_of(node_nics nics);

hardware hardware_of(const tutti_view *view);
