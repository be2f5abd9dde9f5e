# AWS p4d.24xlarge: a dgx-a100 with Intel processors, and a 100 Gb/s EFA device for each two GPUs.
#
# "Fitted" figures come from the one run on this machine in tests/bench/published/.
like: dgx-a100
nic:
  kind: efa
  gpus: 2
  rate: 88.5Gb/s # fitted; the nominal rate is 100
  latency: 71us # fitted
  flush: 10.4us # fitted
  scan_rate: 1.9GB/s # fitted
  message_cost: 0.367us # fitted
fabric:
  kind: leaf-spine # assumed: AWS does not publish it, nor the size of a rack
nccl:
  nic_latency: 75us # what AWS's plugin declares
  amd_host: false
compute:
  memory: 40G
  memory_rate: 1555GB/s # nominal
