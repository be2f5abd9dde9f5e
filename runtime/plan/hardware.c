/* The costs of a DGX H100 and of each kind of NIC or, on a torus, those that were described. They
 * are the figures of presets in models/machines/, which the test `choices` checks. */
#include "hardware.h"

#include "link_source.h"
#include "torus_load.h"

#include <math.h>

/* Only their ratios matter, and those change slowly from one generation to the next. */
const gpu_costs dgx_h100_gpu = {.step_us = 1.32,
                                .lane_rate = 52.3e3,
                                .ll_step_us = 0.15,
                                .ll_lane_rate = 11.4e3,
                                .reduce_rate = 122e3,
                                .store_rate = 22.1e3,
                                .nvlink_us = 0.537,
                                .nvlink_rate = 364e3,
                                .switch_us = 5.81,
                                .switch_efficiency = 0.853};

/* From dgx-h100, aws-p5 and alps. The rates are the nominal ones. */
static const nic_costs costs_by_kind[] = {
    [NIC_INFINIBAND] = {50e3, .latency_us = 3.97, .flush_us = 20.2, .message_us = 0.124},
    [NIC_EFA] = {50e3, .latency_us = 21.7, .flush_us = 11.9, .message_us = 3.33},
    [NIC_SLINGSHOT] = {25e3, .latency_us = 5.31, .flush_us = 7.69, .message_us = 0.223,
                       .gap_us = 10.7}};

const char *nic_kind_name(int kind)
{
    static const char *const names[] = {"infiniband", "efa", "slingshot", NULL};
    return names[kind];
}

/* A NIC reports its nominal rate, while a machine file has the rate that it reaches. Both come to
 * the same choices once they are rounded to 100 Gb/s times a power of two. */
static double nominal_rate(double bytes_per_us)
{
    const double hundred_gigabits = 12.5e3;
    return ldexp(hundred_gigabits, ilogb(bytes_per_us / hundred_gigabits * M_SQRT2));
}

nic_costs nic_costs_of(node_nics nics)
{
    nic_costs costs = costs_by_kind[nics.kind];
    if (nics.bytes_per_us > 0 && isfinite(nics.bytes_per_us))
        costs.rate = nominal_rate(nics.bytes_per_us);
    return costs;
}

/* Takes the NIC's rate and latency from the route between the first two nodes, unless a fault cuts
 * it. */
static void follow_first_route(nic_costs *nic, const tutti_view *view)
{
    const tutti_link_source *source = view->link_source;
    found_route route = {0};
    source->model->route(source->cluster, source->members[0],
                         source->members[view->ranks_of[1].members[0]], &route, &(status){0});
    for (int i = 0; i < route.shares.count; i++) {
        const tutti_link link = source->model->link_at(source->cluster, route.shares.items[i].link);
        if (link.kind == TUTTI_LINK_NIC) {
            nic->rate = link.bytes_per_us / view_torus_ports(view);
            nic->latency_us = route.latency_us;
        }
    }
    found_route_free(&route);
}

/* A torus is seldom built of DGXs. The costs that its description lacks keep their usual ratios to
 * the others. */
hardware hardware_of(const tutti_view *view)
{
    const tutti_link_source *source = view->link_source;
    hardware hardware = {dgx_h100_gpu, nic_costs_of(source->nics)};
    if (!view_torus_ports(view))
        return hardware;
    const tutti_costs costs = source->model->costs(source->cluster);
    const double lane_ratio = costs.lane_bytes_per_us / dgx_h100_gpu.lane_rate;
    hardware.gpu.step_us = costs.step_us;
    hardware.gpu.ll_step_us *= costs.step_us / dgx_h100_gpu.step_us;
    hardware.gpu.lane_rate *= lane_ratio;
    hardware.gpu.ll_lane_rate *= lane_ratio;
    hardware.gpu.reduce_rate *= lane_ratio;
    hardware.gpu.store_rate = costs.store_bytes_per_us;
    hardware.nic.flush_us = costs.flush_us;
    hardware.nic.message_us = costs.message_us;
    hardware.nic.gap_us = costs.gap_us;
    follow_first_route(&hardware.nic, view);
    return hardware;
}
