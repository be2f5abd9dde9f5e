# Where is NVLSTree's best chunk? Small chunks fill a deep pipeline sooner, and large ones pay a
# message's cost less often. So the best grows with the size and with that cost, which is high on AWS.
# More nodes pull both ways:
#
#   SELECT machine, nodes, bytes, chunk_bytes, min(time_us) FROM results
#   WHERE experiment = 'best-chunk' GROUP BY 1, 2, 3
machine: [dgx-h100, aws-p5]
nodes: [2, 8, 32]
algo: nvls_tree
size: [64M, 512M, 4G]
chunk: 16K..1M
