/* A collective of a training step, before it has been given ranks and an algorithm. */
#pragma once

#include "plan/call.h"
#include "training.h"

typedef struct transfer {
    const char *name; /* NULL for no transfer */
    rank_group group;
    enum collective collective;
    data_type type;
    double elements; /* in nccl-tests' size; for an all-to-all-v, in the mean over the ranks */
    bool
        leaves_experts; /* an all-to-all-v's busiest rank sends the most, and does not receive it */
} transfer;

/* Whether there is a transfer, among more than one rank. */
bool transfer_exists(const training *training, const transfer *transfer);

/* How long the transfer would take at NVLink's rate. A collective takes multiprocessors and memory
 * bandwidth in proportion to its rate, so it costs the computing beside it the same on any link. */
double transfer_load_us(const training *training, const transfer *transfer);

/* What a load of `load_us` adds to the `compute_us` of computing beside it. */
double overlap_loss_us(const training *training, double load_us, double compute_us);

/* The gather, in a tensor group, of the activations that a microbatch has between two layers. */
transfer training_activations(const training *training);

/* The type of weights and activations as they are sent. */
static inline data_type training_value_type(const training *training)
{
    return training->precision == FORMAT_FP16 ? TYPE_FLOAT16 : TYPE_BFLOAT16;
}
