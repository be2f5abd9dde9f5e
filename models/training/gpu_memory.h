/* The memory that training takes on its fullest GPU. */
#pragma once

#include "block_work.h"

typedef struct memory_use {
    int stage;
    double weight_bytes, gradient_bytes, optimizer_bytes, activation_bytes;
    double total_bytes;
} memory_use;

memory_use fullest_gpu(const training *training, const block_work *blocks);

/* What the tensors may take of a GPU's memory. It is infinite if the machine does not say. */
double usable_memory_bytes(const machine *machine);
