# CSCS Alps: 4 GH200s linked pair by pair, each with a 200 Gb/s Slingshot NIC, on a dragonfly.
#
# "Fitted" figures come from the runs on this machine in tests/bench/published/. A lane's costs are the
# H100's.
like: dgx-h100
node:
  gpus: 4
nvlink:
  mesh: true
  rate: 344GB/s # fitted; the nominal rate is 450
nvswitch:
  reduces: false
nic:
  kind: slingshot
  rate: 184Gb/s # fitted; the nominal rate is 200
  latency: 5.31us # fitted
  flush: 7.69us # fitted
  scan_rate: 1.43GB/s # fitted
  message_cost: 0.223us # fitted
  message_gap: 10.7us # fitted
fabric:
  kind: dragonfly
rack:
  nodes: 128 # assumed: a group is about a cabinet
nccl:
  ll128: false # the NICs are reached through the processor
compute:
  memory: 95G # 96 GB as sold
  memory_rate: 4000GB/s # nominal
