# What do NCCL's own choices cost on 32 nodes? The rows whose chosen_by is nccl predict nccl-tests.
machine: dgx-h100
nodes: 32
nodes_per_rack: 8
algo: [nccl, tree, nvls_tree, hierarchical]
size: [1M, 32M, 1G]
