"""The traffic of pipelines, experts and PyTorch's rarer calls, on four ranks.

    traffic.py NODES

Each rank prints a hash of what each case gave it. The values are small integers, so the order of a
sum changes nothing, and any two correct libraries print the same lines.
"""

import hashlib
import os
import random
import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import RANKS, run_ranks
from torch import nn
from torch.distributed import pipelining

TYPES = [torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64]
TYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64]
OPS = [dist.ReduceOp.SUM, dist.ReduceOp.PRODUCT, dist.ReduceOp.MIN, dist.ReduceOp.MAX]


def draw(*shape, dtype=torch.float32):
    return torch.randint(0, 3, shape, device="cuda").to(dtype)


def unaligned_views_of_every_type(rank, dice):
    for _ in range(300):
        dtype, op, root = dice.choice(TYPES), dice.choice(OPS), dice.randrange(RANKS)
        count = dice.choice([0, 1, 3, 17, 1025, 65537, 300007])
        whole = draw(RANKS * count + 16, dtype=dtype)
        # Each rank's buffers have an alignment of their own.
        each = whole[(dice.randrange(8) + rank) % 8 :][: RANKS * count]
        one = draw(count + 8, dtype=dtype)[(dice.randrange(8) * rank) % 8 :][:count]
        call = dice.randrange(5)
        if call == 0:
            dist.all_reduce(each, op)
        elif call == 1:
            dist.reduce_scatter_tensor(one, each, op)
        elif call == 2:
            dist.all_gather_into_tensor(each, one)
        elif call == 3:
            dist.broadcast(each, root)
        else:
            dist.reduce(each, root, op)
        yield from (whole, one)


def gathers_scatters_and_objects(rank, dice):
    for root in range(RANKS):
        parts = [draw(1001) for _ in range(RANKS)] if rank == root else None
        mine = draw(1001)
        dist.gather(mine, parts, root)
        dist.scatter(mine, parts and parts[::-1], root)
        yield mine
    uneven = [draw(1 + 5000 * owner) for owner in range(RANKS)]
    dist.all_gather(uneven, draw(1 + 5000 * rank))
    yield from uneven
    mine = draw(1 + 5000 * rank)
    dist.reduce_scatter(mine, uneven)
    yield mine
    objects: list = [None] * RANKS
    dist.all_gather_object(objects, list(range(1000 * rank)))
    yield torch.tensor(sum(objects, []))


def experts_with_skewed_tokens(rank, dice):
    for _ in range(100):
        tokens = [[dice.choice([0, 0, 1, 7, 900]) for _ in range(RANKS)] for _ in range(RANKS)]
        sent, received = tokens[rank], [row[rank] for row in tokens]
        routed = draw(sum(received), 257, dtype=torch.bfloat16)
        returned = draw(sum(sent), 257, dtype=torch.bfloat16)
        dist.all_to_all_single(routed, returned, received, sent)
        dist.all_to_all_single(returned, routed + rank, sent, received)
        yield returned


def batches_of_sends_and_receives(rank, dice):
    for _ in range(60):
        pairs = [dice.sample(range(RANKS), 2) for _ in range(dice.randrange(1, 24))]
        batch = []
        for sender, receiver in pairs:
            count = dice.choice([1, 100, 5000, 1 << 20])
            if rank == sender:
                batch.append(dist.P2POp(dist.isend, draw(count), receiver))
            elif rank == receiver:
                batch.append(dist.P2POp(dist.irecv, draw(count), sender))
        for work in dist.batch_isend_irecv(batch) if batch else []:
            work.wait()
        yield from (operation.tensor for operation in batch)


def coalesced_and_functional_collectives(rank, dice):
    tensors = [draw(dice.randrange(1, 100000)) for _ in range(200)]
    with dist._coalescing_manager():
        for tensor in tensors:
            dist.all_reduce(tensor)
    yield from tensors
    world = dist.group.WORLD
    for gathered in functional.all_gather_into_tensor_coalesced(tensors[:20], world):
        yield functional.reduce_scatter_tensor(gathered, "sum", 0, world) + 0


def overlapping_groups_without_waiting(rank, dice):
    members = [[0, 1], [1, 2], [2, 3], [0, 3], [0, 1, 2], [1, 2, 3]]
    groups = [(ranks, dist.new_group(ranks)) for ranks in members]
    started = []
    for ranks, group in groups + dice.choices(groups, k=300):
        tensor = draw(dice.choice([4, 4000, 400000]))
        if rank in ranks:
            started.append((dist.all_reduce(tensor, group=group, async_op=True), tensor))
    for work, tensor in started:
        work.wait()
        yield tensor


def pipeline(rank, schedule_type, stage_numbers):
    count = RANKS * len(stage_numbers)
    layers = [nn.Linear(512, 512, device="cuda") for _ in stage_numbers]
    stages = [
        pipelining.PipelineStage(layer, number, count, torch.device("cuda", 0))
        for layer, number in zip(layers, stage_numbers)
    ]
    schedule = schedule_type(stages if len(stages) > 1 else stages[0], 8, nn.MSELoss())
    for _ in range(3):
        inputs = [draw(4096, 512)] if 0 in stage_numbers else []
        schedule.step(*inputs, target=draw(4096, 512) if count - 1 in stage_numbers else None)
    return [layer.weight.grad for layer in layers]


def pipeline_schedules(rank, dice):
    yield from pipeline(rank, pipelining.Schedule1F1B, [rank])
    yield from pipeline(rank, pipelining.ScheduleInterleaved1F1B, [rank, rank + RANKS])
    yield from pipeline(rank, pipelining.ScheduleZBVZeroBubble, [rank, 2 * RANKS - 1 - rank])


def run_cases():
    torch.cuda.set_device(0)
    dist.init_process_group("nccl")
    dist.barrier()
    rank = dist.get_rank()
    for case in (
        unaligned_views_of_every_type,
        gathers_scatters_and_objects,
        experts_with_skewed_tokens,
        batches_of_sends_and_receives,
        coalesced_and_functional_collectives,
        overlapping_groups_without_waiting,
        pipeline_schedules,
    ):
        torch.manual_seed(rank)
        digest = hashlib.sha256()
        for tensor in case(rank, random.Random(case.__name__)):
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().tobytes())
        os.write(1, f"{case.__name__} {rank} {digest.hexdigest()[:16]}\n".encode())
    torch.cuda.synchronize()
    dist.destroy_process_group()


run_ranks(int(sys.argv[1]), run_cases)
