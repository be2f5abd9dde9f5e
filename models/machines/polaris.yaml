like: dgx-a100
node.gpus: 4
nvlink.mesh: true
nic.gpus: 2
nic.rate: 150Gb/s
fabric.kind: dragonfly
rack.nodes: 56
