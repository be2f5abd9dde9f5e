# AWS p5.48xlarge: a dgx-h100 whose GPUs each have four 100 Gb/s EFA devices, which act as one NIC.
#
# "Fitted" figures come from the runs on this machine in tests/bench/published/.
like: dgx-h100
nic:
  latency: 22us # fitted; AWS's tuner plugin assumes 20
  flush: 9.6us # fitted
  scan_rate: 0.63GB/s # fitted
  message_cost: 3.6us # fitted, mainly to the two NVLSTree times of NVIDIA/nccl#1112
fabric:
  kind: leaf-spine # assumed: AWS does not publish it, nor the size of a rack
nccl:
  nic_latency: 75us # what AWS's plugin declares
