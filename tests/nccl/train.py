"""An ordinary DDP script, for torchrun. It prints each step's loss: train.py nccl|gloo"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
dist.init_process_group(sys.argv[1])
torch.manual_seed(dist.get_rank())  # so that DDP has to broadcast the weights
layers = [nn.Linear(64, 1024), nn.Tanh(), nn.Linear(1024, 1024), nn.Tanh(), nn.Linear(1024, 1)]
model = DistributedDataParallel(nn.Sequential(*layers).cuda(), bucket_cap_mb=1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

for _ in range(40):
    x = torch.randn(256, 64, device="cuda")
    loss = nn.functional.mse_loss(model(x), x[:, :8].sum(1, keepdim=True).sin() + x[:, :1])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    dist.all_reduce(loss.detach_())
    if dist.get_rank() == 0:
        print(loss.item() / dist.get_world_size())
dist.destroy_process_group()
