#!/usr/bin/env python3
"""Times PyTorch's computing beside its collectives, under each of some libraries.

    tests/with-mps tests/bench/overlap.py LIBNCCL...

Four ranks share one GPU, which needs NCCL 2.30 or later. One load is a stream of matrix products
with an all-reduce beside each, and the other is a training step under FSDP2.
"""

import functools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

BLOCK_LIMITS = (4, 16)
WIDTH, LAYERS, TOKENS = 4096, 4, 4096
REDUCED_BYTES = 32 << 20
PRODUCTS, REPEATS = 20, 7


def median_ms(work: Callable[[], None]) -> float:
    times = []
    for _ in range(2 + REPEATS):
        dist.all_reduce(torch.zeros(1, device="cuda"))
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[-REPEATS:])


def time_products(multiplies: bool, reduces: bool) -> float:
    matrix = torch.randn(WIDTH, WIDTH, device="cuda", dtype=torch.bfloat16)
    gradient = torch.randn(REDUCED_BYTES // 4, device="cuda")

    def work() -> None:
        for _ in range(PRODUCTS):
            if multiplies:
                torch.mm(matrix, matrix)
            if reduces:
                dist.all_reduce(gradient, async_op=True)

    return median_ms(work)


def time_fsdp() -> float:
    with torch.device("cuda"):
        model = nn.Sequential(
            *(
                nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
                for _ in range(LAYERS)
            )
        )
        batch = torch.randn(TOKENS, WIDTH)
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    for part in [*model, model]:
        fully_shard(part, mp_policy=policy)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def work() -> None:
        model(batch).float().pow(2).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return median_ms(work)


def run_rank(blocks: int) -> None:
    del os.environ["NCCL_HOSTID"]
    os.environ.update(NCCL_MULTI_RANK_GPU_ENABLE="1", NCCL_MAX_CTAS=str(blocks))
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
    times = [time_products(True, False), time_products(False, True), time_products(True, True)]
    cells = " | ".join(f"{ms:.1f}" for ms in [*times, time_fsdp()])
    if dist.get_rank() == 0:
        print(f"| {os.environ['LD_PRELOAD']} | {blocks} | {cells} |", flush=True)
    dist.destroy_process_group()


if sys.argv[1:]:
    print("| Library | Blocks | Products, ms | All-reduces | Both | FSDP2 step |")
    print("|---|---|---|---|---|---|", flush=True)
    helpers = str(Path(__file__).parents[1] / "nccl")
    for library in sys.argv[1:]:
        variables = {"LD_PRELOAD": library, "PYTHONPATH": helpers}
        subprocess.run([sys.executable, __file__], env=os.environ | variables, check=True)
elif "LD_PRELOAD" in os.environ:
    import torch
    import torch._dynamo  # the optimizer's slow import, made once before the forks
    import torch.distributed as dist
    from ranks import run_ranks
    from torch import nn
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    for limit in BLOCK_LIMITS:
        run_ranks(1, functools.partial(run_rank, limit))
else:
    sys.exit(__doc__)
