"""Records small training jobs on four ranks that share a GPU, over networks of several rates.

    cc -O2 -shared -fPIC -o limit_sockets.so limit_sockets.c
    LD_PRELOAD=$PWD/limit_sockets.so ../../with-mps python3 record.py FOLDER [JOB...]

It writes FOLDER/JOB-RATE/rankN.json.gz, where RATE is what a rank may send and receive in MB/s,
or 0 for no limit. predict.py reads the folder.
"""

import ctypes
import functools
import os
import sys
from pathlib import Path
from typing import Callable

import torch
import torch._dynamo  # the optimizer's slow import, made once before the forks
import torch.distributed as dist
from torch import nn, profiler
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.nn.functional import all_to_all_single
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

sys.path.append(str(Path(__file__).resolve().parents[2] / "nccl"))
from ranks import RANKS, run_ranks  # noqa: E402

WIDTH, LAYERS, STEPS = 512, 4, 3
RATES_MB_S = (0, 800, 200)

Step = Callable[[], None]


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


class Experts(Layer):
    """Rank r gets a share of every rank's tokens that grows with r."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        sent = [len(x) * (rank + 1) // sum(range(RANKS + 1)) for rank in range(RANKS)]
        received = [sent[dist.get_rank()]] * RANKS
        routed = all_to_all_single(x.new_empty(sum(received), WIDTH), x, received, sent)
        return all_to_all_single(torch.empty_like(x), super().forward(routed), sent, received)


def layers(kind: type = Layer, count: int = LAYERS) -> nn.Sequential:
    return nn.Sequential(*(kind() for _ in range(count))).cuda()


def training(model: nn.Module, tokens: int, reads_loss: bool) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, foreach=False)
    batch = torch.randn(tokens, WIDTH, device="cuda")

    def step() -> None:
        loss = model(batch).pow(2).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if reads_loss:
            loss.item()

    return step


def ddp() -> Step:
    return training(nn.parallel.DistributedDataParallel(layers(), bucket_cap_mb=4), 16384, True)


def fsdp() -> Step:
    model = layers()
    for part in [*model, model]:
        fully_shard(part)
    return training(model, 16384, False)


def fsdp1() -> Step:
    policy = ModuleWrapPolicy({Layer})
    return training(FullyShardedDataParallel(layers(), auto_wrap_policy=policy), 16384, True)


def tensor() -> Step:
    model = layers()
    mesh = init_device_mesh("cuda", (RANKS // 2, 2), mesh_dim_names=("data", "tensor"))
    for layer in model:
        plan = {"up": ColwiseParallel(), "down": RowwiseParallel()}
        parallelize_module(layer, mesh["tensor"], plan)
    for part in [*model, model]:
        fully_shard(part, mesh=mesh["data"])
    return training(model, 2048, True)


def experts() -> Step:
    return training(layers(Experts, 2), 2560, True)


def pipeline() -> Step:
    rank, model = dist.get_rank(), layers(count=2)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    stage = PipelineStage(model, rank, RANKS, torch.device("cuda", 0))
    schedule = Schedule1F1B(stage, 4, loss_fn=nn.functional.mse_loss)
    batch = torch.randn(8192, WIDTH, device="cuda")

    def step() -> None:
        if rank == 0:
            schedule.step(batch)
        else:
            schedule.step(target=batch if rank == RANKS - 1 else None)
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()

    return step


def assorted() -> Step:
    """The calls that the other jobs do not make, around a CUDA graph."""
    rank, model = dist.get_rank(), layers()
    x = torch.randn(1024, WIDTH, device="cuda")
    parts = [torch.empty_like(x) for _ in range(RANKS)]
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(x)
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            model(x)

    def step() -> None:
        graph.replay()
        dist.broadcast(x, 1)
        dist.reduce(parts[0], 2)
        dist.all_gather(parts, x)
        dist.reduce_scatter(x, parts)
        dist.all_to_all([torch.empty_like(x) for _ in parts], parts)
        dist.gather(x, parts if rank == 3 else None, 3)
        dist.scatter(x, parts if rank == 1 else None, 1)
        with dist._coalescing_manager():
            for part in parts:
                dist.all_reduce(part)
        ring = [
            dist.P2POp(dist.isend, x, (rank + 1) % RANKS),
            dist.P2POp(dist.irecv, parts[0], (rank - 1) % RANKS),
        ]
        requests = dist.batch_isend_irecv(ring)
        graph.replay()
        for request in requests:
            request.wait()
        (dist.recv if rank % 2 else dist.send)(x, rank ^ 1)
        dist.barrier()

    return step


def record(step: Step, folder: Path, rate_mb_s: int) -> None:
    ctypes.c_double.in_dll(ctypes.CDLL(None), "socket_bytes_per_s").value = 1e6 * rate_mb_s
    folder.mkdir(parents=True, exist_ok=True)
    path = str(folder / f"rank{dist.get_rank()}.json.gz")
    with profiler.profile(
        schedule=profiler.schedule(wait=0, warmup=2, active=STEPS, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(path),
    ) as recording:
        for _ in range(2 + STEPS):
            step()
            recording.step()


def record_all(folder: Path, names: list[str]) -> None:
    torch.cuda.set_device(0)
    dist.init_process_group("nccl")
    for name in names:
        step = JOBS[name]()
        step()
        for rate in RATES_MB_S:
            record(step, folder / f"{name}-{rate}", rate)
    dist.destroy_process_group()


JOBS = {job.__name__: job for job in (ddp, fsdp, fsdp1, tensor, experts, pipeline, assorted)}

# NCCL would otherwise choose by the rate that it assumes for a socket.
os.environ.update(NCCL_ALGO="Ring", NCCL_PROTO="Simple", NCCL_MAX_NCHANNELS="1")
run_ranks(RANKS, functools.partial(record_all, Path(sys.argv[1]), sys.argv[2:] or list(JOBS)))
