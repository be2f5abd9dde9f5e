# ALCF Polaris: 4 A100s linked pair by pair, with two 200 Gb/s Slingshot NICs, on a dragonfly.
#
# "Fitted" figures come from the runs on this machine in tests/bench/published/.
# NVLink and a lane's costs are the dgx-a100's.
like: dgx-a100
node:
  gpus: 4
nvlink:
  mesh: true
nic:
  kind: slingshot
  gpus: 2
  rate: 145Gb/s # fitted; the nominal rate is 200
  latency: 3.89us # fitted
  flush: 8.8us # fitted
  scan_rate: 2.87GB/s # fitted
  message_cost: 0.2us # fitted
  message_gap: 13.6us # fitted
fabric:
  kind: dragonfly
rack:
  nodes: 56 # assumed: a group is about four cabinets
nccl:
  ll128: false # the NICs are reached through the processor
compute:
  memory: 40G
  memory_rate: 1555GB/s # nominal
