like: dgx-a100
nic:
  gpus: 2
  rate: 100Gb/s
  latency: 60us
  message_cost: 3.6us
fabric.kind: leaf-spine
nccl.nic_latency: 75us
nccl.amd_host: false
