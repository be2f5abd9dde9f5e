# What does NVLSTree's chunk size cost on AWS? NCCL 2.19.3 cut it from 512 KiB to 64 KiB, and this
# all-reduce went from 30 ms to 81 ms (NVIDIA/nccl#1112). The aws-p5 machine is fitted to those two
# times; the others are predictions.
machine: aws-p5
nodes: 8
algo: nvls_tree
size: 4G
chunk: 32K..4M
