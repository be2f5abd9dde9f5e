# AWS p4d.24xlarge: a dgx-a100 with Intel processors, and a 100 Gb/s EFA device for each two GPUs.
#
# "Fitted" figures come from the one run on this machine in tests/bench/published/.
like: dgx-a100
nic:
  gpus: 2
  rate: 97.8Gb/s # fitted
  latency: 68us # fitted
  flush: 29us # fitted
  scan_rate: 0.72GB/s # fitted
  message_cost: 9.6us # fitted
fabric:
  kind: leaf-spine # assumed: AWS does not publish it, nor the size of a rack
nccl:
  nic_latency: 75us # what AWS's plugin declares
  amd_host: false
