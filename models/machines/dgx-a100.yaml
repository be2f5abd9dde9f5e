# NVIDIA DGX A100: 8 A100s on an NVSwitch that cannot reduce, each with a 200 Gb/s NIC, on rails.
#
# "Fitted" figures come from the runs in tests/bench/published/ on this machine and on those that are like it.
node:
  gpus: 8
gpu:
  multiprocessors: 108 # as in an A100
  channels: 24 # two for each NVLink, as NCCL has
  launch: 11.4us # fitted
  step: 3.33us # fitted
  lane_rate: 15.9GB/s # fitted
  reduce_rate: 97GB/s # fitted
  store_rate: 15.8GB/s # fitted
  memory_rate: 2039GB/s # nominal, with 80 GB
ll:
  step: 0.15us # assumed: the runs give only its sum with nvlink.latency
  lane_rate: 6.66GB/s # fitted
ll128:
  step: 2.91us # fitted
  lane_rate: 27.2GB/s # fitted
nvlink:
  rate: 240GB/s # fitted; the nominal rate is 300
  latency: 0.444us # fitted
nic:
  rate: 190Gb/s # fitted; the nominal rate is 200
  latency: 7.58us # fitted
  flush: 15.4us # fitted
  scan_rate: 2.35GB/s # fitted
  message_cost: 0.279us # fitted
fabric:
  kind: rails # as in a DGX SuperPOD
  hop: 0.3us # assumed: a switch and its cable
rack:
  nodes: 20 # a 40-port leaf switch has 20 ports facing down
nccl:
  generation: ampere
  nvlink_rate: 240GB/s # NCCL counts 12 links at 20
  amd_host: true
# tests/bench/steps.py fits the figures that are "from steps".
compute:
  tflops: 312 # nominal
  memory: 80G
  memory_rate: 2039GB/s # nominal
  kernel: 16us # from steps
  routing: 1800us # from steps
  host: 30000us # from steps
efficiency:
  matmul: 0.766 # from steps
  attention: 0.65 # assumed: the steps that use it do not tell it from the products
  pytorch_attention: 0.65 # assumed: FlashAttention-2 was written for this GPU
  memory: 0.9 # assumed: as on Hopper
  overlap: 0.8 # from steps
