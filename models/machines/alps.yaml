like: dgx-h100
node.gpus: 4
nvlink.mesh: true
nvswitch.reduces: false
nvlink.rate: 340GB/s
nic.rate: 184Gb/s
fabric.kind: dragonfly
rack.nodes: 128
