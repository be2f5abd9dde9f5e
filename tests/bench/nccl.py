#!/usr/bin/env python3
"""Runs nccl-tests on NCCL and on Tutti's libnccl.so.2, with all ranks on one GPU, and compares.

Run it under tests/with-mps. It needs nccl-tests built with MPI, and NCCL 2.30 or later, which lets
ranks share a GPU. Both libraries get the same limit on thread blocks. The exit status is 1 if
Tutti misses an aim.
"""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

PROGRAMS = (
    "all_reduce all_gather reduce_scatter broadcast reduce alltoall alltoallv sendrecv scatter "
    "gather hypercube"
).split()
SIZES = ["1 KiB", "8 KiB", "64 KiB", "512 KiB", "4 MiB", "32 MiB", "256 MiB"]
CALLS, CYCLES = 30, 3  # a time is the best of CYCLES means of CALLS calls
BLOCKS_IN_ALL = 128  # that the ranks share, of a Hopper GPU's 132 multiprocessors
AIM = 1.5

Times = list[tuple[float, float]]  # in microseconds, by size: out of place, and in place


@dataclass
class Case:
    program: str
    ranks: int
    blocks: int
    sizes: list[str]
    is_pinned: bool = False  # NCCL must use all the blocks
    flags: list[str] = field(default_factory=list)


def measure(tests: Path, library: Path, case: Case, **variables: str) -> Times:
    """nccl-tests fails if an element is wrong."""
    variables |= {
        "LD_LIBRARY_PATH": f"{library}:{os.environ.get('LD_LIBRARY_PATH', '')}",
        "NCCL_TESTS_DEVICE": "0",
        "NCCL_MULTI_RANK_GPU_ENABLE": "1",
        "NCCL_MAX_CTAS": str(case.blocks),
        "NCCL_MIN_CTAS": str(case.blocks if case.is_pinned else 1),
    }
    first, last = (size.replace(" ", "")[:-2] for size in (case.sizes[0], case.sizes[-1]))
    command = [
        *f"mpirun --oversubscribe --bind-to none -np {case.ranks}".split(),
        str(tests / f"{case.program}_perf"),
        *f"-b {first} -e {last} -f 8 -n {CALLS} -N {CYCLES}".split(),
        *case.flags,
    ]
    run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    rows = [line.split() for line in run.stdout.splitlines() if line.strip()[:1].isdigit()]
    count = len(case.sizes)
    if run.returncode or len(rows) != CYCLES * count:
        sys.exit(f"{' '.join(command)} failed on {library}:\n{run.stdout}{run.stderr}")
    return [
        (min(float(row[-8]) for row in cycles), min(float(row[-4]) for row in cycles))
        for cycles in (rows[index::count] for index in range(count))
    ]


def print_heading(title: str, sizes: list[str]) -> None:
    print(f"\n| {title} | {' | '.join(sizes)} | Mean | In place |")
    print("|---" * (len(sizes) + 3) + "|")


def print_row(title: str, ours: Times, theirs: Times) -> list[float]:
    """Returns NCCL's times over Tutti's, of both modes."""
    apart, in_place = ([b[mode] / a[mode] for a, b in zip(ours, theirs)] for mode in (0, 1))
    cells = " | ".join(f"{time[0]:,.1f} ({ratio:.2f})" for time, ratio in zip(ours, apart))
    print(
        f"| {title} | {cells} | {geometric_mean(apart):.2f} | "
        f"{geometric_mean(in_place):.2f} ({min(in_place):.2f}) |",
        flush=True,
    )
    return apart + in_place


def judge(what: str, value: float, aim: float) -> bool:
    print(f"{'met' if value >= aim else 'MISSED':6} {what}: {value:.3f}, aiming for {aim}")
    return value >= aim


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", type=Path, help="the folder of nccl-tests' programs")
    parser.add_argument("nccl", type=Path, help="the folder of NCCL's libnccl.so.2")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--programs", nargs="+", default=PROGRAMS, choices=PROGRAMS)
    args = parser.parse_args()
    tutti = args.build.resolve() / "nccl"

    def compare(title: str, case: Case) -> list[float]:
        return print_row(title, *(measure(args.tests, lib, case) for lib in (tutti, args.nccl)))

    print("Tutti's time out of place, in us, and how many times as fast that is as NCCL.")
    print("The last column is the mean in place, and the worst.")
    ratios = []
    for ranks in 2, 8:
        blocks = BLOCKS_IN_ALL // ranks
        print_heading(f"{ranks} ranks, {blocks} blocks each", SIZES)
        for program in args.programs:
            ratios += compare(f"`{program}`", Case(program, ranks, blocks, SIZES))
        compare("`all_reduce`, windows", Case("all_reduce", ranks, blocks, SIZES, flags=["-R2"]))

    print_heading("`all_reduce` on 4 ranks", SIZES[4:])
    few_ratios = []
    for blocks in 2, 4, 8:
        case = Case("all_reduce", 4, blocks, SIZES[4:], is_pinned=True)
        theirs = measure(args.tests, args.nccl, case)
        few_ratios += print_row(f"{blocks} blocks each", measure(args.tests, tutti, case), theirs)
        print_row("with `ring`", measure(args.tests, tutti, case, TUTTI_ALGO="ring"), theirs)

    print()
    verdicts = [
        judge("every collective, geometric mean", geometric_mean(ratios), AIM),
        judge("every collective, worst", min(ratios), 1),
        judge("few blocks, geometric mean", geometric_mean(few_ratios), AIM),
    ]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
