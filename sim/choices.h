/* What an algorithm sees of a simulated cluster, and what `auto` and `nccl` choose there. */
#pragma once

#include "fabric/fabric.h"
#include "nccl/kernels.h"
#include "nccl/tuning_model.h"
#include "plan/selector.h"

/* The numbers from 0 up, for free(). NULL on failure. */
int *ranks_in_order(int ranks, status *status);

/* An NVLink domain is one node. Each is NULL on failure; free() releases the view, which reads
 * its links from the fabric. */
tutti_view *view_of_group(const fabric *fabric, const int *members, const call *call,
                          status *status);
tutti_view *view_of_fabric(const fabric *fabric, const call *call, status *status);

/* Gives the call NCCL's algorithm, and its protocol, channels and chunk where those are open.
 * Declines if the settings leave NCCL nothing to run. */
bool choose_as_nccl(call *call, nccl_settings settings, const tutti_view *view,
                    const fabric *fabric, status *status);

/* What libtutti would prefer for this call on the machine. */
preferences simulated_preferences(const call *call, const tutti_view *view, const machine *machine);

/* Fills in what the call leaves open. With `follows_nccl`, an algorithm in the call is a pin, as by
 * NCCL_ALGO. */
bool settle_for_fabric(call *call, bool follows_nccl, const tutti_view *view, const fabric *fabric,
                       status *status);

/* How NCCL would run a call that has been settled with `follows_nccl`. */
nccl_kernel kernel_of_nccl(const call *call, const tutti_view *view, const fabric *fabric);

/* Whether NCCL could run a call that has a built-in algorithm and a protocol. Channels and a chunk
 * of 0 are left to NCCL. */
bool nccl_could_run(const call *call, const tutti_view *view, const fabric *fabric);

/* NCCL's chunk for a call that it could run, with the call's channels. 0 stands for `auto`. */
int64_t nccl_own_chunk(const call *call, const tutti_view *view, const fabric *fabric);
