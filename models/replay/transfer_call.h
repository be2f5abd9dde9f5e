/* The call of Tutti's that a transfer of a trace becomes. */
#pragma once

#include "traced_job.h"

typedef struct transfer_call {
    enum collective collective; /* a send and its receive are a broadcast between the two */
    data_type type;
    int ranks, root;
    int64_t bytes;         /* what nccl-tests calls the size */
    struct counts *counts; /* of an all-to-all-v, for the caller to free; otherwise NULL */
} transfer_call;

/* `scale` applies to the counts only. */
bool transfer_call_of(const traced_job *job, const transfer *transfer, double scale,
                      transfer_call *call, status *status);

/* The sending party of a send and its receive. */
int transfer_sender(const traced_job *job, const transfer *transfer);

/* Whether it is a send that goes ahead before its receiver is ready. */
bool transfer_is_eager(const traced_job *job, const transfer *transfer);
