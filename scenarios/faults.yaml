# What does one bad part cost an all-reduce on 32 nodes? The last point times out, so it exits with 1.
machine: dgx-h100
nodes: 32
nodes_per_rack: 8
algo: [ring, tree]
size: 1G
fault:
  - none
  - node3.nic1:slow=4
  - node3.nic1:down
  - node3.nic1:down@3ms
  - leaf1.0/spine:late=50us
  - leaf1.0:down
  - rank42:slow=2
  - rack2:down@3ms
