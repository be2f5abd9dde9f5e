/* Holds simulated plans to the thread blocks that the CUDA backend has. */
#include "lane_limit.h"

#include "exec/kernel.h"
#include "exec/thread_blocks.h"
#include "numbers.h"
#include "plan/lane_fit.h"

#include <limits.h>

static int max_lanes(const machine *machine)
{
    return machine->multiprocessors ? machine->multiprocessors * KERNEL_MAX_LANES : INT_MAX;
}

int count_blocks(const machine *machine, int node_ranks)
{
    const int sharers = machine->is_gpu_shared ? node_ranks : 1;
    return machine->multiprocessors
               ? usual_blocks(MAX(machine->multiprocessors / sharers, 1), sharers)
               : INT_MAX / KERNEL_MAX_LANES;
}

double lane_crowding(const machine *machine, int lanes, int node_ranks)
{
    return block_crowding(lanes, count_blocks(machine, node_ranks));
}

bool check_lanes_fit(const machine *machine, int lanes, status *status)
{
    return lanes <= max_lanes(machine) ||
           decline(
               status,
               "the plan has %d lanes, but a GPU of %d multiprocessors can run only %d at once; "
               "use fewer channels or ranks",
               lanes, machine->multiprocessors, max_lanes(machine));
}

/* A plan that cannot be written fails later, in its proof or when all the plans are joined. */
bool settle_within_gpu(call *call, bool follows_nccl, const tutti_view *view, const fabric *fabric,
                       status *status)
{
    struct call fitted = *call;
    if (follows_nccl || call->channels || !fabric->machine->multiprocessors ||
        !call_settle_to_fit(&fitted, view, simulated_preferences(call, view, fabric->machine),
                            false, &(kernel_needs){0}, &(struct status){0}))
        return settle_for_fabric(call, follows_nccl, view, fabric, status);
    *call = fitted;
    return true;
}
