# NVIDIA GB200 NVL72: racks of 18 nodes of 4 GPUs, all 72 on one NVLink switch.
# Each GPU has a 400 Gb/s NIC. Costs are those of the dgx-b200.
like: dgx-b200
node:
  gpus: 4
gpu:
  multiprocessors: 152 # as in each GPU of a GB200
nvlink:
  nodes: 18
rack:
  nodes: 18
compute:
  tflops: 2500 # nominal
  fp8_tflops: 5000 # nominal
  memory: 185G # 186 GB as sold
