# What does knowing the racks gain on 8,192 GPUs, and how much of it survives ECMP's collisions? Each
# algorithm stands beside its rack-aware twin, on a job that the scheduler has scattered.
machine: dgx-h100
nodes: 1024
nodes_per_rack: 16
oversubscription: 4
placement: random
routing: [adaptive, ecmp]
algo: [ring, rack_ring, tree, rack_tree, nvls_tree, rack_nvls_tree, hierarchical]
size: 16G
