/* A kernel takes a fixed time, the longer of its arithmetic and its memory traffic, and a part of
 * the shorter. The figures here are fitted to the kernels of tests/bench/kernels.py. */
#include "kernels.h"

#include <math.h>

/* The part of the shorter that the longer does not hide. */
static const double unhidden_part = 0.5;

/* Kernels work on whole tiles of so many rows and columns. */
static const double tile = 128;

/* Attention's backward pass has 2.5 times the products of the forward, and runs them more slowly.
 */
static const double attention_backward_factor = 2.75;

/* A head whose keys and values together are narrower than this is held up by its softmax. */
static const double least_head_width = 160;

/* Attention's tiles differ in length, so the GPU is partly idle while the last ones end. That costs
 * as much as this arithmetic. */
static const double attention_tail_flops = 1e10;

static double whole_tiles(double size)
{
    return ceil(size / tile) * tile;
}

static double kernel_us(const compute_figures *gpu, double flops, double tflops, double bytes)
{
    const double arithmetic_us = flops / (1e6 * tflops),
                 memory_us = bytes / (gpu->memory_bytes_per_us * gpu->memory_efficiency);
    return gpu->kernel_us + fmax(arithmetic_us, memory_us) +
           unhidden_part * fmin(arithmetic_us, memory_us);
}

double elementwise_us(const compute_figures *gpu, double bytes)
{
    return kernel_us(gpu, 0, gpu->tflops, bytes);
}

double matmul_us(const compute_figures *gpu, matmul product)
{
    const double m = product.m, n = product.n, k = product.k,
                 flops = 2 * whole_tiles(m) * whole_tiles(n) * k,
                 bytes = (product.is_fp8 ? 1 : 2) * (m + n) * k + product.result_bytes * m * n;
    return kernel_us(gpu, product.count * flops,
                     product.is_fp8 ? gpu->fp8_tflops * gpu->fp8_efficiency
                                    : gpu->tflops * gpu->matmul_efficiency,
                     product.count * bytes);
}

double flash_attention_us(const compute_figures *gpu, flash_attention attention, bool is_backward)
{
    const double sequence = attention.sequence,
                 reach = attention.window > 0 ? fmin(attention.window, sequence) : sequence;
    /* The tiles on the mask's edge are computed whole. */
    const double keys_per_query = reach - reach * reach / (2 * sequence) + tile / 2,
                 queries = attention.heads * attention.queries,
                 width = attention.key_width + attention.value_width,
                 flops = 2 * queries * keys_per_query * fmax(width, least_head_width);
    /* Forward, it reads the queries, keys and values and writes the output. Backward, it also reads
     * and writes their gradients, and sums those of the queries in 32 bits. */
    return kernel_us(
        gpu,
        (flops + fmin(flops, attention_tail_flops)) * (is_backward ? attention_backward_factor : 1),
        gpu->tflops *
            (attention.is_pytorch ? gpu->pytorch_attention_efficiency : gpu->attention_efficiency),
        (is_backward ? 16 : 4) * queries * width);
}
