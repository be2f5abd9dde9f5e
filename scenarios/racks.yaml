# Which all-reduce is best on 8,192 GPUs when the scheduler scatters the job over oversubscribed
# racks? Only rack_ring knows where the racks are; compare the rows' cross_rack_bytes.
machine: dgx-h100
nodes: 1024
nodes_per_rack: 16
oversubscription: 4
placement: round-robin
algo: [ring, rack_ring, tree, nvls_tree]
size: 16G
