# How much do three jobs slow each other down, when the scheduler packs them into racks and when it
# scatters them? The repeats keep all three busy for about as long.
machine: dgx-h100
nodes_per_rack: 8
oversubscription: 4
placement: [block, round-robin, random]
routing: [adaptive, ecmp]
jobs:
  training: {nodes: 32, collective: all_reduce, size: 1G, algo: ring, repeat: 4}
  serving: {nodes: 8, collective: alltoall, size: 64M, repeat: 16}
  tuning: {nodes: 24, collective: all_gather, size: 1G, repeat: 8}
