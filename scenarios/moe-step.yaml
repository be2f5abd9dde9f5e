# How much of a mixture-of-experts step on 8,192 GPUs goes on its all-to-alls?
#
# The model has 64 layers of width h = 6,144, on sequences of s = 4,096 tokens, in bfloat16. A layer has
# 32 experts, each of three h x 2h matrices, and a token goes to k = 2 of them, evenly. A GPU is assumed
# to achieve 600 TFLOP/s. The sizes and times hold for expert: 32.
#
# To run it here: tutti run scenarios/moe-step.yaml --nodes 4 --gpus-per-node 2 --expert 2 \
#     --pipeline 2 --layers 2 --microbatches 4 --scale 0.001 --iters 3
machine: dgx-h100
nodes: 1024
nodes_per_rack: 16
oversubscription: 4
dtype: bfloat16
algo: nccl # as most jobs run; `tutti run` takes auto in its place

expert: 32 # one on each GPU of four nodes
pipeline: 16 # which leaves 512 for data parallelism, and 16 copies of each expert
layers: 4 # 64 / 16
microbatches: 32 # of one sequence, so a step has 512 x 32 x 4,096 = 64M tokens
activations: 48M # s x h x 2 bytes

step:
  forward:
    attention: 2749us # 8 s h^2 + 4 s^2 h = 1,649 GFLOP
    dispatch: {collective: alltoall, group: expert, size: 96M} # k x 48 MiB
    experts: 6185us # k s x 12 h^2 = 3,711 GFLOP
    combine: {collective: alltoall, group: expert, size: 96M}
  backward: # twice the arithmetic
    combine: {collective: alltoall, group: expert, size: 96M}
    experts: 12370us
    expert_gradients:
      collective: reduce_scatter
      group: expert_data
      size: 432M # an expert has 6 h^2 weights
      microbatch: last
      overlap: true
    dispatch: {collective: alltoall, group: expert, size: 96M}
    attention: 5498us
    gradients:
      collective: reduce_scatter
      group: data
      size: 288M # attention has 4 h^2 weights
      microbatch: last
      overlap: true
  update:
    optimizer:
      compute: 620us # a rank's 58M weights, at 32 bytes each and 3 TB/s
      after: [gradients, expert_gradients]
    weights: {collective: all_gather, group: data, size: 1152M, overlap: true} # 4 layers of 288 MiB
    expert_weights: {collective: all_gather, group: expert_data, size: 1728M} # and of 432 MiB
