# For checking against arithmetic: one GPU a node, 50 GB/s, 1 µs, and no other cost.
node:
  gpus: 1
nic:
  rate: 50GB/s
  latency: 1us
