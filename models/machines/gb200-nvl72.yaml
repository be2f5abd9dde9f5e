like: dgx-b200
node.gpus: 4
nvlink.nodes: 18
rack.nodes: 18
