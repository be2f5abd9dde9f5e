/* The links of a cluster that nobody has described. Each rank has a DGX H100's port on its node's
 * switch, and a NIC of its own. The network between the NICs sets no limit. */
#include "hardware.h"
#include "link_source.h"
#include "numbers.h"

enum { NODE_OUT, NODE_IN, NIC_OUT, NIC_IN, LINKS_PER_RANK };

static nic_costs nic_of(const tutti_view *view)
{
    return nic_costs_of(view->link_source->nics);
}

/* The rest follows from the view, which has a digest of its own. */
static uint64_t digest(const void *cluster)
{
    const nic_costs nic = nic_of(cluster);
    return hash_bytes(&nic, sizeof nic);
}

static tutti_costs costs(const void *cluster)
{
    const nic_costs nic = nic_of(cluster);
    return (tutti_costs){.step_us = dgx_h100_gpu.step_us,
                         .lane_bytes_per_us = dgx_h100_gpu.lane_rate,
                         .store_bytes_per_us = dgx_h100_gpu.store_rate,
                         .message_us = nic.message_us,
                         .flush_us = nic.flush_us,
                         .gap_us = nic.gap_us};
}

static int count_links(const void *cluster)
{
    const tutti_view *view = cluster;
    return view->ranks * LINKS_PER_RANK;
}

static tutti_link link_at(const void *cluster, int link)
{
    return link % LINKS_PER_RANK < NIC_OUT
               ? (tutti_link){TUTTI_LINK_IN_NODE, dgx_h100_gpu.nvlink_rate}
               : (tutti_link){TUTTI_LINK_NIC, nic_of(cluster).rate};
}

static rank_position locate(const void *cluster, int rank)
{
    const tutti_view *view = cluster;
    return (rank_position){.rail = view->place_of[rank]};
}

static bool route(const void *cluster, int from, int to, found_route *route, status *status)
{
    const tutti_view *view = cluster;
    const bool is_remote = view->node_of[from] != view->node_of[to];
    const tutti_link_share out = {from * LINKS_PER_RANK + (is_remote ? NIC_OUT : NODE_OUT), 1};
    const tutti_link_share in = {to * LINKS_PER_RANK + (is_remote ? NIC_IN : NODE_IN), 1};
    route->bytes_per_us = link_at(cluster, out.link).bytes_per_us;
    route->latency_us = is_remote ? nic_of(view).latency_us : dgx_h100_gpu.nvlink_us;
    route->distance = is_remote;
    return (array_append(&route->shares, out) && array_append(&route->shares, in)) ||
           out_of_memory(status);
}

const link_model default_links = {digest, costs, count_links, link_at, locate, route};
