# NVIDIA DGX H100: 8 H100s on NVSwitch, each with a 400 Gb/s InfiniBand NIC.
#
# "NCCL" marks a figure from the cost model of NCCL 2.28 (graph/tuning.cc) for the Simple protocol.
# "Fitted" ones come from the published nccl-tests run that is named.
node:
  gpus: 8
rack:
  nodes: 32 # a 64-port leaf switch has 32 ports facing down
gpu:
  channels: 16 # what NCCL uses between such nodes
  launch: 8.4us # NCCL's base latency
  step: 1.7us # NCCL gives 3.4 µs for a ring's NVLink hop; half is assumed to be the GPU's
  lane_rate: 36.7GB/s # NCCL's limit for one channel on Hopper
nvlink:
  rate: 362GB/s # of the nominal 450; fitted to the 8 GiB ring reduce-scatter of NVIDIA/nccl#1047
  latency: 1.7us # the other half of the hop
nvswitch:
  reduces: true
  efficiency: 0.85 # NCCL's figure for Hopper
nic:
  rate: 400Gb/s
  latency: 12.1us # NCCL's 14 µs for a network hop, less gpu.step and message_cost
  message_cost: 0.2us # assumed: it leaves 49 GB/s, as in the ring of NVIDIA/nccl-tests#309
spine:
  latency: 0.6us # assumed: two more switches and their cables
