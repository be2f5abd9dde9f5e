# How long is a training step of a dense model on 8,192 GPUs, and how much of its communication shows?
#
# The model has GPT-3's shape: 96 layers of width h = 12,288, on sequences of s = 2,048 tokens, in
# bfloat16. A GPU is assumed to achieve 600 TFLOP/s. The sizes and times hold for tensor: 8.
#
# To run it here: tutti run scenarios/dense-step.yaml --nodes 4 --gpus-per-node 2 --tensor 2 \
#     --pipeline 2 --layers 2 --microbatches 4 --scale 0.001 --iters 3
machine: dgx-h100
nodes: 1024
nodes_per_rack: 16
oversubscription: 4
dtype: bfloat16
algo: nccl # as most jobs run; `tutti run` takes auto in its place

tensor: 8
pipeline: 8 # which leaves 128 for data parallelism
layers: 12 # 96 / 8
microbatches: 16 # of one sequence, so a step has 128 x 16 x 2,048 = 4M tokens
activations: 6M # s x h x 2 bytes = 48 MiB, and each rank of a tensor group passes an eighth on

step:
  forward:
    attention: 558us # (8 s h^2 + 4 s^2 h) / 8 = 335 GFLOP
    attention_sum: {collective: all_reduce, group: tensor, size: 48M}
    mlp: 1031us # 16 s h^2 / 8 = 618 GFLOP
    mlp_sum: {collective: all_reduce, group: tensor, size: 48M}
  backward: # twice the arithmetic
    mlp: 2062us
    mlp_sum: {collective: all_reduce, group: tensor, size: 48M}
    attention: 1116us
    attention_sum: {collective: all_reduce, group: tensor, size: 48M}
    gradients:
      collective: reduce_scatter
      group: data
      size: 432M # a layer has 12 h^2 weights, and a rank an eighth of them
      microbatch: last
      overlap: true
  update:
    optimizer:
      compute: 230us # a rank's 21M weights, at 32 bytes each and 3 TB/s
      after: gradients
    weights: {collective: all_gather, group: data, size: 5184M} # 12 layers of 432 MiB
