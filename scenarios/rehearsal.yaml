# Do the same algorithms give the right answer on real ranks? A small cluster, for `tutti run`.
nodes: 4
gpus_per_node: 2
nodes_per_rack: 2
placement: round-robin
algo: [ring, rack_ring, tree, nvls_tree]
size: [1K, 128K, 16M]
iters: 5
