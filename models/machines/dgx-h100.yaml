node:
  gpus: 8
gpu:
  channels: 24
  launch: 5us
  step: 1.7us
  lane_rate: 36GB/s
  reduce_rate: 200GB/s
ll:
  step: 0.2us
  lane_rate: 5GB/s
ll128:
  step: 0.5us
  lane_rate: 20GB/s
nvlink:
  rate: 362GB/s
  latency: 0.5us
nvswitch:
  reduces: true
  efficiency: 0.85
  latency: 2us
nic:
  rate: 400Gb/s
  latency: 4us
  flush: 8us
  message_cost: 0.2us
fabric:
  kind: rails
  hop: 0.3us
rack:
  nodes: 32
nccl:
  generation: hopper
  nvlink_rate: 360GB/s
