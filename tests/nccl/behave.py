"""The rest of torch.distributed, for torchrun with three ranks: behave.py lazy|eager"""

import datetime
import os
import sys
import time

import torch
import torch.distributed as dist

device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
torch.cuda.set_device(device)
torch.set_default_device(device)
# With a device, new_group() splits the first communicator, and without one it makes another.
dist.init_process_group("nccl", device_id=device if sys.argv[1] == "eager" else None)
rank, ranks = dist.get_rank(), dist.get_world_size()
after, before = (rank + 1) % ranks, (rank - 1) % ranks
COUNT = 70001


def input_of(owner):
    return 1e6 * owner + torch.arange(ranks * COUNT, dtype=torch.float32).view(ranks, COUNT)


def check(name, got, expected):
    assert torch.equal(got, expected), f"{name} is wrong on rank {rank}"


mine, everyone = input_of(rank), torch.stack([input_of(owner) for owner in range(ranks)])
one, each = torch.empty(COUNT), torch.empty(ranks, COUNT)

dist.all_gather_into_tensor(each, mine[1])
check("all_gather", each, everyone[:, 1])
dist.reduce_scatter_tensor(one, mine.flatten())
check("reduce_scatter", one, everyone.sum(0)[rank])
dist.all_to_all_single(each, mine)
check("all_to_all", each, everyone[:, rank])
uneven = torch.empty(ranks * rank)
dist.all_to_all_single(uneven, mine[0, : sum(range(ranks))], [rank] * ranks, list(range(ranks)))
check("uneven all_to_all", uneven, everyone[:, 0, sum(range(rank)) :][:, :rank].flatten())

halves = torch.full((COUNT,), rank + 1, dtype=torch.float16)
dist.all_reduce(halves, dist._make_nccl_premul_sum(0.5))
check("premul_sum", halves, torch.full_like(halves, ranks * (ranks + 1) / 4))

dist.all_reduce(halves.fill_(40000), dist.ReduceOp.AVG)
assert (halves - 40000).abs().max() <= 64, "an average has overflowed"

shift = [dist.P2POp(dist.isend, mine, after), dist.P2POp(dist.irecv, each, before)]
for work in dist.batch_isend_irecv(shift):
    work.wait()
check("batch_isend_irecv", each, everyone[before])
if rank == 0:
    dist.send(mine[2], 1)
elif rank == 1:
    dist.recv(one, 0)
    check("recv", one, everyone[0, 2])

ends = dist.new_group([0, ranks - 1])
if rank in (0, ranks - 1):
    total = mine.clone()
    dist.all_reduce(total, group=ends)
    check("new_group", total, everyone[0] + everyone[-1])

graph, total = torch.cuda.CUDAGraph(), torch.empty(ranks, COUNT)
with torch.cuda.graph(graph):
    dist.all_reduce(total.copy_(mine))
for _ in range(3):
    graph.replay()
check("a graph", total, everyone.sum(0))
del graph

# Only rank 0 makes the second call.
doomed = dist.new_group()
dist.all_reduce(one, group=doomed)
if rank == 0:
    start = time.monotonic()
    try:
        dist.all_reduce(one, group=doomed, async_op=True).wait(datetime.timedelta(seconds=1))
        raise AssertionError("wait() returned without its peers")
    except dist.DistBackendError:
        torch.cuda.synchronize()
        assert 1 <= time.monotonic() - start < 5
dist.all_reduce(total.copy_(mine))
check("all_reduce after a timeout", total, everyone.sum(0))

dist.barrier()
print(f"rank {rank} is done")
dist.destroy_process_group()
