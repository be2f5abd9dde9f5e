node:
  gpus: 8
gpu:
  channels: 32
  launch: 8us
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
  rate: 700GB/s
  latency: 0.8us
nvswitch:
  reduces: true
  efficiency: 0.74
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
  generation: blackwell
  nvlink_rate: 720GB/s
