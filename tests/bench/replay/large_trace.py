"""Writes one rank's trace of about so many bytes, to measure the time and memory of reading it.

    large_trace.py BYTES | gzip -1 >large.json.gz

The events have the mix and the length of a real trace's: about three operators, a launch and two
flow events for each kernel, and an all-reduce after every 20 kernels.
"""

import json
import sys

LAYERS, KERNELS, KERNEL_US = 500, 20, 50
GROUP = {"Process Group Name": "1", "Process Group Ranks": str(list(range(8))), "Group size": 8}
CALL = {"Collective name": "allreduce", "dtype": "BFloat16", "In msg nelems": 1 << 24, **GROUP}

written = calls = 0


def put(category: str, name: str, start_us: float, length_us: float, args: dict) -> None:
    global written
    event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": 1e12 + start_us}
    written += sys.stdout.write(json.dumps({**event, "dur": length_us, "args": args}) + ",\n")


def launch(name: str, now_us: float) -> None:
    global calls
    calls += 1
    for operator in ("aten::linear", "aten::matmul", "aten::mm", "ac2g", "ac2g"):
        put("cpu_op", operator, now_us, 20, {"External id": calls, "Ev Idx": calls})
    put("cuda_runtime", "cudaLaunchKernel", now_us + 1, 5, {"correlation": calls})
    shape = {"grid": [4096, 1, 1], "block": [32, 4, 1], "registers per thread": 39}
    put("kernel", name, now_us + 10, KERNEL_US - 1, {"stream": 7, "correlation": calls, **shape})


print('{"distributedInfo": {"rank": 0, "world_size": 64}, "traceEvents": [')
step = 0
while written < float(sys.argv[1]):
    began_us = calls * KERNEL_US
    for _ in range(LAYERS):
        for _ in range(KERNELS):
            launch("void at::native::vectorized_elementwise_kernel<4, float>", calls * KERNEL_US)
        put("cpu_op", "record_param_comms", calls * KERNEL_US, 20, CALL)
        launch("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", calls * KERNEL_US)
    put("user_annotation", f"ProfilerStep#{step}", began_us, calls * KERNEL_US - began_us, {})
    step += 1
print('{"ph": "i"}]}')
