like: dgx-h100
nic:
  latency: 20us
  message_cost: 3.6us
fabric.kind: leaf-spine
nccl.nic_latency: 75us
