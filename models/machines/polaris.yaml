# ALCF Polaris: 4 A100s linked pair by pair, with two 200 Gb/s Slingshot NICs, on a dragonfly.
#
# "Fitted" figures come from the runs on this machine in tests/bench/published/, none of which is on one
# node. NVLink and a lane's costs are the dgx-a100's.
like: dgx-a100
node:
  gpus: 4
nvlink:
  mesh: true
nic:
  gpus: 2
  rate: 149Gb/s # fitted
  latency: 4.1us # fitted
  flush: 10us # assumed, as for alps
  scan_rate: 0.74GB/s # fitted
  message_cost: 1.4us # fitted
fabric:
  kind: dragonfly
rack:
  nodes: 56 # assumed: a group is about four cabinets
