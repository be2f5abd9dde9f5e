node:
  gpus: 8
gpu:
  channels: 24
  launch: 7us
  step: 1.7us
  lane_rate: 30GB/s
  reduce_rate: 200GB/s
ll:
  step: 0.2us
  lane_rate: 5GB/s
ll128:
  step: 0.5us
  lane_rate: 20GB/s
nvlink:
  rate: 232GB/s
  latency: 0.5us
nic:
  rate: 200Gb/s
  latency: 4us
  flush: 8us
  message_cost: 0.2us
fabric:
  kind: rails
  hop: 0.3us
rack:
  nodes: 20
nccl:
  generation: ampere
  nvlink_rate: 240GB/s
  amd_host: true
