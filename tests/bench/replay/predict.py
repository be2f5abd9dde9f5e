"""Predicts the jobs of record.py on slower networks, and compares with their recordings there.

    predict.py TUTTI FOLDER

The machine has a GPU in each node, and a NIC of the rate that was set. Nothing is fitted.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

# A ring of two ranks over loopback sockets takes 169 µs for 1 KiB, in two steps.
MACHINE = "node: {{gpus: 1}}\nnic: {{rate: {rate}MB/s, latency: 85us}}\n"


def step_ms(tutti: str, traces: Path, rate_mb_s: int, *flags: str) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as machine:
        print(MACHINE.format(rate=rate_mb_s), file=machine, flush=True)
        command = [tutti, "sim", "--replay", str(traces), "--machine", machine.name, *flags]
        command += ["--proto", "simple", "--channels", "1", "--db", ":memory:", "--format", "json"]
        rows = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return json.loads(rows.splitlines()[0])["time_us"] / 1e3


def main(tutti: str, folder: Path) -> None:
    print("job       rate (MB/s)  at full rate (ms)  predicted (ms)  recorded (ms)   error")
    for fast in sorted(folder.glob("*-0")):
        job = fast.name.removesuffix("-0")
        for slow in sorted(folder.glob(f"{job}-[1-9]*"), reverse=True):
            rate = int(slow.name.removeprefix(f"{job}-"))
            before = step_ms(tutti, fast, rate, "--recorded-times")
            predicted = step_ms(tutti, fast, rate, "--algo", "nccl:ring")
            recorded = step_ms(tutti, slow, rate, "--recorded-times")
            print(
                f"{job:9} {rate:11} {before:18.1f} {predicted:15.1f} {recorded:14.1f}",
                f"{predicted / recorded - 1:+7.1%}",
            )


main(sys.argv[1], Path(sys.argv[2]))
