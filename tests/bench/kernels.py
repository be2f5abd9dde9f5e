#!/usr/bin/env python3
"""kernels.py [KIND...]: times real kernels on this GPU with PyTorch, and prints them as CSV.

The kinds are those in main(), and the default is all. The test
`training` holds the compute model of `tutti sim --model` against published/kernels.csv, which
this wrote. Kernels run back to back on random data, so the GPU is at its power limit, as in
training.
"""
import sys
from typing import Callable

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

SECONDS_PER_CASE = 0.12

# hidden, ffn, heads, kv_heads
LAYERS = [(2048, 8192, 16, 16), (4096, 14336, 32, 8), (8192, 28672, 64, 8), (16384, 53248, 128, 8)]


def time_us(work: Callable[[], object]) -> float:
    def mean_us(repeats: int) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(repeats):
            work()
        end.record()
        end.synchronize()
        return 1e3 * start.elapsed_time(end) / repeats

    work()
    repeats = max(int(1e6 * SECONDS_PER_CASE / 2 / mean_us(2)), 2)
    mean_us(repeats)
    return mean_us(repeats)


def report(kernel: str, sizes: tuple[int, ...], work: Callable[[], object]) -> None:
    cells = [*sizes, *[0] * (5 - len(sizes))]
    print(torch.cuda.get_device_name(), kernel, *cells, f"{time_us(work):.1f}", sep=",", flush=True)


def random(*sizes: int) -> torch.Tensor:
    return torch.randn(*sizes, device="cuda", dtype=torch.bfloat16)


def matmul() -> None:
    """The products of each layer, whole and split over 8 GPUs, and those of small experts."""
    shapes = [(rows, 4096, 7168) for rows in (128, 256, 512, 1024)]
    shapes += [(rows, 2048, 768) for rows in (4096, 16384)]
    for hidden, ffn, _, _ in LAYERS:
        for rows, split in ((2048, 1), (8192, 1), (4096, 8)):
            shapes += [(rows, hidden, hidden // split), (rows, 2 * ffn // split, hidden),
                       (hidden, ffn // split, rows)]
    one = torch.ones((), device="cuda")
    for m, n, k in shapes:
        a, b = random(m, k), random(n, k)
        report("matmul", (m, n, k), lambda: a @ b.T)
        a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn)
        report("matmul_fp8", (m, n, k),
               lambda: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16))


def time_attention(kernel: str) -> None:
    for sizes in [(8, 1024, 32, 128), (1, 2048, 12, 128), (4, 2048, 32, 128), (1, 4096, 8, 128),
                  (1, 4096, 32, 128), (1, 8192, 16, 128), (1, 8192, 32, 128), (1, 32768, 8, 128),
                  (4, 4096, 32, 64)]:
        batch, sequence, heads, width = sizes
        inputs = [random(batch, heads, sequence, width).requires_grad_() for _ in range(3)]
        report(kernel, sizes, lambda: F.scaled_dot_product_attention(*inputs, is_causal=True))
        out = F.scaled_dot_product_attention(*inputs, is_causal=True)
        gradient = torch.randn_like(out)
        report(f"{kernel}_backward", sizes,
               lambda: torch.autograd.grad(out, inputs, gradient, retain_graph=True))


def attention() -> None:
    """Causal, with cuDNN's kernels, which Transformer Engine uses too."""
    time_attention("attention")


def pytorch_attention() -> None:
    """With FlashAttention-2, PyTorch's own."""
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        time_attention("pytorch_attention")


def elementwise() -> None:
    for elements in (1 << 24, 1 << 26, 1 << 28):
        a, b = random(elements), random(elements)
        report("add", (elements,), lambda: a + b)


def llama_layer(x: torch.Tensor, weights: list[torch.Tensor], angles: torch.Tensor,
                heads: int, kv_heads: int) -> torch.Tensor:
    first_norm, qkv, out, second_norm, up, down = weights
    projected = F.linear(F.rms_norm(x, x.shape[-1:], first_norm), qkv)
    qk, v = projected.unflatten(-1, (-1, 128)).split([heads + kv_heads, kv_heads], 2)
    qk = qk * angles[0] + qk.roll(64, -1) * angles[1]
    q, k = qk.transpose(1, 2).split([heads, kv_heads], 1)
    attended = F.scaled_dot_product_attention(q, k, v.transpose(1, 2), is_causal=True,
                                              enable_gqa=True)
    x = x + F.linear(attended.transpose(1, 2).flatten(2), out)
    gate, value = F.linear(F.rms_norm(x, x.shape[-1:], second_norm), up).chunk(2, -1)
    return x + F.linear(F.silu(gate) * value, down)


def time_layers(kernel: str, forward: Callable[..., torch.Tensor],
                cases: list[tuple[int, ...]]) -> None:
    """Forward and backward."""
    for sizes in cases:
        sequence, hidden, ffn, heads, kv_heads = sizes
        weights = [(random(*shape) * 0.02 if len(shape) > 1 else random(*shape)).requires_grad_()
                   for shape in [(hidden,), (128 * (heads + 2 * kv_heads), hidden),
                                 (hidden, hidden), (hidden,), (2 * ffn, hidden), (hidden, ffn)]]
        x, gradient = random(1, sequence, hidden).requires_grad_(), random(1, sequence, hidden)
        angles = random(2, sequence, 1, 128)
        report(kernel, sizes, lambda: torch.autograd.grad(
            forward(x, weights, angles, heads, kv_heads), [x, *weights], gradient))


def pytorch_layer() -> None:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        time_layers("pytorch_layer", llama_layer,
                    [(sequence, *shape) for shape in LAYERS for sequence in (4096, 8192)])


def compiled_layer() -> None:
    """torch.compile fuses the elementwise kernels, as training frameworks do."""
    time_layers("compiled_layer", torch.compile(llama_layer, dynamic=False), [(8192, *LAYERS[1])])


def main() -> None:
    kinds = {kind.__name__: kind
             for kind in (matmul, elementwise, attention, pytorch_attention, pytorch_layer,
                          compiled_layer)}
    print("gpu,kernel,size1,size2,size3,size4,size5,time_us")
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        for name in sys.argv[1:] or kinds:
            kinds[name]()


if __name__ == "__main__":
    main()
