# AWS p5.48xlarge: 8 H100s on NVSwitch, each with four 100 Gb/s EFA devices that act as one NIC.
#
# Inside the node it is a dgx-h100, and that file gives the sources of those figures.
node:
  gpus: 8
rack:
  nodes: 32 # assumed: AWS does not publish it
gpu:
  channels: 16
  launch: 8.4us
  step: 1.7us
  lane_rate: 36.7GB/s
nvlink:
  rate: 362GB/s
  latency: 1.7us
nvswitch:
  reduces: true
  efficiency: 0.85
nic:
  # The rate and the message cost are fitted to the two NVLSTree times of NVIDIA/nccl#1112.
  rate: 400Gb/s
  message_cost: 3.6us
  latency: 20us # what AWS's tuner plugin assumes for a hop
spine:
  latency: 0.6us # assumed, as for dgx-h100
