/* How long a GPU's kernels take, from their arithmetic and their bytes. Sizes are real numbers,
 * since some are means. */
#pragma once

#include "machine/machine.h"

typedef struct matmul {
    double count;        /* of such products in the kernel */
    double m, n, k;      /* each is an m by k matrix times a k by n */
    bool is_fp8;         /* otherwise the inputs have 16 bits */
    double result_bytes; /* that are read and written for each element of the result */
} matmul;

double matmul_us(const compute_figures *gpu, matmul product);

/* Causal attention that never writes its scores to memory. */
typedef struct flash_attention {
    double heads;             /* over all the sequences of the microbatch */
    double queries, sequence; /* the GPU's even share of a sequence's tokens, and all of them */
    double window;            /* or 0 */
    double key_width, value_width;
    bool is_pytorch;
} flash_attention;

double flash_attention_us(const compute_figures *gpu, flash_attention attention, bool is_backward);

/* A kernel that does little but read and write so many bytes. */
double elementwise_us(const compute_figures *gpu, double bytes);
