/* Builds a point's fabric and view, and settles its call. */
#include "planner.h"

#include "lane_limit.h"
#include "plan/view.h"

#include <stdlib.h>

static bool settle(planner *planner, bool follows_nccl, status *status)
{
    const fabric *fabric = &planner->fabric;
    call *call = &planner->call;
    if (!(planner->view = planner->plain_view = view_of_fabric(fabric, call, status)) ||
        !settle_within_gpu(call, follows_nccl, planner->plain_view, fabric, status))
        return false;
    if (!follows_nccl)
        return true;
    if (!(planner->members = ranks_in_order(call->ranks, status)) ||
        !(planner->view = view_with_tours(&planner->tours, planner->plain_view, fabric,
                                          planner->members, call->channels, status)))
        return false;
    *call = kernel_of_nccl(call, planner->plain_view, fabric).call;
    return true;
}

bool planner_create(planner *planner, const point *point, status *status)
{
    *planner = (struct planner){.call = point->call};
    if (!point_check_gpus(point, status) || !layout_create(&planner->layout, &point->shape, status))
        return false;
    const fabric_config config = point_fabric_config(point, &planner->layout);
    return view_check_ranks(planner->layout.ranks, status) &&
           fabric_create(&planner->fabric, &config, status) &&
           settle(planner, value_is_nccl(point->values[OPTION_ALGO]), status);
}

void planner_free(planner *planner)
{
    tour_finder_free(&planner->tours);
    free(planner->members);
    free(planner->plain_view);
    fabric_free(&planner->fabric);
    layout_free(&planner->layout);
}
