# NVIDIA DGX B200: 8 B200s on NVSwitch, with the network of a dgx-h100.
#
# "Fitted" figures come from the runs in tests/bench/published/ on this machine and on
# gb200-nvl72. What is not given here is the dgx-h100's.
like: dgx-h100
gpu:
  multiprocessors: 148 # as in a B200
  channels: 32 # as NCCL's search finds on one such node
  launch: 10.8us # fitted
  step: 0.893us # fitted
  lane_rate: 44.9GB/s # fitted
  reduce_rate: 52.7GB/s # fitted
  store_rate: 24.7GB/s # fitted
  memory_rate: 8000GB/s # nominal
ll:
  lane_rate: 16GB/s # fitted
ll128:
  step: 2.05us # fitted
  lane_rate: 48.2GB/s # fitted
nvlink:
  rate: 662GB/s # fitted; the nominal rate is 900
  latency: 1.01us # fitted
nvswitch:
  latency: 11.9us # fitted
nccl:
  generation: blackwell
  nvlink_rate: 720GB/s # NCCL counts 18 links at about 40
# tests/bench/steps.py fits the figures that are "from steps".
compute:
  tflops: 2250 # nominal
  fp8_tflops: 4500 # nominal
  memory: 179G # 180 GB as sold
  memory_rate: 8000GB/s # nominal
efficiency:
  matmul: 0.556 # from steps
  fp8: 0.521 # from steps
  attention: 0.5 # assumed: it doubles Hopper's rate, as the products nearly do
  pytorch_attention: 0.5 # assumed: PyTorch jobs use cuDNN's on this GPU
