/* What a training step's collectives cost the computing beside them. */
#include "transfer.h"

#include <math.h>

bool transfer_exists(const training *training, const transfer *transfer)
{
    return transfer->name && transfer->elements > 0 &&
           training_group(training, transfer->group).size > 1;
}

double transfer_load_us(const training *training, const transfer *transfer)
{
    if (!transfer_exists(training, transfer))
        return 0;
    const call call = {transfer->collective,
                       .ranks = training_group(training, transfer->group).size};
    return call_bus_factor(&call) * transfer->elements * type_bytes(transfer->type) /
           training->machine->nvlink_bytes_per_us;
}

double overlap_loss_us(const training *training, double load_us, double compute_us)
{
    const double speed = training->machine->compute.overlap_efficiency;
    return (1 - speed) * fmin(load_us, compute_us / speed);
}

transfer training_activations(const training *training)
{
    const double tokens = (double)training->micro_batch * training->sequence / training->context;
    return (transfer){"gather", GROUP_TENSOR, ALL_GATHER, training_value_type(training),
                      .elements = tokens * training->model->hidden};
}
