# CSCS Alps: 4 GH200s linked pair by pair, each with a 200 Gb/s Slingshot NIC, on a dragonfly.
#
# "Fitted" figures come from the runs on this machine in tests/bench/published/. A lane's costs are the
# H100's.
like: dgx-h100
node:
  gpus: 4
nvlink:
  mesh: true
  rate: 368GB/s # fitted; the nominal rate is 450
nvswitch:
  reduces: false
nic:
  rate: 189Gb/s # fitted
  latency: 5.6us # fitted
  flush: 10us # fitted
  scan_rate: 0.79GB/s # fitted
  message_cost: 1.35us # fitted
fabric:
  kind: dragonfly
rack:
  nodes: 128 # assumed: a group is about a cabinet
