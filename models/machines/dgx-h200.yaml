# NVIDIA DGX H200. Its GPUs have more and faster memory than the H100's, but the same links.
# The two were fitted together.
like: dgx-h100
gpu:
  memory_rate: 4800GB/s # nominal
compute:
  memory: 140G # 141 GB as sold
  memory_rate: 4800GB/s # nominal
