# AWS p5.48xlarge: a dgx-h100 whose GPUs each have four 100 Gb/s EFA devices, which act as one NIC.
#
# "Fitted" figures come from the runs on this machine in tests/bench/published/.
like: dgx-h100
nic:
  kind: efa
  latency: 21.7us # fitted; AWS's tuner plugin assumes 20
  flush: 11.9us # fitted
  scan_rate: 1.76GB/s # fitted
  message_cost: 3.33us # fitted, mainly to the two NVLSTree times of NVIDIA/nccl#1112
fabric:
  kind: leaf-spine # assumed: AWS does not publish it, nor the size of a rack
nccl:
  nic_latency: 75us # what AWS's plugin declares
  nvls_tree_chunk: 512K # what AWS's plugin sets
